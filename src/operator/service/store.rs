//! The operator's part in the store: it hands out tokens, and records what status says.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use tokio::sync::Semaphore;
use tracing::warn;

use crate::operator::shared::FIELD_MANAGER;
use crate::run::order::Longest;
use crate::run::{Placement, ValidRun};
use crate::store::access::{Place, READER_SECRET, Right, WorkerAccess};
use crate::store::key::{Folder, Kind, Span};
use crate::store::link::Link;
use crate::store::longest;
use crate::store::records::RunRecord;
use crate::store::segment;

/// The records that wait in memory for the store may take so many bytes.
const WAITING_BYTES: usize = 16 << 20;
const ORDER_PATIENCE: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub struct Store {
    url: String,
    password: String,
    link: Link,
    room: Arc<Semaphore>,
}

fn folder(run: &ValidRun, placement: &Placement) -> Folder {
    Folder {
        namespace: run.namespace.clone(),
        workload: run.workload.clone(),
        host: placement.host.name.clone().unwrap_or_default(),
        uid: placement.host_uid().into(),
    }
}

impl Store {
    pub fn new(url: &str, password: &str) -> anyhow::Result<Self> {
        let link = Link::to(&Place::Server { url: url.into(), token: Right::Operate.token(password) }, None)?;
        Ok(Self { url: url.into(), password: password.into(), link, room: Arc::new(Semaphore::new(WAITING_BYTES)) })
    }

    pub fn worker_access(&self, run: &ValidRun, placement: &Placement) -> WorkerAccess {
        let folder = folder(run, placement);
        WorkerAccess {
            place: Place::Server { url: self.url.clone(), token: Right::Work(&folder).token(&self.password) },
            folder,
        }
    }

    /// The order is only a matter of speed, so a run does not wait long for it.
    pub async fn longest(&self, run: &ValidRun) -> Longest {
        let read = async {
            let place =
                Place::Server { url: self.url.clone(), token: Right::Read(&run.namespace).token(&self.password) };
            let link = Link::to(&place, None)?;
            tokio::time::timeout(ORDER_PATIENCE, longest::read(&link, &run.namespace, run)).await?
        };
        read.await.inspect_err(|error| warn!("shards start in the order of their IDs: {error:#}")).unwrap_or_default()
    }

    /// The Secret has no owner, since the records outlive their runs. A failure stops no run.
    pub async fn admit_readers(&self, client: &Client, namespace: &str) {
        let data = [("url", self.url.clone()), ("token", Right::Read(namespace).token(&self.password))];
        let secret = Secret {
            metadata: ObjectMeta { name: Some(READER_SECRET.into()), ..ObjectMeta::default() },
            data: Some(data.map(|(key, text)| (key.into(), k8s_openapi::ByteString(text.into()))).into()),
            ..Secret::default()
        };
        let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
        if let Err(error) =
            secrets.patch(READER_SECRET, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(&secret)).await
        {
            warn!("cannot write the Secret {READER_SECRET}: {error}");
        }
    }

    /// Sends it in the background, for as long as that takes.
    pub fn record(&self, run: &ValidRun, placement: &Placement, record: &RunRecord) {
        let segment = segment::encode(&[record]);
        let Ok(room) = self.room.clone().try_acquire_many_owned(segment.len() as u32) else {
            return warn!("the store has been away for too long to keep the record of this run");
        };
        let link = self.link.clone();
        let folder = folder(run, placement);
        tokio::spawn(async move {
            while link.put(Kind::Runs, &folder, Span::default(), segment.clone()).await.is_err() {
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
            drop(room);
        });
    }
}
