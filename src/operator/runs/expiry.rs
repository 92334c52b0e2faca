//! Deleting a run whose `ttlSecondsAfterFinished` has passed.

use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};
use kube::runtime::reflector::ObjectRef;

use crate::api::BatchRun;
use crate::clock::{Millis, SECOND};
use crate::operator::shared::Scope;
use crate::run::expiry;
use crate::run::schedule_link::ScheduleLink;

/// Each look walks the cache of runs.
const DEPENDANT_POLL: Millis = 5 * SECOND;

/// Returns when to look again.
pub async fn delete_if_due(
    scope: &Scope,
    run: &BatchRun,
    link: &ScheduleLink,
    now: Millis,
) -> kube::Result<Option<Millis>> {
    let Some(due) = expiry::due(run) else { return Ok(None) };
    if now < due || is_awaited_by_its_schedule(scope, run, link) {
        // The controller's timer cannot wait for years.
        return Ok(Some(due.clamp(now + SECOND / 10, now + 86_400 * SECOND)));
    }
    if scope.runs.find(|other| other.0.as_ref().is_ok_and(|other| expiry::is_needed_by(run, other))).is_some() {
        return Ok(Some(now + DEPENDANT_POLL));
    }
    let unchanged = Preconditions { uid: run.uid(), resource_version: run.resource_version() };
    let runs = scope.shared.api::<BatchRun>(&run.namespace().unwrap_or_default());
    runs.delete(&run.name_any(), &DeleteParams::background().preconditions(unchanged)).await?;
    Ok(None)
}

/// A schedule takes a run that is gone for failed, so it must have recorded the end first.
fn is_awaited_by_its_schedule(scope: &Scope, run: &BatchRun, link: &ScheduleLink) -> bool {
    let Some(name) = link.schedule_name() else { return false };
    let schedule = scope.schedules.get(&ObjectRef::new(name).within(&run.namespace().unwrap_or_default()));
    let status = schedule.as_ref().and_then(|schedule| schedule.0.as_ref().ok()?.status.as_ref());
    status.is_none_or(|status| status.active.iter().any(|active| active.name == run.name_any()))
}
