//! `batchrun local`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use kube::ResourceExt;

use super::input::read_resource;
use super::output::Format;
use super::process;
use crate::api::BatchLimit;
use crate::api::manifest::Resource;
use crate::api::{BatchRun, Phase};
use crate::client::{Cluster, ClusterOptions};
use crate::local::{LocalSetup, one_shard};
use crate::progress::ProgressDisplay;
use crate::shards::ShardId;

#[derive(clap::Args)]
#[command(
after_help = "With -o it prints the resource and its status. Given that back, it resumes:\n  batchrun local -f run.yaml -o yaml > result.yaml\n  \
        # add a line to spec.reruns in result.yaml, then:\n  batchrun local -f result.yaml\n\n\
        To debug one shard of a run in the cluster:\n  batchrun local --from rates --shard 17",
group = clap::ArgGroup::new("source").required(true)
)]
pub struct LocalOptions {
    /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated.
    #[arg(long = "filename", short, group = "source")]
    files: Vec<PathBuf>,
    /// Which run, if the files hold several.
    #[arg(long, conflicts_with = "from")]
    name: Option<String>,
    /// Takes this run from the cluster, and changes nothing there.
    #[arg(long, group = "source", requires = "shard")]
    from: Option<String>,
    /// Runs one attempt of this shard, and no hook.
    #[arg(long)]
    shard: Option<ShardId>,
    /// Uses this ZooKeeper, as host:port, in place of a private one.
    #[arg(long)]
    zookeeper: Option<String>,
    /// Keeps attempts, results and output in this folder, for `results`, `history` and `logs`.
    #[arg(long)]
    store: Option<PathBuf>,
}

pub async fn run(options: LocalOptions, cluster: &ClusterOptions, output: Option<Format>) -> anyhow::Result<ExitCode> {
    let (mut run, limits) = find_run(&options, cluster).await?;
    if let Some(shard) = options.shard {
        run = one_shard(&run, shard)?;
    }
    let progress = ProgressDisplay::new(&run.name_any());
    let terminal = progress.clone();
    let setup = LocalSetup {
        zookeeper: options.zookeeper,
        store: options.store,
        list: None,
        limits,
        progress,
        worker_output: Arc::new(move |lines| terminal.print(lines)),
    };
    let outcome = crate::local::run(&mut run, setup, process::shutdown_signal()?).await;
    let status = run.status.as_ref().filter(|status| status.start_time.is_some());
    // A run that started is printed even after an error, so that it can be resumed.
    if let Some(format) = output
        && status.is_some()
    {
        format.print_outcome(&run)?;
    }
    outcome?;
    let has_succeeded = status.is_some_and(|status| status.phase == Phase::Succeeded);
    Ok(if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn find_run(options: &LocalOptions, cluster: &ClusterOptions) -> anyhow::Result<(BatchRun, Vec<BatchLimit>)> {
    if let Some(name) = &options.from {
        return Ok((Cluster::connect(cluster).await?.run(name).await?, Vec::new()));
    }
    let (resource, manifests) = read_resource(&options.files, options.name.as_deref())?;
    match resource {
        Resource::Run(run) => Ok((*run, manifests.limits().map_err(anyhow::Error::msg)?)),
        Resource::Schedule(_) => bail!("a BatchSchedule needs the operator; `batchrun plan` lists its firings"),
    }
}
