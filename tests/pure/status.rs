use batchrun::api::{ConditionType, Failure, FailureReason, Phase, RequestRecord, Status, Totals};
use batchrun::clock::api_time;
use batchrun::queue::Results;
use batchrun::run::{fold, stages, summary};
use batchrun::shards::IdSet;
use batchrun::view::run::{failed_shards, pace};

use crate::support::{Subject, assert_has, ids};

fn advance(subject: &Subject, status: &mut Status, now: i64) {
    stages::keep_time(subject.input(), status, now);
    stages::advance(subject.input(), status, now);
    summary::summarise(subject.input(), status, None, None, now);
}

fn failed_run() -> Status {
    let mut status = Status { completed_shards: ids("0-6"), failed_shards: ids("7-9"), ..Status::default() };
    advance(&Subject::new("shards: {buckets: 10}"), &mut status, 0);
    status
}

fn after(edit: &str) -> Status {
    let mut status = failed_run();
    advance(&Subject::new(&format!("shards: {{buckets: 10}}, {edit}")), &mut status, 5000);
    status
}

#[test]
fn naming_a_completed_or_unknown_shard_is_reported_and_runs_nothing() {
    let status = after("reruns: [{id: a, shards: '3,99'}]");
    assert_eq!((status.phase, status.reruns[0].count), (Phase::Failed, 0));
    assert_eq!(status.reruns[0].message.as_deref(), Some("99: not in this run; 3: completed, which is final"));
    assert_eq!(status.completion_time, failed_run().completion_time);
}

#[test]
fn a_rerun_that_max_failed_shards_would_hold_back_leaves_the_failures_as_they_are() {
    let status = after("maxFailedShards: 1, reruns: [{id: a, shards: '7'}]");
    assert_eq!((status.failed_shards, status.completion_time), (ids("7-9"), failed_run().completion_time));
    assert_has(status.reruns[0].message.as_ref().unwrap(), "7: could not start");
    let status = after("maxFailedShards: 1, reruns: [{id: a, shards: '7'}, {id: b, shards: '8'}]");
    assert_eq!((status.phase, status.failed_shards), (Phase::Running, ids("9")));
}

#[test]
fn one_commit_can_skip_some_failures_and_rerun_the_rest() {
    let status = after("reruns: [{id: a}], skips: [{id: a, shards: '8', reason: closed account}]");
    assert_eq!((status.phase, status.shards.pending, status.skipped_shards), (Phase::Running, 2, ids("8")));
    assert_eq!(after("skips: [{id: a, shards: '8'}]").phase, Phase::Failed);
    assert_eq!(after("skips: [{id: a, shards: failed}]").phase, Phase::Succeeded);
}

#[test]
fn a_request_that_status_has_no_room_for_is_refused_aloud() {
    let mut status = failed_run();
    let record = |id: u32| RequestRecord {
        by: None,
        id: id.to_string(),
        count: 0,
        time: api_time(0),
        reason: None,
        message: None,
        rejected: false,
    };
    status.reruns = (0..100).map(record).collect();
    advance(&Subject::new("shards: {buckets: 10}, reruns: [{id: one-more}]"), &mut status, 0);
    assert_has(&status.holds(ConditionType::Blocked).unwrap().message, "one-more was not acted on");
    assert_eq!(status.failed_shards, ids("7-9"));
}

#[test]
fn totals_never_wrap_or_go_partial() {
    let one = |name: &str, value| {
        let mut totals = Totals::default();
        totals.set(name, value);
        Results { totals, ..Results::default() }
    };
    let mut status = Status::default();
    for results in
        [one("big", Some(i64::MAX)), one("big", Some(1)), one("big", Some(-5)), one("odd", None), one("ok", Some(-2))]
    {
        fold::results(&mut status, &results);
    }
    assert_eq!((status.totals, status.inexact_totals), ([("ok".into(), -2)].into(), vec!["big".into(), "odd".into()]));

    let mut status = Status::default();
    (0..40).rev().chain(0..40).for_each(|name| fold::results(&mut status, &one(&format!("n{name:02}"), Some(1))));
    assert_eq!((status.totals.len(), status.inexact_totals), (32, vec!["*".into()]));
    assert!(status.totals.values().all(|sum| *sum == 2));
}

