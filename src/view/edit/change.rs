//! Turns an edit into a patch of the spec, and into the lines that make the same change in Git.

use kube::ResourceExt;
use serde_json::{Value, json};

use super::checks::why_pointless;
use super::request::Edit;
use crate::api::Redo;
use crate::api::RedoRecord;
use crate::api::manifest::Resource;
use crate::api::{Backfill, BatchRun, BatchSchedule, Kind, Rerun, ScheduleRerun, Skip};
use crate::clock::Millis;
use crate::run::schedule_link::ScheduleLink;
use crate::schedule::{Child, check_rerun, still_counts};
use crate::shards::IdSet;

pub struct Change {
    /// A merge patch of the spec. `None` if the spec has the edit already.
    pub patch: Option<Value>,
    /// The same change as YAML, for the user to commit.
    pub lines: String,
}

/// What an edit of a schedule must know beside the schedule itself.
#[derive(Default)]
pub struct Related {
    /// The schedule's own, for a rerun.
    pub runs: Vec<BatchRun>,
    /// Those of its namespace, for a redo.
    pub schedules: Vec<BatchSchedule>,
}

/// An error tells the user why the edit does not apply.
pub fn change(edit: &Edit, target: &Resource, related: &Related, now: Millis) -> Result<Change, String> {
    let name = target.name();
    let runs = &related.runs;
    let (field, value) = field_and_value(edit, target, &name, runs)?;
    if let Some(shards) = value["shards"].as_str()
        && shards != "failed"
    {
        shards.parse::<IdSet>()?;
    }
    if let Edit::Rerun(entry) = edit {
        check_rerun(entry).map_err(|error| error.problem)?;
    }

    let spec = match target {
        Resource::Run(run) => json!(run.spec),
        Resource::Schedule(schedule) => json!(schedule.spec),
    };
    let mut entries = spec[field].as_array().cloned().unwrap_or_default();
    // Making the same edit twice is no error, so that a command can be repeated.
    let is_made_already = spec[field] == value || entries.iter().any(|entry| without_author(entry) == value);
    if !is_made_already && let Some(why) = why_pointless(edit, target, runs, now) {
        return Err(format!("{name} {why}"));
    }
    if matches!(edit, Edit::Suspend(_) | Edit::Close) {
        let lines = lines(target.kind(), &name, field, &value);
        return Ok(Change { patch: (!is_made_already).then(|| json!({field: value})), lines });
    }

    // The other edits add an entry to a list.
    if !is_made_already {
        let id = &value["id"];
        if entries.iter().any(|entry| entry["id"] == *id) {
            return Err(format!("{field} has another entry with the id {id}; choose a new id"));
        }
        if was_acted_on(edit, target) {
            return Err(format!("the id {id} has been acted on already; choose a new id"));
        }
    }
    let mut lines = lines(target.kind(), &name, field, &json!([value]));
    make_room(target, &related.schedules, field, &mut entries);
    entries.push(value);
    let mut patch = json!({field: entries});
    if let (Edit::Rerun(entry), Resource::Run(_)) = (edit, target) {
        // A run's reruns have no params, so they go into its own spec.
        if let Some(params) = &entry.params {
            patch["params"] = json!(params);
            lines += "  params:\n";
            for (key, text) in params {
                lines += &format!("    {}: {}\n", json!(key), json!(text));
            }
        }
    }
    Ok(Change { patch: (!is_made_already).then_some(patch), lines })
}

impl Change {
    /// Names the user in the entry that the patch adds. The lines for Git stay as they are, since another applies them.
    pub fn sign(&mut self, user: &str) {
        for list in ["reruns", "skips", "redos"] {
            let added = self.patch.as_mut().and_then(|patch| patch.get_mut(list)?.as_array_mut()?.last_mut());
            if let Some(entry) = added {
                entry["by"] = user.into();
            }
        }
    }
}

fn without_author(entry: &Value) -> Value {
    let mut fields = entry.as_object().cloned().unwrap_or_default();
    fields.remove("by");
    fields.into()
}

/// A schedule's lists are bounded, and it lives for years. So the oldest entry that a command added and that has done its
/// work makes way. Status still has its record.
fn make_room(target: &Resource, schedules: &[BatchSchedule], field: &str, entries: &mut Vec<Value>) {
    let Resource::Schedule(schedule) = target else { return };
    let status = schedule.status.clone().unwrap_or_default();
    let (most, done): (usize, Vec<_>) = match field {
        "reruns" => (100, status.reruns.iter().map(|record| &record.id).collect()),
        "redos" => (
            20,
            status
                .redos
                .iter()
                .filter(|record| has_ended_everywhere(record, schedules))
                .map(|record| &record.id)
                .collect(),
        ),
        _ => return,
    };
    let is_spent = |entry: &Value| entry["by"].is_string() && done.iter().any(|id| entry["id"] == **id);
    if entries.len() >= most
        && let Some(oldest) = entries.iter().position(is_spent)
    {
        entries.remove(oldest);
    }
}

/// Removing a redo's entry would stop it in the schedules downstream.
fn has_ended_everywhere(record: &RedoRecord, schedules: &[BatchSchedule]) -> bool {
    let mut all = schedules.iter().filter_map(|schedule| schedule.status.as_ref()).flat_map(|status| &status.redos);
    record.ended.is_some() && all.all(|theirs| !theirs.is_same(record) || theirs.ended.is_some())
}

