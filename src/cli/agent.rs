//! The verbs of `batchrun-agent`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tokio::runtime::Builder;

use super::process;
use crate::worker::{self, WorkerOptions};

/// Runs in batchrun's worker pods.
#[derive(Parser)]
#[command(name = "batchrun-agent", version)]
enum Verb {
    /// Claims shards and runs their tasks.
    Worker(Box<WorkerOptions>),
    /// Copies this program into a pod's folder.
    Install { folder: PathBuf },
}

pub fn main() -> ExitCode {
    let outcome = match Verb::parse() {
        Verb::Worker(options) => work(*options),
        Verb::Install { folder } => worker::install(&folder).map_err(Into::into),
    };
    outcome.map_or_else(|error| super::report(&error), |()| ExitCode::SUCCESS)
}

pub(super) fn work(options: WorkerOptions) -> anyhow::Result<()> {
    let _log = process::prepare();
    Builder::new_current_thread().enable_all().build()?.block_on(worker::run(options))
}
