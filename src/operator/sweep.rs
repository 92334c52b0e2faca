//! Removes the queues of runs that are gone or finished. With this no finalizer is needed, and no deletion can hang.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::api::ListParams;
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};
use tokio::time::timeout;
use tracing::{info, warn};

use super::controllers::Controllers;
use super::shared::{Scope, Shared};
use crate::api::BatchRun;
use crate::cache::{GuardedRun, api};
use crate::queue::budget::BudgetUse;
use crate::queue::layout::Tree;
use crate::queue::znodes::read;
use crate::queue::zookeeper::Pool;
use crate::queue::{admin, curator, items, snapshot};
use crate::run::valid::queue_tag;

const INTERVAL: Duration = Duration::from_secs(60);
/// The wait after a sweep that failed.
const RETRY: Duration = Duration::from_secs(2);

pub async fn keep_sweeping(shared: &Shared, controllers: &[Arc<Controllers>]) {
    let scopes: Vec<_> = controllers.iter().map(|controllers| &controllers.scope).collect();
    loop {
        let swept = timeout(INTERVAL, sweep(shared, &scopes)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        for controllers in controllers {
            controllers.forget_deleted();
        }
        // The loss of the session is logged where it is noticed.
        if let Err(error) = &swept
            && shared.link.session().is_ok()
        {
            warn!("cannot sweep ZooKeeper: {error:#}");
        }
        let pause = if swept.is_ok() { INTERVAL } else { RETRY };
        timeout(pause, shared.sweep.notified()).await.ok();
    }
}

/// What a run still needs in ZooKeeper.
#[derive(Clone, Copy, PartialEq)]
enum Retention {
    All,
    /// A failed open queue keeps its items for a rerun.
    Items,
    /// It has finished, with no edit that could start it again.
    Nothing,
}

fn retention(run: &GuardedRun) -> Retention {
    let Some(status) = run.0.as_ref().ok().and_then(|run| run.status.as_ref()) else { return Retention::All };
    let is_current = Some(status.observed_generation) == run.meta().generation;
    let is_open_queue = status.queue.accepted.is_some();
    if !status.is_finished() || !is_current {
        Retention::All
    } else if is_open_queue && !status.is_final() {
        Retention::Items
    } else {
        Retention::Nothing
    }
}

/// The runs that the API server has, by their queues' tags.
#[derive(Default)]
struct ListedRuns {
    tags: HashSet<u64>,
    /// Where runs could be listed. `None` is everywhere.
    namespaces: HashSet<Option<String>>,
}

impl ListedRuns {
    fn covers(&self, namespace: &str) -> bool {
        self.namespaces.contains(&None) || self.namespaces.contains(&Some(namespace.into()))
    }
}

/// What the API server says of one run.
enum Lookup {
    Found(Box<GuardedRun>),
    Gone,
    /// An install that is confined to some namespaces may not read this one, as when the namespace is gone.
    Forbidden,
}

struct Sweep<'a> {
    shared: &'a Shared,
    scopes: &'a [&'a Scope],
    /// By tag.
    cached: HashMap<u64, Arc<GuardedRun>>,
    /// Listed at most once in a sweep, and only if a queue's run is not cached.
    listed: Option<ListedRuns>,
}

async fn sweep(shared: &Shared, scopes: &[&Scope]) -> anyhow::Result<()> {
    let mut cached = HashMap::new();
    for scope in scopes {
        // A cache that never fills, as in a namespace that is gone, only makes its pools look unknown.
        scope.is_synced().await;
        let runs = scope.runs.state_filter(|run| run.meta().deletion_timestamp.is_none());
        cached.extend(runs.into_iter().filter_map(|run| Some((queue_tag(&run.uid()?), run))));
    }
    shared.metrics.forget_deleted();
    let mut sweep = Sweep { shared, scopes, cached, listed: None };
    let session = shared.link.session().map_err(anyhow::Error::msg)?;
    let mut suspects = Vec::new();
    for name in session.pools().await? {
        let pool = session.pool(&shared.zookeeper.pool_access(&name));
        if let Some((namespace, run)) = name.strip_prefix(curator::PREFIX).and_then(|run| run.split_once(':')) {
            sweep.clean_intake(&pool, namespace, run).await?;
        } else if sweep.cached_retention(queue_tag(&name)) != Retention::All {
            // The queues are listed before the API server is asked below, so one that is built later is never removed.
            let trees = snapshot::trees(&pool).await.unwrap_or_default();
            suspects.push((trees, pool, name));
        }
    }
    for (trees, pool, name) in suspects {
        sweep.clean_pool(&pool, &name, trees).await?;
    }
    return_budget(shared).await
}

/// Takes the pools that have no items any more out of the budget of ZooKeeper's heap.
async fn return_budget(shared: &Shared) -> anyhow::Result<()> {
    let pool = |name: &str| shared.pool(name).map_err(anyhow::Error::msg);
    // The budget's path is absolute, so any pool can read it.
    let [used] = read(&pool("any")?, [shared.budget("any").query()]).await?;
    for name in BudgetUse::decode(&used)?.pools() {
        shared.budget(name).recount(&pool(name)?).await?;
    }
    Ok(())
}

