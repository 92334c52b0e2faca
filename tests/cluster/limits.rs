//! Shards that overstep their pod's memory or disk.

use batchrun::api::{FailureReason, Phase};
use serde_json::json;

use crate::space::Space;
use crate::support::{assert_has, ids};

#[test]
fn a_kill_for_memory_is_told_from_an_exit_code_and_from_a_signal() {
    let space = Space::new();
    let body = "case $BATCHRUN_SHARD in 0) dd if=/dev/zero of=/dev/null bs=200M count=1;; 1) exit 137;; 2) kill -9 $$$$;; esac";
    let limit = "template: {spec: {containers: [{resources: {limits: {memory: 64Mi}}}]}}";
    space.start(&format!("shards: {{buckets: 4}}, workers: {{max: 1}}, retry: {{maxAttempts: 1}}, {limit}"), body);
    let status = space.finish();
    let failure_of = |shard| status.failures.iter().find(|failure| failure.shards.contains(shard)).unwrap();
    assert_eq!(failure_of(0).reason, FailureReason::OutOfMemory);
    assert_has(failure_of(0).message.as_ref().unwrap(), "64Mi");
    assert_eq!((failure_of(1).reason, failure_of(1).exit_code), (FailureReason::ExitCode, Some(137)));
    assert_eq!((failure_of(2).reason, failure_of(2).signal), (FailureReason::Signal, Some(9)));
    assert_eq!(status.completed_shards, ids("3"));
}

#[test]
fn a_shard_that_always_gets_its_pod_evicted_fails_and_leaves_no_pod() {
    let space = Space::new();
    let body = "[ $BATCHRUN_SHARD != 1 ] || { head -c 20000000 /dev/zero >/scratch/fill; await never; }";
    let mut run = space.manifest("shards: {buckets: 4}, workers: {max: 1}, retry: {maxAttempts: 2, backoff: 1s}", body);
    let pod = &mut run["spec"]["template"]["spec"];
    pod["terminationGracePeriodSeconds"] = 2.into();
    pod["volumes"].as_array_mut().unwrap().push(json!({"name": "scratch", "emptyDir": {"sizeLimit": "5Mi"}}));
    let mounts = pod["containers"][0]["volumeMounts"].as_array_mut().unwrap();
    mounts.push(json!({"name": "scratch", "mountPath": "/scratch"}));
    space.apply(&run);

    let status = space.finish();
    assert_eq!(
        (status.phase, &status.failed_shards, &status.completed_shards),
        (Phase::Failed, &ids("1"), &ids("0,2,3"))
    );
    assert_eq!(status.failures[0].reason, FailureReason::Evicted);
    assert_has(status.failures[0].message.as_ref().unwrap(), "scratch");
    assert_eq!(status.failed_attempts, 2);
    // The next pod may take the shard before the operator has heard of the eviction, which is then charged later.
    std::assert_matches!(space.journal.starts_of(1).len(), 2..=3);
    space.await_workers(0);
}
