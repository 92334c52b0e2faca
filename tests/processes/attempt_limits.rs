//! What ends an attempt, or a whole run, before its tasks have ended by themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use batchrun::api::{FailureReason, Phase, RunFailure};
use batchrun::queue::data::Restart;
use rustix::process::Signal;

use crate::rig::Rig;
use crate::support::{RUNTIME, assert_has, holds_for, ids, wait_until};

fn container(fields: &str) -> String {
    format!("template: {{spec: {{containers: [{{{fields}}}]}}}}")
}

#[test]
fn no_two_running_attempts_have_the_same_slot() {
    let body = r#"note slot $BATCHRUN_SLOT; mkdir "$J/slot$BATCHRUN_SLOT" && sleep 0.0$((BATCHRUN_SHARD % 7)) && rmdir "$J/slot$BATCHRUN_SLOT""#;
    let rig = Rig::start("shards: {buckets: 60}, workers: {slots: 3}, retry: {maxAttempts: 1}", body);
    let _worker = rig.worker("a");
    assert_eq!(rig.finish().phase, Phase::Succeeded);
    assert_eq!(
        ids(&rig.journal.entries("slot").iter().map(|entry| &*entry.text).collect::<Vec<_>>().join(",")),
        ids("0-2")
    );
}

#[test]
fn idle_timeout_ends_a_silent_attempt_and_not_one_that_prints_or_reports() {
    let body = r#"for i in 1 2 3 4 5 6 7 8 9 10; do sleep 0.5
        case $BATCHRUN_SHARD in 0) printf .;; 1) echo totals.rows=1 >"$BATCHRUN_REPORT";; 2) await never;; esac; done"#;
    let rig = Rig::start("shards: {buckets: 3}, workers: {slots: 3}, retry: {maxAttempts: 1}, idleTimeout: 3s", body);
    let _worker = rig.worker("a");
    let status = rig.finish();
    assert_eq!((status.completed_shards, status.failures[0].reason), (ids("0,1"), FailureReason::IdleTimeout));
}

#[test]
fn a_liveness_probe_holds_for_each_attempt_once_its_startup_probe_has_passed() {
    let probe = |file: &str, failures| {
        format!(
            r#"{{exec: {{command: [sh, -c, 'test -e $J/{file}$BATCHRUN_ATTEMPT']}}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: {failures}}}"#
        )
    };
    let probes = container(&format!("startupProbe: {}, livenessProbe: {}", probe("up", 100), probe("alive", 1)));
    let rig = Rig::start(&format!("retry: {{backoff: 0s}}, {probes}"), "await go");
    let _worker = rig.worker("a");
    rig.journal.await_starts(1);
    holds_for(3, "the first attempt is starting up", || rig.journal.starts().len() == 1);
    ["alive2", "up2", "up1"].into_iter().for_each(|file| rig.journal.touch(file));
    let retrying = rig.await_status("the failure", |status| status.retrying.is_some()).retrying.unwrap();
    assert_has(&retrying.last_failure.unwrap().describe(), "ProbeFailed: its liveness probe failed: it exited with 1");
    rig.journal.await_starts(2);
    holds_for(3, "the second attempt is alive", || rig.journal.starts().len() == 2);
    rig.journal.touch("go");
    assert_eq!(rig.finish().phase, Phase::Succeeded);
}

#[test]
fn probes_speak_http_tcp_and_grpc() {
    let is_healthy = Arc::new(AtomicBool::new(true));
    let (for_http, for_grpc) = (is_healthy.clone(), is_healthy.clone());
    let http = async move |headers: HeaderMap| {
        if for_http.load(SeqCst) && headers["x-mine"] == "yes" { StatusCode::OK } else { StatusCode::IM_A_TEAPOT }
    };
    let grpc = async move |body: axum::body::Bytes| {
        vec![0, 0, 0, 0, 2, 8, if for_grpc.load(SeqCst) && body == b"\0\0\0\0\x04\x0a\x02db"[..] { 1 } else { 2 }]
    };
    let router = axum::Router::new().route("/health", get(http)).route("/grpc.health.v1.Health/Check", post(grpc));
    let [server, bare] = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, bare_port] = [&server, &bare].map(|listener| listener.local_addr().unwrap().port());
    server.set_nonblocking(true).unwrap();
    RUNTIME.spawn(async { axum_server::from_tcp(server).unwrap().serve(router.into_make_service()).await });

    let checks = [
        ("httpGet: {port: web, path: health, httpHeaders: [{name: X-Mine, value: 'yes'}]}".into(), "answered 418"),
        (format!("grpc: {{port: {port}, service: db}}"), "not serving"),
        (format!("tcpSocket: {{port: {bare_port}}}"), "refused"),
    ];
    let rigs = checks.map(|(check, words)| {
let fields = format!("ports: [{{name: web, containerPort: {port}}}], livenessProbe: {{{check}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 1}}");
let rig = Rig::start(&format!("retry: {{maxAttempts: 1}}, {}", container(&fields)), "await never");
let worker = rig.worker("a");
rig.journal.await_starts(1);
(rig, worker, words)
});
    holds_for(4, "all are healthy", || rigs.iter().all(|(rig, ..)| rig.status().failed_attempts == 0));
    is_healthy.store(false, SeqCst);
    drop(bare);
    for (rig, _worker, words) in &rigs {
        assert_has(&rig.finish().failures[0].describe(), words);
    }
}

