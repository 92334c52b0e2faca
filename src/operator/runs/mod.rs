//! One pass over one run: check the spec, observe the producers and the pods, drive the queue, and scale.

mod expiry;
mod outputs;
mod producers;
mod publish;
pub mod summary;

use std::sync::Arc;

use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use tokio_util::task::AbortOnDropHandle;

use super::reconcile::Reconciler;
use super::report::blocked;
use super::service::authors;
use super::shared::{Scope, Shared};
use super::workers::inputs::InputsWatch;
use super::workers::objects::WorkerTemplate;
use super::workers::{self, WorkerDeployment};
use crate::api::names::UPSTREAM_TOTALS_ANNOTATION;
use crate::api::names::{FOLLOWED_ANNOTATION, STARTED_ANNOTATION};
use crate::api::{BatchRun, RunState, Status};
use crate::cache::GuardedRun;
use crate::clock::{self, Millis, SECOND};
use crate::driver::{Driver, Pass};
use crate::jobs;
use crate::queue::curator;
use crate::queue::items::PRODUCER_NODE;
use crate::queue::layout::Tree;
use crate::queue::znodes::Query;
use crate::queue::zookeeper::Pool;
use crate::run::dependencies;
use crate::run::order::Longest;
use crate::run::schedule_link::ScheduleLink;
use crate::run::{BlockReason, Blocker, Observed, Placement, RunInput, SpecError, ValidRun, restarts};
use producers::ProducerAccess;
use publish::StatusWriter;

/// A held run looks at its dependencies in the cache so often.
const DEPENDENCY_POLL: Millis = SECOND / 2;

/// What is kept between passes saves work, and no decision rests on it.
pub struct RunReconciler {
    parsed: Option<Arc<Parsed>>,
    driver: Driver,
    workers: WorkerDeployment,
    inputs: InputsWatch,
    longest: Option<Arc<Longest>>,
    producers: ProducerAccess,
    /// Resource versions that our own writes have replaced, which the cache may still show.
    superseded: Vec<String>,
    queue_watch: Option<(Tree, AbortOnDropHandle<()>)>,
}

/// What one version of the spec and the metadata says.
struct Parsed {
    link: ScheduleLink,
    run: ValidRun,
    placement: Placement,
    bad_edit: Option<SpecError>,
}

impl Default for RunReconciler {
    fn default() -> Self {
        Self {
            parsed: None,
            driver: Driver::new(SECOND, fastrand::Rng::new()),
            workers: WorkerDeployment::default(),
            inputs: InputsWatch::default(),
            longest: None,
            producers: ProducerAccess::default(),
            superseded: Vec::new(),
            queue_watch: None,
        }
    }
}

impl Reconciler for RunReconciler {
    type Kind = BatchRun;

    async fn pass(&mut self, cached: &GuardedRun, scope: &Scope) -> anyhow::Result<Option<Millis>> {
        let shared = &*scope.shared;
        if cached.resource_version().is_some_and(|version| self.superseded.contains(&version)) {
            return Ok(Some(shared.clock.now() + SECOND));
        }
        self.superseded.clear();
        let resource = match &cached.0 {
            Ok(resource) => resource,
            Err(invalid) => return blocked::show_unreadable::<BatchRun>(shared, invalid).await.map(|()| None),
        };
        let link = ScheduleLink::of(resource);
        if link.is_unconfirmed() {
            // No status is written yet. It would conflict with the schedule's release of the run, and delay the start.
            return Ok(None);
        }
        let whole;
        let resource = if !summary::is_summary(resource) {
            resource
        } else if self.parsed.is_some() || workers::has_deployment(scope, resource) {
            // It has only just ended, and there may be something left to remove.
            whole = shared.api::<BatchRun>(&resource.namespace().unwrap_or_default()).get(&resource.name_any()).await?;
            if whole.uid() != resource.uid() {
                return Ok(None);
            }
            &whole
        } else {
            return Ok(expiry::delete_if_due(scope, resource, &link, shared.clock.now()).await?);
        };
        let resource = &*authors::of_run(shared, resource).await?;
        match self.parse(resource, link, shared) {
            Ok(parsed) => self.drive(resource, &parsed, scope).await,
            Err(blocker) => blocked::show::<BatchRun>(shared, &resource.metadata, &blocker).await.map(|()| None),
        }
    }
}

