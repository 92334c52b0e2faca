//! Every benchmark beside its peer. `make bench` runs all; `make bench ROWS="xargs curator"` runs some.

mod arrivals;
mod features;
mod growth;
mod handler;
mod local;
mod pods;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/cluster/producer.rs"]
mod producer;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/processes/server.rs"]
mod server;
#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/cluster/space.rs"]
mod space;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::Instant;

const ROWS: &[(&str, fn())] = &[
    ("xargs", local::beside_xargs),
    ("curator", local::beside_curator),
    ("tail", local::heavy_tail),
    ("order", local::longest_first),
    ("parallel", local::beside_parallel),
    ("failing", local::failing_twice),
    ("workers", local::many_workers),
    ("rest", local::the_rest),
    ("store", local::with_and_without_the_store),
    ("records", local::a_million_records),
    ("list", growth::ten_million_items),
    ("sleep", pods::sleeping_shards),
    ("empty", pods::empty_shards),
    ("managed", pods::managed_job),
    ("kill", pods::killed_container),
    ("many", pods::many_empty_shards),
    ("timer", arrivals::timer),
    ("queue", arrivals::queue_throughput),
    ("latency", arrivals::queue_latency),
    ("items", arrivals::a_million_items),
    ("start", growth::start_up),
    ("million", growth::a_million_shards),
    ("convert", features::convert),
    ("limit", features::shared_limit),
    ("csv", features::csv_list),
    ("readers", features::readers),
    ("foreign", growth::foreign_jobs),
    // Last, since its 30,000 runs take long to delete.
    ("runs", growth::many_runs),
];

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if asked == ["handler"] {
        return handler::serve();
    }
    let names: Vec<_> = ROWS.iter().map(|(name, _)| *name).collect();
    assert!(asked.iter().all(|name| names.contains(&&**name)), "the rows are {names:?}");
    for (name, row) in ROWS.iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|word| word == name)) {
        println!("[{name}]");
        row();
    }
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Takes turns, so that a drift in the machine's speed falls on both alike.
fn compare(work: &str, peer: &str, trials: usize, mut ours: impl FnMut() -> f64, mut theirs: impl FnMut() -> f64) {
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..trials).map(|_| (ours(), theirs())).unzip();
    let detail = format!("{ours:.2?} against {theirs:.2?}");
    let (ours, theirs) = (median(ours), median(theirs));
    println!("{work}: {ours:.2} s; {peer}: {theirs:.2} s; {:.2}x  ({detail})", theirs / ours);
}

/// A run of the handler, with this program and the journal mounted.
fn handler_in_pods(space: &space::Space) -> serde_json::Value {
    let (mut run, program, journal) =
        (support::manifest(&handler_spec(), ""), std::env::current_exe().unwrap(), space.journal.folder());
    let volumes =
        format!("[{{name: p, hostPath: {{path: {program:?}}}}}, {{name: j, hostPath: {{path: {journal:?}}}}}]");
    let mounts = format!("[{{name: p, mountPath: {program:?}}}, {{name: j, mountPath: /journal}}]");
    support::edit(
        &mut run,
        &format!("template: {{spec: {{volumes: {volumes}, containers: [{{volumeMounts: {mounts}}}]}}}}"),
    );
    run
}

/// This program is also the empty HTTP handler.
fn handler_spec() -> String {
    let command = format!("[{:?}, handler]", std::env::current_exe().unwrap());
    format!("http: {{port: 8080}}, template: {{spec: {{containers: [{{command: {command}}}]}}}}")
}
