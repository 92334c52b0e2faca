//! BatchLimits, with real pods.

use batchrun::api::{ConditionType, Phase, Status, conditions};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::space::{Space, kubectl};
use crate::support::{assert_has, holds_for, wait_until, yaml};

fn limit(spec: &str) -> Value {
    json!({"apiVersion": "batchrun.dev/v1alpha1", "kind": "BatchLimit", "metadata": {"name": "db"}, "spec": yaml(&format!("{{{spec}}}"))})
}

fn start(space: &Space, name: &str, spec: &str, body: &str) {
    let mut run = space.manifest(&format!("limits: [db], {spec}"), body);
    run["metadata"]["name"] = name.into();
    space.apply(&run);
}

fn why(status: &Status) -> String {
    conditions::find(&status.conditions, ConditionType::Ready)
        .map_or(String::new(), |ready| format!("{}: {}", ready.reason, ready.message))
}

#[test]
fn a_limit_is_shared_lowered_and_raised_and_kills_nothing() {
    let space = Space::new();
    let held = "await $BATCHRUN_NAME-$BATCHRUN_SHARD; note end";
    start(&space, "first", "shards: {buckets: 8}, workers: {max: 8, slots: 2}", held);
    space.await_run("first", "the missing limit", |status| {
        why(status).starts_with("LimitMissing: there is no BatchLimit db")
    });
    assert!(space.workers().is_empty());

    space.apply(&limit("maxRunning: 4"));
    space.await_run("first", "its share", |status| status.shards.running == 4);
    assert_eq!(space.workers().len(), 2);
    start(&space, "urgent", "priority: 1, shards: {buckets: 2}, workers: {slots: 2}", held);
    space.await_run("urgent", "its wait", |status| {
        why(status) == "WaitingForLimit: other runs are using all of the BatchLimit db"
    });
    wait_until("the limit's status", || space.cli("status", "").ok().contains("4 of 4 running; 1 run waiting"));
    assert_has(&space.kubectl("get bl"), "Open");

    space.apply(&limit("maxRunning: 2"));
    space.kubectl("wait bl db --for jsonpath={.status.observedGeneration}=2");
    (0..2).for_each(|shard| space.journal.touch(&format!("first-{shard}")));
    wait_until("two ends", || space.journal.entries("end").len() == 2);
    holds_for(2, "no new start", || space.journal.starts().len() == 4);
    (2..8).for_each(|shard| space.journal.touch(&format!("first-{shard}")));
    space.await_run("urgent", "its turn", |status| status.shards.running == 2);
    assert_eq!(space.journal.starts().len(), 6);

    space.apply(&limit("maxRunning: 10"));
    assert_eq!(space.await_run("first", "its end", Status::is_finished).phase, Phase::Succeeded);
    assert_eq!(space.journal.starts().len(), 10);
}

#[test]
fn a_run_has_no_pod_in_closed_hours_and_is_late_for_them() {
    let space = Space::new();
    let from_now = |hours: i64| Timestamp::now() + hours.hours();
    let (from, until) = (from_now(-1).strftime("%H:%M"), from_now(2).strftime("%H:%M"));
    space.apply(&limit(&format!("closed: [{{from: '{from}', until: '{until}'}}], timeZone: UTC")));
    start(&space, "nightly", &format!("shards: {{buckets: 2}}, finishBy: '{}'", from_now(1)), "");
    let status = space.await_run("nightly", "lateness", |status| status.holds(ConditionType::Late).is_some());
    assert_has(&why(&status), "WaitingForLimit: the BatchLimit db is closed until");
    assert!(space.workers().is_empty());

    space.apply(&limit("closed: [], timeZone: Mars/Olympus"));
    space.await_run("nightly", "the bad edit", |status| why(status).starts_with("InvalidLimit"));
    assert!(space.journal.starts().is_empty());
    space.apply(&limit("rate: 5/s"));
    assert_eq!(space.await_run("nightly", "its end", Status::is_finished).phase, Phase::Succeeded);
}

#[test]
fn the_api_server_refuses_a_bad_limit() {
    let space = Space::new();
    for (spec, words) in [
        ("rate: 5/m", "like 5/s"),
        ("maxRunning: -1", "between 0 and"),
        ("closed: [{from: '08:00', until: '18:00'}]", "need a timeZone"),
        ("closed: [{from: '08:00', until: '18:00', days: [Mo]}], timeZone: UTC", "write a weekday"),
    ] {
        assert_has(&kubectl(&space.name, "create --dry-run=server -f -", limit(spec).to_string()).err, words);
    }
}
