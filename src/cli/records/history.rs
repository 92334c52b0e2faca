//! `batchrun history`.

use jiff::civil::Date;

use super::{StoreOption, require_shard, table};
use crate::cli::output::Format;
use crate::client::ClusterOptions;
use crate::shards::ShardId;
use crate::store::records::Source;
use crate::store::rows;

const COLUMNS: [&str; 17] = [
    "run",
    "shard",
    "attempt",
    "outcome",
    "startTime",
    "endTime",
    "worker",
    "node",
    "image",
    "params",
    "totals",
    "reason",
    "message",
    "by",
    "hook",
    "businessDate",
    "uid",
];

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  batchrun history rates\n  batchrun history interest --business-date 2027-01-04 --shard 17"
)]
pub struct HistoryOptions {
    /// A run or a schedule, also one that has been deleted.
    name: String,
    /// Only this shard's attempts.
    #[arg(long)]
    shard: Option<ShardId>,
    /// Only the runs of this date.
    #[arg(long)]
    business_date: Option<Date>,
    /// Also the deleted runs that had the name of one that exists.
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    store: StoreOption,
}

pub async fn run(options: HistoryOptions, cluster: &ClusterOptions, output: Option<Format>) -> anyhow::Result<()> {
    let shelf = options.store.open(cluster, &options.name).await?;
    let live = shelf.live_run().await?;
    let only = live.clone().filter(|_| !options.all);
    let mut runs = match &only {
        Some(run) => {
            require_shard(run, options.shard)?;
            Vec::new()
        }
        None => shelf.recorded_runs().await?,
    };
    if let Some(live) = live {
        runs.retain(|run| run.uid != live.uid);
        runs.push(live);
    }
    let is_known = !runs.is_empty();
    let date = options.business_date.map(|date| date.to_string());
    let has_date = |own: &Option<String>| date.is_none() || *own == date;
    runs.retain(|run| has_date(&run.business_date));
    let is_wanted = |source: &Source| {
        has_date(&source.business_date) && only.as_ref().map_or(shelf.covers(&source.run), |run| run.owns(source))
    };
    let since = only.as_ref().map_or(0, |run| run.created);
    let (mut attempts, gaps) = shelf.attempts(&runs, since, options.shard, is_wanted).await?;
    let rows = rows::history(&runs, attempts.sorted());
    anyhow::ensure!(is_known || !rows.is_empty(), "the store has nothing of a run or a schedule named {}", shelf.name);
    table::print(&COLUMNS, rows.into_iter(), output)?;
    gaps.tell();
    Ok(())
}
