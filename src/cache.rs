//! Caches of Kubernetes objects that a watch keeps current, for the operator and the dashboard.

use std::fmt::Debug;

use futures::Stream;
use k8s_openapi::NamespaceResourceScope;
use kube::core::DeserializeGuard;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use crate::api::{BatchRun, BatchSchedule};

/// One run that cannot be parsed must not stop the watch of all.
pub type GuardedRun = DeserializeGuard<BatchRun>;
pub type GuardedSchedule = DeserializeGuard<BatchSchedule>;

/// In one namespace, or in all.
pub fn api<K>(client: &Client, namespace: Option<&str>) -> Api<K>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
{
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

/// Starts from the latest state. Pages are small, because a page is held as text and as objects at once.
pub fn latest() -> watcher::Config {
    watcher::Config::default().page_size(100)
}

/// The same for runs, of which each may hold a list of a quarter of a megabyte, and kubectl's copy of it.
pub fn latest_runs() -> watcher::Config {
    watcher::Config::default().page_size(25)
}

/// For a cache that may start a little behind. The API server answers from its memory, where pages would come from
/// etcd; kube asks for that only when there is no page size.
pub fn quickest() -> watcher::Config {
    watcher::Config { page_size: None, ..watcher::Config::default().any_semantic() }
}

/// A cache, and the stream of changes that fills it as it is polled. `slim` drops what is not worth the memory.
pub fn cache<K>(
    client: &Client,
    namespace: Option<&str>,
    config: watcher::Config,
    slim: fn(&mut K),
) -> (Store<K>, impl Stream<Item = watcher::Result<watcher::Event<K>>> + Send + use<K>)
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    let (store, writer) = reflector::store();
    let changes = watcher(api::<K>(client, namespace), config).default_backoff().modify(move |object| {
        object.meta_mut().managed_fields = None;
        slim(object);
    });
    (store, changes.reflect(writer))
}