#[test]
fn the_worst_status_is_under_512_kib() {
    // The limit of troubled shards, and all that can be in flight, each with the longest ID and a cause of its own.
    let failed: IdSet = (0..14_096).map(|n| 9_000_000 + n * 4).collect();
    let only_holes: IdSet = (0..1024).map(|n| 7_000_000 + n * 4).collect();
    let mut status = Status { skipped_shards: (0..3072).map(|n| 8_000_000 + n * 4).collect(), ..Status::default() };
    let completed = IdSet::from(0..10_000_000).without(&failed).without(&status.skipped_shards).without(&only_holes);
    let mut results = Results { completed, failed: failed.clone(), ..Results::default() };
    for shard in failed.iter() {
        let failure = Failure::new(FailureReason::ExitCode, format!("{}{}", shard / 4 % 30, "x".repeat(5000)));
        results.failures.record(Failure {
            shards: IdSet::from_iter([shard]),
            exit_code: Some((shard / 4 % 30) as i32),
            worker: Some("w".repeat(63)),
            ..failure
        });
        results.totals.set(&format!("{:063}", shard % 400), Some(i64::MIN));
    }
    fold::results(&mut status, &results);
    let record = RequestRecord {
        // An author takes its room from the message.
        by: None,
        id: "i".repeat(63),
        count: 9999,
        time: api_time(0),
        reason: None,
        message: Some("m".repeat(160)),
        rejected: true,
    };
    status.skips = vec![RequestRecord { reason: Some("r".repeat(200)), ..record.clone() }; 50];
    status.reruns = vec![record; 100];
    summary::summarise(Subject::new("shards: {buckets: 10000000}").input(), &mut status, None, None, 0);
    assert_eq!(status.failed_shards, failed);
    let size = serde_json::to_vec(&status).unwrap().len();
    assert!(size < 508 << 10, "{size} bytes leave no room for the running shards");
}

#[test]
fn a_skip_too_scattered_for_status_is_not_applied() {
    let mut status = Status { failed_shards: (0..9000).map(|n| n * 2).collect(), ..Status::default() };
    advance(&Subject::new("shards: {buckets: 20000}, skips: [{id: a, shards: failed}]"), &mut status, 0);
    assert_eq!((status.shards.failed, status.skips[0].count), (9000, 0));
    assert_has(status.skips[0].message.as_ref().unwrap(), "24 KiB");
}

#[test]
fn lateness_is_expected_and_then_missed() {
    let subject = Subject::new("shards: {buckets: 10}, finishBy: '1970-01-01T00:01:00Z'");
    let mut status = Status { completed_shards: ids("0"), start_time: Some(api_time(0)), ..Status::default() };
    for (now, estimate, reason) in [(0, 50_000, "OnTime"), (10_000, 70_000, "Expected"), (61_000, 70_000, "Missed")] {
        status.estimated_completion_time = Some(api_time(estimate));
        advance(&subject, &mut status, now);
        assert_eq!(status.condition(ConditionType::Late).unwrap().reason, reason);
    }
}

#[test]
fn a_malformed_request_is_rejected_and_can_be_mended_under_its_id() {
    let mut status = after("skips: [{id: a, shards: '9-3'}], reruns: [{id: b, shards: '8-7'}]");
    assert_eq!((status.skips[0].rejected, status.reruns[0].rejected), (true, true));
    assert_has(status.skips[0].message.as_ref().unwrap(), "spec.skips[id=a].shards: \"9-3\" runs backwards");
    assert_eq!(status.conditions, failed_run().conditions);
    advance(&Subject::new("shards: {buckets: 10}, skips: [{id: a, shards: '3-9'}]"), &mut status, 9000);
    assert_eq!((status.phase, status.skips.len(), status.skips[0].count), (Phase::Succeeded, 1, 3));
}

