//! Seeded runs of the product's own worker and driver code, interleaved at every read and write, under faults.
//!
//! `SEED=n` replays one schedule and prints its story. `SCHEDULES=n` sets how many each scenario runs.

mod actors;
mod limits;
mod producers;
mod promises;
mod schedule;
#[path = "../support/mod.rs"]
mod support;
mod world;
mod zookeeper;

use schedule::Fault::*;
use schedule::Scenario;
use world::Defect;

fn explore(scenario: Scenario) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("SEED").map_or(0..number("SCHEDULES").unwrap_or(1500), |seed| seed..seed + 1);
    for seed in seeds {
        let outcome = std::panic::catch_unwind(|| schedule::run(&scenario, seed));
        assert!(outcome.is_ok(), "replay this schedule with SEED={seed}");
    }
}

const PLAIN: Scenario = Scenario {
    faults: &[],
    defect: Defect::None,
    max_attempts: 3,
    operators: 1,
    spares_the_sound: true,
    is_open: false,
    spec: "",
    is_warm: false,
};

#[test]
fn crashes_lost_replies_and_two_operators_lose_and_double_nothing() {
    let faults = &[CrashContainer, LoseNode, Evict, CutOff, Freeze, Outage, CrashOperator, StallOperator];
    explore(Scenario { faults, defect: Defect::FailingShards, operators: 2, spares_the_sound: false, ..PLAIN });
}

#[test]
fn reruns_skips_and_edits_are_acted_on_once() {
    let faults = &[
        Rerun,
        Rerun,
        Skip,
        Skip,
        RevertRequests,
        Suspend,
        EditTemplate,
        Rescale,
        CrashOperator,
        StallOperator,
        Freeze,
    ];
    explore(Scenario { faults, defect: Defect::FailingShards, operators: 2, spares_the_sound: false, ..PLAIN });
}

#[test]
fn status_is_the_backup_when_zookeeper_is_wiped() {
    let faults = &[Wipe, Wipe, CutOff, Rerun, Skip, CrashOperator, StallOperator, CrashContainer];
    explore(Scenario { faults, defect: Defect::FailingShards, operators: 2, spares_the_sound: false, ..PLAIN });
}

#[test]
fn status_stays_exact_when_zookeeper_is_rolled_back() {
    let faults = &[RollBack, RollBack, Rerun, Skip, CrashOperator, StallOperator, CrashContainer];
    explore(Scenario { faults, defect: Defect::FailingShards, operators: 2, spares_the_sound: false, ..PLAIN });
}

#[test]
fn a_shard_that_kills_its_container_fails_alone() {
    explore(Scenario { faults: &[CrashOperator], defect: Defect::PoisonShard, max_attempts: 1, ..PLAIN });
    explore(Scenario { faults: &[CrashOperator], defect: Defect::PoisonShard, ..PLAIN });
}

#[test]
fn disruption_costs_no_attempt() {
    explore(Scenario { faults: &[Evict, Evict, Outage, EditTemplate, Suspend], max_attempts: 1, ..PLAIN });
}

#[test]
fn scaling_down_interrupts_nothing() {
    explore(Scenario { faults: &[Rescale, Rescale, Suspend, CrashOperator], max_attempts: 1, ..PLAIN });
}

#[test]
fn a_broken_worker_fails_no_shard() {
    explore(Scenario { defect: Defect::BrokenWorker, max_attempts: 2, ..PLAIN });
}

#[test]
fn an_accepted_item_is_never_lost_or_doubled() {
    let faults = &[
        CrashContainer,
        LoseNode,
        CutOff,
        Freeze,
        Outage,
        CrashOperator,
        StallOperator,
        CutOffProducer,
        CutOffProducer,
        Rerun,
        Suspend,
        Close,
    ];
    explore(Scenario {
        faults,
        defect: Defect::FailingShards,
        operators: 2,
        spares_the_sound: false,
        is_open: true,
        ..PLAIN
    });
}

#[test]
fn workers_finish_with_no_operator() {
    let faults = &[CrashContainer, LoseNode, CutOff];
    explore(Scenario { faults, defect: Defect::NoOperator, max_attempts: 100, ..PLAIN });
}

const STORM: Scenario = Scenario {
    faults: &[CrashContainer, LoseNode, Evict, CutOff, Outage, CrashOperator, StallOperator, Rerun, Skip, Suspend],
    defect: Defect::FailingShards,
    operators: 2,
    spares_the_sound: false,
    ..PLAIN
};

#[test]
fn hooks_and_a_discovered_list_run_in_their_turn() {
    let spec = "shards: {buckets: null, discover: [ls]}, hooks: {before: [a], after: [b], onFailure: [c]}";
    explore(Scenario { spec, ..STORM });
}

#[test]
fn a_deadline_ends_the_run_but_never_early_or_during_a_suspension() {
    explore(Scenario { spec: "deadline: 15s, hooks: {onFailure: [c]}", ..STORM });
}

#[test]
fn fixed_shares_leave_no_shard_behind() {
    explore(Scenario { spec: "workers: {assignment: Rotate}", ..STORM });
}

#[test]
fn warm_workers_take_over_from_the_chosen_one_and_stay() {
    explore(Scenario { spec: "workers: {assignment: RoundRobin}", is_warm: true, ..STORM });
}

#[test]
fn a_shard_that_gets_its_pod_evicted_fails_alone() {
    explore(Scenario { faults: &[CrashOperator], defect: Defect::EvictingShard, max_attempts: 2, ..PLAIN });
}
