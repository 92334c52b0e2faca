//! The promises, with a real ZooKeeper failing in real ways.

use std::sync::atomic::Ordering::SeqCst;

use batchrun::api::{ConditionType, Phase};
use batchrun::queue::Znodes;
use batchrun::queue::znodes::{Access, Op};
use batchrun::queue::zookeeper::Session;
use rustix::process::Signal;

use crate::rig::{Rig, is_alive};
use crate::server::{self, SESSION_SECONDS, Server};
use crate::support::{assert_has, block_on, holds_for, ids, wait_for, wait_until};

const COUNT: &str = r#"echo totals.shards=1 >>"$BATCHRUN_REPORT""#;
/// Notes its process, and whether an earlier attempt's is still alive, and then waits.
const SOLE_OWNER: &str = r#"f=$J/pid.$BATCHRUN_SHARD
[ -e "$f" ] && grep -qs ') [^Z] ' "/proc/$(cat "$f")/stat" && note overlap
echo $$$$ >"$f"; note pid $$$$; await go"#;

fn first_pid(rig: &Rig) -> String {
    wait_for("a task", || rig.journal.entries("pid").into_iter().next()).text
}

#[test]
fn dropped_replies_lose_and_double_nothing() {
    let rig = Rig::start("shards: {buckets: 60}, workers: {slots: 2}, retry: {maxAttempts: 1}", COUNT);
    let workers = ["a", "b"].map(|name| rig.worker(name));
    workers.iter().for_each(|worker| worker.faults().drops_every.store(5, SeqCst));
    let status = rig.finish();
    assert_eq!((rig.journal.executions(), status.totals["shards"]), ("1: 0-59".into(), 60));
    assert!(workers.iter().map(|worker| worker.faults().dropped.load(SeqCst)).sum::<u32>() >= 5);
}

#[test]
fn a_cut_off_worker_has_killed_its_task_before_another_starts_it() {
    let rig = Rig::start("", SOLE_OWNER);
    let cut_off = rig.worker("a");
    first_pid(&rig);
    let other = rig.worker("b");
    cut_off.faults().is_cut.store(true, SeqCst);
    wait_until("a second attempt", || rig.journal.entries("pid").len() == 2);
    rig.journal.touch("go");
    let starts = rig.journal.starts();
    assert_eq!((rig.finish().phase, &starts[1].worker), (Phase::Succeeded, &other.name));
    assert!(starts[1].token > starts[0].token && rig.journal.entries("overlap").is_empty());
    assert_has(&rig.events("WorkerLost")[0], &cut_off.name);
}

#[test]
fn only_a_committed_write_renews_the_lease() {
    let rig = Rig::start("", SOLE_OWNER);
    let worker = rig.worker("a");
    let pid = first_pid(&rig);
    holds_for(SESSION_SECONDS, "a connected worker keeps its task", || is_alive(&pid));
    worker.faults().swallows_writes.store(true, SeqCst);
    wait_until("the task to be killed", || !is_alive(&pid));
}

#[test]
fn a_frozen_workers_late_result_is_refused() {
    let rig = Rig::start(
        "",
        r#"await "go.$BATCHRUN_ATTEMPT"; echo "totals.attempt=$BATCHRUN_ATTEMPT" >>"$BATCHRUN_REPORT"; note end"#,
    );
    let frozen = rig.worker("a");
    rig.journal.await_starts(1);
    frozen.signal(Signal::STOP);
    rig.journal.touch("go.1");
    let _other = rig.worker("b");
    let starts = rig.journal.await_starts(2);
    assert!(starts[1].token > starts[0].token && rig.journal.entries("end").len() == 1);

    rig.await_status("the takeover to show", |status| status.running.first().is_some_and(|shard| shard.attempt == 2));
    frozen.signal(Signal::CONT);
    rig.await_status("the thawed worker to join again", |status| status.workers.ready == 2);
    assert_eq!(rig.status().shards.completed, 0);
    rig.journal.touch("go.2");
    assert_eq!(rig.finish().totals["attempt"], 2);
}