impl RunReconciler {
    /// An error is why the run cannot start at all.
    fn parse(&mut self, resource: &BatchRun, link: ScheduleLink, shared: &Shared) -> Result<Arc<Parsed>, Blocker> {
        check_not_restored_without_status(resource)?;
        // A list is parsed each time, so that it stays shared with the newest copy in the cache.
        if let Some(parsed) = &self.parsed
            && resource.spec.shards.items.is_none()
            && Some(parsed.run.generation) == resource.metadata.generation
            && parsed.link == link
        {
            return Ok(parsed.clone());
        }
        let (run, bad_edit) = ValidRun::despite_bad_edit(resource).map_err(|error| {
            Blocker::new(BlockReason::InvalidSpec, format!("{error}. That cannot be edited, so create the run anew"))
        })?;
        let placement = match bad_edit {
            None => Placement::new(resource, &shared.location()),
            Some(_) => Placement::unchanged(resource, &shared.location()),
        };
        let parsed = Arc::new(Parsed { link, run, placement, bad_edit });
        self.parsed = Some(parsed.clone());
        Ok(parsed)
    }

    /// Returns when to pass again.
    async fn drive(&mut self, resource: &BatchRun, parsed: &Parsed, scope: &Scope) -> anyhow::Result<Option<Millis>> {
        let shared = &*scope.shared;
        let run = &parsed.run;
        let status = resource.status.clone().unwrap_or_default();
        let placement = self.current_placement(parsed, &status, scope).await?;
        let template = WorkerTemplate { run, placement: &placement, is_valid: parsed.bad_edit.is_none() };
        let upstream = upstream_totals(resource, run, &status, scope);
        let is_held = parsed.link.held.is_some() || upstream.is_err();
        let may_build = !is_held && (!status.is_finished() || status.observed_generation != run.generation);
        if let Some(store) =
            shared.store.as_ref().filter(|_| may_build && self.longest.is_none() && run.policy.order_from.is_some())
        {
            self.longest = Some(Arc::new(store.longest(run).await));
        }
        let observed = Observed {
            longest: self.longest.clone().unwrap_or_default(),
            producers: self.producers.serve(shared, run, &status).await,
            fleet: self.workers.observe(scope, template, status.image.as_ref()).await,
            held: parsed.link.held.as_ref().map(|hold| hold.text().into()).or(upstream.clone().err()),
            upstream_totals: upstream.clone().unwrap_or_default(),
            bad_edit: parsed.bad_edit.clone(),
            // Suspending a Job stops its tasks.
            is_interrupted: run.policy.suspend && jobs::owner_of(resource).is_some(),
            restarts: restarts::of(resource),
        };
        let input = RunInput { run, placement: &placement, observed: &observed };

        let znodes = shared.pool(&placement.pool);
        let was_finished = status.is_finished();
        let mut writer = StatusWriter::new(shared, input, resource, &mut self.superseded);
        let now = shared.clock.now();
        let mut pass =
            self.driver.pass(znodes.as_ref().map_err(String::as_str), &mut writer, input, status, now).await?;
        self.workers.note_lost(writer.into_lost_pods());
        let followed_until = followed_until(resource).filter(|until| *until > now);
        if let Some(scale) = pass.scale.as_mut().filter(|_| followed_until.is_some()) {
            scale.replicas = scale.replicas.max(observed.fleet.replicas);
            scale.is_final = false;
        }
        self.workers.apply(scope, template, &observed.fleet, &pass).await?;

        if let Ok(znodes) = &znodes
            && run.work.open_queue.is_some()
        {
            // The sweep does the same later, so a failure here only delays it.
            shared.budget(&placement.pool).recount(znodes).await.ok();
        }
        self.watch_queue(scope, run, znodes.ok().zip(pass.tree.clone()));
        let expiry = expiry::delete_if_due(scope, resource, &parsed.link, now).await?;
        Ok([
            self.next_wake(input, &pass, was_finished, now),
            followed_until,
            expiry,
            upstream.is_err().then_some(now + DEPENDENCY_POLL),
        ]
        .into_iter()
        .flatten()
        .min())
    }