#[test]
fn a_bad_edit_changes_nothing_about_a_finished_run_and_its_rerun_waits_for_the_mend() {
    for limits in ["{memory: lots}", "{cpu: [1]}"] {
        let template = format!("template: {{spec: {{containers: [{{resources: {{limits: {limits}}}}}]}}}}");
        assert_eq!(after(&format!("{template}, reruns: [{{id: a}}]")), failed_run());
    }
}

#[test]
fn the_deadline_starts_afresh_when_a_suspension_ends() {
    let mut status = Status { start_time: Some(api_time(0)), ..Status::default() };
    let running = Subject::new("deadline: 10s");
    advance(&running, &mut status, 0);
    for now in [5000, 3_600_000] {
        advance(&Subject::new("deadline: 10s, suspend: true"), &mut status, now);
    }
    assert_eq!(status.phase, Phase::Suspended);
    for (now, phase) in [(3_601_000, Phase::Pending), (3_610_999, Phase::Pending), (3_611_000, Phase::Failed)] {
        advance(&running, &mut status, now);
        assert_eq!(status.phase, phase);
    }
}

fn failing(status: &mut Status, shards: impl Iterator<Item = u64>, failure: Failure) {
    let mut results = Results { failed: shards.collect(), ..Results::default() };
    results.failures.record(Failure { shards: results.failed.clone(), ..failure });
    fold::results(status, &results);
}

#[test]
fn a_list_of_failed_shards_that_is_cut_keeps_its_true_count() {
    let mut status = Status::default();
    for batch in 0..3 {
        failing(&mut status, (0..3000).map(|n| batch * 6000 + n * 2), Failure::new(FailureReason::ExitCode, None));
    }
    failing(&mut status, (0..1500).map(|n| 20_000 + n * 2), Failure::new(FailureReason::Timeout, None));
    assert_eq!(failed_shards(&status.failures[0]), "9000 shards: 0, 2, 4, 6, 8, 10, …");
    assert_eq!((status.failures[1].shard_count(), status.failures.unexplained(&status.failed_shards)), (1500, 0));

    // One of these is listed, and one could have had either cause.
    advance(&Subject::new("shards: {buckets: 30000}, skips: [{id: a, shards: '0,17998'}]"), &mut status, 0);
    let counts: Vec<_> = status.failures.iter().map(Failure::shard_count).collect();
    assert_eq!((counts, status.failures.unexplained(&status.failed_shards)), (vec![8998, 1499], 1));
}

#[test]
fn a_lost_worker_turns_out_to_have_been_out_of_memory() {
    let mut status = Status::default();
    for (shard, pod) in [(0, "a"), (1, "b")] {
        let lost = Failure { worker: Some(pod.into()), ..Failure::new(FailureReason::WorkerLost, None) };
        failing(&mut status, [shard].into_iter(), lost);
    }
    let mut subject = Subject::new("shards: {buckets: 2}");
    subject.observed.fleet.out_of_memory.insert("b".into(), Failure::out_of_memory(Some("64Mi")));
    advance(&subject, &mut status, 0);
    let causes: Vec<_> = status.failures.iter().map(|it| (it.shards.to_string(), it.reason)).collect();
    assert_eq!(causes, [("0".into(), FailureReason::WorkerLost), ("1".into(), FailureReason::OutOfMemory)]);
}

#[test]
fn a_run_that_hangs_or_is_suspended_shows_no_rate_and_no_eta() {
    let mut status = Status { completed_shards: ids("0-8"), start_time: Some(api_time(0)), ..Status::default() };
    status.estimated_completion_time = Some(api_time(11_000));
    let subject = Subject::new("shards: {buckets: 10}");
    advance(&subject, &mut status, 9000);
    assert_eq!(pace(&status, 9000).unwrap(), "1.0/s, ETA 2s");
    assert_eq!(pace(&status, 12_000).unwrap(), "1.0/s");
    advance(&subject, &mut status, 129_000);
    assert_eq!(
        (pace(&status, 129_000).unwrap(), &status.estimated_completion_time),
        ("no shard has ended for 2m 0s".into(), &None)
    );
    advance(&Subject::new("shards: {buckets: 10}, suspend: true"), &mut status, 9000);
    assert_eq!(pace(&status, 9000), None);
}