#[test]
fn killing_the_leader_interrupts_no_task() {
    let mut servers = Server::start_three();
    servers.sort_by_key(|server| server.mode().unwrap() != "leader");
    let mut operator = server::operator(&servers.iter().map(Server::address).collect::<Vec<_>>().join(","));
    operator.ensemble.session_timeout = 30_000;
    let rig = Rig::on(
        operator,
        "shards: {buckets: 200}, workers: {slots: 3}",
        &format!("[ $BATCHRUN_SHARD -gt 1 ] || await go; {COUNT}"),
    );
    let _workers = [rig.worker("a"), rig.worker_with("b", &rig.access(), None)];
    rig.journal.await_starts(10);
    servers[0].kill();
    wait_until("a new leader", || servers[1..].iter().any(|server| server.mode().as_deref() == Some("leader")));
    rig.await_status("the rest", |status| status.shards.completed == 198);
    rig.journal.touch("go");
    assert_eq!((rig.finish().totals["shards"], rig.journal.executions()), (200, "1: 0-199".into()));
}

#[test]
fn an_outage_longer_than_the_session_costs_no_attempt() {
    let mut server = Server::start("");
    let rig = Rig::on(server::operator(&server.address()), "retry: {maxAttempts: 1}", SOLE_OWNER);
    let _workers = ["a", "b"].map(|name| rig.worker(name));
    let pid = first_pid(&rig);
    server.kill();
    let blocked = rig.await_status("the outage to show", |status| status.holds(ConditionType::Blocked).is_some());
    assert_eq!(blocked.holds(ConditionType::Blocked).unwrap().reason, "ZooKeeperUnreachable");
    wait_until("the task to be killed", || !is_alive(&pid));
    holds_for(SESSION_SECONDS, "nothing starts", || rig.journal.starts().len() == 1);
    rig.journal.touch("go");
    server.boot();
    assert_eq!(rig.finish().phase, Phase::Succeeded);
    assert_eq!(rig.journal.starts().iter().map(|start| start.attempt).collect::<Vec<_>>(), [1, 1]);
}

#[test]
fn a_wiped_queue_is_rebuilt_from_status() {
    let mut server = Server::start("");
    let body = format!("{COUNT}; [ $BATCHRUN_SHARD != 5 ] && exit; {SOLE_OWNER}");
    let rig = Rig::on(server::operator(&server.address()), "shards: {buckets: 10}", &body);
    let old = rig.worker("a");
    rig.await_status("five shards", |status| status.completed_shards == ids("0-4") && status.shards.running == 1);
    // It cannot learn of the wipe, so its task runs until the lease ends.
    old.faults().is_cut.store(true, SeqCst);
    server.restore();
    let _new = rig.worker("b");
    wait_until("a second attempt", || rig.journal.entries("pid").len() == 2);
    rig.journal.touch("go");
    let (status, starts) = (rig.finish(), rig.journal.starts_of(5));
    assert_eq!((rig.journal.executions(), status.totals["shards"]), ("1: 0-4,6-9; 2: 5".into(), 10));
    assert!(starts[1].token > starts[0].token && rig.journal.entries("overlap").is_empty());
    assert_eq!((status.queue.generation, rig.events("QueueRebuilt").len()), (2, 1));
}

#[test]
fn an_old_snapshot_runs_nothing_again_that_status_has() {
    let mut server = Server::start("");
    let body = format!("case $BATCHRUN_SHARD in 2) await backed-up;; 7) await restored;; esac; {COUNT}");
    let mut rig = Rig::on(server::operator(&server.address()), "shards: {buckets: 10}", &body);
    let _worker = rig.worker("a");
    rig.await_status("two shards", |status| status.shards.completed == 2);
    server.back_up();
    rig.journal.touch("backed-up");
    rig.await_status("seven shards", |status| status.shards.completed == 7);

    // With no operator to notice, the worker must.
    rig.stop_driver();
    server.restore();
    let pool = rig.pool();
    wait_until("the worker to close the queue", || rig.snapshot(&pool).is_some_and(|queue| queue.counters.rolled_back));
    rig.journal.touch("restored");
    rig.start_driver();
    assert_eq!((rig.finish().totals["shards"], rig.journal.executions()), (10, "1: 0-6,8,9; 2: 7".into()));
}

#[test]
fn workers_past_the_connection_cap_wait_their_turn() {
    let server = Server::start("maxClientCnxns=3");
    let rig = Rig::on(server::operator(&server.address()), "shards: {buckets: 4}", "await go");
    rig.await_status("a queue", |status| status.queue.tree.is_some());
    let mut workers = Vec::from(["a", "b"].map(|name| rig.worker(name)));
    let admitted = rig.journal.await_starts(2);
    // Only now: the server counts a connection a moment after it has accepted it, so several at once can pass the cap.
    workers.push(rig.worker("c"));
    holds_for(2, "one worker is kept out", || rig.journal.starts().len() == 2);
    workers.retain(|worker| worker.name != admitted[0].worker);
    assert!(admitted.iter().all(|start| start.worker != rig.journal.await_starts(3)[2].worker));
    rig.journal.touch("go");
    assert_eq!(rig.finish().completed_shards, ids("0-3"));
}

