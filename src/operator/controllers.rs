//! The controllers of one namespace, or of all, and the changes that wake them.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::Arc;

use futures::channel::mpsc::{self, UnboundedSender};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::core::DeserializeGuard;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::{Controller, WatchStreamExt, watcher};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::jobs::{self, GuardedJob, JobReconciler};
use super::limits::{self, LimitedRuns};
use super::reconcile::{Reconciler, Reconcilers};
use super::runs::RunReconciler;
use super::schedules::ScheduleReconciler;
use super::shared::{Scope, Shared};
use crate::api::BatchLimit;
use crate::api::names::{RUN_LABEL, SCHEDULE_LABEL, UID_LABEL};
use crate::cache::{GuardedRun, GuardedSchedule, cache, latest, latest_runs};

pub struct Controllers {
    pub scope: Scope,
    runs: Reconcilers<RunReconciler>,
    schedules: Reconcilers<ScheduleReconciler>,
    jobs: Reconcilers<JobReconciler>,
    job_cache: Store<GuardedJob>,
}

impl Controllers {
    /// Drops the reconcilers of objects that have been deleted.
    pub fn forget_deleted(&self) {
        let runs: HashSet<_> = self.scope.runs.state().iter().filter_map(|run| run.uid()).collect();
        self.runs.retain(|uid| runs.contains(uid));
        let schedules: HashSet<_> = self.scope.schedules.state().iter().filter_map(|schedule| schedule.uid()).collect();
        self.schedules.retain(|uid| schedules.contains(uid));
        let jobs: HashSet<_> = self.job_cache.state().iter().filter_map(|job| job.uid()).collect();
        self.jobs.retain(|uid| jobs.contains(uid));
    }
}

/// Starts the controllers of runs, schedules and Jobs. The future ends once all have stopped after `shutdown`.
pub fn start(
    shared: Arc<Shared>,
    namespace: Option<String>,
    shutdown: CancellationToken,
) -> (Arc<Controllers>, BoxFuture<'static, ()>) {
    let client = &shared.client;
    let within = namespace.as_deref();
    let (runs, run_changes) = cache::<GuardedRun>(client, within, latest_runs(), super::runs::summary::summarise);
    let (schedules, schedule_changes) = cache::<GuardedSchedule>(client, within, latest(), |_| {});
    let (deployments, deployment_changes) =
        cache::<Deployment>(client, within, latest().labels(UID_LABEL), slim_deployment);
    let (pods, pod_changes) = cache::<Pod>(client, within, latest().labels(UID_LABEL), slim_pod);
    let (limits, limit_changes) = cache::<BatchLimit>(client, within, latest(), |_| {});
    let (job_cache, job_changes) = jobs::cache(client, within);
    let (wake_job, job_wakes) = mpsc::unbounded();
    let (wake_run, run_wakes) = mpsc::unbounded();
    let (wake_schedule, schedule_wakes) = mpsc::unbounded();
    let scope = Scope {
        started: shared.clock.now(),
        shared,
        namespace,
        runs,
        schedules,
        limits,
        deployments,
        pods,
        wake_run,
        wake_schedule: wake_schedule.clone(),
    };

    // A deleted run leaves a queue to sweep, and so may one that was deleted while the watch was down.
    let sweeper = scope.shared.clone();
    let run_changes = run_changes.inspect_ok(move |event| match event {
        watcher::Event::Delete(_) | watcher::Event::InitDone => sweeper.sweep.notify_one(),
        watcher::Event::Apply(run) if run.meta().deletion_timestamp.is_some() => sweeper.sweep.notify_one(),
        _ => {}
    });
    let limited_runs = Arc::new(LimitedRuns::default());
    let noting = limited_runs.clone();
    let run_changes = run_changes.inspect_ok(move |event| noting.note(event));

    // A change of a run, a Deployment or a pod wakes the run and the schedule that it belongs to.
    let run_changes = run_changes.touched_objects().inspect_ok(wake_schedule_of(&wake_schedule));
    // Likewise the Job of the same name, which either owns the run or waits for the name to be free.
    let cached_jobs = job_cache.clone();
    let run_changes = run_changes.inspect_ok(move |run| {
        let job = ObjectRef::new(&run.name_any()).within(&run.namespace().unwrap_or_default());
        if cached_jobs.get(&job).is_some() {
            wake_job.unbounded_send(job).ok();
        }
    });
    let job_controller =
        Controller::for_stream(job_changes.applied_objects(), job_cache.clone()).reconcile_on(job_wakes);
    let run_controller = Controller::for_stream(run_changes, scope.runs.clone())
        .watches_stream(deployment_changes.touched_objects().inspect_ok(wake_schedule_of(&wake_schedule)), run_of)
        .watches_stream(pod_changes.touched_objects().inspect_ok(wake_schedule_of(&wake_schedule)), run_of)
        .reconcile_on(run_wakes);

    // A change of a schedule also wakes those that depend on it.
    let cached_schedules = scope.schedules.clone();
    let schedule_changes = schedule_changes.touched_objects().inspect_ok(move |changed| {
        for dependant in cached_schedules.state_filter(|other| depends_on(other, changed)) {
            wake_schedule.unbounded_send(ObjectRef::from_obj(&*dependant)).ok();
        }
    });
    let schedule_controller =
        Controller::for_stream(schedule_changes, scope.schedules.clone()).reconcile_on(schedule_wakes);

    let all = Arc::new(Controllers {
        scope,
        runs: Reconcilers::default(),
        schedules: Reconcilers::default(),
        jobs: Reconcilers::default(),
        job_cache,
    });
    let ended = futures::future::try_join4(
        tokio::spawn(limits::keep_sharing(all.clone(), limited_runs, limit_changes, shutdown.clone())),
        tokio::spawn(drive(job_controller, all.clone(), |all| &all.jobs, shutdown.clone())),
        tokio::spawn(drive(run_controller, all.clone(), |all| &all.runs, shutdown.clone())),
        tokio::spawn(drive(schedule_controller, all.clone(), |all| &all.schedules, shutdown)),
    );
    (all, ended.map(|ended| ended.map(drop).expect("a controller does not panic")).boxed())
}

