//! Limits, hooks, and edits to a run that is under way.

use batchrun::api::{ConditionType, FailureReason, HookOutcome, Phase, Status};
use batchrun::shards::IdSet;
use serde_json::json;

use crate::rig::Rig;
use crate::support::{assert_has, holds_for, ids, read, wait_until};

fn reason(status: &Status) -> &str {
    &status.condition(ConditionType::Ready).unwrap().reason
}

fn hooks(before: &str, after: &str, on_failure: &str) -> String {
    let hook = |body: &str| {
        json!([
            "sh",
            "-c",
            format!(r#"echo "$BATCHRUN_HOOK $BATCHRUN_TOTALS $BATCHRUN_FAILED_SHARDS" >>"$J/hooks"; {body}"#)
        ])
    };
    format!("hooks: {}", json!({"before": hook(before), "after": hook(after), "onFailure": hook(on_failure)}))
}

#[test]
fn a_rerun_by_id_works_in_mid_run_with_fresh_attempts_and_new_params() {
    let body = r#"echo checkpoint=x >>"$BATCHRUN_REPORT"; note from "$BATCHRUN_CHECKPOINT"
        case $BATCHRUN_SHARD in 0) await go;; 1|2) [ "$BATCHRUN_PARAM_mended" ];; esac"#;
    let mut rig = Rig::start("shards: {buckets: 4}, workers: {slots: 2}, retry: {maxAttempts: 2, backoff: 0s}", body);
    let _worker = rig.worker("a");
    rig.await_status("two failures", |status| status.failed_shards == ids("1,2") && status.shards.completed == 1);
    rig.edit("params: {mended: 'yes'}, reruns: [{id: a, shards: '2,3'}]");
    rig.await_status("the rerun", |status| status.completed_shards == ids("2,3"));
    rig.journal.touch("go");
    let status = rig.finish();
    assert_eq!((status.failed_shards, status.reruns[0].count, status.queue.generation), (ids("1"), 1, 1));
    assert_eq!(rig.journal.executions(), "1: 0,3; 2: 1; 3: 2");
    let attempts: Vec<_> = rig.journal.entries("from").into_iter().filter(|entry| entry.shard == 2).collect();
    assert_eq!(
        attempts.iter().map(|entry| (entry.attempt, &*entry.text)).collect::<Vec<_>>(),
        [(1, ""), (2, "x"), (1, "")]
    );
    assert!(attempts.is_sorted_by(|a, b| a.token < b.token));
}

#[test]
fn a_skip_takes_failed_waiting_and_pending_shards_but_not_a_running_one() {
    let body = "case $BATCHRUN_SHARD in 0) exit 3;; 1) exit 1;; 2) await go;; esac";
    let mut rig = Rig::start("shards: {buckets: 6}, retry: {backoff: 1h, maxBackoff: 1h, fatalExitCodes: [3]}", body);
    let _worker = rig.worker("a");
    rig.journal.await_starts(3);
    rig.edit("skips: [{id: a, shards: '0-4', reason: closed accounts}]");
    let skip = rig.await_status("the skip", |status| !status.skips.is_empty()).skips.remove(0);
    assert_eq!((skip.count, skip.reason.unwrap()), (4, "closed accounts".into()));
    assert_has(&skip.message.unwrap(), "2: running");
    rig.journal.touch("go");
    let status = rig.finish();
    assert_eq!(
        (status.phase, status.skipped_shards, status.completed_shards),
        (Phase::Succeeded, ids("0,1,3,4"), ids("2,5"))
    );
    assert_eq!(rig.journal.executions(), "1: 0-2,5");
}

#[test]
fn past_max_failed_shards_nothing_starts_and_a_rerun_takes_up_the_rest() {
    let body = r#"[ $BATCHRUN_SHARD -lt 20 ] || [ -e "$J/mended" ]"#;
    let mut rig = Rig::start("shards: {buckets: 100}, maxFailedShards: 1, retry: {maxAttempts: 1}", body);
    let _worker = rig.worker("a");
    let status = rig.finish();
    assert_eq!(
        (reason(&status), status.shards.pending, rig.journal.executions()),
        ("MaxFailedShardsExceeded", 78, "1: 0-21".into())
    );
    rig.journal.touch("mended");
    rig.edit("reruns: [{id: a}]");
    assert_eq!((rig.finish().phase, rig.journal.executions()), (Phase::Succeeded, "1: 0-19,22-99; 2: 20,21".into()));
}