#[test]
fn a_restarted_agent_takes_its_shard_back_at_once_with_its_checkpoint() {
    let body = r#"note from "$BATCHRUN_CHECKPOINT"; echo checkpoint=row-7 >>"$BATCHRUN_REPORT"; await go"#;
    let mut operator = server::operator(&server::SHARED.address());
    operator.ensemble.session_timeout = 30_000;
    let rig = Rig::on(operator, "retry: {backoff: 1h}", body);
    let (mut worker, pool) = (rig.worker("a"), rig.pool());
    let has_checkpoint = |queue: batchrun::queue::snapshot::Snapshot| {
        queue.claims.iter().any(|(_, c)| c.running.iter().any(|a| a.checkpoint.is_some()))
    };
    wait_until("the checkpoint", || rig.snapshot(&pool).is_some_and(has_checkpoint));
    worker.restart();
    wait_until("a second attempt", || rig.journal.entries("from").len() == 2);
    let second = &rig.journal.entries("from")[1];
    assert_eq!((second.attempt, &*second.text), (2, "row-7"));
}

#[test]
fn one_broken_worker_of_five_fails_no_shard() {
    let body = "case $BATCHRUN_WORKER in broken-*) await go; exit 1;; esac; await go; sleep 0.05";
    let rig = Rig::start("shards: {buckets: 300}, retry: {maxAttempts: 2, backoff: 10ms}", body);
    let workers = ["broken", "b", "c", "d", "e"].map(|name| rig.worker(name));
    rig.journal.await_starts(5);
    rig.journal.touch("go");
    assert_eq!(rig.finish().phase, Phase::Succeeded);
    let burned = rig.journal.starts().iter().filter(|start| start.worker == workers[0].name).count();
    assert!(burned < 40, "the broken worker failed {burned} shards without backing off");
}

#[test]
fn five_evictions_cost_no_attempt_and_a_signalled_task_has_not_succeeded() {
    let spec = "retry: {maxAttempts: 2}, template: {spec: {terminationGracePeriodSeconds: 1}}";
    let rig = Rig::start(spec, "trap 'exit 0' TERM; note armed; await go; note end");
    // Images name their own stop signal.
    for (evictions, signal) in (1..).zip([Signal::TERM, Signal::INT, Signal::QUIT, Signal::WINCH, Signal::USR1]) {
        let mut worker = rig.worker("a");
        wait_until("the task", || rig.journal.entries("armed").len() == evictions);
        worker.signal(signal);
        wait_until("the worker to exit", || worker.has_exited());
    }
    rig.journal.touch("go");
    let _worker = rig.worker("a");
    assert_eq!((rig.finish().phase, rig.journal.entries("end").len()), (Phase::Succeeded, 1));
    assert_eq!(rig.journal.starts().iter().map(|start| start.attempt).collect::<Vec<_>>(), [1; 6]);
}

#[test]
fn a_draining_worker_finishes_its_tasks_and_their_failure_is_free() {
    let body = "await go; case $BATCHRUN_WORKER/$BATCHRUN_SHARD in a-*/1) exit 1;; esac";
    let rig = Rig::start("shards: {buckets: 3}, workers: {slots: 2}, retry: {maxAttempts: 1}", body);
    let (mut draining, pool) = (rig.worker("a"), rig.pool());
    rig.journal.await_starts(2);
    draining.signal(Signal::TERM);
    wait_until("it to drain", || rig.snapshot(&pool).is_some_and(|queue| queue.claims[0].1.draining));
    rig.journal.touch("go");
    wait_until("the worker to exit", || draining.has_exited());
    assert_eq!(rig.journal.executions(), "1: 0,1");
    let _other = rig.worker("b");
    assert_eq!((rig.finish().phase, rig.journal.executions()), (Phase::Succeeded, "1: 0,2; 2: 1".into()));
}

