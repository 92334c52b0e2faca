//! Rows that run through `batchrun local`, timed from its start to its exit.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use batchrun::shards::IdSet;
use serde_json::{Value, json};

use crate::server::Server;
use crate::support::journal::Journal;
use crate::support::{batchrun, edit, java, manifest, project, run, start};
use crate::{compare, handler_spec, median, seconds};

const SIXTEEN: &str = "workers: {max: 4, slots: 4}";

/// One server for us and for Curator, with fsync on, and warm as a real one is.
static ZOOKEEPER: LazyLock<Server> = LazyLock::new(|| {
    let mut server = Server::new("tickTime=2000\npreAllocSize=65536", "-XX:TieredStopAtLevel=4 -Xmx1g");
    server.boot();
    run(&mut local_on(&server), to_handler("shards: {buckets: 100000}").to_string()).ok();
    server
});

fn local_on(server: &Server) -> Command {
    let mut command = batchrun();
    // As in a pod, and as for xargs: cargo's library path would slow every start of a program.
    command.env_clear().env("PATH", "/usr/bin:/bin").args(["local", "-f", "-", "--zookeeper", &server.address()]);
    command
}

/// With the store on, as in a cluster.
fn time(manifest: &Value) -> f64 {
    time_with_store(manifest, Some(tempfile::tempdir().unwrap().path()))
}

fn time_with_store(manifest: &Value, store: Option<&Path>) -> f64 {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifest.to_string()).unwrap();
    let mut command = local_on(&ZOOKEEPER);
    command.args(store.map(|folder| format!("--store={}", folder.display())));
    command.stdin(file.reopen().unwrap()).stderr(Stdio::null());
    seconds(|| assert!(command.status().unwrap().success()))
}

fn to_handler(spec: &str) -> Value {
    let mut run = manifest(&format!("{SIXTEEN}, {}", handler_spec()), "");
    edit(&mut run, spec);
    run
}

fn running(command: &str, spec: &str) -> Value {
    manifest(&format!("{SIXTEEN}, template: {{spec: {{containers: [{{command: {command}}}]}}}}, {spec}"), "")
}

fn shell(script: &str) -> f64 {
    seconds(|| drop(run(Command::new("sh").args(["-c", script]).env_clear().env("PATH", "/usr/bin:/bin"), "").ok()))
}

pub fn beside_xargs() {
    let ours = || time(&running("[/bin/true]", "shards: {buckets: 20000}"));
    compare("20,000 x /bin/true", "xargs -P16 -n1", 3, ours, || shell("seq 20000 | xargs -P16 -n1 /bin/true"));
}

pub fn beside_curator() {
    let curator = |items: u32, consumers: u32| {
        let mut command = java(project("benches/peers/CuratorQueue.java"));
        command.args([ZOOKEEPER.address(), items.to_string(), consumers.to_string(), "filled".into()]);
        run(&mut command, "").ok().trim().parse::<f64>().unwrap()
    };
    let rates = [1, 2, 4, 16].map(|consumers| (consumers, (3000.0 / curator(3000, consumers)) as u32));
    println!("Curator's consumers and items a second: {rates:?}");
    let (best, _) = rates.into_iter().max_by_key(|(_, rate)| *rate).unwrap();
    let ours = || median((0..3).map(|_| time(&to_handler("shards: {buckets: 100000}"))).collect());
    compare("100,000 shards to an empty handler", "Curator", 1, ours, || curator(100_000, best));
}

pub fn heavy_tail() {
    for seed in 1..=3 {
        // Pareto from 30 ms with shape 1.1, cut off at 10 s.
        let mut rng = fastrand::Rng::with_seed(seed);
        let lengths: Vec<f64> = (0..1500).map(|_| (0.03 / (1.0 - rng.f64()).powf(1.0 / 1.1)).min(10.0)).collect();
        let mut slots = [0.0f64; 16];
        lengths.iter().for_each(|length| *slots.iter_mut().min_by(|a, b| a.total_cmp(b)).unwrap() += length);
        let items = json!(lengths.iter().map(|length| format!("{length:.4}")).collect::<Vec<_>>());
        let ours = time(&running("[sleep, $(BATCHRUN_ITEM)]", &format!("shards: {{items: {items}}}")));
        let best = slots.into_iter().fold(0.0, f64::max);
        println!(
            "1,500 heavy-tailed shards, seed {seed}: {ours:.2} s; best in ID order: {best:.2} s; {:+.1}%",
            (ours / best - 1.0) * 100.0
        );
    }
}

fn requests_during(work: impl FnOnce()) -> f64 {
    let received = || ZOOKEEPER.statistic("Received").unwrap().parse::<f64>().unwrap();
    let before = received();
    work();
    received() - before
}