#[test]
fn a_deadline_stops_tasks_and_leaves_their_shards_pending() {
    let mut rig = Rig::start("shards: {buckets: 3}", "trap 'exit 0' TERM; [ $BATCHRUN_SHARD = 0 ] || await go");
    let _worker = rig.worker("a");
    rig.journal.await_starts(2);
    rig.edit("deadline: 1ms");
    let status = rig.finish();
    assert_eq!((reason(&status), status.shards.failed, status.shards.pending), ("DeadlineExceeded", 0, 2));
    rig.journal.touch("go");
    rig.edit("deadline: 1h");
    assert_eq!(rig.finish().phase, Phase::Failed, "only a rerun starts it again");
    rig.edit("reruns: [{id: a}]");
    assert_eq!((rig.finish().phase, rig.journal.executions()), (Phase::Succeeded, "1: 0,2; 2: 1".into()));
}

#[test]
fn hooks_gate_the_shards_and_success_and_hear_of_each_failure() {
    let spec = format!(
        "shards: {{buckets: 3}}, retry: {{maxAttempts: 1}}, {}",
        hooks(r#"[ -e "$J/before-ok" ]"#, r#"[ -e "$J/after-ok" ] && [ $BATCHRUN_TOTAL_rows = 30 ]"#, "")
    );
    let mut rig = Rig::start(
        &spec,
        r#"echo totals.rows=10 >>"$BATCHRUN_REPORT"; [ $BATCHRUN_SHARD != 1 ] || [ -e "$J/shard-ok" ]"#,
    );
    let _workers = ["a", "b"].map(|name| rig.worker(name));
    let status = rig.finish();
    assert_eq!(
        (reason(&status), status.hooks["before"], rig.journal.executions()),
        ("HookFailed", HookOutcome::Failed, "".into())
    );
    assert_has(&status.holds(ConditionType::Failed).unwrap().message, "hooks.before failed (ExitCode 1)");

    for (mend, expected) in [("before-ok", "ShardsFailed"), ("shard-ok", "HookFailed"), ("after-ok", "Succeeded")] {
        rig.journal.touch(mend);
        rig.edit(&format!("reruns: [{{id: {mend}}}]"));
        assert_eq!(reason(&rig.finish()), expected);
    }
    let calls = [
        "before",
        "onFailure {}",
        "before",
        r#"onFailure {"rows":20} 1"#,
        r#"after {"rows":30}"#,
        r#"onFailure {"rows":30}"#,
        r#"after {"rows":30}"#,
    ];
    assert_eq!(read(rig.journal.path("hooks")).lines().map(str::trim).collect::<Vec<_>>(), calls);
    assert_eq!((rig.journal.executions(), rig.status().failures.len()), ("1: 0,2; 2: 1".into(), 0));
}

#[test]
fn a_hook_is_retried_like_a_shard() {
    let rig = Rig::start(&format!("retry: {{backoff: 10ms}}, {}", hooks("[ $BATCHRUN_ATTEMPT = 3 ]", "", "")), "");
    let _worker = rig.worker("a");
    assert_eq!((rig.finish().phase, read(rig.journal.path("hooks")).matches("before").count()), (Phase::Succeeded, 3));
}

#[test]
fn the_estimate_makes_a_slow_run_late_before_it_is() {
    let due = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(10);
    let rig = Rig::start(&format!("shards: {{buckets: 10000}}, finishBy: '{due:.0}'"), "sleep 0.2");
    let _worker = rig.worker("a");
    let status = rig.await_status("lateness", |status| status.holds(ConditionType::Late).is_some());
    assert_eq!((&*status.holds(ConditionType::Late).unwrap().reason, status.phase), ("Expected", Phase::Running));
    let estimate = status.estimated_completion_time.unwrap().0.as_millisecond();
    assert!(estimate > (due + jiff::SignedDuration::from_mins(10)).as_millisecond());
    assert!(status.slowest[0].milliseconds >= 200);
}

#[test]
fn a_waiting_retry_holds_no_slot() {
    let rig = Rig::start("shards: {buckets: 3}, retry: {backoff: 1h, maxBackoff: 1h}", "[ $BATCHRUN_SHARD != 0 ]");
    let _worker = rig.worker("a");
    rig.await_status("the other shards", |status| status.completed_shards == ids("1,2"));
    holds_for(1, "the retry waits", || rig.journal.executions() == "1: 0-2");
}

#[test]
fn an_empty_split_succeeds_with_no_worker() {
    assert_eq!(Rig::start("shards: {items: []}", "").finish().phase, Phase::Succeeded);
}

#[test]
fn shards_that_wait_for_a_retry_count_against_max_failed_shards() {
    let spec = "shards: {buckets: 100}, maxFailedShards: 19, workers: {slots: 4}, retry: {backoff: 1s}";
    let rig = Rig::start(spec, "false");
    let _worker = rig.worker("a");
    assert_eq!(reason(&rig.finish()), "MaxFailedShardsExceeded");
    let touched: IdSet = rig.journal.starts().iter().map(|start| start.shard).collect();
    assert!((20..=24).contains(&touched.len()), "{touched}");
}

#[test]
fn new_shards_start_again_once_a_retry_has_freed_the_failure_budget() {
    let body = "[ $BATCHRUN_SHARD != 0 ] || [ $BATCHRUN_ATTEMPT = 2 ]";
    let rig = Rig::start("shards: {buckets: 3}, maxFailedShards: 0, retry: {backoff: 500ms}", body);
    let _worker = rig.worker("a");
    assert_eq!(rig.finish().phase, Phase::Succeeded);
    assert_eq!(rig.journal.starts().iter().map(|start| start.shard).collect::<Vec<_>>(), [0, 0, 1, 2]);
}

#[test]
fn attempts_that_wait_in_backoff_show_with_their_count_and_cause() {
    let retry = "retry: {backoff: 1h, maxBackoff: 1h}";
    for (spec, words) in [
        (
            format!("shards: {{buckets: 3}}, {retry}"),
            "3 shards failed an attempt and will be retried; the latest: ExitCode 7",
        ),
        (
            format!("{retry}, {}", hooks("exit 4", "", "")),
            "hooks.before failed an attempt and will be retried; the latest: ExitCode 4",
        ),
    ] {
        let rig = Rig::start(&spec, "exit 7");
        let _worker = rig.worker("a");
        let status =
            rig.await_status("the cause", |status| status.condition(ConditionType::Ready).unwrap().message == words);
        assert_eq!((reason(&status), status.phase), ("Retrying", Phase::Running));
    }
}

#[test]
fn after_a_bad_edit_a_new_driver_still_records_suspends_and_ends_the_run() {
    let body = r#"note rate "$BATCHRUN_PARAM_rate"; await "go.$BATCHRUN_SHARD""#;
    let mut rig = Rig::start("shards: {buckets: 4}, params: {rate: good}", body);
    let _worker = rig.worker("a");
    rig.journal.await_starts(1);
    rig.stop_driver();
    rig.edit(r#"params: {rate: "\x01"}, template: {spec: {containers: [{resources: {limits: {cpu: [1]}}}]}}"#);
    rig.start_driver();
    assert_eq!(reason(&rig.await_status("the edit", |_| true)), "InvalidSpec");
    rig.journal.touch("go.0");
    rig.await_status("progress", |status| status.shards.completed == 1 && status.shards.running == 1);
    rig.edit("suspend: true");
    rig.await_status("the edit", |_| true);
    rig.journal.touch("go.1");
    rig.await_status("the suspension", |status| status.phase == Phase::Suspended);
    assert_eq!(rig.journal.starts().len(), 2);
    rig.edit("suspend: false, deadline: 2s");
    assert_eq!(reason(&rig.finish()), "DeadlineExceeded");
    assert!(rig.journal.entries("rate").iter().all(|entry| entry.text == "good"));
}

#[test]
fn an_on_failure_hook_that_hangs_past_the_deadline_is_stopped() {
    let rig = Rig::start(&format!("deadline: 2s, {}", hooks("", "", "sleep 1000")), "await never");
    let _worker = rig.worker("a");
    wait_until("the hook", || {
        std::fs::read_to_string(rig.journal.path("hooks")).is_ok_and(|it| it.contains("onFailure"))
    });
    rig.turn_clock_on(60_000);
    let status = rig.finish();
    assert_eq!((reason(&status), status.failures[0].reason), ("DeadlineExceeded", FailureReason::Timeout));
}
