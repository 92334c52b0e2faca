//! The rules of a BatchRun.

use super::{CLOCK, DAY, OFFSET, Rules, SECONDS, matches};

const SIZES: &[(&str, u64)] = &[
    ("spec.shards.items", 10_000),
    ("spec.shards.items[]", 16_384),
    ("spec.shards.only", 16_384),
    ("spec.shards.uploaded.hash", 64),
    ("spec.shards.queue.producerSecretName", 253),
    ("spec.shards.windows.from", 64),
    ("spec.shards.windows.until", 64),
    ("spec.shards.windows.every", 16),
    ("spec.shards.windows.timeZone", 64),
    ("spec.taskContainer", 63),
    ("spec.workers.slots", 16),
    ("spec.http.path", 1024),
    ("spec.http.readinessPath", 1024),
    ("spec.elasticJob.jobName", 253),
    ("spec.elasticJob.jobParameter", 4096),
    ("spec.elasticJob.itemParameters", 32_768),
    ("spec.retry.fatalExitCodes", 255),
    ("spec.retry.abortExitCodes", 255),
    ("spec.retry.ignoredExitCodes", 255),
    ("spec.template.spec.containers", 32),
    ("spec.template.spec.containers[].name", 63),
    ("spec.template.spec.initContainers", 16),
    ("spec.template.spec.initContainers[].env", 1024),
    ("spec.template.spec.initContainers[].command", 64),
    ("spec.template.spec.initContainers[].command[]", 16_384),
    ("spec.template.spec.initContainers[].args", 64),
    ("spec.template.spec.initContainers[].args[]", 16_384),
];

const LENGTH: &str = "[0-9]{1,7}(min|h|d|w|mo|y)";
const NAMED_BOUNDS: &str = "scheduledTime|previousScheduledTime|businessDate";
const IDS: &str = " *[0-9]{1,9} *(- *[0-9]{1,9} *)?";
const PER_SHARD: &str = "an init container runs once for many shards, so it has no index: read BATCHRUN_SHARD or \
                         JOB_COMPLETION_INDEX in the task container's command";

pub fn standing_alone(rules: &mut Rules) {
    rules.add("", "size(self.metadata.name) <= 63", "metadata.name becomes a label: shorten it to 63 characters");
    rules.add("spec.shards", "self == oldSelf", "the split cannot change: create a new BatchRun under another name");
    rules.add("spec.shards.windows", "has(self.timeZone)", "set timeZone, such as UTC or Asia/Shanghai");
    rules.add(
        "spec",
        "has(self.businessDate) || !has(self.shards.windows) \
         || !(self.shards.windows.from.matches('^[+-]') || self.shards.windows.until.matches('^[+-]'))",
        "a signed bound in shards.windows counts from businessDate: set that too",
    );
    for field in ["businessDate", "scheduledTime", "previousScheduledTime"] {
        rules.add(
            "spec",
            &format!(
                "has(self.{field}) || !has(self.shards.windows) \
                 || !(self.shards.windows.from.startsWith('{field}') || self.shards.windows.until.startsWith('{field}'))"
            ),
            &format!("a bound in shards.windows counts from {field}: set that too"),
        );
    }
    rules.add(
        "spec.closed",
        "self || !oldSelf",
        "a closed queue stays closed: create a new BatchRun under another name",
    );
    rules.date("spec.businessDate");
    rules.date("spec.previousBusinessDate");
    rules.time("spec.scheduledTime");
    rules.time("spec.previousScheduledTime");
    rules.time("spec.finishBy");
    for field in ["businessDate", "previousBusinessDate", "scheduledTime", "previousScheduledTime"] {
        let (new, old) = (format!("self.{field}"), format!("oldSelf.{field}"));
        rules.add(
            "spec",
            &format!(
                "has({new}) == has({old}) && (!has({new}) || {new} == {old} \
                 || {new} == {old} + 'T00:00:00Z' || {old} == {new} + 'T00:00:00Z')"
            ),
            &format!("{field} cannot change: create a new BatchRun under another name"),
        );
    }
    for (list, most) in [("spec.reruns", 100), ("spec.skips", 50)] {
        rules.requests(list, most);
        rules.ids_or_failed(&format!("{list}[].shards"));
    }
    rules.limit(&[("spec.skips[].reason", 200), ("spec.dependsOn", 32), ("spec.dependsOn[].run", 63)]);
}

