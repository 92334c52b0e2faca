//! A run's workers in the cluster, and the writes that make them what the driver wants.

mod diagnosis;
pub mod inputs;
mod large;
pub mod objects;
mod observe;
mod pod;
mod pull_secrets;
mod removal;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use serde_json::json;

use super::shared::{FIELD_MANAGER, Scope, patch_params};
use crate::api::PinnedImage;
use crate::api::names::{IMAGE_ANNOTATION, INPUTS_ANNOTATION, child_name};
use crate::clock::{Millis, SECOND};
use crate::driver::Pass;
use crate::run::observed::Fleet;
use crate::run::scaling::Scale;
use crate::run::{Blocker, Placement, ValidRun};
use objects::{PodSources, WorkerTemplate};
use observe::{COST_ANNOTATION, ENDED_POD_KEPT, LOW_COST, Observer, Pods, replicas, revision_of};
use pull_secrets::AccountPullSecrets;

/// How long a write of ours is believed over a cache that does not show it.
const CACHE_LAG: Millis = 2 * SECOND;
const JOIN_PATIENCE: Millis = 15 * SECOND;
const RETRY_INTERVAL: Millis = 10 * SECOND;
/// A ReplicaSet selects its pods by this label.
const REPLICA_SET_LABEL: &str = "pod-template-hash";

#[derive(Default)]
pub struct WorkerDeployment {
    observer: Observer,
    account_pull_secrets: AccountPullSecrets,
    /// As last observed.
    pods: Pods,
    written: Option<(Arc<Deployment>, Millis)>,
    marks_written: BTreeMap<String, (bool, Millis)>,
    secret_written: Option<Millis>,
    removed: Millis,
    refusal: Option<Refusal>,
    /// A pod that is ready and has not joined the queue, and since when.
    unjoined: Option<(String, Millis)>,
    /// Pods that died while running shards.
    lost: BTreeSet<String>,
    last_replacement: Millis,
}

/// The API server's refusal of a template.
struct Refusal {
    revision: String,
    blocker: Blocker,
    at: Millis,
}

fn cached_deployment(scope: &Scope, run: &ValidRun, placement: &Placement) -> Option<Arc<Deployment>> {
    scope.deployments.get(&ObjectRef::new(&child_name(&placement.host)).within(&run.namespace))
}

pub fn deployed_revision(scope: &Scope, run: &ValidRun, placement: &Placement) -> Option<String> {
    cached_deployment(scope, run, placement).map(|deployment| revision_of(&*deployment).into())
}

/// Whether the run has a Deployment of its own.
pub fn has_deployment(scope: &Scope, run: &crate::api::BatchRun) -> bool {
    let name = crate::api::names::child_name(&kube::Resource::object_ref(run, &()));
    scope.deployments.get(&ObjectRef::new(&name).within(&run.namespace().unwrap_or_default())).is_some()
}

/// What is known of the image of a template that has no command. Once read, it holds for the revision.
fn image_of(
    scope: &Scope,
    template: WorkerTemplate,
    deployment: Option<&Deployment>,
    recorded: Option<&PinnedImage>,
) -> Option<Result<PinnedImage, Blocker>> {
    if template.run.task.has_command() {
        return None;
    }
    let revision = &template.placement.revision;
    let annotation = deployment.and_then(|deployment| deployment.annotations().get(IMAGE_ANNOTATION));
    let deployed = annotation.and_then(|json| serde_json::from_str::<PinnedImage>(json).ok());
    let kept = deployed.into_iter().chain(recorded.cloned()).find(|image| image.revision == *revision);
    kept.map(Ok).or_else(|| scope.shared.images.answer(revision))
}

fn has_inputs(deployment: &Deployment, placement: &Placement) -> bool {
    deployment.annotations().get(INPUTS_ANNOTATION) == placement.inputs.as_ref()
}

