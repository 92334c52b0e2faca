//! The rules of a BatchSchedule, apart from those that its template shares with a run.

use super::{Rules, matches};

const SIZES: &[(&str, u64)] = &[
    ("spec.cron", 256),
    ("spec.timeZone", 64),
    ("spec.calendar.weekend", 7),
    ("spec.calendar.holidays", 2000),
    ("spec.calendar.workdays", 2000),
    ("spec.calendar.configMapRef.name", 253),
    ("spec.dependsOn", 32),
    ("spec.dependsOn[].schedule", 63),
    ("spec.reruns[].run", 63),
];

pub fn all(rules: &mut Rules) {
    rules.limit(SIZES);
    rules.add(
        "",
        "size(self.metadata.name) <= 47",
        "metadata.name and a time make up each run's name: shorten it to 47 characters",
    );
    timing(rules);
    requests(rules);
    template(rules);
}

fn timing(rules: &mut Rules) {
    rules.add(
        "spec",
        "[has(self.cron), has(self.every), has(self.delay)].filter(given, given).size() <= 1",
        "give at most one of cron, every and delay",
    );
    rules.limit(&[("spec.requiredParams", 128), ("spec.requiredParams[]", 63)]);
    rules.add(
        "spec",
        "!has(self.requiredParams) || !(has(self.cron) || has(self.every) || has(self.delay))",
        "a firing can give no params: remove requiredParams, or remove the timing to make this a template",
    );
    rules.add("spec.cron", "self.indexOf('TZ=') < 0", "write the zone in spec.timeZone");
    rules.form(
        "spec.cron",
        &matches("[[:space:]]*(@[a-z]+|[^[:space:]]+([[:space:]]+[^[:space:]]+){4,6})[[:space:]]*"),
        "write 5 fields as in crontab, like \"30 0 * * *\", or 6 or 7 as in Quartz",
    );
    for path in ["spec.every", "spec.delay"] {
        rules.positive_duration(path);
        rules.add(path, "!self.matches('^[0-9]{1,3}ms$')", "the shortest is 1s");
    }
    rules.duration("spec.initialDelay");
    rules.time("spec.startAt");
    rules.add("spec.businessDateOffset", "self >= -3660 && self <= 3660", "set it between -3,660 and 3,660 days");
    rules.form(
        "spec.finishBy",
        &matches("([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9])?"),
        "write a local time, like \"06:00\"",
    );
    for field in ["holidays[]", "workdays[]", "validUntil"] {
        rules.date(&format!("spec.calendar.{field}"));
    }
    for field in ["succeeded", "failed"] {
        rules.add(&format!("spec.history.{field}"), "self >= 0 && self <= 1000", "set it between 0 and 1,000");
    }
}

fn requests(rules: &mut Rules) {
    rules.add(
        "spec",
        "!self.requireSuccess || self.concurrencyPolicy != 'Replace'",
        "a run that is replaced never succeeds, so all later ones would be held: remove requireSuccess, or use Wait",
    );
    rules.requests("spec.reruns", 100);
    rules.ids_or_failed("spec.reruns[].shards");
    rules.date("spec.reruns[].businessDate");
    rules.limit(&[("spec.reruns[].params", 128), ("spec.reruns[].params{}", 32_768)]);
    rules.add("spec.reruns[]", "has(self.businessDate) != has(self.run)", "give either businessDate or run");
    rules.requests("spec.redos", 20);
    rules.date("spec.redos[].businessDate");
    rules.time("spec.redos[].expiresAt");
    rules.limit(&[("spec.redos[].reason", 200)]);
    rules.requests("spec.backfills", 50);
    rules.date_or_time("spec.backfills[].from");
    rules.date_or_time("spec.backfills[].until");
    rules.time("spec.backfills[].expiresAt");
    rules.add(
        "spec.backfills[]",
        // Times are compared by the operator, since their offsets may differ.
 "self.from.matches('T') && self.from != self.until && !self.from.endsWith('T00:00:00Z') || self.from < self.until && self.from + 'T00:00:00Z' != self.until",
        "until is the day after the last one to fill: make it later than from",
    );
    rules.add(
        "spec",
        "!has(self.delay) || !has(self.backfills) || size(self.backfills) == 0",
        "a delay has no past firings to fill: remove backfills",
    );
}

fn template(rules: &mut Rules) {
    rules.add(
        "spec.runTemplate.spec.shards",
        "!has(self.uploaded)",
        "an uploaded list belongs to one run: use discover",
    );
    rules.add("spec.runTemplate.spec", "!has(self.dependsOn)", "use the schedule's own dependsOn");
    rules.add("spec.runTemplate.spec.suspend", "!self", "no run would ever start: use the schedule's own suspend");
    rules.add(
        "spec.runTemplate.spec.shards",
        "!has(self.queue)",
        "an open queue stays open, so it needs no schedule: write a BatchRun",
    );
    rules.add(
        "spec",
        "!has(self.warmWorkers) || (self.warmWorkers >= 0 && self.warmWorkers <= self.runTemplate.spec.workers.max)",
        "set warmWorkers between 0 and runTemplate.spec.workers.max, or raise that",
    );
    rules.add(
        "spec.runTemplate.spec",
        "!has(self.businessDate) && !has(self.previousBusinessDate) && !has(self.scheduledTime) && !has(self.previousScheduledTime)",
 "the schedule fills in businessDate, scheduledTime and the previous ones: remove them",
    );
    rules.add(
        "spec.runTemplate.spec",
        "!has(self.reruns) && !has(self.skips) && !has(self.finishBy)",
        "reruns, skips and finishBy are about one run: use the schedule's own reruns and finishBy",
    );
}