pub fn also_in_a_template(rules: &mut Rules) {
    rules.limit(SIZES);
    split(rules);
    template(rules);
    running(rules);
    for path in ["spec.retry.backoff", "spec.retry.maxBackoff"] {
        rules.duration(path);
    }
    for path in ["spec.shardTimeout", "spec.idleTimeout", "spec.deadline", "spec.http.startupTimeout"] {
        rules.positive_duration(path);
    }
}

fn split(rules: &mut Rules) {
    rules.add(
        "spec.shards",
        "[has(self.buckets), has(self.range), has(self.windows), has(self.items), has(self.discover), has(self.queue), has(self.uploaded)]\
         .exists_one(given, given)",
        "give exactly one of buckets, range, windows, items, discover and queue",
    );
    rules.add("spec.shards.discover", "size(self) > 0", "give a command that prints one item a line");
    rules.add(
        "spec.shards",
        "has(self.discover) || !(has(self.format) || has(self.batchSize))",
        "format and batchSize are for what discover prints: remove them, or print the list with discover",
    );
    rules.add("spec.shards.batchSize", "self >= 1 && self <= 100000", "set batchSize between 1 and 100,000");
    rules.add("spec.shards.queue.maxBacklog", "self >= 1 && self <= 50000", "set maxBacklog between 1 and 50,000");
    rules.form(
        "spec.shards.queue.producerSecretName",
        &matches("[a-z0-9]([-a-z0-9.]*[a-z0-9])?"),
        "write the name of a Secret",
    );
    rules.add("spec.shards", "!has(self.queue) || !has(self.only)", "an open queue has no subset: remove only");
    rules.add(
        "spec",
        "!has(self.shards.queue) || self.workers.assignment == 'Pull'",
        "an open queue has no shares: remove workers.assignment",
    );
    rules.add("spec", "has(self.shards.queue) || !self.closed", "only an open queue can be closed: remove closed");
    rules.add("spec.shards.buckets", "self >= 1 && self <= 10000000", "set buckets between 1 and 10,000,000");
    rules.add(
        "spec.shards.range",
        "has(self.from) == has(self.until) && has(self.from) != has(self.discover)",
        "give from and until, or else discover",
    );
    rules.add("spec.shards.range.discover", "size(self) > 0", "give a command that prints FROM UNTIL");
    rules.add(
        "spec.shards.range",
        "!has(self.from) || !has(self.until) || self.from <= self.until",
        "until is below from: swap them",
    );
    rules.add("spec.shards.range.step", "self >= 1", "set step to 1 or more");
    // Dividing first cannot overflow. It may be off by two, and the operator checks the exact count.
    rules.add(
        "spec.shards.range",
        "!has(self.from) || !has(self.until) || self.step < 1 || (self.from < 0 && self.until > 0 \
         ? self.until / self.step - 10000000 <= self.from / self.step \
         : (self.until - self.from - 1) / self.step < 10000000)",
        "this makes more than 10,000,000 shards: raise step",
    );
    rules.add(
        "spec.shards.items",
        "size(self) == 0 || self.map(item, size(item)).sum() <= 262144",
        "the items exceed 256 KiB: pass short keys that the task looks up",
    );
    rules.form("spec.shards.only", &matches(&format!("{IDS}(,{IDS})*")), "write IDs in quotes, like \"3,17-20\"");
    for path in ["spec.shards.windows.from", "spec.shards.windows.until"] {
        rules.form(
            path,
            &matches(&format!("{DAY}({CLOCK}({SECONDS})?{OFFSET}?)?|[+-]{LENGTH}|({NAMED_BOUNDS})([+-]{LENGTH})?")),
            "write \"2026-01-01\", \"2026-01-01T06:00\", \"2026-01-01T06:00:00+08:00\", a signed length such as -90d, or \
             scheduledTime, previousScheduledTime or businessDate with an optional length, as in scheduledTime-2h",
        );
    }
    rules.form(
        "spec.shards.windows.every",
        &format!("{} && self.matches('[1-9]')", matches(LENGTH)),
        "write a number above 0 and one of min, h, d, w, mo, y (a bare m could be minutes or months)",
    );
}

