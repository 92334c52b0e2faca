//! What a BatchLimit promises. Shards take about a second.

mod world;

use std::ops::Range;

use batchrun::api::Status;
use batchrun::clock::Millis;
use world::{BEGINNING, Simulation};

const ENDLESS: &str = "shards: {buckets: 100000}";

impl Simulation {
    /// The most attempts that were running when one started in these seconds.
    fn peak(&self, seconds: Range<Millis>) -> usize {
        let world = self.world.lock();
        let running_at = |time| world.tasks.iter().filter(|task| (task.start..task.end).contains(&time)).count();
        let starts =
            world.tasks.iter().map(|task| task.start).filter(|start| seconds.contains(&((start - BEGINNING) / 1000)));
        starts.map(running_at).max().unwrap_or(0)
    }

    /// How many attempts of a run, or of all, were running on average.
    fn average(&self, run: Option<usize>, seconds: Range<Millis>) -> f64 {
        let (from, until) = (BEGINNING + seconds.start * 1000, BEGINNING + seconds.end * 1000);
        let world = self.world.lock();
        let tasks = world.tasks.iter().filter(|task| run.is_none_or(|run| task.run == run));
        tasks.map(|task| (task.end.min(until) - task.start.max(from)).max(0)).sum::<Millis>() as f64
            / (until - from) as f64
    }

    fn assert_rate(&self, each_second: f64, context: &str) {
        let starts: Vec<_> = self.world.lock().tasks.iter().map(|task| task.start).collect();
        for (first, from) in starts.iter().enumerate() {
            for (count, until) in (1..).zip(&starts[first..]) {
                let allowed = each_second * (until - from) as f64 / 1000.0 + each_second.max(1.0);
                assert!(f64::from(count) <= allowed.ceil(), "{context}: {count} starts in {} ms", until - from);
            }
        }
    }
}

#[test]
fn no_fault_lets_runs_pass_a_limit() {
    let runs = [
        "shards: {buckets: 40}, hooks: {before: [x], after: [x]}",
        "shards: {buckets: 30}, priority: 1",
        "shards: {buckets: 40}",
    ];
    for seed in 0..12 {
        let (limit, rate) = [("maxRunning: 5", 1000.0), ("maxRunning: 5, rate: 4/s", 4.0)][seed as usize % 2];
        let mut simulation = Simulation::new(seed, limit, &runs);
        simulation.world.lock().odds = 25;
        for _ in 0..20 {
            simulation.run_for(1500);
            let fault = simulation.world.lock().rng.usize(..16);
            match fault {
                0..=5 => simulation.crash_one(),
                6..=8 => simulation.world.lock().lose_queue(fault - 6, false),
                9 => simulation.world.lock().lose_queue(0, true),
                _ => simulation.world.lock().is_operator_up = fault > 10,
            }
        }
        simulation.world.lock().is_operator_up = true;
        for _ in 0..100 {
            if !simulation.world.lock().statuses.iter().all(Status::is_final) {
                simulation.run_for(1000);
            }
        }
        assert!(simulation.world.lock().statuses.iter().all(Status::is_final), "seed {seed} did not end");
        assert!(simulation.peak(0..1000) <= 5, "seed {seed}: {} at once", simulation.peak(0..1000));
        simulation.assert_rate(rate, &format!("seed {seed}"));
    }
}

#[test]
fn equals_share_a_limit_that_is_lowered_and_raised_within_two_seconds() {
    let mut simulation = Simulation::new(1, "maxRunning: 6", &[ENDLESS; 2]);
    simulation.run_for(15_000);
    simulation.world.lock().set_limit("maxRunning: 2");
    simulation.run_for(10_000);
    simulation.world.lock().set_limit("maxRunning: 12");
    simulation.run_for(10_000);
    for (seconds, most) in [(4..15, 6), (17..25, 2), (27..35, 12)] {
        assert_eq!(simulation.peak(seconds.clone()), most);
        for run in 0..2 {
            let used = simulation.average(Some(run), seconds.clone());
            assert!(used >= 0.9 * most as f64 / 2.0, "run {run} used {used} of {most}");
        }
    }
}

