//! What the operator's cache keeps of a run that has ended. There may be tens of thousands, each with a large spec.
//!
//! A summary must never be written back. An edit gives the run a new generation, and so brings the whole of it here.

use kube::ResourceExt;
use serde_json::Value;

use crate::api::names::{OWN_PARAMS_ANNOTATION, STARTED_ANNOTATION};
use crate::api::{BatchRun, ConditionType, Lenient, Status};
use crate::cache::GuardedRun;
use crate::jobs;
use crate::run::schedule_link::ScheduleLink;

const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn is_summary(run: &BatchRun) -> bool {
    run.status.as_ref().is_some_and(|status| is_at_rest(run, status))
}

fn is_at_rest(run: &BatchRun, status: &Status) -> bool {
    let has_ended = status.is_finished() && Some(status.observed_generation) == run.metadata.generation;
    // A Job's status is made from its run's, and an open queue still answers its producers.
    let is_still_read = jobs::owner_of(run).is_some() || run.spec.shards.queue.is_some();
    // A schedule reruns failures by writing the run, and a failed run may yet become late.
    let may_be_written =
        !status.is_final() && (ScheduleLink::of(run).schedule.is_some() || run.spec.finish_by.is_some());
    has_ended && !is_still_read && !may_be_written
}

pub fn summarise(guarded: &mut GuardedRun) {
    let Ok(run) = &mut guarded.0 else { return };
    // It repeats the whole spec. Only a run of a schedule or a Job is ever written back with its annotations.
    let is_written_back = ScheduleLink::of(run).schedule.is_some() || jobs::owner_of(run).is_some();
    if !is_written_back || is_summary(run) {
        run.annotations_mut().remove(LAST_APPLIED_ANNOTATION);
    }
    if !is_summary(run) {
        return;
    }
    if !run.annotations().contains_key(OWN_PARAMS_ANNOTATION) {
        run.spec.params = None;
    }
    run.annotations_mut().remove(STARTED_ANNOTATION);
    // An emptied map keeps its half kilobyte.
    run.metadata.annotations.take_if(|annotations| annotations.is_empty());
    let spec = &mut run.spec;
    // Even an empty template takes a kilobyte.
    spec.template = Lenient::Unreadable { value: Value::Null, error: String::new() };
    spec.shards = Default::default();
    spec.hooks = None;
    spec.elastic_job = None;

    let Some(status) = &mut run.status else { return };
    status.discovered_items = None;
    status.completed_shards = Default::default();
    status.failures = Default::default();
    status.slowest = Vec::new();
    status.timeline = String::new();
    status.image = None;
    status.workers.selector = String::new();
    // Metrics show these.
    status.conditions.retain(|condition| {
        condition.status == "True"
            && [ConditionType::Late.name(), ConditionType::Blocked.name()].contains(&&*condition.type_)
    });
    status.conditions.shrink_to_fit();
}