impl Sweep<'_> {
    fn cached_retention(&self, tag: u64) -> Retention {
        self.cached.get(&tag).map_or(Retention::Nothing, |run| retention(run))
    }

    /// Reads a run from the API server, past the cache.
    async fn look_up(&self, namespace: Option<&str>, name: &str) -> kube::Result<Lookup> {
        let is_confined = self.scopes[0].namespace.is_some();
        match api::<GuardedRun>(&self.shared.client, namespace).get_opt(name).await {
            Ok(Some(run)) => Ok(Lookup::Found(Box::new(run))),
            Ok(None) => Ok(Lookup::Gone),
            Err(kube::Error::Api(status)) if status.is_forbidden() && is_confined => Ok(Lookup::Forbidden),
            Err(error) => Err(error),
        }
    }

    /// The cache is trusted only when it says to keep everything. Any other answer comes from the API server.
    async fn confirmed_retention(&mut self, tag: u64) -> kube::Result<Retention> {
        let Some(cached) = self.cached.get(&tag) else {
            if self.listed.is_none() {
                self.listed = Some(list_runs(self.shared, self.scopes).await?);
            }
            let exists = self.listed.as_ref().is_some_and(|listed| listed.tags.contains(&tag));
            return Ok(if exists { Retention::All } else { Retention::Nothing });
        };
        if retention(cached) == Retention::All {
            return Ok(Retention::All);
        }
        Ok(match self.look_up(cached.namespace().as_deref(), &cached.name_any()).await? {
            Lookup::Found(run) if run.uid() == cached.uid() => retention(&run),
            Lookup::Found(_) | Lookup::Gone => Retention::Nothing,
            Lookup::Forbidden => Retention::Items,
        })
    }

    /// Removes those of `trees` that no run needs, and the pool itself if that leaves it empty.
    async fn clean_pool(&mut self, pool: &Pool, name: &str, trees: Vec<Tree>) -> anyhow::Result<()> {
        let mut unneeded = Vec::new();
        for tree in trees {
            if self.confirmed_retention(tree.tag).await? != Retention::All {
                unneeded.push(tree);
            }
        }
        self.clean_items(pool, name).await?;
        match admin::remove_pool(pool, &unneeded).await {
            Ok(true) => info!("swept the pool {name}"),
            // A run is using it, or has just removed it.
            Ok(false) if !snapshot::trees(pool).await?.iter().any(|tree| unneeded.contains(tree)) => {}
            _ => warn!("cannot remove all of the pool {name}; if this repeats, delete its znodes by hand"),
        }
        Ok(())
    }

    /// Removes an open queue's items once its run needs nothing.
    async fn clean_items(&mut self, pool: &Pool, name: &str) -> anyhow::Result<()> {
        // Only a run's own pool has items, and it is named after the run's UID.
        if name.parse::<uuid::Uuid>().is_err() {
            return Ok(());
        }
        let tag = queue_tag(name);
        if self.cached_retention(tag) != Retention::Nothing
            || self.confirmed_retention(tag).await? != Retention::Nothing
        {
            return Ok(());
        }
        // Items cannot be rebuilt, and a namespace that we may not read now may still have their run.
        if let Some(namespace) = items::namespace(pool).await? {
            let was_listed = self.listed.as_ref().is_some_and(|listed| listed.covers(&namespace));
            if !was_listed && !self.cached.contains_key(&tag) {
                warn!(
                    "keeping the items in the pool {name}, since their namespace cannot be read; if it is gone, delete the znodes"
                );
                return Ok(());
            }
        }
        Ok(items::remove(pool).await?)
    }

    /// Removes the folder that Curator's producers put into. Nodes that never became items are kept as long as their
    /// run is.
    async fn clean_intake(&self, znodes: &Pool, namespace: &str, name: &str) -> anyhow::Result<()> {
        let reference = ObjectRef::new(name).within(namespace);
        let is_needed = |run: &GuardedRun| retention(run) != Retention::Nothing;
        if self.scopes.iter().filter_map(|scope| scope.runs.get(&reference)).any(|run| is_needed(&run)) {
            return Ok(());
        }
        let keeps_nodes = match self.look_up(Some(namespace), name).await? {
            Lookup::Found(run) if is_needed(&run) => return Ok(()),
            Lookup::Found(_) | Lookup::Forbidden => true,
            Lookup::Gone => false,
        };
        let folder = curator::folder(&self.shared.zookeeper.ensemble.root, namespace, name);
        if let Err(error) = curator::remove(znodes, &folder, keeps_nodes).await {
            warn!("cannot remove {folder}: {error}");
        }
        Ok(())
    }
}

/// Asks the API server and never the cache, because a run that the cache has not seen yet is not gone.
async fn list_runs(shared: &Shared, scopes: &[&Scope]) -> kube::Result<ListedRuns> {
    let mut listed = ListedRuns::default();
    for scope in scopes {
        let mut params = ListParams::default().limit(200);
        loop {
            let page = match api::<BatchRun>(&shared.client, scope.namespace.as_deref()).list_metadata(&params).await {
                // Our Role goes with its namespace.
                Err(kube::Error::Api(status)) if status.is_forbidden() && scope.namespace.is_some() => break,
                page => page?,
            };
            let living = page.iter().filter(|run| run.metadata.deletion_timestamp.is_none());
            listed.tags.extend(living.filter_map(|run| Some(queue_tag(&run.uid()?))));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                listed.namespaces.insert(scope.namespace.clone());
                break;
            }
        }
    }
    Ok(listed)
}
