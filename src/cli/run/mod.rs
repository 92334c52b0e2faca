//! `batchrun run`: a shard for each line of a list, with no manifest.

mod collector;
mod in_cluster;
mod list;
mod manifest;
mod placeholder;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;

use self::list::List;
use super::invocation::Invocation;
use super::output::Format;
use super::process;
use crate::api::{BatchRun, Status};
use crate::client::ClusterOptions;
use crate::local::LocalSetup;
use crate::progress::ProgressDisplay;
use crate::run::ValidRun;
use collector::Collector;

#[derive(clap::Args)]
#[command(
after_help = "{} is the item, and with none it is the last argument. Each shard's standard output is printed whole, as \
        the shard ends.\n\nExamples:\n  ls *.log | batchrun run --local -- gzip {}\n  \
        batchrun run --image curlimages/curl -j 16 --items urls.txt -- curl -fsS {}",
group = clap::ArgGroup::new("place").required(true)
)]
pub struct RunOptions {
    /// Runs in the cluster, in this image.
    #[arg(long, group = "place")]
    image: Option<String>,
    /// Runs on this machine.
    #[arg(long, group = "place")]
    local: bool,
    /// How many shards run at once. By default 4 pods, or one process for each CPU.
    #[arg(long, short, value_parser = clap::value_parser!(u32).range(1..=1000))]
    jobs: Option<u32>,
    /// The run's name. One is made up by default.
    #[arg(long)]
    name: Option<String>,
    /// A file with one item a line. Standard input by default.
    #[arg(long, default_value = "-", hide_default_value = true)]
    items: PathBuf,
    /// Runs nothing, and prints the manifest.
    #[arg(long)]
    dry_run: bool,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub async fn run(options: RunOptions, cluster: &ClusterOptions, output: Option<Format>) -> anyhow::Result<ExitCode> {
    let list = List::read(&options.items).await?;
    ensure!(
        !options.dry_run || list.file().is_none(),
        "a manifest holds 10,000 items and 256 KiB; try --dry-run with a part of the list"
    );
    let manifest = manifest::new(&options, list.shards())?;
    let mut run: BatchRun = serde_json::from_value(manifest.clone())?;
    ValidRun::new(&run)?;
    if options.dry_run {
        output.unwrap_or(Format::Yaml).print(&manifest)?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(output.is_none(), "standard output is the tasks' own, so -o goes only with --dry-run");

    let interrupt = process::shutdown_signal()?;
    let progress = ProgressDisplay::new(run.metadata.name.as_deref().unwrap_or_default());
    let collector = Arc::new(Collector::new(progress.clone(), interrupt.clone()));
    let outcome = if options.local {
        let sink = collector.clone();
        let setup = LocalSetup {
            limits: Vec::new(),
            list: list.file().map(Into::into),
            zookeeper: None,
            store: None,
            progress,
            worker_output: Arc::new(move |lines| sink.take(lines)),
        };
        crate::local::run(&mut run, setup, interrupt).await
    } else {
        let invocation = Invocation::connect(cluster, None).await?;
        in_cluster::run(&invocation, &mut run, &list, progress, &collector, interrupt).await
    };
    collector.check_written()?;
    outcome?;
    exit_status(&run.status.unwrap_or_default(), &collector)
}

fn exit_status(status: &Status, collector: &Collector) -> anyhow::Result<ExitCode> {
    let missing = status.completed_shards.without(&collector.printed());
    ensure!(
        missing.is_empty(),
        "the shards {} completed, but their output was lost with a pod or its log",
        missing.abridged()
    );
    Ok(if status.has_succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