#[test]
fn with_no_operator_workers_finish_and_the_queue_stays_small() {
    let body = "[ $BATCHRUN_SHARD/$BATCHRUN_ATTEMPT != 7/1 ] || exit 1; [ $BATCHRUN_SHARD != 9 ] || await go";
    let mut rig = Rig::start("shards: {buckets: 2000}, workers: {slots: 2}, retry: {backoff: 10ms}", body);
    let pool = rig.pool();
    wait_until("an open queue", || rig.snapshot(&pool).is_some_and(|queue| queue.control.mode.is_live()));
    rig.stop_driver();
    let mut workers = Vec::from(["a", "b", "c"].map(|name| rig.worker(name)));
    let stuck = wait_for("shard 9", || rig.journal.starts_of(9).pop());
    workers.retain(|worker| worker.name != stuck.worker);
    rig.journal.touch("go");
    wait_until("all results", || {
        let Some(queue) = rig.snapshot(&pool) else { return false };
        assert!(serde_json::to_vec(&queue.board.value).unwrap().len() < 1000 && queue.pending_retries.len() <= 3);
        queue.board.results.completed == ids("0-1999")
    });
    rig.start_driver();
    assert_eq!(rig.finish().shards.completed, 2000);
}

#[test]
fn rubbish_from_a_worker_costs_only_a_rebuild() {
    let rig = Rig::start("shards: {buckets: 5}", "true");
    let (operators, access) = (rig.pool(), rig.access());
    let tree = wait_for("a queue", || rig.snapshot(&operators)).tree;
    let (junk, board) =
        (format!("{}/junk", tree.claims()), serde_json::json!({"results": {"completed": "0-99999999999"}}));
    let ops = [
        Op::set(tree.board(), &board, 0),
        Op::create(junk.clone(), &serde_json::json!({}), Access::Folder),
        Op::empty(junk + "/deep", Access::Read),
    ];
    block_on(block_on(Session::for_worker(&access)).unwrap().pool(&access).commit(&ops)).unwrap();
    rig.await_status("a rebuild", |status| status.queue.generation == 2);
    let _worker = rig.worker("a");
    assert_eq!((rig.finish().completed_shards, rig.journal.executions()), (ids("0-4"), "1: 0-4".into()));
}

/// `make test` runs this one optimised. In a debug build, a pass over so many gaps is too slow to seal the board between
/// two workers' writes.
#[test]
fn every_other_of_a_million_fails_at_the_limit_with_exact_status() {
    let spec = "shards: {buckets: 1000000}, workers: {slots: 8}, retry: {maxAttempts: 2, backoff: 5s}";
    let rig = Rig::start(spec, "exit $((BATCHRUN_SHARD % 2))");
    let _workers = ["a", "b"].map(|name| rig.worker_with(name, &rig.access(), None));
    for goal in (2000..10_000).step_by(2000) {
        rig.await_status("progress", |status| status.shards.completed >= goal);
    }
    let status = rig.finish();
    assert_eq!(status.holds(ConditionType::Failed).unwrap().reason, "MaxFailedShardsExceeded");
    let (evens, odds): (Vec<_>, Vec<_>) = rig.journal.starts().into_iter().partition(|start| start.shard % 2 == 0);
    assert_eq!(status.completed_shards, evens.iter().map(|start| start.shard).collect());
    assert_eq!(status.failed_shards, odds.iter().filter(|start| start.attempt == 2).map(|start| start.shard).collect());
    let tried = odds.iter().filter(|start| start.attempt == 1).count();
    assert!(status.shards.failed >= 10_000 && tried <= 10_016, "{tried} were tried");
    assert!(serde_json::to_vec(&status).unwrap().len() < 512 << 10);
}

#[test]
fn a_worker_that_was_failing_works_again_once_the_cause_has_passed() {
    let body = r#"if [ $BATCHRUN_SHARD = 0 ]; then await go; else [ -e "$J/mended" ]; fi"#;
    let rig = Rig::start("shards: {buckets: 6}, retry: {maxAttempts: 100, backoff: 1s}", body);
    let _busy = rig.worker("a");
    rig.journal.await_starts(1);
    let _failing = rig.worker("b");
    rig.journal.await_starts(6);
    rig.journal.touch("mended");
    rig.await_status("the rest", |status| status.completed_shards == ids("1-5"));
}

#[test]
fn a_lost_workers_shards_do_not_wait_for_the_backlog() {
    // The survivor's slots end out of step, so it is never empty by chance.
    let body = "case $BATCHRUN_WORKER in lost-*) await never;; esac; sleep 0.$((BATCHRUN_SHARD % 7 + 2))";
    let rig = Rig::start("shards: {buckets: 100000}, workers: {slots: 8}", body);
    let mut lost = rig.worker("lost");
    rig.journal.await_starts(8);
    let _survivor = rig.worker("b");
    lost.kill();
    rig.await_status("its shards", |status| ids("0-7").without(&status.completed_shards).is_empty());
}
