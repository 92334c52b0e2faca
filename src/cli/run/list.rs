//! The items of `batchrun run`. A few go into the run's spec, and many into the store.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::api::BatchRun;
use crate::api::names::child_name;
use crate::cli::{input, items};
use crate::client::Cluster;
use crate::client::endpoint::ServiceUrl;
use crate::shards::MAX_SHARDS;
use crate::shards::listing::{Listed, StoredList};

use crate::store::access::{ACCESS_FILE, Place, WorkerAccess};
use crate::store::link::Link;
use crate::worker::lister;

const MAX_BYTES: usize = 1 << 30;
const OPERATOR_PATIENCE: Duration = Duration::from_secs(60);

pub enum List {
    Short(Vec<String>),
    Long(StoredList, NamedTempFile),
}

impl List {
    pub async fn read(path: &Path) -> anyhow::Result<Self> {
        let source = input::open(path).with_context(|| path.display().to_string())?;
        // Standard input can be read only once, and a long list is read twice.
        let file = NamedTempFile::new()?;
        let mut copy = BufWriter::new(file.reopen()?);
        let mut bytes = 0;
        for (count, item) in (1..).zip(items::lines(source)) {
            let item = item?;
            bytes += item.len();
            ensure!(
                count <= MAX_SHARDS && bytes <= MAX_BYTES,
                "a run takes 10,000,000 items and 1 GiB of them; split the list"
            );
            writeln!(copy, "{item}")?;
        }
        copy.flush()?;
        Ok(match lister::survey(file.path().into(), Default::default()).await.map_err(anyhow::Error::msg)? {
            Listed::Items(items) => Self::Short(items),
            Listed::Stored(list) => Self::Long(list, file),
        })
    }

    /// The run's `spec.shards`.
    pub fn shards(&self) -> Value {
        match self {
            Self::Short(items) => json!({"items": items}),
            Self::Long(list, _) => json!({"uploaded": list}),
        }
    }

    /// Where a long list waits to be uploaded.
    pub fn file(&self) -> Option<&Path> {
        if let Self::Long(_, file) = self { Some(file.path()) } else { None }
    }

    /// It writes with the run's own key to the store, as the run's workers would.
    pub async fn upload(&self, cluster: &Cluster, run: &BatchRun) -> anyhow::Result<()> {
        let Self::Long(list, file) = self else { return Ok(()) };
        let secret = tokio::time::timeout(OPERATOR_PATIENCE, access_secret(cluster, run))
            .await
            .context("the operator has not taken the run up")??;
        let access = secret.data.as_ref().and_then(|data| data.get(ACCESS_FILE));
        let access = access.context("over 10,000 items or 256 KiB need the store; set the chart's store.enabled")?;
        let WorkerAccess { place: Place::Server { url, token }, folder } = serde_json::from_slice(&access.0)? else {
            anyhow::bail!("the run's Secret names no store")
        };
        let service = ServiceUrl::parse(&url.parse()?).context("the store's address is not that of a Service")?;
        let link = Link::through_api_server(cluster.client.clone(), service.path.trim_end_matches('/').into(), token);
        lister::upload(&link, &folder, file.path(), list).await
    }
}

async fn access_secret(cluster: &Cluster, run: &BatchRun) -> anyhow::Result<Secret> {
    let name = format!("{}-access", child_name(&run.object_ref(&())));
    loop {
        if let Some(secret) = cluster.ask(cluster.api::<Secret>().get_opt(&name)).await? {
            return Ok(secret);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