impl WorkerDeployment {
    fn deployment(&self, scope: &Scope, template: WorkerTemplate) -> Option<Arc<Deployment>> {
        let cached = cached_deployment(scope, template.run, template.placement);
        let recent = self.written.as_ref().filter(|(_, at)| scope.shared.clock.now() < at + CACHE_LAG);
        let candidates = recent.map(|(deployment, _)| deployment.clone()).into_iter().chain(cached);
        candidates.max_by_key(|deployment| deployment.metadata.generation)
    }

    /// Whether pods are running that started with Secrets or ConfigMaps which have changed since.
    pub fn has_outdated_inputs(&self, scope: &Scope, template: WorkerTemplate) -> bool {
        self.deployment(scope, template).is_some_and(|deployment| {
            let is_current = revision_of(&*deployment) == template.placement.revision;
            is_current && replicas(&deployment) > 0 && !has_inputs(&deployment, template.placement)
        })
    }

    /// `recorded_image` is what status has of the image.
    pub async fn observe(
        &mut self,
        scope: &Scope,
        template: WorkerTemplate<'_>,
        recorded_image: Option<&PinnedImage>,
    ) -> Fleet {
        self.pods = Pods::list(scope, template);
        let deployment = self.deployment(scope, template);
        let mut fleet = self.observer.fleet(scope, template, &self.pods, deployment.as_deref()).await;
        match image_of(scope, template, deployment.as_deref(), recorded_image) {
            Some(Ok(image)) => fleet.image = Some(image),
            Some(Err(blocker)) => fleet.blocker = Some(blocker),
            None => {}
        }
        let refusal = self.refusal_of(template).map(|refusal| refusal.blocker.clone());
        let unjoined = self.unjoined.as_ref().filter(|(_, since)| scope.shared.clock.now() > since + JOIN_PATIENCE);
        fleet.blocker = refusal.or(fleet.blocker).or(unjoined.map(|(pod, _)| diagnosis::unjoined(pod)));
        fleet
    }

    fn refusal_of(&self, template: WorkerTemplate) -> Option<&Refusal> {
        self.refusal.as_ref().filter(|refusal| refusal.revision == template.placement.revision)
    }

    pub fn note_lost(&mut self, pods: BTreeSet<String>) {
        self.lost.extend(pods);
    }

