//! Who wrote a rerun, a skip or a redo that names nobody, as one from Git does: the field manager.
//!
//! The caches drop `managedFields`, so they are read anew while such an entry waits to be acted on.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use serde_json::json;

use crate::api::{BatchRun, BatchSchedule};
use crate::operator::shared::Shared;

pub async fn of_run<'a>(shared: &Shared, run: &'a BatchRun) -> kube::Result<Cow<'a, BatchRun>> {
    let handled = || run.status.iter().flat_map(|status| status.reruns.iter().chain(&status.skips));
    let reruns = run.spec.reruns.iter().flatten().filter(|entry| entry.by.is_none()).map(|entry| &entry.id);
    let skips = run.spec.skips.iter().flatten().filter(|entry| entry.by.is_none()).map(|entry| &entry.id);
    let expected = reruns.clone().count() + skips.clone().count();
    let found = handled().filter(|record| reruns.clone().chain(skips.clone()).any(|id| *id == record.id)).count();
    if found >= expected {
        return Ok(Cow::Borrowed(run));
    }
    let stored = shared.api::<BatchRun>(&run.namespace().unwrap_or_default()).get_metadata(&run.name_any()).await?;
    let mut run = run.clone();
    for entry in run.spec.reruns.iter_mut().flatten() {
        entry.by = entry.by.take().or_else(|| manager(stored.managed_fields(), "reruns", &entry.id));
    }
    for entry in run.spec.skips.iter_mut().flatten() {
        entry.by = entry.by.take().or_else(|| manager(stored.managed_fields(), "skips", &entry.id));
    }
    Ok(Cow::Owned(run))
}

pub async fn of_schedule<'a>(shared: &Shared, schedule: &'a BatchSchedule) -> kube::Result<Cow<'a, BatchSchedule>> {
    let is_handled =
        |id: &String| schedule.status.iter().flat_map(|status| &status.reruns).any(|record| record.id == *id);
    let is_taken_up =
        |id: &String| schedule.status.iter().flat_map(|status| &status.redos).any(|record| record.id == *id);
    let are_reruns_signed =
        schedule.spec.reruns.iter().flatten().all(|entry| entry.rerun.by.is_some() || is_handled(&entry.rerun.id));
    let are_redos_signed =
        schedule.spec.redos.iter().flatten().all(|entry| entry.by.is_some() || is_taken_up(&entry.id));
    if are_reruns_signed && are_redos_signed {
        return Ok(Cow::Borrowed(schedule));
    }
    let schedules = shared.api::<BatchSchedule>(&schedule.namespace().unwrap_or_default());
    let stored = schedules.get_metadata(&schedule.name_any()).await?;
    let mut schedule = schedule.clone();
    for rerun in schedule.spec.reruns.iter_mut().flatten().map(|entry| &mut entry.rerun) {
        rerun.by = rerun.by.take().or_else(|| manager(stored.managed_fields(), "reruns", &rerun.id));
    }
    for redo in schedule.spec.redos.iter_mut().flatten() {
        redo.by = redo.by.take().or_else(|| manager(stored.managed_fields(), "redos", &redo.id));
    }
    Ok(Cow::Owned(schedule))
}

fn manager(managers: &[ManagedFieldsEntry], list: &str, id: &str) -> Option<String> {
    let path = ["f:spec".into(), format!("f:{list}"), format!("k:{}", json!({"id": id}))];
    let owns_it = |manager: &&ManagedFieldsEntry| {
        let fields = manager.fields_v1.as_ref().map(|fields| &fields.0);
        fields.and_then(|fields| path.iter().try_fold(fields, |fields, step| fields.get(step))).is_some()
    };
    Some(format!("field manager {}", managers.iter().find(owns_it)?.manager.as_ref()?))
}
