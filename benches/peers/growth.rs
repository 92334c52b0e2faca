//! How time and memory grow, in the cluster. Each row also runs at a tenth of its size.

use std::ops::Range;
use std::time::{Duration, Instant};

use batchrun::api::BatchRun;
use batchrun::api::names::child_name;

use batchrun::worker::process::kill_marked;
use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::pods::{await_closely, clear};
use crate::space::{CLIENT, Space, kubectl, pods, zookeeper_counts};
use crate::support::http::curl;
use crate::support::{Background, batchrun, block_on, edit, job, manifest, wait_until};
use crate::{handler_in_pods, median, seconds};

pub fn start_up() {
    for shards in [128, 1_000_000, 10_000_000] {
        let start = || {
            let space = Space::new();
            let elapsed = seconds(|| {
                space.start(&format!("shards: {{buckets: {shards}}}, workers: {{max: 1}}"), "exec sleep 1000");
                await_closely(|| !space.journal.starts().is_empty());
            });
            clear(space);
            elapsed
        };
        println!("{shards} shards: the first starts after {:.2} s", median(vec![start(), start(), start()]));
    }
}

/// The highest peak of resident memory among the processes whose first argument is `verb`.
pub fn peak_mib(verb: &str) -> f64 {
    let peaks = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|process| {
        let words = std::fs::read_to_string(process.path().join("cmdline")).ok()?;
        let (program, arguments) = words.split_once('\0')?;
        (program.contains("batchrun") && arguments.starts_with(&format!("{verb}\0"))).then_some(())?;
        let status = std::fs::read_to_string(process.path().join("status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok())
    });
    peaks.fold(0.0, f64::max) / 1024.0
}

fn scale_operator(replicas: usize) {
    kubectl("batchrun", &format!("scale deployment batchrun --replicas {replicas}"), "").ok();
    wait_until("the operators", || pods("batchrun", "app.kubernetes.io/component=operator").len() == replicas);
}

pub fn a_million_shards() {
    for (shards, has_operator) in [(100_000, true), (1_000_000, true), (1_000_000, false)] {
        let space = Space::new();
        let mut run = handler_in_pods(&space);
        edit(&mut run, &format!("shards: {{buckets: {shards}}}, workers: {{max: 4, slots: 4}}"));
        space.apply(&run);
        space.await_status("the workers", |status| status.workers.ready == 4 || status.is_finished());
        if !has_operator {
            scale_operator(0);
        }
        let (mut rates, mut znodes, mut agent) = (Vec::new(), 0, 0.0f64);
        let mut last = (zookeeper_counts().1, Instant::now());
        while rates.last().is_none_or(|rate| *rate > 10) {
            std::thread::sleep(Duration::from_secs(2));
            let (count, transactions) = zookeeper_counts();
            rates.push(((transactions - last.0) as f64 / last.1.elapsed().as_secs_f64()) as u64);
            (last, znodes, agent) = ((transactions, Instant::now()), znodes.max(count), agent.max(peak_mib("worker")));
        }
        let operator = peak_mib("operator");
        scale_operator(2);
        assert_eq!(space.finish().shards.completed, shards);
        println!("  `status` on it takes {:.3} s", seconds(|| drop(space.cli("status test", "").ok())));
        println!(
            "{shards} shards: at most {znodes} znodes; operator {operator:.1} MiB, agent {agent:.1} MiB; steps a second {rates:?}"
        );
        clear(space);
    }
}

pub fn named(spec: &str, name: String) -> BatchRun {
    let mut run: Value = manifest(spec, "true");
    run["metadata"]["name"] = name.into();
    serde_json::from_value(run).unwrap()
}

/// The node has room for 110 pods, so the active runs' pods stay unscheduled. Each has 10,000 items.
/// The finished runs have empty splits.
pub fn many_runs() {
    let space = Space::new();
    let runs = Api::<BatchRun>::namespaced(CLIENT.clone(), &space.name);
    let deployments = Api::<Deployment>::namespaced(CLIENT.clone(), &space.name);
    let active_spec = "workers: {max: 1}, template: {spec: {nodeSelector: {disk: gold}}}";
    let items = json!((0..10_000).map(|n| format!("customer-{n:012}")).collect::<Vec<_>>());
    let create = |kind: &str, numbers: Range<usize>, spec: &str| {
        let sample = named(spec, String::new());
        let one = async |number: usize| {
            let mut run = sample.clone();
            run.metadata.name = Some(format!("{kind}-{number}"));
            runs.create(&PostParams::default(), &run).await.unwrap();
        };
        // A wait has a time limit, which all of them together would pass.
        for some in numbers.collect::<Vec<_>>().chunks(100) {
            block_on(futures::stream::iter(some.to_vec()).for_each_concurrent(4, one));
        }
    };
    let time_to_deployment = |name: String| {
        seconds(|| {
            let run = block_on(runs.create(&PostParams::default(), &named(active_spec, name))).unwrap();
            let name = child_name(&run.object_ref(&()));
            await_closely(|| block_on(deployments.get_metadata_opt(&name)).unwrap().is_some());
        })
    };
    for (active, finished) in [(0..30, 0..300), (30..300, 300..3000), (300..300, 3000..30_000)] {
        let (active_count, total) = (active.end, finished.end);
        // The active ones first, since Kubernetes works through Deployments at 20 writes a second.
        create("active", active, &format!("shards: {{items: {items}}}, {active_spec}"));
        wait_until("their pods", || space.workers().len() >= active_count);
        create("finished", finished, "shards: {items: []}");
        await_closely(|| {
            space.get(&format!("finished-{}", total - 1)).status.is_some_and(|status| status.is_finished())
        });
        let new_run = median((0..5).map(|trial| time_to_deployment(format!("new-{total}-{trial}"))).collect());
        let (mut ui, mut url) = (Background::start(batchrun().args(["ui", "-n", &space.name])), String::new());
        let start = seconds(|| url = format!("http://{}", ui.await_line("http://")));
        println!(
            "  the dashboard starts in {start:.2} s, and lists them in {:.3} s",
            seconds(|| assert_eq!(curl(&url, &[], None).code, 200))
        );
        drop(ui);
        let memory = peak_mib("operator");
        let operators = pods("batchrun", "app.kubernetes.io/component=operator");
        operators.iter().for_each(|pod| kill_marked("POD_NAME", &pod.name_any()));
        // From when the kubelet has started one again.
        await_closely(|| peak_mib("operator") > 0.0);
        let is_ready = |pod: &Pod| {
            let address = pod.status.as_ref().unwrap().pod_ip.as_ref().unwrap();
            std::thread::sleep(Duration::from_millis(100));
            curl(&format!("http://{address}:8080/readyz"), &[], None).code == 200
        };
        let (restart, ready) = std::thread::scope(|scope| {
            let ready = scope.spawn(|| seconds(|| await_closely(|| operators.iter().all(is_ready))));
            (time_to_deployment(format!("restarted-{total}")), ready.join().unwrap())
        });
        println!("  both replicas are ready {ready:.1} s after a restart");
        println!(
            "{active_count} active and {total} finished runs: operator {:.0} MiB; a new run has its Deployment after {new_run:.2} s, and {restart:.1} s after a restart",
            memory.max(peak_mib("operator"))
        );
    }
}

/// They name another controller, so that Kubernetes' own spends nothing on them.
pub fn foreign_jobs() {
    let space = Space::new();
    let jobs = Api::<Job>::namespaced(CLIENT.clone(), &space.name);
    let before = peak_mib("operator");
    let create = async |number: usize| {
        let mut foreign = job("managedBy: example.com/other", &"true; ".repeat(300));
        foreign["metadata"]["name"] = format!("job-{number}").into();
        jobs.create(&PostParams::default(), &serde_json::from_value(foreign).unwrap()).await.unwrap();
    };
    block_on(futures::stream::iter(0..10_000).for_each_concurrent(8, create));
    let watching = peak_mib("operator");
    // It is last in the list, so its end shows that a new leader has read all the others.
    crate::space::delete("batchrun", "pods -l app.kubernetes.io/component=operator", "");
    let restart = seconds(|| {
        space.apply(&space.job("ours", true, "", ""));
        space.await_job("ours", "its end", batchrun::jobs::status::is_finished);
    });
    println!(
        "beside 10,000 foreign Jobs: operator {before:.0} MiB before, {watching:.0} MiB after, {:.0} MiB after a restart; a managed Job ends {restart:.1} s after that",
        peak_mib("operator")
    );
}

pub fn ten_million_items() {
    for items in [1_000_000, 10_000_000] {
        let space = Space::new();
        let list = format!("[sh, -c, 'seq {items} | sed s,^,s3://archive/2027/01/04/receipt-,']");
        let elapsed = seconds(|| {
            space.start(&format!("shards: {{discover: {list}}}, workers: {{max: 1}}"), "exec sleep 1000");
            await_closely(|| !space.journal.starts().is_empty());
        });
        let [operator, agent, store] = ["operator", "worker", "store"].map(peak_mib);
        println!(
            "{items} items: the first starts after {elapsed:.1} s; operator {operator:.0} MiB, agent {agent:.0} MiB, store {store:.0} MiB"
        );
        clear(space);
    }
}