    pub async fn apply(
        &mut self,
        scope: &Scope,
        template: WorkerTemplate<'_>,
        fleet: &Fleet,
        pass: &Pass,
    ) -> kube::Result<()> {
        let now = scope.shared.clock.now();
        self.note_unjoined(fleet, pass, now);
        self.lost.retain(|lost| fleet.pods.iter().any(|pod| pod.name == *lost));
        let Some(scale) = &pass.scale else { return Ok(()) };
        let api = scope.shared.api::<Pod>(&template.run.namespace);
        // First, or the new template would stop them in the middle of their shards.
        self.let_outdated_agents_finish(&api, template, pass).await?;
        large::delete_unwanted(&api, template, &self.pods, &scale.large).await?;
        if scale.is_final {
            self.remove(scope, template, now).await?;
        } else {
            self.scale(scope, template, fleet, scale, now).await?;
        }
        if scale.replicas > 0 {
            self.mark(&api, fleet, scale, now).await?;
            self.replace_crashed(&api, pass, now).await?;
        }
        let wants_no_pod = scale.replicas == 0 && scale.large.is_empty();
        for pod in &self.pods.ended {
            if wants_no_pod || now >= diagnosis::end_time(pod) + ENDED_POD_KEPT {
                api.delete(&pod.name_any(), &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }

    fn note_unjoined(&mut self, fleet: &Fleet, pass: &Pass, now: Millis) {
        let has_not_joined = |name| pass.claimants.as_ref().is_some_and(|claimants| !claimants.contains(name));
        let pod = fleet.pods.iter().find(|pod| pod.ready && has_not_joined(&pod.name)).map(|pod| &pod.name);
        if self.unjoined.as_ref().map(|(known, _)| known) != pod {
            self.unjoined = pod.map(|pod| (pod.clone(), now));
        }
    }

    /// After an upgrade the queue has a new revision, so these pods start nothing more. One that holds a claim is taken
    /// out of its ReplicaSet, which would stop it, and is deleted once it has left the queue.
    async fn let_outdated_agents_finish(
        &self,
        api: &Api<Pod>,
        template: WorkerTemplate<'_>,
        pass: &Pass,
    ) -> kube::Result<()> {
        for pod in &self.pods.outdated {
            let name = pod.name_any();
            let has_claim = pass.claimants.as_ref().is_some_and(|claimants| claimants.contains(&name));
            let is_in_replica_set = pod.labels().contains_key(REPLICA_SET_LABEL);
            if has_claim && is_in_replica_set {
                let owner = objects::owner_reference(&template.placement.host);
                let patch = json!({"metadata": {"labels": {REPLICA_SET_LABEL: null}, "ownerReferences": [owner]}});
                api.patch(&name, &patch_params(), &Patch::Merge(patch)).await?;
            } else if !has_claim && !is_in_replica_set {
                api.delete(&name, &DeleteParams::default()).await?;
            }
        }
        Ok(())
    }

    async fn remove(&mut self, scope: &Scope, template: WorkerTemplate<'_>, now: Millis) -> kube::Result<()> {
        let has_sidecars = self.pods.current.iter().any(|pod| diagnosis::has_sidecars(pod, &template.run.task));
        let is_something_left =
            has_sidecars || self.secret_written.is_some() || self.deployment(scope, template).is_some();
        let is_cache_behind = self.secret_written.is_none() && now < self.removed + CACHE_LAG;
        if is_something_left && !is_cache_behind {
            removal::remove(&scope.shared, template, has_sidecars).await?;
            self.written = None;
            self.secret_written = None;
            self.removed = now;
        }
        Ok(())
    }

    async fn scale(
        &mut self,
        scope: &Scope,
        template: WorkerTemplate<'_>,
        fleet: &Fleet,
        scale: &Scale,
        now: Millis,
    ) -> kube::Result<()> {
        let WorkerTemplate { run, placement, is_valid } = template;
        let wants_pods = scale.replicas > 0 || !scale.large.is_empty();
        if wants_pods && self.refusal_of(template).is_some_and(|refusal| now < refusal.at + RETRY_INTERVAL) {
            return Ok(());
        }
        if wants_pods && is_valid && !run.task.has_command() && fleet.image.is_none() {
            scope.shared.images.ask(run, &placement.revision, scope.waker(&run.namespace, &placement.host));
            return Ok(());
        }
        let mut account_pull_secrets = Vec::new();
        if wants_pods {
            account_pull_secrets = self.account_pull_secrets.get(&scope.shared, run, &placement.revision).await?;
        }
        let sources = PodSources {
            agent: &scope.shared.agent,
            image: fleet.image.as_ref(),
            account_pull_secrets: &account_pull_secrets,
        };
        let mut written = self.write(scope, template, sources, scale.replicas, now).await;
        if written.is_ok() && is_valid {
            written =
                large::create_missing(&scope.shared.api(&run.namespace), template, sources, &self.pods, &scale.large)
                    .await;
        }
        match written {
            Ok(()) => self.refusal = None,
            // Server-side apply answers 500 to a template that it cannot merge, such as one with a repeated key.
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422 | 500) => {
                let revision = template.placement.revision.clone();
                self.refusal = Some(Refusal { revision, blocker: diagnosis::refusal(&status.message), at: now });
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The template is written only when it must change or no pod runs, so a new image of the operator rolls nothing.
    async fn write(
        &mut self,
        scope: &Scope,
        template: WorkerTemplate<'_>,
        sources: PodSources<'_>,
        wanted: u32,
        now: Millis,
    ) -> kube::Result<()> {
        let WorkerTemplate { run, placement, is_valid } = template;
        let shared = &scope.shared;
        let existing = self.deployment(scope, template);
        let is_up_to_date = |deployment: &Deployment| {
            replicas(deployment) > 0
                && revision_of(deployment) == placement.revision
                && has_inputs(deployment, placement)
        };
        let needs_template = is_valid && wanted > 0 && !existing.as_deref().is_some_and(is_up_to_date);
        // What a stuck pod waits for may be our own Secret, which someone has deleted.
        let is_secret_old = self.secret_written.is_none_or(|written| now >= written + RETRY_INTERVAL);
        let may_lack_secret = wanted > 0 && self.observer.has_stuck_pod && is_secret_old;
        let server_side = PatchParams::apply(FIELD_MANAGER).force();
        // `batchrun run` uploads its list with this Secret, before any pod starts.
        let awaits_upload = run.work.uploaded().is_some() && self.secret_written.is_none();
        if needs_template || may_lack_secret || awaits_upload {
            let store = shared.store.as_ref().map(|store| store.worker_access(run, placement));
            let secret = objects::access_secret(template, &shared.zookeeper.pool_access(&placement.pool), store);
            shared
                .api::<Secret>(&run.namespace)
                .patch(&secret.name_any(), &server_side, &Patch::Apply(&secret))
                .await?;
            self.secret_written = Some(now);
        }
        let deployments = shared.api::<Deployment>(&run.namespace);
        let name = child_name(&placement.host);
        let written = if needs_template {
            deployments
                .patch(&name, &server_side, &Patch::Apply(objects::deployment(template, sources, wanted)))
                .await?
        } else if existing.is_some_and(|existing| replicas(&existing) != wanted) {
            deployments.patch(&name, &patch_params(), &Patch::Merge(json!({"spec": {"replicas": wanted}}))).await?
        } else {
            return Ok(());
        };
        self.written = Some((Arc::new(written), now));
        if let Some(store) = shared.store.as_ref().filter(|_| needs_template) {
            store.admit_readers(&shared.client, &run.namespace).await;
        }
        Ok(())
    }

    /// Gives exactly the removable pods the low deletion cost.
    async fn mark(&mut self, api: &Api<Pod>, fleet: &Fleet, scale: &Scale, now: Millis) -> kube::Result<()> {
        self.marks_written.retain(|_, (_, at)| now < *at + CACHE_LAG);
        for pod in &fleet.pods {
            let is_marked = self.marks_written.get(&pod.name).map_or(pod.marked, |(marked, _)| *marked);
            let wanted = scale.removable.contains(&pod.name);
            if wanted != is_marked {
                let patch = json!({"metadata": {"annotations": {COST_ANNOTATION: wanted.then_some(LOW_COST)}}});
                api.patch(&pod.name, &patch_params(), &Patch::Merge(patch)).await?;
                self.marks_written.insert(pod.name.clone(), (wanted, now));
            }
        }
        Ok(())
    }

    /// A shard that killed a pod's container must not leave the pod in the kubelet's back-off for minutes.
    async fn replace_crashed(&mut self, api: &Api<Pod>, pass: &Pass, now: Millis) -> kube::Result<()> {
        let Some(claimants) = pass.claimants.as_ref().filter(|_| now >= self.last_replacement + RETRY_INTERVAL) else {
            return Ok(());
        };
        let mut crashing =
            self.pods.current.iter().filter(|pod| diagnosis::is_crash_looping(pod)).map(|pod| pod.name_any());
        if let Some(name) = crashing.find(|name| self.lost.contains(name) && !claimants.contains(name)) {
            self.last_replacement = now;
            tracing::info!("replacing {name}, which is in back-off after it died running a shard");
            api.delete(&name, &DeleteParams::default()).await?;
        }
        Ok(())
    }
}