fn template(rules: &mut Rules) {
    let containers = "self.template.spec.containers";
    let has_containers = format!("has(self.template.spec) && size({containers}) > 0");
    rules.add(
"spec",
&format!(
"!({has_containers}) \
             || (has(self.taskContainer) ? {containers}.exists(c, c.name == self.taskContainer) : size({containers}) == 1)"
),
"set taskContainer to the name of the container in template.spec.containers that runs the task",
);
    rules.add("spec", &has_containers, "add the task's container to template.spec.containers");
    rules.add(
        "spec.template.spec",
        "!has(self.activeDeadlineSeconds)",
        "activeDeadlineSeconds would end a pod that runs many shards: write spec.shardTimeout or spec.deadline",
    );
    let field_path = "spec.template.spec.initContainers[].env[].valueFrom.fieldRef.fieldPath";
    rules.limit(&[(field_path, 400)]);
    rules.add(field_path, r#"!self.endsWith("job-completion-index']")"#, PER_SHARD);
    for list in ["command", "args"] {
        let path = format!("spec.template.spec.initContainers[].{list}[]");
        rules.add(&path, "self.indexOf('JOB_COMPLETION_INDEX') < 0", PER_SHARD);
    }
}

fn running(rules: &mut Rules) {
    rules.add("spec.workers.max", "self >= 0 && self <= 1000", "set max between 0 and 1,000");
    rules.add(
        "spec.workers.slots",
        "string(self).matches('^(auto|[1-9][0-9]?|1[01][0-9]|12[0-8])$')",
        "set slots between 1 and 128, or to auto",
    );
    rules.add("spec.retry.maxAttempts", "self >= 1 && self <= 10000", "set maxAttempts between 1 and 10,000");
    for list in ["fatalExitCodes", "abortExitCodes", "ignoredExitCodes"] {
        rules.add(&format!("spec.retry.{list}[]"), "self >= 1 && self <= 255", "write an exit code between 1 and 255");
    }
    rules.form("spec.retry.onOutOfMemory.max", &matches("[0-9]+([.][0-9]+)?([KMGT]i?|k)?"), "write a size like 16Gi");
    for path in ["spec.maxFailedAttempts", "spec.ttlSecondsAfterFinished"] {
        rules.add(path, "self >= 0 && self <= 2147483647", "set it between 0 and 2,147,483,647");
    }
    rules.add("spec.maxFailedShards", "self >= 0 && self <= 9999", "set maxFailedShards between 0 and 9,999");
    rules.limit(&[("spec.limits", 8), ("spec.limits[]", 63), ("spec.toleratedFailures", 16)]);
    rules.form("spec.limits[]", &matches("[a-z0-9]([-a-z0-9.]*[a-z0-9])?"), "write the name of a BatchLimit");
    rules.add("spec.priority", "self >= -1000000000 && self <= 1000000000", "set priority within a billion of 0");
    rules.rate("spec.workers.rate");
    rules.limit(&[("spec.orderFrom", 63)]);
    rules.form("spec.orderFrom", &matches("[a-z0-9]([-a-z0-9.]*[a-z0-9])?"), "write the name of a run or a schedule");
    rules.add(
        "spec",
        "!has(self.orderFrom) || (has(self.order) && self.order == 'LongestFirst')",
        "orderFrom needs order: LongestFirst",
    );
    rules.add(
        "spec",
        "!has(self.shards.queue) || !has(self.order)",
        "an open queue's items start as they come: remove order",
    );
    rules.add("spec.pauseAfter", "self >= 0", "set pauseAfter to 0 or more");
    rules.add(
        "spec.toleratedFailures",
        "string(self).matches('^([0-9]{1,4}|([0-9]{1,2}([.][0-9]{1,6})?|100)%)$')",
        "write a count up to 9,999, or a share of the shards like \"0.5%\"",
    );
    rules.add("spec.http.port", "self >= 1 && self <= 65535", "set port between 1 and 65535");
    for path in ["spec.http.path", "spec.http.readinessPath"] {
        rules.form(path, &matches("/[A-Za-z0-9/._~%?&=:@,;+-]*"), "write a URL path that starts with /, like /shard");
    }
    rules.limit(&[("spec.params", 128), ("spec.params{}", 32_768)]);
    rules.add(
        "spec.params",
        "self.all(key, key.matches('^[A-Za-z0-9_.-]{1,63}$'))",
        "a key becomes part of a variable's name: use up to 63 letters, digits, _, . and -",
    );
    rules.add(
        "spec.params",
        "size(self) == 0 || self.map(key, size(self[key])).sum() <= 32768",
        "the params exceed 32 KiB: mount large ones from a ConfigMap",
    );
    rules.form(
        "spec.elasticJob.itemParameters",
        &matches("([ \\\\n]*[0-9]{1,9} *=[^,=]+(,|$))*"),
        "write pairs of shard and value, like 0=NFM,1=NFMF",
    );
    for hook in ["before", "after", "onFailure"] {
        rules.add(&format!("spec.hooks.{hook}"), "size(self) > 0", "give a command, like [sh, -c, 'echo done']");
    }
}
