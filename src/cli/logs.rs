//! `batchrun logs`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::anyhow;
use kube::ResourceExt;
use tokio::time::{Instant, timeout_at};

use super::output::{Format, say};
use super::pod_logs::PodLogs;
use super::records::{self, StoreOption};
use crate::api::BatchRun;
use crate::api::names::OutputKey;
use crate::client::shelf::Shelf;
use crate::client::{Cluster, ClusterOptions};
use crate::view::run::is_over;

use crate::shards::ShardId;
use crate::text::count;
use crate::view::inert;

/// How often it looks for new pods, and for the run's end.
const POLL: Duration = Duration::from_millis(500);

const FIRST_START: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  batchrun logs rates\n  batchrun logs rates --shard 17\n  batchrun logs rates --failed"
)]
pub struct LogsOptions {
    /// A run, also one that has been deleted.
    run: String,
    /// Only this shard's lines.
    #[arg(long)]
    pub shard: Option<ShardId>,
    /// Only the lines of attempts with this number, from 1.
    #[arg(long)]
    pub attempt: Option<u32>,
    /// Only the last attempt of failed shards, and failed hooks.
    #[arg(long)]
    pub failed: bool,
    /// Goes on until the run ends.
    #[arg(long, short, default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    follow: Option<bool>,
    #[command(flatten)]
    store: StoreOption,
}

impl LogsOptions {
    /// Whether to print the lines of this shard. `None` stands for lines of no shard, such as a hook's.
    pub fn wants(&self, shard: Option<ShardId>) -> bool {
        self.shard.is_none() || shard == self.shard
    }

    pub fn follows(&self) -> bool {
        self.follow == Some(true) && !self.failed
    }
}

/// The last output of a failed shard or hook, which outlives its pod.
struct KeptOutput {
    shard: Option<ShardId>,
    label: String,
    output: String,
}

/// The shard that wrote a line, by the label that the agent gave the line in text or in JSON.
fn shard_of(line: &str) -> Option<ShardId> {
    let rest = line.strip_prefix("[shard ").or(line.strip_prefix("{\"batchrunShard\":"))?;
    rest[..rest.find([']', ',', '}'])?].parse().ok()
}

pub async fn run(options: LogsOptions, cluster: &ClusterOptions, output: Option<Format>) -> anyhow::Result<()> {
    if options.store.store.is_some() {
        return records::logs::run(&options.store.open(cluster, &options.run).await?, &options, output).await;
    }
    let cluster = Cluster::connect(cluster).await?;
    let why_not = match usable_shelf(&cluster, &options).await? {
        Ok(shelf) => return records::logs::run(&shelf, &options, output).await,
        Err(why_not) => why_not,
    };
    anyhow::ensure!(output.is_none() && options.attempt.is_none(), "-o and --attempt need the store: {why_not:#}");
    eprintln!("Reading the pods' logs: {why_not:#}");
    from_pods(&cluster, options).await
}

/// The outer error is the cluster's, and the inner one says why the store cannot serve.
async fn usable_shelf(cluster: &Cluster, options: &LogsOptions) -> anyhow::Result<anyhow::Result<Shelf>> {
    let name = options.run.rsplit('/').next().unwrap_or_default();
    let live = if crate::api::check::is_dns_name(name) {
        cluster.ask(cluster.api::<BatchRun>().get_opt(name)).await?
    } else {
        None
    };
    if live.as_ref().is_some_and(|run| run.spec.http.is_some()) && !options.failed {
        return Ok(Err(anyhow!("a server's lines belong to no attempt")));
    }
    // The first run of a namespace has its Secret made as it starts.
    let deadline = Instant::now() + FIRST_START;
    let is_new = live.as_ref().is_some_and(|run| !is_over(run));
    let open = async {
        loop {
            match Shelf::in_cluster(cluster, &options.run).await? {
                Some(shelf) => return shelf.check().await.map(|()| shelf),
                None if is_new && Instant::now() < deadline => tokio::time::sleep(POLL / 5).await,
                None => anyhow::bail!("this namespace has nothing in a store"),
            }
        }
    };
    Ok(open.await)
}

/// With no store, there are the pods' logs and the last lines of some failed shards.
async fn from_pods(cluster: &Cluster, options: LogsOptions) -> anyhow::Result<()> {
    let mut run = cluster.run(&options.run).await?;
    let mut shown = BTreeSet::new();
    if !options.failed {
        run = stream(cluster, run, &options, &mut shown).await?;
    }
    let mut kept = Vec::new();
    for (key, output) in cluster.kept_output(&run).await? {
        let (shard, label) = match key {
            OutputKey::Shard(shard) => (Some(shard), format!("shard {shard}")),
            OutputKey::Hook(hook) => (None, format!("hook {hook}")),
        };
        if options.wants(shard) && !shown.contains(&shard) {
            kept.push(KeptOutput { shard, label, output });
        }
    }

    for KeptOutput { label, output, .. } in &kept {
        say(inert(output).lines().map(|line| format!("[{label}] {line}\n")).collect::<String>())?;
    }
    if kept.is_empty() && shown.is_empty() {
        eprintln!("No output. Once the pods are gone, only the last lines of some failed shards are kept.");
    } else if options.failed && options.shard.is_none() {
        let failed = run.status.as_ref().map_or(0, |status| status.failed_shards.len());
        let with_output = kept.iter().filter(|kept| kept.shard.is_some()).count() as u64;
        if with_output < failed {
            eprintln!(
                "That is the last output of {with_output} of {}. The others were silent, or theirs was not kept.",
                count(failed, "failed shard")
            );
        }
    }
    Ok(())
}

/// Prints the pods' logs, and adds the shards whose lines it printed to `shown`. Returns the run as it is in the end.
async fn stream(
    cluster: &Cluster,
    mut run: BatchRun,
    options: &LogsOptions,
    shown: &mut BTreeSet<Option<ShardId>>,
) -> anyhow::Result<BatchRun> {
    let (mut logs, mut lines) = PodLogs::new();
    let mut print = |line: String| {
        let shard = shard_of(&line);
        if !options.wants(shard) {
            return Ok(());
        }
        shown.insert(shard);
        say(inert(&line) + "\n")
    };
    loop {
        let follow = options.follow == Some(true) && !is_over(&run);
        logs.open_new(cluster, &run, follow).await?;
        if !follow {
            break;
        }
        let deadline = Instant::now() + POLL;
        while Instant::now() < deadline
            && let Ok(Some(line)) = timeout_at(deadline, lines.recv()).await
        {
            print(line)?;
        }
        run = cluster.run(&format!("br/{}", run.name_any())).await?;
    }
    drop(logs);
    // Warm workers' logs go on after the run, so a pause ends it too.
    while let Ok(Some(line)) = tokio::time::timeout(POLL * 2, lines.recv()).await {
        print(line)?;
    }
    Ok(run)
}
