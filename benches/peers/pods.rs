//! Rows beside an Indexed Job, timed from `kubectl apply` to the end of `kubectl wait`.

use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

use batchrun::worker::process::kill_marked;
use serde_json::{Value, json};

use crate::space::{Space, audit, pods};
use crate::support::{edit, manifest, run, wait_until};
use crate::{compare, median, seconds};

fn batch_run(shards: u32, workers: &str, command: &str) -> Value {
    manifest(
        &format!(
            "shards: {{buckets: {shards}}}, workers: {{{workers}}}, template: {{spec: {{containers: [{{command: {command}}}]}}}}"
        ),
        "",
    )
}

/// The Job with the same template, 16 pods at once.
fn as_job(run: &Value) -> Value {
    let mut job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "test"}, "spec": {"template": run["spec"]["template"]}});
    let completions = run["spec"]["shards"]["buckets"].as_u64().unwrap_or(1);
    let pod = "template: {spec: {restartPolicy: Never, automountServiceAccountToken: false}}";
    edit(&mut job, &format!("completionMode: Indexed, completions: {completions}, parallelism: 16, {pod}"));
    job
}

/// Waits until the last trial's pods are gone, so that their removal is not charged to the next.
pub fn clear(space: Space) {
    space.kubectl("delete batchruns,jobs --all --ignore-not-found --wait=false");
    space.kubectl("delete pods --all --wait=false");
    let name = space.name.clone();
    drop(space);
    wait_until("the namespace to go", || {
        crate::space::kubectl("default", &format!("get namespace {name}"), "").code != Some(0)
    });
}

/// Seconds, and the API writes of every component until the pods have ended.
fn complete(object: &Value) -> (f64, usize) {
    let space = Space::new();
    wait_until("its service account", || !space.kubectl("get serviceaccounts -o name").is_empty());
    let writes = || {
        audit(|line| {
            line.contains(&space.name) && !line.contains(r#""verb":"watch""#) && !line.contains(r#""verb":"list""#)
        })
        .len()
    };
    let before = writes();
    let elapsed = seconds(|| {
        space.apply(object);
        // A command has a time limit of a few minutes, and a large Job takes longer.
        let wait = format!("wait {} test --for condition=Complete --timeout 3m", object["kind"].as_str().unwrap());
        assert!((0..20).any(|_| crate::space::kubectl(&space.name, &wait, "").code == Some(0)), "it did not complete");
    });
    space.await_workers(0);
    let writes = writes() - before;
    clear(space);
    (elapsed, writes)
}

/// The kubelet removes the remains of deleted pods once a minute, and starts no pod quickly while it does.
fn await_collection() {
    let socket = format!("{}/node1/containerd.sock", std::env::var("CLUSTER_DIR").unwrap());
    let left = r#"labels."io.kubernetes.pod.namespace"~="^test-""#;
    let list = ["--address", &socket, "--namespace", "k8s.io", "containers", "list", "--quiet", left];
    await_closely(|| {
        std::thread::sleep(Duration::from_secs(1));
        run(Command::new("ctr").args(list), "").ok().is_empty()
    });
}

fn beside_job(work: &str, trials: usize, shards: u32, shapes: &[&str], command: &str) {
    let job = as_job(&batch_run(shards, "", command));
    let (theirs, their_writes): (Vec<_>, Vec<_>) = (0..trials).map(|_| complete(&job)).unzip();
    println!("  the node has removed the Job's containers after {:.0} s more", seconds(await_collection));
    for workers in shapes {
        let our_writes = Cell::new(0);
        let ours = || {
            let (elapsed, writes) = complete(&batch_run(shards, workers, command));
            our_writes.set(writes.max(our_writes.get()));
            elapsed
        };
        let mut their_times = theirs.iter().cycle();
        compare(&format!("{work}, {{{workers}}}"), "Indexed Job", 3, ours, || *their_times.next().unwrap());
        println!("  API writes: at most {}, against {their_writes:?}", our_writes.get());
    }
}

pub fn sleeping_shards() {
    beside_job("128 x sleep 2", 3, 128, &["max: 16"], "[sleep, '2']");
    let start = || {
        let space = Space::new();
        let elapsed = seconds(|| {
            space.start("shards: {buckets: 16}, workers: {max: 16}", "exec sleep 1000");
            await_closely(|| space.journal.starts().len() == 16);
        });
        clear(space);
        elapsed
    };
    println!("  16 pods have all started after {:.2} s, and the work is 16 s", median(vec![start(), start(), start()]));
}

const SHAPES: &[&str] = &["max: 16", "max: 4, slots: 4", "max: 1, slots: 16"];

pub fn empty_shards() {
    beside_job("128 empty shards", 3, 128, SHAPES, "['true']");
}

pub fn managed_job() {
    for (work, command) in [("128 empty shards", "['true']"), ("128 x sleep 2", "[sleep, '2']")] {
        let run = batch_run(128, "max: 16", command);
        let mut job = as_job(&run);
        edit(&mut job, "managedBy: batchrun.dev/operator");
        compare(&format!("{work}, as a managed Job"), "BatchRun", 3, || complete(&job).0, || complete(&run).0);
    }
}

pub fn many_empty_shards() {
    beside_job("2,000 empty shards", 1, 2000, SHAPES, "['true']");
}

pub fn await_closely(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(600));
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn killed_container() {
    let recovery = |is_job: bool| {
        let space = Space::new();
        let env = format!("{{name: VICTIM, value: {}}}", space.name);
        let run = space.manifest(&format!("template: {{spec: {{containers: [{{env: [{env}]}}]}}}}"), "exec sleep 1000");
        space.apply(&if is_job { as_job(&run) } else { run });
        space.journal.await_starts(1);
        wait_until("the pod to show as running", || json!(pods(&space.name, "")[0].status)["phase"] == "Running");
        let elapsed = seconds(|| {
            kill_marked("VICTIM", &space.name);
            await_closely(|| space.journal.starts().len() == 2);
        });
        kill_marked("VICTIM", &space.name);
        space.delete("batchruns,jobs");
        space.kubectl("delete pods --all --force --wait=false");
        wait_until("the pods to go", || pods(&space.name, "").is_empty());
        clear(space);
        elapsed
    };
    compare("a killed container's shard runs again", "Indexed Job", 3, || recovery(false), || recovery(true));
}
