//! Keeps sharing out the BatchLimits of each namespace, and writes their status.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{Stream, StreamExt};
use kube::api::PostParams;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::controllers::Controllers;
use super::shared::Scope;
use crate::api::BatchLimit;
use crate::cache::GuardedRun;
use crate::clock::{Millis, SECOND};
use crate::limit::{Allocation, Allocator, KnownLimit, Limits, RunView, status};
use crate::run::placement::pool_of;
use crate::run::schedule_link::ScheduleLink;

/// Between passes. Each reads every queue that is under a limit, so the wait grows with their number.
const INTERVAL: Duration = Duration::from_millis(200);
const INTERVAL_PER_RUN: Duration = Duration::from_millis(4);
/// While no queue is under a limit, only closed hours change anything.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
/// Mere use is written to a limit's status no more often than this.
const STATUS_INTERVAL: Millis = 2 * SECOND;

/// The runs that name a limit and may hold some of it. It spares each pass a walk over every run in the cache.
#[derive(Default)]
pub struct LimitedRuns {
    /// By namespace and UID.
    runs: Mutex<BTreeMap<(String, String), LimitedRun>>,
    changed: Notify,
}

struct LimitedRun {
    reference: ObjectRef<GuardedRun>,
    view: RunView,
    is_finished: bool,
}

impl LimitedRuns {
    pub fn note(&self, event: &watcher::Event<GuardedRun>) {
        let (watcher::Event::Apply(guarded) | watcher::Event::InitApply(guarded) | watcher::Event::Delete(guarded)) =
            event
        else {
            return;
        };
        let Ok(run) = &guarded.0 else { return };
        let (namespace, uid) = (run.namespace().unwrap_or_default(), run.uid().unwrap_or_default());
        let is_limited = run.spec.limits.iter().flatten().next().is_some();
        let Some(status) = run.status.as_ref().filter(|_| is_limited) else {
            self.lock().remove(&(namespace, uid));
            return;
        };
        let view = RunView::new(&run.name_any(), &uid, &pool_of(run, &ScheduleLink::of(run)), status);
        let limited = LimitedRun { reference: ObjectRef::from_obj(guarded), view, is_finished: status.is_finished() };
        self.lock().insert((namespace, uid), limited);
        self.changed.notify_one();
    }

    /// The views by namespace.
    fn views(&self) -> BTreeMap<String, Vec<RunView>> {
        let mut views = BTreeMap::<_, Vec<_>>::new();
        for ((namespace, _), run) in self.lock().iter() {
            views.entry(namespace.clone()).or_default().push(run.view.clone());
        }
        views
    }

    /// A finished or deleted run has nothing more to tell, once a pass has seen it.
    fn forget_ended(&self, namespace: &str, views: &[RunView], scope: &Scope) {
        let mut runs = self.lock();
        for view in views {
            let key = (namespace.to_owned(), view.uid.clone());
            let Some(run) = runs.get(&key).filter(|run| run.view == *view) else { continue };
            let is_deleted =
                scope.runs.get(&run.reference).is_none_or(|cached| cached.uid().as_ref() != Some(&view.uid));
            if run.is_finished || is_deleted {
                runs.remove(&key);
            }
        }
    }

    fn lock(&self) -> std::sync::MutexGuard<'_, BTreeMap<(String, String), LimitedRun>> {
        self.runs.lock().expect("nothing panics under this lock")
    }
}

#[derive(Default)]
struct Namespace {
    allocator: Allocator,
    /// When each limit's status was last written.
    written: BTreeMap<String, Millis>,
}

pub async fn keep_sharing(
    controllers: Arc<Controllers>,
    runs: Arc<LimitedRuns>,
    limit_changes: impl Stream<Item = watcher::Result<watcher::Event<BatchLimit>>>,
    shutdown: CancellationToken,
) {
    let watch = limit_changes.for_each(|change| {
        match change {
            Ok(_) => runs.changed.notify_one(),
            Err(error) => warn!("a watch failed and will be retried: {error}"),
        }
        std::future::ready(())
    });
    shutdown.run_until_cancelled(futures::future::join(watch, share(&controllers.scope, &runs))).await;
}