/// The cache needs nothing of a Deployment's pod template.
fn slim_deployment(deployment: &mut Deployment) {
    if let Some(spec) = &mut deployment.spec {
        spec.template = Default::default();
    }
}

/// Of a pod's spec, the cache needs only the node, the grace period and the containers' resources.
fn slim_pod(pod: &mut Pod) {
    let slim = |container: Container| Container {
        name: container.name,
        resources: container.resources,
        ..Container::default()
    };
    pod.spec = pod.spec.take().map(|spec| PodSpec {
        node_name: spec.node_name,
        termination_grace_period_seconds: spec.termination_grace_period_seconds,
        containers: spec.containers.into_iter().map(slim).collect(),
        ..PodSpec::default()
    });
}

async fn drive<R: Reconciler<Kind: Clone + Debug + DeserializeOwned> + 'static>(
    controller: Controller<DeserializeGuard<R::Kind>>,
    all: Arc<Controllers>,
    reconcilers: fn(&Controllers) -> &Reconcilers<R>,
    shutdown: CancellationToken,
) {
    let reconcile =
        move |resource, all: Arc<Controllers>| async move { reconcilers(&all).reconcile(resource, &all.scope).await };
    let outcomes = controller
        .with_config(controller::Config::default().concurrency(32))
        .graceful_shutdown_on(shutdown.cancelled_owned())
        .run(reconcile, |_, never, _| -> Action { match *never {} }, all);
    let report = outcomes.for_each(|outcome| {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!("a watch failed and will be retried: {error}");
        }
        std::future::ready(())
    });
    report.await;
}

/// The object in the child's namespace that this label of the child names.
fn labelled<K: Resource<DynamicType = ()>>(child: &impl ResourceExt, label: &str) -> Option<ObjectRef<K>> {
    Some(ObjectRef::new(child.labels().get(label)?).within(&child.namespace()?))
}

fn run_of(child: impl ResourceExt) -> Option<ObjectRef<GuardedRun>> {
    labelled(&child, RUN_LABEL)
}

fn wake_schedule_of<K: ResourceExt>(wake: &UnboundedSender<ObjectRef<GuardedSchedule>>) -> impl Fn(&K) + use<K> {
    let wake = wake.clone();
    move |child| {
        if let Some(schedule) = labelled(child, SCHEDULE_LABEL) {
            wake.unbounded_send(schedule).ok();
        }
    }
}

fn depends_on(schedule: &GuardedSchedule, other: &GuardedSchedule) -> bool {
    let mut needed = schedule.0.iter().flat_map(|schedule| schedule.spec.depends_on.iter().flatten());
    schedule.meta().namespace == other.meta().namespace
        && needed.any(|it| Some(&it.schedule) == other.meta().name.as_ref())
}