#[test]
fn a_higher_priority_goes_first_and_its_end_is_used_within_two_seconds() {
    let mut simulation = Simulation::new(2, "maxRunning: 6", &[ENDLESS, "shards: {buckets: 60}, priority: 1"]);
    simulation.run_for(25_000);
    assert_eq!(simulation.average(Some(0), 4..9), 0.0);
    assert!(simulation.world.lock().statuses[1].is_final());
    let end = simulation.world.lock().tasks.iter().filter(|task| task.run == 1).map(|task| task.end).max().unwrap();
    assert!(simulation.average(Some(0), (end - BEGINNING) / 1000 + 2..25) >= 5.4);
    assert!(simulation.average(None, 4..25) >= 5.4);
}

#[test]
fn the_next_in_line_asks_for_its_pods_just_before_a_run_ends() {
    let mut simulation = Simulation::new(8, "maxRunning: 6", &[ENDLESS, "shards: {buckets: 150}, priority: 1"]);
    // By now both have their queues, and the first has given way.
    simulation.run_for(12_000);
    simulation.world.lock().first_pods[0] = None;
    simulation.run_for(25_000);
    let world = simulation.world.lock();
    let end = world.tasks.iter().filter(|task| task.run == 1).map(|task| task.end).max().unwrap();
    let ahead = end - world.first_pods[0].unwrap();
    assert!((2000..7000).contains(&ahead), "{ahead} ms ahead");
}

#[test]
fn a_rate_is_used_and_shared_even_if_it_is_below_one_a_second() {
    for (rate, each_second, seconds) in [("6/s", 6.0, 30), ("30/min", 0.5, 130)] {
        let mut simulation = Simulation::new(3, &format!("rate: {rate}"), &[ENDLESS; 2]);
        simulation.run_for(seconds * 1000);
        simulation.assert_rate(each_second, rate);
        assert!(
            simulation.average(None, 4..seconds) >= 0.9 * each_second,
            "{rate}: {}",
            simulation.average(None, 4..seconds)
        );
        assert!((0..2).all(|run| simulation.average(Some(run), 4..seconds) >= 0.3 * each_second), "{rate}");
    }
}

#[test]
fn a_run_keeps_to_its_own_rate() {
    let mut simulation = Simulation::new(4, "", &["shards: {buckets: 100}, workers: {rate: 2/s}"]);
    simulation.run_for(20_000);
    simulation.assert_rate(2.0, "its own");
    assert!(simulation.average(None, 4..20) >= 1.8);
}

#[test]
fn a_limit_holds_and_closes_with_no_operator() {
    let mut simulation =
        Simulation::new(5, "maxRunning: 4, closed: [{from: '08:00', until: '08:01'}], timeZone: UTC", &[ENDLESS; 2]);
    simulation.run_for(50_000);
    simulation.world.lock().is_operator_up = false;
    simulation.run_for(30_000);
    simulation.world.lock().is_operator_up = true;
    simulation.run_for(45_000);
    assert_eq!([52..60, 60..120, 120..123].map(|seconds| simulation.peak(seconds)), [4, 0, 4]);
}

#[test]
fn a_slow_run_leaves_the_slots_that_it_cannot_fill_to_others() {
    let slow = "shards: {buckets: 100}, priority: 1, workers: {rate: 12/min}";
    let mut simulation = Simulation::new(6, "maxRunning: 8", &[slow, ENDLESS]);
    simulation.run_for(34_000);
    assert!(simulation.average(None, 4..34) >= 0.9 * 8.0, "{}", simulation.average(None, 4..34));
    assert!(simulation.average(Some(0), 4..34) >= 0.16, "{}", simulation.average(Some(0), 4..34));
}

#[test]
fn a_limit_that_is_restored_to_an_earlier_generation_counts_after_a_minute() {
    let mut simulation = Simulation::new(7, "maxRunning: 1", &[ENDLESS]);
    simulation.world.lock().set_limit("maxRunning: 2");
    simulation.run_for(3000);
    simulation.world.lock().limit.metadata.generation = Some(0);
    simulation.world.lock().set_limit("maxRunning: 4");
    simulation.run_for(65_000);
    assert_eq!([3..60, 65..68].map(|seconds| simulation.peak(seconds)), [2, 4]);
}

#[test]
fn a_slow_rate_that_has_lain_idle_allows_a_start_at_once() {
    for seed in 0..20 {
        let mut simulation = Simulation::new(seed, "rate: 1/h", &[ENDLESS]);
        // A queue that two operators have raced to build opens only after a session timeout.
        simulation.run_for(8000);
        assert_eq!(simulation.world.lock().tasks.len(), 1, "seed {seed}");
    }
}
