use std::sync::Arc;

use super::*;
use crate::api::Stage;
use crate::queue::data::{Claim, Control, FORMAT, FailureCounters, Plan};
use crate::queue::fixtures::*;
use crate::queue::retries::Peers;
use crate::shards::{ShardId, Split};

const CONTROL_VERSION: i32 = 3;
const COUNTERS_VERSION: i32 = 5;
const CLAIM_VERSION: i32 = 7;
const BOARD_VERSION: i32 = 9;

/// The only worker of a queue that allows no failed shard. It has two slots, and is running `shards`.
fn running(shards: &[ShardId]) -> Membership {
    let plan = Plan {
        upstream_totals: None,
        order: Vec::new(),
        format: FORMAT,
        name: "run".into(),
        namespace: "default".into(),
        stage: Stage::Shards,
        split: Split::Buckets(100),
        business_date: None,
        previous_business_date: None,
        scheduled_time: None,
        previous_scheduled_time: None,
        totals: Default::default(),
        failed_shards: Default::default(),
        uid: String::new(),
        list: Default::default(),
        skipped_shards: Default::default(),
    };
    let control = Control {
        spec_generation: 1,
        mode: Mode::Open,
        revision: String::new(),
        retired: Default::default(),
        expected_workers: 1,
        chosen: None,
        hook: None,
        settings: settings(),
        killed_pods: Default::default(),
        pod_deadlines: Default::default(),
        restarts: Vec::new(),
        allowance: None,
        own_rate: None,
    };
    Membership {
        tree: tree(),
        id: worker(),
        plan: Arc::new(plan),
        control: Versioned { value: Arc::new(control), version: CONTROL_VERSION },
        peers: Peers { size: 1, ..Peers::default() },
        joined: 0,
        own: WorkerState {
            claim: Versioned { value: claim_running(shards), version: CLAIM_VERSION },
            counters: Versioned { value: FailureCounters::default(), version: COUNTERS_VERSION },
            ..WorkerState::default()
        },
    }
}

/// A whole step, on a board that has the shards from 10 on. Each pending retry holds a second attempt.
fn step_with(membership: &Membership, reports: &[Report], renewal: LeaseRenewal) -> Proposal {
    let step = Step::begin(membership, &AgentStatus::default(), reports, &mut fastrand::Rng::with_seed(0), NOW);
    let board = Versioned { value: Board { pending: (10..100).into(), ..Board::default() }, version: BOARD_VERSION };
    let board = step.visits_board().then_some(board);
    let attempt = || Attempt { number: 2, ..Attempt::default() };
    let retries = step.picked_retries.iter().cloned().map(|name| FetchedRetry { name, attempt: attempt() }).collect();
    step.finish(board, retries, renewal)
}

fn step(membership: &Membership, reports: &[Report]) -> Proposal {
    step_with(membership, reports, LeaseRenewal::NotDue)
}

fn started(proposal: &Proposal) -> Vec<ShardId> {
    proposal.started.iter().map(|attempt| attempt.shard).collect()
}

/// Each operation as its verb, its znode's name and the version that it requires.
fn outline(proposal: &Proposal) -> Vec<String> {
    let name = |path: &str| path.split('/').nth(1).unwrap().to_owned();
    let lines = proposal.ops.iter().map(|op| match op {
        Op::Check { path, version } => format!("check {} {version}", name(path)),
        Op::Set { path, version, .. } => format!("set {} {version}", name(path)),
        Op::Create { path, .. } => format!("create {}", name(path)),
        Op::Delete { path, .. } => format!("delete {}", name(path)),
    });
    lines.collect()
}

#[test]
fn one_step_records_a_result_and_claims_the_next_shard() {
    let proposal = step(&running(&[1, 2]), &[report(1, completed())]);
    assert_eq!(started(&proposal), [10]);
    assert_eq!(proposal.started[0].token, 2 << 43 | NOW as u64);

    let board: Board = written(&proposal.ops, &tree().board()).unwrap();
    assert_eq!(board.results.completed, (1..2).into());
    assert_eq!(board.pending, (11..100).into());
    let claim: Claim = written(&proposal.ops, &tree().claim(&worker())).unwrap();
    assert_eq!(claim.running, [first_attempt(2), proposal.started[0].clone()]);
    assert_eq!(proposal.own.claim, Versioned { value: claim, version: CLAIM_VERSION + 1 });
    assert_eq!(proposal.own.board_version, BOARD_VERSION + 1);
}

#[test]
fn a_step_checks_the_version_of_all_that_it_relies_on() {
    let start = step(&running(&[]), &[]);
    assert_eq!(outline(&start), ["set board 9", "check gate 5", "set claims 7", "check control 3"]);
    let failure = step(&running(&[1]), &[report(1, failed())]);
    assert_eq!(outline(&failure), ["create retries", "set board 9", "set gate 5", "set claims 7", "check control 3"]);
}

#[test]
fn a_step_that_changes_nothing_commits_only_to_renew_the_lease() {
    let busy = running(&[1, 2]);
    assert_eq!(step(&busy, &[]).ops, []);
    assert_eq!(outline(&step_with(&busy, &[], LeaseRenewal::Due)), ["check claims 7", "check control 3"]);
}

#[test]
fn a_reserved_shard_starts_without_the_board() {
    let mut membership = running(&[1, 2]);
    membership.own.claim.value.block = (3..6).into();
    membership.own.pace.note_visit(NOW - 10);
    membership.own.pace.note_starts(2, NOW - 10);
    let proposal = step(&membership, &[report(1, completed())]);
    assert_eq!(started(&proposal), [3]);
    assert_eq!(outline(&proposal), ["check gate 5", "set claims 7", "check control 3"]);
}

#[test]
fn a_waiting_retry_uses_up_the_failure_budget_unless_it_was_only_interrupted() {
    assert!(step(&running(&[1, 2]), &[report(1, failed())]).started.is_empty());
    assert_eq!(started(&step(&running(&[1, 2]), &[report(1, Outcome::Interrupted)])), [10]);

    let mut tolerant = running(&[1, 2]);
    Arc::make_mut(&mut tolerant.control.value).settings.max_failed = 1;
    assert_eq!(started(&step(&tolerant, &[report(1, failed())])), [10]);
}

#[test]
fn a_retry_starts_once_it_is_due_although_it_has_used_up_the_budget() {
    let with_retry = |due| {
        let retry = PendingRetry { due, shard: 4, nonce: 0, alone: false, last: false, avoid: vec![1], memory_step: 0 };
        let mut membership = running(&[]);
        membership.own.counters.value.add_retry(&retry);
        membership.own.counters.value.last_token = 1 << 50;
        membership.peers.pending_retries.push(retry);
        step(&membership, &[])
    };
    assert!(with_retry(NOW + 1).started.is_empty());
    let proposal = with_retry(NOW);
    assert_eq!(started(&proposal), [4]);
    assert_eq!(proposal.started[0].token, (1 << 50) + 1);
    assert_eq!(outline(&proposal)[0], "delete retries");
}

#[test]
fn a_paused_or_resting_worker_starts_nothing_and_returns_its_block() {
    let mut paused = running(&[]);
    Arc::make_mut(&mut paused.control.value).mode = Mode::Paused;
    let mut resting = running(&[]);
    resting.own.health.rests_until = NOW + 1;
    for mut membership in [paused, resting] {
        membership.own.claim.value.block = (8..10).into();
        let proposal = step(&membership, &[]);
        assert!(proposal.started.is_empty());
        assert_eq!(written::<Board>(&proposal.ops, &tree().board()).unwrap().pending, (8..100).into());
    }
}
