//! The little that the endpoint knows of each open queue. With a cache of its own, a request costs the API server nothing.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, TryStreamExt};
use kube::api::ObjectMeta;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, Resource, ResourceExt};
use serde::Deserialize;

use crate::api::{BatchRun, QueueSpec};
use crate::cache::{api, latest_runs};
use crate::queue::budget::Budget;
use crate::queue::put::{PutAnswer, PutRules};

/// The few fields of a BatchRun that a put depends on.
#[derive(Resource, Clone, Debug, Deserialize)]
#[resource(inherit = BatchRun)]
pub struct QueueEntry {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: EntrySpec,
    #[serde(default)]
    status: EntryStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct EntrySpec {
    shards: EntryShards,
    closed: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct EntryShards {
    queue: Option<QueueSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct EntryStatus {
    queue: EntryQueue,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct EntryQueue {
    accepted: Option<i64>,
    failure: Option<String>,
}

pub struct QueueIdentity {
    pub uid: String,
    /// The Secret with the producers' token.
    pub secret_name: String,
}

impl QueueEntry {
    /// `None` if the run is not an open queue, or is being deleted.
    pub fn identity(&self) -> Option<QueueIdentity> {
        let queue = self.spec.shards.queue.as_ref().filter(|_| self.metadata.deletion_timestamp.is_none())?;
        Some(QueueIdentity { uid: self.uid()?, secret_name: queue.secret_name(&self.name_any()) })
    }

    /// `None` until status counts the accepted items, since only from then on would their loss be noticed.
    pub fn put_rules(&self, budget: Budget) -> Option<PutRules> {
        let refusal = if self.spec.closed {
            Some(PutAnswer::Closed)
        } else if self.status.queue.failure.is_some() {
            Some(PutAnswer::Full)
        } else {
            None
        };
        Some(PutRules {
            budget,
            max_backlog: self.spec.shards.queue.as_ref()?.max_backlog as u64,
            refusal,
            accepted: self.status.queue.accepted? as u64,
        })
    }
}

/// No selector can pick the open queues, so the other runs are dropped as they arrive.
fn if_queue(event: watcher::Event<QueueEntry>) -> Option<watcher::Event<QueueEntry>> {
    use watcher::Event::{Apply, Delete, InitApply};
    match event {
        Apply(run) | InitApply(run) | Delete(run) if run.spec.shards.queue.is_none() => None,
        event => Some(event),
    }
}

fn slim(run: &mut QueueEntry) {
    run.metadata.managed_fields = None;
    run.metadata.annotations = None;
    run.metadata.labels = None;
    run.metadata.owner_references = None;
}

/// One cache for each watched namespace.
#[derive(Clone)]
pub struct QueueCache(Vec<Watched>);

#[derive(Clone)]
struct Watched {
    /// `None` stands for all.
    namespace: Option<String>,
    store: Store<QueueEntry>,
}

impl QueueCache {
    /// Waits a while for the caches to fill, since until then every put must be sent again.
    pub async fn watch(client: &Client, namespaces: &[Option<String>]) -> Self {
        let mut caches = Vec::new();
        for namespace in namespaces {
            let (store, writer) = reflector::store();
            let changes = watcher(api::<QueueEntry>(client, namespace.as_deref()), latest_runs()).default_backoff();
            let changes = changes.try_filter_map(|event| std::future::ready(Ok(if_queue(event))));
            // Polling the changes fills the cache.
            tokio::spawn(changes.modify(slim).reflect(writer).count());
            caches.push(Watched { namespace: namespace.clone(), store });
        }
        let filled = futures::future::join_all(caches.iter().map(|cache| cache.store.wait_until_ready()));
        tokio::time::timeout(Duration::from_secs(20), filled).await.ok();
        Self(caches)
    }

    /// Whether a queue of this namespace may exist and not be known yet.
    pub fn is_filling(&self, namespace: &str) -> bool {
        let mut caches = self.0.iter().filter(|cache| cache.namespace.as_ref().is_none_or(|only| only == namespace));
        caches.any(|cache| cache.store.wait_until_ready().now_or_never().is_none())
    }

    pub fn has_queue(&self) -> bool {
        self.0.iter().any(|cache| cache.store.find(|run| run.identity().is_some()).is_some())
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<QueueEntry>> {
        self.0.iter().find_map(|cache| cache.store.get(&ObjectRef::new(name).within(namespace)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_open_queues_are_kept_and_none_is_unknown_before_all_are_read() {
        let (store, mut writer) = reflector::store();
        let cache = QueueCache(vec![Watched { namespace: Some("bank".into()), store }]);
        let listed = |name: &str, split: &str| {
            let run =
                serde_json::json!({"metadata": {"name": name, "namespace": "bank"}, "spec": {"shards": {split: {}}}});
            watcher::Event::InitApply(serde_json::from_value(run).unwrap())
        };
        let events = [watcher::Event::Init, listed("orders", "queue"), listed("fees", "range")];
        events.into_iter().filter_map(if_queue).for_each(|event| writer.apply_watcher_event(&event));
        assert!(cache.is_filling("bank") && !cache.is_filling("shop"));

        writer.apply_watcher_event(&watcher::Event::InitDone);
        assert!(!cache.is_filling("bank"));
        assert!(cache.get("bank", "orders").is_some() && cache.get("bank", "fees").is_none());
    }
}
