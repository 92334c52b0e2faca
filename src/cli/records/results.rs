//! `batchrun results`.

use super::StoreOption;
use super::table::Table;
use crate::cli::output::Format;
use crate::client::ClusterOptions;
use crate::view::csv::RESULT_COLUMNS;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  batchrun results rates --failed >failed.csv\n  batchrun results rates -o json")]
pub struct ResultsOptions {
    /// A run, also one that has been deleted.
    run: String,
    /// Only the shards that failed.
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    store: StoreOption,
}

pub async fn run(options: ResultsOptions, cluster: &ClusterOptions, output: Option<Format>) -> anyhow::Result<()> {
    let shelf = options.store.open(cluster, &options.run).await?;
    let run = shelf.run().await?;

    let shards = if options.failed { &run.failed } else { &run.shards };
    let mut table = Table::new(&RESULT_COLUMNS, output)?;
    let gaps = shelf.results(&run, shards, |row| table.print(row)).await?;
    table.finish()?;
    gaps.tell();
    Ok(())
}
