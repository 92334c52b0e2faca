//! Finds edits that the API server would accept but that would do nothing, so that the user is told at once.

use super::request::Edit;
use crate::api::manifest::Resource;
use crate::api::{Backfill, BatchRun, BatchSchedule};
use crate::api::{Redo, Rerun};
use crate::clock::Millis;
use crate::run::ValidRun;
use crate::schedule::{Bound, Surroundings, ValidSchedule};
use crate::shards::IdSet;
use crate::view::run::current;

/// Why the edit would do nothing, as words that follow the target's name.
pub fn why_pointless(edit: &Edit, target: &Resource, runs: &[BatchRun], now: Millis) -> Option<String> {
    match (edit, target) {
        (Edit::Rerun(_), Resource::Run(run)) if has_succeeded(run) => {
            Some("has succeeded, which is final; to do shards again, use batchrun redo".into())
        }
        (Edit::Skip(_) | Edit::Suspend(true), Resource::Run(run)) if has_succeeded(run) => {
            Some("has succeeded, which is final".into())
        }
        (Edit::Rerun(entry), Resource::Run(run)) => nothing_to_rerun(run, &entry.rerun),
        (Edit::Skip(entry), Resource::Run(run)) => nothing_to_move(run, &entry.shards),
        (Edit::Rerun(entry), Resource::Schedule(_)) => {
            if let Some(run) = runs.iter().find(|run| entry.run.is_some() && run.metadata.name == entry.run) {
                return nothing_to_rerun(run, &entry.rerun).map(|why| format!("has a run that {why}"));
            }
            let day = entry.business_date.as_ref()?;
            let of_the_date =
                runs.iter().filter(|run| run.spec.business_date.as_ref() == Some(day) && !has_succeeded(run));
            let reasons: Option<Vec<_>> = of_the_date.map(|run| nothing_to_rerun(run, &entry.rerun)).collect();
            Some(match reasons?.first() {
                Some(why) => format!("has a run for {day} that {why}"),
                None => format!("has no run for {day} that has yet to succeed; for one that is gone, use backfill"),
            })
        }
        (Edit::Redo(entry), Resource::Schedule(schedule)) => nothing_to_redo(schedule, entry),
        (Edit::Backfill(entry), Resource::Schedule(schedule)) => nothing_to_fill(schedule, entry, now),
        _ => None,
    }
}

fn has_succeeded(run: &BatchRun) -> bool {
    current(run).is_some_and(|status| status.is_final())
}

fn nothing_to_rerun(run: &BatchRun, entry: &Rerun) -> Option<String> {
    let status = current(run)?;
    let named = entry.shards.as_ref().and_then(|shards| shards.parse::<IdSet>().ok());
    if let Some(why) = entry.shards.as_ref().and_then(|shards| nothing_to_move(run, shards)) {
        return Some(why);
    }
    // A failed run also has its pending shards and its hooks taken up.
    let failed = named.map_or(status.failed_shards.clone(), |named| named.intersection(&status.failed_shards));
    (status.queue.failure.is_none() && failed.is_empty()).then(|| "has no such failure to rerun; see its status".into())
}

fn nothing_to_redo(schedule: &BatchSchedule, entry: &Redo) -> Option<String> {
    if schedule.spec.timing.delay.is_some() {
        return Some("has a delay, and so no firings to repeat; use batchrun trigger".into());
    }
    let date = entry.business_date.parse().ok()?;
    let status = schedule.status.as_ref()?;
    let has_run = status.succeeded_dates.contains(date)
        || status.date_record(date).is_some_and(|record| record.has_had_a_run() || record.trigger.is_some());
    (!has_run).then(|| format!("has had no run for {date}; use batchrun trigger"))
}

fn nothing_to_move(run: &BatchRun, shards: &str) -> Option<String> {
    let named = shards.parse::<IdSet>().ok()?;
    let valid = ValidRun::new(run).ok()?;
    let status = current(run)?;
    let awaits_discovery = valid.work.discover.is_some() && status.listed_count().is_none();
    if awaits_discovery {
        return None;
    }
    let movable = valid.work.selected(status).without(&status.completed_shards).without(&status.skipped_shards);
    named
        .intersection(&movable)
        .is_empty()
        .then(|| format!("has no failed or unfinished shard among {}; see its status", named.abridged()))
}

fn nothing_to_fill(schedule: &BatchSchedule, entry: &Backfill, now: Millis) -> Option<String> {
    let Backfill { from, until, .. } = entry;
    if crate::clock::parse_time(&entry.expires_at).ok()? <= now {
        return Some("would start nothing, as the expiry has passed; give a later one".into());
    }
    let timetable = ValidSchedule::new(schedule, &Surroundings::default(), now).ok()?.timetable;
    let instant = |bound: &str| Bound::parse(bound).ok()?.instant(&timetable);
    if instant(from)? >= instant(until)? {
        return Some(format!("has no dates from {from} until {until}; give the day after the last as until"));
    }
    let today = timetable.business_date_at(now);
    (instant(from)? > now).then(|| format!("has yet to reach {from}; a backfill is for dates up to {today}"))
}