async fn share(scope: &Scope, runs: &LimitedRuns) {
    if tokio::try_join!(scope.limits.wait_until_ready(), scope.runs.wait_until_ready()).is_err() {
        return;
    }
    let mut namespaces = BTreeMap::<String, Namespace>::new();
    loop {
        let mut views = runs.views();
        let interval = INTERVAL + INTERVAL_PER_RUN * views.values().map(Vec::len).sum::<usize>() as u32;
        let limits = scope.limits.state();
        for limit in &limits {
            views.entry(limit.namespace().unwrap_or_default()).or_default();
        }
        namespaces.retain(|name, _| views.contains_key(name));
        for name in views.keys() {
            namespaces.entry(name.clone()).or_default();
        }

        let passes = namespaces.iter_mut().map(|(name, namespace)| {
            let own =
                limits.iter().map(|limit| &**limit).filter(|limit| limit.metadata.namespace.as_ref() == Some(name));
            namespace.pass(scope, runs, name, own.collect(), &views[name])
        });
        let next = futures::future::join_all(passes).await.into_iter().min().unwrap_or(NextPass::WhenAsked);
        // A floor, so that a stream of changes cannot keep ZooKeeper busy.
        tokio::time::sleep(interval / 10).await;
        let wait = match next {
            NextPass::AtOnce => continue,
            NextPass::Soon => interval,
            NextPass::WhenAsked => IDLE_INTERVAL,
        };
        tokio::time::timeout(wait, runs.changed.notified()).await.ok();
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum NextPass {
    AtOnce,
    Soon,
    WhenAsked,
}

impl Namespace {
    async fn pass(
        &mut self,
        scope: &Scope,
        runs: &LimitedRuns,
        name: &str,
        resources: Vec<&BatchLimit>,
        views: &[RunView],
    ) -> NextPass {
        let shared = &*scope.shared;
        let limits = Limits::new(resources.iter().copied());
        // The runs say so themselves when ZooKeeper cannot be reached.
        let Ok(root) = shared.all_pools() else { return NextPass::Soon };
        let allocation = match self.allocator.pass(&root, name, &limits, views, || shared.clock.now()).await {
            Ok(Some(allocation)) => allocation,
            Ok(None) => return NextPass::Soon,
            Err(error) => {
                debug!("cannot share out the limits of {name}: {error}");
                return NextPass::Soon;
            }
        };
        runs.forget_ended(name, views, scope);
        self.written.retain(|name, _| limits.0.contains_key(name));
        let mut is_status_current = true;
        for resource in resources {
            is_status_current &= self.publish(scope, resource, &limits.0[&resource.name_any()], &allocation);
        }
        if allocation.has_lowered {
            NextPass::AtOnce
        } else if allocation.is_idle && is_status_current {
            NextPass::WhenAsked
        } else {
            NextPass::Soon
        }
    }

    /// Returns whether the status was right already. No pass waits for the write, so a slow API server holds up no start.
    fn publish(&mut self, scope: &Scope, resource: &BatchLimit, limit: &KnownLimit, allocation: &Allocation) -> bool {
        let now = scope.shared.clock.now();
        let name = resource.name_any();
        let earlier = resource.status.clone().unwrap_or_default();
        let next = status::next(&earlier, limit, allocation.users.get(&name).map_or(&[], Vec::as_slice), now);
        if next == earlier {
            return true;
        }
        let interval = if next.conditions == earlier.conditions { STATUS_INTERVAL } else { STATUS_INTERVAL / 10 };
        let written = self.written.entry(name.clone()).or_default();
        if now - *written >= interval {
            *written = now;
            let api =
                Api::<BatchLimit>::namespaced(scope.shared.client.clone(), &resource.namespace().unwrap_or_default());
            let updated = BatchLimit { status: Some(next), ..resource.clone() };
            tokio::spawn(async move {
                if let Err(error) = api.replace_status(&name, &PostParams::default(), &updated).await {
                    debug!("cannot write the status of the BatchLimit {name}: {error}");
                }
            });
        }
        false
    }
}
