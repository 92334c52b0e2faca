//! When `ttlSecondsAfterFinished` deletes a run.

use kube::ResourceExt;

use crate::api::BatchRun;
use crate::api::RunDependency;
use crate::clock::{Millis, SECOND};

/// The labels and annotations by which Argo CD and Flux track what they have applied. Before version 3, Argo CD used
/// the last by default.
const GITOPS_MARKS: [&str; 5] = [
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "app.kubernetes.io/instance",
];

/// `None` for a run that a schedule or a Job made, which has such marks only from its template.
pub fn gitops_mark(run: &BatchRun) -> Option<&'static str> {
    let has_mark = |mark: &&str| run.labels().contains_key(*mark) || run.annotations().contains_key(*mark);
    GITOPS_MARKS.into_iter().find(has_mark).filter(|_| run.owner_references().is_empty())
}

/// `None` if the run stays. It does while an edit, which may be a rerun, has not been answered.
pub fn due(run: &BatchRun) -> Option<Millis> {
    let seconds = run.spec.ttl_seconds_after_finished?;
    let status = run.status.as_ref().filter(|status| Some(status.observed_generation) == run.metadata.generation)?;
    let end = status.completion_time.as_ref()?.0.as_millisecond();
    gitops_mark(run).is_none().then(|| end + seconds * SECOND)
}

/// A run that depends on one that is gone would wait for ever.
pub fn is_needed_by(run: &BatchRun, other: &BatchRun) -> bool {
    let has_started = other.status.as_ref().is_some_and(|status| status.start_time.is_some());
    let names_it = |dependency: &RunDependency| run.metadata.name.as_ref() == Some(&dependency.run);
    !has_started
        && other.metadata.namespace == run.metadata.namespace
        && other.spec.depends_on.iter().flatten().any(names_it)
}