#[test]
fn after_a_timeout_a_task_has_the_templates_grace_period() {
    let spec = |grace| {
        format!(
            "shardTimeout: 1s, retry: {{maxAttempts: 1}}, template: {{spec: {{terminationGracePeriodSeconds: {grace}}}}}"
        )
    };
    let patient = Rig::start(&spec(60), "trap 'sleep 12; note cleaned; exit 1' TERM; sleep 100 & wait");
    let hasty = Rig::start(&spec(1), "trap 'sleep 6; note cleaned; exit 1' TERM; sleep 100 & wait");
    let _workers = [patient.worker("a"), hasty.worker("a")];
    for (rig, cleaned) in [(&patient, 1), (&hasty, 0)] {
        assert_eq!(
            (rig.finish().failures[0].reason, rig.journal.entries("cleaned").len()),
            (FailureReason::Timeout, cleaned)
        );
    }
}

#[test]
fn with_on_eviction_signal_a_task_is_told_at_once_and_not_charged() {
    let body = r#"[ -z "$BATCHRUN_CHECKPOINT" ] || exit 0; trap 'echo checkpoint=saved >>$BATCHRUN_REPORT; exit 1' TERM; note armed; sleep 1000 & wait"#;
    let rig = Rig::start("workers: {onEviction: Signal}, retry: {maxAttempts: 1}", body);
    let mut evicted = rig.worker("a");
    wait_until("its trap", || !rig.journal.entries("armed").is_empty());
    evicted.signal(Signal::TERM);
    // Far sooner than the grace period of 300 s.
    wait_until("it to leave", || evicted.has_exited());
    let _next = rig.worker("b");
    assert_eq!(rig.finish().phase, Phase::Succeeded);
}

#[test]
fn a_restart_stops_the_named_attempts_once_and_charges_nothing() {
    let rig = Rig::start("shards: {buckets: 3}, workers: {slots: 3}, retry: {maxAttempts: 1}", "await go");
    let _worker = rig.worker("a");
    rig.journal.await_starts(3);
    rig.observe(|observed| observed.restarts.push(Restart { id: "a".into(), shards: ids("1") }));
    rig.journal.await_starts(4);
    rig.observe(|observed| observed.restarts.push(Restart { id: "b".into(), shards: ids("2") }));
    rig.journal.await_starts(5);
    rig.journal.touch("go");
    assert_eq!((rig.finish().phase, rig.journal.executions()), (Phase::Succeeded, "1: 0; 2: 1,2".into()));
}

#[test]
fn too_many_failed_attempts_or_an_aborting_code_stop_all_tasks_until_a_rerun() {
    let body = r#"[ ! -e "$J/mended" ] || exit 0; [ $BATCHRUN_SHARD = 0 ] && await never; exit 42"#;
    for (limit, failure, attempts) in [
        ("maxFailedAttempts: 4, retry: {backoff: 0s, maxAttempts: 9}", RunFailure::MaxFailedAttemptsExceeded, 5),
        ("retry: {abortExitCodes: [42]}", RunFailure::Aborted, 1),
    ] {
        let hook = "hooks: {onFailure: [sh, -c, 'touch $J/told']}";
        let mut rig = Rig::start(&format!("shards: {{buckets: 50}}, workers: {{slots: 2}}, {hook}, {limit}"), body);
        let _worker = rig.worker("a");
        let status = rig.finish();
        assert_eq!((status.queue.failure, status.failed_attempts), (Some(failure), attempts));
        assert_eq!(rig.journal.starts().len() as u64, attempts + 1);
        assert!(rig.journal.path("told").exists());

        rig.journal.touch("mended");
        rig.edit("reruns: [{id: a}]");
        assert_eq!(rig.finish().completed_shards, ids("0-49"));
    }
}