pub fn many_workers() {
    for (workers, shards) in [(4, 50_000), (20, 50_000), (200, 200_000)] {
        let run = to_handler(&format!("shards: {{buckets: {shards}}}, workers: {{max: {workers}, slots: 1}}"));
        let mut elapsed = 0.0;
        let requests = requests_during(|| elapsed = time(&run));
        println!(
            "{shards} shards on {workers} workers: {elapsed:.1} s, {:.2} ZooKeeper requests a shard",
            requests / f64::from(shards)
        );
    }
    // Each shard fails once and waits, which keeps its worker.
    let journal = Journal::new();
    let spec = "shards: {buckets: 200}, workers: {max: 200}, retry: {backoff: 1h, maxBackoff: 1h}";
    let mut command = local_on(&ZOOKEEPER);
    let mut child = start(&mut command, manifest(spec, &journal.script("await go; exit 1")).to_string()).child;
    journal.await_starts(200);
    journal.touch("go");
    std::thread::sleep(Duration::from_secs(10));
    let requests = requests_during(|| std::thread::sleep(Duration::from_secs(30)));
    println!("200 idle workers: {:.2} requests a second each, pings included", requests / 30.0 / 200.0);
    child.kill().and_then(|()| child.wait()).unwrap();
}

pub fn the_rest() {
    let items = json!((0..10_000).map(|n| format!("customer-{n:012}")).collect::<Vec<_>>());
    let windows = "windows: {from: '1990-01-01', until: '2017-05-19', every: 1d, timeZone: America/New_York}";
    for (what, spec) in [
        ("buckets", "shards: {buckets: 10000}".into()),
        ("range", "shards: {range: {from: -5000000000, until: 5000000000, step: 1000000}}".into()),
        ("windows", format!("shards: {{{windows}}}")),
        ("items", format!("shards: {{items: {items}}}")),
        ("32 KiB of params", format!("shards: {{buckets: 10000}}, params: {{big: {}}}", "x".repeat(32_000))),
        ("Average", "shards: {buckets: 10000}, workers: {assignment: Average}".into()),
        ("Odevity", "shards: {buckets: 10000}, workers: {assignment: Odevity}".into()),
        ("Rotate", "shards: {buckets: 10000}, workers: {assignment: Rotate}".into()),
    ] {
        println!("10,000 shards to the handler, {what}: {:.2} s", time(&to_handler(&spec)));
    }
    println!("1 shard: {:.2} s", time(&running("[/bin/true]", "")));

    let mut rng = fastrand::Rng::with_seed(8);
    let failed: IdSet = (0..5000).map(|n| n * 200 + rng.u64(..200)).collect();
    let mut rerun = to_handler("shards: {buckets: 1000000}, reruns: [{id: a}]");
    rerun["status"] = json!({"failedShards": failed, "completedShards": IdSet::from(0..1_000_000).without(&failed)});
    println!("a rerun of 5,000 shards scattered over 1,000,000: {:.2} s", time(&rerun));

    let flaky = running(r#"[sh, -c, "[ $BATCHRUN_ATTEMPT = 2 ]"]"#, "shards: {buckets: 5000}, retry: {backoff: 0s}");
    compare(
        "5,000 shards that each fail once",
        "xargs, twice",
        1,
        || time(&flaky),
        || shell("seq 10000 | xargs -P16 -n1 sh -c :"),
    );
    let reporting = running(r#"[sh, -c, 'echo totals.n=1 >>$BATCHRUN_REPORT; echo done']"#, "shards: {buckets: 10000}");
    compare(
        "10,000 shards that print and report",
        "xargs",
        1,
        || time(&reporting),
        || shell("seq 10000 | xargs -P16 -n1 sh -c 'echo done'"),
    );
    let chatty = running("[seq, '2000000']", "shards: {buckets: 32}");
    let piped = "seq 32 | xargs -P16 -I@ sh -c \"seq 2000000 | sed 's/^/[shard @] /'\" >/dev/null";
    compare("64,000,000 lines of output", "xargs and sed", 1, || time(&chatty), || shell(piped));

    let minutes = "windows: {from: '2008-01-01', until: '2027-01-01', every: 1min, timeZone: Europe/Berlin}";
    for (what, split) in
        [("128 buckets", "buckets: 128"), ("10,000 items", &format!("items: {items}")), ("9,993,600 windows", minutes)]
    {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, manifest(&format!("shards: {{{split}}}"), "true").to_string()).unwrap();
        let plan = || {
            assert!(
                batchrun()
                    .args(["plan", "-o", "json", "-f"])
                    .arg(file.path())
                    .stdout(Stdio::null())
                    .status()
                    .unwrap()
                    .success()
            )
        };
        println!("plan -o json, {what}: {:.3} s", seconds(plan));
    }
}

pub fn with_and_without_the_store() {
    for (work, run) in [
        ("20,000 x /bin/true", running("[/bin/true]", "shards: {buckets: 20000}")),
        ("100,000 shards to an empty handler", to_handler("shards: {buckets: 100000}")),
        ("64,000,000 lines", running("[seq, '2000000']", "shards: {buckets: 32}")),
    ] {
        compare(work, "with no store", 3, || time(&run), || time_with_store(&run, None));
    }
}

pub fn a_million_records() {
    let store = tempfile::tempdir().unwrap();
    time_with_store(&to_handler("shards: {buckets: 1000000}"), Some(store.path()));
    for verb in ["results test", "results test -o json", "history test --shard 777777", "logs test --shard 777777"] {
        let mut command = batchrun();
        command.args(verb.split(' ')).arg("--store").arg(store.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let times = (0..3).map(|_| seconds(|| assert!(command.status().unwrap().success()))).collect();
        println!("{verb}, of 1,000,000 shards: {:.2} s", median(times));
    }
}

/// The first run goes in the order of IDs, with each time up to 20% off. The second goes by what that one took.
pub fn longest_first() {
    let mut overshoots = (Vec::new(), Vec::new());
    for seed in 1..=10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut normal = || (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
        let lengths: Vec<f64> = (0..256).map(|_| 0.2 * (1.5 * normal()).exp()).collect();
        let earlier: Vec<f64> = lengths.iter().map(|length| length * (0.8 + 0.4 * rng.f64())).collect();
        let sleeping = |lengths: &[f64], spec: &str| {
            let words: Vec<_> = lengths.iter().map(|length| format!("{length:.3}")).collect();
            let script = json!(format!("set -- {}; shift $BATCHRUN_SHARD; exec sleep $1", words.join(" ")));
            running(&format!("[sh, -c, {script}]"), &format!("shards: {{buckets: 256}}, {spec}"))
        };
        let bound = |lengths: &[f64]| lengths.iter().copied().fold(lengths.iter().sum::<f64>() / 16.0, f64::max);
        let store = tempfile::tempdir().unwrap();
        overshoots.0.push(time_with_store(&sleeping(&earlier, "order: Id"), Some(store.path())) / bound(&earlier));
        overshoots
            .1
            .push(time_with_store(&sleeping(&lengths, "order: LongestFirst"), Some(store.path())) / bound(&lengths));
    }
    let percent = |ratios: &[f64]| (ratios.iter().sum::<f64>() / ratios.len() as f64 - 1.0) * 100.0;
    println!(
        "256 log-normal shards, over the lower bound: {:.1}% longest first; {:.1}% in ID order  ({:.2?})",
        percent(&overshoots.1),
        percent(&overshoots.0),
        overshoots.1
    );
}

/// From a cold start: each run starts a ZooKeeper of its own.
pub fn beside_parallel() {
    for count in [10, 20_000] {
        let folder = tempfile::tempdir().unwrap();
        let (items, log) = (folder.path().join("items"), folder.path().join("log"));
        std::fs::write(&items, (0..count).map(|n| format!("{n}\n")).collect::<String>()).unwrap();
        let ours = || {
            let mut command = batchrun();
            command.env_remove("LD_LIBRARY_PATH").args(["run", "--local", "-j", "16", "--items"]).arg(&items).args([
                "--",
                "/bin/true",
                "{}",
            ]);
            seconds(|| drop(run(&mut command, "").ok()))
        };
        let theirs = || {
            let mut command = Command::new("parallel");
            command
                .env_remove("LD_LIBRARY_PATH")
                .args(["-j16", "--joblog"])
                .arg(&log)
                .args(["/bin/true", "::::"])
                .arg(&items);
            seconds(|| drop(run(&mut command, "").ok()))
        };
        compare(&format!("{count} x /bin/true through run --local"), "GNU parallel", 1, ours, theirs);
    }
}

pub fn failing_twice() {
    let attempts = |shards, script| {
        running(&format!("[sh, -c, {script:?}]"), &format!("shards: {{buckets: {shards}}}, retry: {{backoff: 0s}}"))
    };
    let (failing, succeeding) = (attempts(3000, "[ $BATCHRUN_ATTEMPT = 3 ]"), attempts(9000, ":"));
    compare("3,000 shards that each fail twice", "9,000 that succeed", 3, || time(&failing), || time(&succeeding));
}
