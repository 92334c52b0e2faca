//! A careful start, a tolerant end, and runs that follow others.

use batchrun::api::{ConditionType, Phase, Status};
use kube::ResourceExt;

use crate::space::Space;
use crate::support::{assert_has, edit, schedule, wait_until};

#[test]
fn a_canary_pauses_and_a_tolerated_failure_is_rerun_with_its_hook() {
    let space = Space::new();
    let after = format!(
        "[sh, -c, 'echo after 0 w 0 0 $BATCHRUN_TOTAL_rows-$BATCHRUN_FAILED_SHARDS >>{}']",
        space.journal.path("log").display()
    );
    let spec = format!(
        "shards: {{buckets: 10}}, workers: {{slots: 4, rate: 20/s}}, pauseAfter: 2, toleratedFailures: 10%, retry: {{maxAttempts: 1}}, hooks: {{after: {after}}}"
    );
    let run = space
        .start(&spec, "[ $BATCHRUN_SHARD != 7 ] || [ -e $J/mended ] || exit 1; echo totals.rows=1 >>$BATCHRUN_REPORT");
    let name = run["metadata"]["name"].as_str().unwrap();
    let paused = space.await_status("the pause", |status| status.phase == Phase::Suspended);
    assert_eq!(paused.holds(ConditionType::Suspended).unwrap().reason, "PausedAfter");
    space.await_workers(0);
    assert_eq!(space.journal.executions(), "1: 0,1");

    space.cli(&format!("resume {name}"), "").ok();
    let ended = space.finish();
    assert_eq!((ended.phase, ended.failed_shards.to_string()), (Phase::Succeeded, "7".into()));
    assert_eq!(space.cli(&format!("rerun {name} --shards 3"), "").code, Some(2));
    space.journal.touch("mended");
    space.cli(&format!("rerun {name}"), "").ok();
    space.await_status("the mend", Status::is_final);
    assert_eq!(space.journal.entries("after").into_iter().map(|entry| entry.text).collect::<Vec<_>>(), ["9-7", "10-"]);
}

#[test]
fn a_run_follows_another_and_has_shards_redone() {
    let space = Space::new();
    let mut report = space
        .manifest("dependsOn: [{run: load}], businessDate: '2027-01-04'", r#"note got "$BATCHRUN_UPSTREAM_TOTALS""#);
    report["metadata"]["name"] = "report".into();
    space.apply(&report);
    let held = space.await_run("report", "the hold", |status| status.holds(ConditionType::Blocked).is_some());
    assert_has(&held.holds(ConditionType::Blocked).unwrap().message, "load, which does not exist");
    assert_eq!(space.get("report").labels()["batchrun.dev/business-date"], "2027-01-04");

    let body = "note range $BATCHRUN_FROM-$BATCHRUN_UNTIL; echo totals.rows=$((BATCHRUN_UNTIL - BATCHRUN_FROM)) >>$BATCHRUN_REPORT";
    let mut load = space.manifest("shards: {range: {discover: [echo, '5|30'], step: 10}}", body);
    load["metadata"]["name"] = "load".into();
    space.apply(&load);
    space.await_run("report", "its end", Status::is_final);
    assert_eq!(space.journal.entries("got")[0].text, r#"{"load":{"rows":25}}"#);

    let said = space.cli("redo load --shards 2", "").ok();
    space.await_run(said.split(' ').next().unwrap(), "the redo", Status::is_final);
    let ranges = space.journal.entries("range");
    assert_eq!((ranges.len(), &*ranges[3].text), (4, "25-30"));
}

#[test]
fn a_template_is_triggered_with_params_that_a_redo_keeps() {
    let space = Space::new();
    let mut template = schedule("requiredParams: [customer]", "[ $BATCHRUN_PARAM_customer = 4711 ]");
    template["metadata"]["name"] = "export".into();
    edit(&mut template, "runTemplate: {spec: {params: {rate: '5'}, retry: {maxAttempts: 1}}}");
    space.apply(&template);
    assert_has(&space.cli("trigger export", "").err, "--param customer=VALUE");
    assert_has(&space.cli("trigger export --param customer=1 --dry-run", "").ok(), "kind: BatchRun");
    assert!(space.runs().is_empty());
    let trigger = |customer| {
        space.cli(&format!("trigger export --business-date 2027-01-04 --param customer={customer} --wait"), "").code
    };
    assert_eq!((trigger(1), trigger(4711)), (Some(1), Some(0)));

    space.edit(&mut template, "runTemplate: {spec: {params: {rate: '3'}}}");
    space.cli("redo export --business-date 2027-01-04", "").ok();
    let status =
        space.await_schedule("export", "the redo", |status| status.redos.iter().any(|redo| redo.ended.is_some()));
    let redone = space.get(status.redos[0].run.as_ref().unwrap());
    assert_eq!(redone.status.unwrap().phase, Phase::Succeeded);
    assert_eq!(serde_json::json!(redone.spec.params), serde_json::json!({"customer": "4711", "rate": "3"}));
}

#[test]
fn an_expired_run_stays_until_its_dependant_has_started() {
    let space = Space::new();
    let apply = |name: &str, spec: &str| {
        let mut run = space.manifest(spec, "true");
        run["metadata"]["name"] = name.into();
        space.apply(&run);
    };
    apply("last", "dependsOn: [{run: early}, {run: late}]");
    space.await_run("last", "the hold", |status| status.holds(ConditionType::Blocked).is_some());
    apply("early", "ttlSecondsAfterFinished: 0");
    space.await_run("early", "its end", Status::is_final);
    apply("late", "");
    space.await_run("last", "its end", Status::is_final);
    wait_until("the expiry", || space.runs().len() == 2);
}