/// The same rerun as an edit of the run's schedule, which brings its current template along. Returns that schedule's
/// name too.
pub fn through_schedule(edit: &Edit, target: &Resource) -> Option<(String, Edit)> {
    let (Edit::Rerun(entry), Resource::Run(run)) = (edit, target) else { return None };
    let schedule = ScheduleLink::of(run).schedule_name()?.to_owned();
    Some((schedule, Edit::Rerun(ScheduleRerun { run: Some(run.name_any()), ..entry.clone() })))
}

/// Whether status records an entry with the edit's id. Such an id is ignored if it comes again.
fn was_acted_on(edit: &Edit, target: &Resource) -> bool {
    let (list, id) = match edit {
        Edit::Rerun(ScheduleRerun { rerun: Rerun { id, .. }, .. }) => ("reruns", id),
        Edit::Skip(Skip { id, .. }) => ("skips", id),
        Edit::Backfill(Backfill { id, .. }) => ("backfills", id),
        Edit::Redo(Redo { id, .. }) => ("redos", id),
        Edit::Suspend(_) | Edit::Close => return false,
    };
    let status = match target {
        Resource::Run(run) => json!(run.status),
        Resource::Schedule(schedule) => json!(schedule.status),
    };
    let mut records = status[list].as_array().into_iter().flatten();
    records.any(|record| record["id"] == **id && record["rejected"] != true)
}

/// The field of the spec that the edit writes, and the field's new value or the entry to add to it.
fn field_and_value(
    edit: &Edit,
    target: &Resource,
    name: &str,
    runs: &[BatchRun],
) -> Result<(&'static str, Value), String> {
    match (edit, target) {
        // A run that is both suspended and at a pause goes on one step at a time.
        (Edit::Suspend(false), Resource::Run(run)) if !run.spec.suspend && is_paused(run) => {
            Ok(("pauseAfter", Value::Null))
        }
        (Edit::Suspend(suspend), _) => Ok(("suspend", json!(suspend))),
        (Edit::Rerun(ScheduleRerun { business_date: Some(_), .. }), Resource::Run(_)) => {
            Err(format!("{name} is a run, and a business date finds the run of a schedule; leave it out"))
        }
        (Edit::Rerun(entry), Resource::Run(_)) => Ok(("reruns", json!(entry.rerun))),
        (Edit::Rerun(entry), Resource::Schedule(_)) if entry.business_date.is_some() || entry.run.is_some() => {
            Ok(("reruns", json!(entry)))
        }
        (Edit::Rerun(entry), Resource::Schedule(schedule)) => {
            // A repeated command keeps the run that it chose the first time.
            let earlier = schedule.spec.reruns.iter().flatten().find(|known| known.rerun.id == entry.rerun.id);
            let run = earlier.and_then(|known| known.run.clone()).or_else(|| latest_failure(schedule, runs));
            let run = run.ok_or(format!("{name} has no failure that stands; name a run, or give its business date"))?;
            Ok(("reruns", json!(ScheduleRerun { run: Some(run), ..entry.clone() })))
        }
        (Edit::Skip(entry), Resource::Run(_)) => Ok(("skips", json!(entry))),
        (Edit::Close, Resource::Run(run)) if run.spec.shards.queue.is_some() => Ok(("closed", json!(true))),
        (Edit::Close, _) => Err(format!("{name} is not an open queue")),
        (Edit::Skip(_), Resource::Schedule(_)) => Err(format!("{name} is a schedule; name one of its runs")),
        (Edit::Backfill(entry), Resource::Schedule(_)) => Ok(("backfills", json!(entry))),
        (Edit::Redo(entry), Resource::Schedule(_)) => Ok(("redos", json!(entry))),
        (Edit::Backfill(_) | Edit::Redo(_), Resource::Run(_)) => Err(format!("{name} is a run; name a schedule")),
    }
}

/// A pause that has not been reached stays, so that a repeated `resume` cannot lift it.
fn is_paused(run: &BatchRun) -> bool {
    run.spec.pause_after.is_some() && run.status.as_ref().is_some_and(|status| status.is_paused())
}

/// The failed run that `RunFailed` names, else the newest for which no later run has stood in.
fn latest_failure(schedule: &BatchSchedule, runs: &[BatchRun]) -> Option<String> {
    let status = schedule.status.as_ref()?;
    let uid = schedule.uid()?;
    let failed =
        runs.iter().filter_map(|run| Child::of(run, &uid)).filter(|run| run.has_failed() && still_counts(status, run));
    let newest = failed.max_by_key(Child::created).map(|run| run.name);
    status.last_failure.as_ref().map(|failure| failure.run.clone()).or(newest)
}

/// A part of a manifest that sets `field`. Each value is written as JSON, which YAML reads as the same text.
fn lines(kind: Kind, name: &str, field: &str, value: &Value) -> String {
    let head = format!("# {} {name}\nspec:\n  {field}:", kind.name());
    let Some(entry) = value[0].as_object() else { return format!("{head} {value}\n") };
    let others = entry.iter().filter(|(key, _)| *key != "id").map(|(key, value)| format!("      {key}: {value}\n"));
    format!("{head}\n    - id: {}\n{}", entry["id"], others.collect::<String>())
}
