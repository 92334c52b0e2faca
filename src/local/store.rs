//! The store of a local run: a folder that its workers write themselves.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::api::{Stage, Status};
use crate::clock;
use crate::run::ValidRun;
use crate::run::order::Longest;
use crate::shards::listing::StoredList;
use crate::store::access::{ACCESS_FILE, Place, WorkerAccess};
use crate::store::key::{Folder, Kind, Span};
use crate::store::link::Link;
use crate::store::longest;
use crate::store::records::RunRecord;
use crate::store::segment;
use crate::worker::lister;

/// A local store has this one namespace, whatever the manifests say.
pub const NAMESPACE: &str = "local";

pub struct LocalStore {
    access: WorkerAccess,
}

impl LocalStore {
    /// With no folder asked for, only a run with a long list, `discover` or `after` gets a store, which goes with `private`.
    pub fn open(asked: Option<PathBuf>, run: &ValidRun, private: &Path) -> anyhow::Result<Option<Self>> {
        let temporary =
            (run.hook(Stage::After).is_some() || run.work.discover.is_some() || run.work.uploaded().is_some())
                .then(|| private.join("store"));
        let Some(directory) = asked.or(temporary) else { return Ok(None) };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&directory)
            .with_context(|| format!("--store: cannot make {}", directory.display()))?;
        let folder = Folder {
            namespace: NAMESPACE.into(),
            workload: run.name.clone(),
            host: run.name.clone(),
            uid: run.uid.clone(),
        };
        anyhow::ensure!(folder.is_valid(), "metadata.name: use lower-case letters, digits, - and .");
        let access = WorkerAccess { place: Place::Directory(directory.canonicalize()?), folder };
        std::fs::write(private.join(ACCESS_FILE), serde_json::to_vec(&access)?)?;
        Ok(Some(Self { access }))
    }

    pub async fn longest(&self, run: &ValidRun) -> anyhow::Result<Longest> {
        longest::read(&Link::to(&self.access.place, None)?, NAMESPACE, run).await
    }

    pub async fn upload(&self, file: &Path, list: &StoredList) -> anyhow::Result<()> {
        lister::upload(&Link::to(&self.access.place, None)?, &self.access.folder, file, list).await
    }

    pub async fn record(&self, run: &ValidRun, status: &Status) -> anyhow::Result<()> {
        let created = status.start_time.as_ref().map_or(0, |time| time.0.as_millisecond());
        let segment = segment::encode(&[RunRecord::new(run, created, status, clock::wall())]);
        Link::to(&self.access.place, None)?.put(Kind::Runs, &self.access.folder, Span::default(), segment).await
    }
}
