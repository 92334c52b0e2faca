//! The verbs that read the store: `results`, `history` and `logs`.

pub mod history;
pub mod logs;
pub mod results;
mod table;

use std::path::PathBuf;

use anyhow::{Context, ensure};

use crate::client::shelf::{Gaps, Shelf};
use crate::client::{Cluster, ClusterOptions};
use crate::shards::ShardId;
use crate::store::records::RunRecord;
use crate::text::count;

#[derive(clap::Args)]
pub struct StoreOption {
    /// Reads the folder that `batchrun local --store` wrote, and not the cluster.
    #[arg(long)]
    pub store: Option<PathBuf>,
}

impl StoreOption {
    pub async fn open(&self, cluster: &ClusterOptions, name: &str) -> anyhow::Result<Shelf> {
        match &self.store {
            Some(directory) => Shelf::in_directory(directory, name).context("--store"),
            None => Shelf::require(&Cluster::connect(cluster).await?, name).await,
        }
    }
}

impl Gaps {
    fn tell(&self) {
        for (run, shards) in &self.0 {
            eprintln!(
                "{run}: the store lacks the last attempt of {}: {}. Their pod died before it had sent that, or their time in the store is over.",
                count(shards.len(), "shard"),
                shards.abridged()
            );
        }
    }
}

fn require_shard(run: &RunRecord, shard: Option<ShardId>) -> anyhow::Result<()> {
    // An unfinished run may not have listed its shards yet.
    let Some(shard) = shard.filter(|_| run.is_finished) else { return Ok(()) };
    ensure!(run.shards.contains(shard), "{} has no shard {shard}; it has {}", run.run, run.shards.abridged());
    Ok(())
}