    /// Adds what the spec alone does not tell.
    async fn current_placement(&mut self, parsed: &Parsed, status: &Status, scope: &Scope) -> kube::Result<Placement> {
        let mut placement = parsed.placement.clone();
        if parsed.bad_edit.is_some() {
            placement.revision = workers::deployed_revision(scope, &parsed.run, &placement).unwrap_or_default();
        } else if parsed.run.work.open_queue.is_some() && !status.is_finished() {
            // A busy open queue keeps its pods for good, as warm workers do.
            placement.inputs = self.inputs.digest(&scope.shared, &parsed.run).await?;
        }
        Ok(placement)
    }

    fn next_wake(&self, input: RunInput, pass: &Pass, was_finished: bool, now: Millis) -> Option<Millis> {
        let producers = &input.observed.producers;
        // An open queue takes items also while it is suspended or held.
        let takes_items = input.run.work.open_queue.is_some() && !was_finished;
        if takes_items && producers.has_waiting_nodes && producers.blocker.is_none() {
            return Some(pass.wake.unwrap_or(Millis::MAX).min(now + SECOND / 4));
        }
        let is_cache_behind = !self.superseded.is_empty();
        pass.wake.or((takes_items || is_cache_behind).then_some(now + SECOND))
    }

    /// So that the end of a run is published, and an item gets a pod, at once and not at the next poll.
    fn watch_queue(&mut self, scope: &Scope, run: &ValidRun, queue: Option<(Pool, Tree)>) {
        let Some((znodes, tree)) = queue else {
            self.queue_watch = None;
            return;
        };
        if self.queue_watch.as_ref().is_some_and(|(watched, _)| *watched == tree) {
            return;
        }
        let mut watched = vec![Query::Data(tree.board())];
        if run.policy.terms.is_some() {
            watched.push(Query::Data(tree.control()));
        }
        if run.work.open_queue.is_some() {
            let folder = curator::folder(&scope.shared.zookeeper.ensemble.root, &run.namespace, &run.name);
            watched.extend([Query::Data(PRODUCER_NODE.into()), Query::Children(folder)]);
        }
        let reference = ObjectRef::new(&run.name).within(&run.namespace);
        let changes = futures::stream::select_all(watched.iter().map(|query| znodes.changes(query)));
        let forwarding = changes.map(move |()| Ok(reference.clone())).forward(scope.wake_run.clone());
        self.queue_watch = Some((tree, AbortOnDropHandle::new(tokio::spawn(async { drop(forwarding.await) }))));
    }
}

/// An error says what the run waits for. A run that has started keeps the totals that it started with.
fn upstream_totals(
    resource: &BatchRun,
    run: &ValidRun,
    status: &Status,
    scope: &Scope,
) -> Result<Option<String>, String> {
    if run.policy.depends_on.is_empty() || status.start_time.is_some() {
        return Ok(resource.annotations().get(UPSTREAM_TOTALS_ANNOTATION).cloned());
    }
    let find = |name: &str| {
        let cached = scope.runs.get(&ObjectRef::new(name).within(&run.namespace))?;
        cached.0.as_ref().ok().map(|run| Box::new(run.clone()))
    };
    dependencies::totals(run, find).map(Some)
}

/// `batchrun run` reads the tasks' output from the pods' logs, and renews this time for as long as it does.
fn followed_until(resource: &BatchRun) -> Option<Millis> {
    clock::parse_time(resource.annotations().get(FOLLOWED_ANNOTATION)?).ok()
}

fn check_not_restored_without_status(resource: &BatchRun) -> Result<(), Blocker> {
    let has_started = resource.status.as_ref().is_some_and(|status| status.state() != RunState::NotStarted);
    let started_as = resource.annotations().get(STARTED_ANNOTATION);
    if has_started || started_as.is_none() || started_as == resource.metadata.uid.as_ref() {
        return Ok(());
    }
    let message = format!(
        "this is a copy of a run that had started, with no record of which shards ran. Restore its status too, or run \
         every shard again with: kubectl annotate batchrun {} {STARTED_ANNOTATION}-",
        resource.name_any()
    );
    Err(Blocker::new(BlockReason::RestoredWithoutStatus, message))
}
