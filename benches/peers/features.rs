//! Features that have no peer, each on a small and a large input.

use std::time::Duration;

use kube::Api;
use kube::api::{ListParams, PostParams};

use batchrun::api::BatchRun;

use crate::growth::named;
use crate::pods::{await_closely, clear};
use crate::space::{CLIENT, Space, kubectl};
use crate::support::http::curl;
use crate::support::{Background, batchrun, block_on, edit, job, run};
use crate::{handler_in_pods, median, seconds};

pub fn convert() {
    for count in [1, 1000] {
        let jobs = format!("---\n{}\n", job("completions: 10, completionMode: Indexed", "true")).repeat(count);
        let elapsed = seconds(|| drop(run(batchrun().args(["convert", "-f", "-"]), &jobs).ok()));
        println!("convert of {count} Jobs: {elapsed:.2} s");
    }
}

/// 400 seconds of work under a limit of 10, so 40 s at best.
pub fn shared_limit() {
    for count in [2, 100] {
        let space = Space::new();
        let limit =
            "{apiVersion: batchrun.dev/v1alpha1, kind: BatchLimit, metadata: {name: db}, spec: {maxRunning: 10}}";
        kubectl(&space.name, "apply -f -", format!("---\n{limit}")).ok();
        let runs = Api::<BatchRun>::namespaced(CLIENT.clone(), &space.name);
        let task = "template: {spec: {containers: [{command: [sleep, '1']}]}}";
        let spec = format!("shards: {{buckets: {}}}, workers: {{max: 10}}, limits: [db], {task}", 400 / count);
        let elapsed = seconds(|| {
            for number in 0..count {
                block_on(runs.create(&PostParams::default(), &named(&spec, format!("run-{number}")))).unwrap();
            }
            let is_finished = |run: &BatchRun| run.status.as_ref().is_some_and(|status| status.is_finished());
            await_closely(|| {
                std::thread::sleep(Duration::from_millis(500));
                block_on(runs.list(&ListParams::default())).unwrap().iter().all(is_finished)
            });
        });
        println!("400 one-second shards in {count} runs, under a limit of 10: {elapsed:.1} s");
        clear(space);
    }
}

pub fn csv_list() {
    for rows in [100, 1_000_000] {
        let space = Space::new();
        let list = format!("[sh, -c, 'echo id,city; seq {rows} | sed s/$/,Oslo/']");
        let elapsed = seconds(|| {
            space.start(&format!("shards: {{discover: {list}, format: Csv}}, workers: {{max: 1}}"), "exec sleep 1000");
            await_closely(|| !space.journal.starts().is_empty());
        });
        println!("a CSV list of {rows} rows: the first starts after {elapsed:.1} s");
        clear(space);
    }
}

/// The commands and pages that read the store, through the API server.
pub fn readers() {
    for shards in [100, 200_000] {
        let space = Space::new();
        let mut manifest = handler_in_pods(&space);
        let spec = format!("shards: {{buckets: {shards}}}, workers: {{max: 4, slots: 4}}, businessDate: '2027-01-04'");
        edit(&mut manifest, &spec);
        space.apply(&manifest);
        space.finish();
        space.await_workers(0);
        println!("after {shards} shards:");
        for verb in ["status test", "results test", "history test", "history test --shard 77"] {
            println!("  {verb}: {:.2} s", median_of_three(|| drop(space.cli(verb, "").ok())));
        }
        let mut ui = Background::start(batchrun().args(["ui", "-n", &space.name]));
        let url = format!("http://{}", ui.await_line("http://"));
        for page in
            ["", "br/NS/test", "br/NS/test/shard/77", "br/NS/test/time", "br/NS/test/failed.csv", "night/NS/2027-01-04"]
        {
            let address = format!("{}/{}", url.trim_end_matches('/'), page.replace("NS", &space.name));
            println!("  /{page}: {:.2} s", median_of_three(|| assert_eq!(curl(&address, &[], None).code, 200)));
        }
        clear(space);
    }
}

fn median_of_three(work: impl Fn()) -> f64 {
    median((0..3).map(|_| seconds(&work)).collect())
}
