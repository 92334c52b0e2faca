//! Passing a schedule's reruns on to its runs.

use super::child::Child;
use super::round::{Draft, Round, ScheduleAction, forget_oldest};
use crate::api::{BatchRun, FiringState, Rerun, ScheduleRerun, ScheduleRerunRecord, ScheduleStatus};
use crate::clock;
use crate::run::SpecError;
use crate::run::events::Event;
use crate::run::requests::Target;
use crate::run::spec_error::check_texts;
use crate::shards::windows::date;
use crate::text::{count, one_line};

const REMEMBERED: usize = 200;

/// A rerun is recorded once all its runs have it. That is safe to repeat, since they act on an id once.
pub fn pass_on(round: &Round, draft: &mut Draft) -> Option<ScheduleAction> {
    let entries = round.schedule.spec().reruns.as_deref().unwrap_or_default();
    for entry in entries {
        let id = &entry.rerun.id;
        let fault = check(entry).err();
        let record = draft.status.reruns.iter().find(|record| record.id == *id);
        let is_mended = record.is_some_and(|record| record.rejected) && fault.is_none();
        if record.is_some() && !is_mended {
            continue;
        }
        let runs = if fault.is_some() { Vec::new() } else { runs_for(round, &draft.status, entry) };
        if let Some(child) = runs.iter().find(|child| !child.has_rerun(id)) {
            let mut run = with_rerun(round, child, entry.rerun.clone());
            if let Some(changed) = &entry.params {
                run.spec.params.get_or_insert_default().extend(changed.clone());
            }
            return Some(ScheduleAction::Update(run));
        }
        note(round, draft, id, runs.len() as u64, fault);
    }
    forget_oldest(&mut draft.status.reruns, REMEMBERED, |record| {
        entries.iter().any(|entry| entry.rerun.id == record.id)
    });
    None
}

/// The run on the current template, with one more rerun.
pub fn with_rerun(round: &Round, child: &Child, rerun: Rerun) -> Box<BatchRun> {
    let mut run = child.run.clone();
    round.schedule.refresh(&mut run);
    run.spec.reruns.get_or_insert_default().push(rerun);
    Box::new(run)
}

/// A malformed entry must not reach a run, where Git could not mend it.
pub fn check(entry: &ScheduleRerun) -> Result<(), SpecError> {
    let path = format!("reruns[id={}]", entry.rerun.id);
    if let Target::Malformed(error) = Target::parse(&path, entry.rerun.shards.as_deref()) {
        return Err(error);
    }
    let Some(params) = &entry.params else { return Ok(()) };
    let is_name = |key: &str| {
        (1..=63).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    if let Some(key) = params.keys().find(|key| !is_name(key)) {
        let problem = format!("{:?} is no key; use up to 63 letters, digits, _, . and -", one_line(key, 40));
        return Err(SpecError::new(format!("{path}.params"), problem));
    }
    check_texts(&format!("{path}.params"), params.values(), 32)
}

fn runs_for<'a>(round: &'a Round, status: &ScheduleStatus, entry: &ScheduleRerun) -> Vec<&'a Child<'a>> {
    let day = entry.business_date.as_deref().and_then(|text| date(text).ok());
    let is_wanted = |child: &Child| {
        let is_named = Some(&child.name) == entry.run.as_ref();
        let is_of_the_date = Some(child.business_date) == day;
        if child.has_rerun(&entry.rerun.id) {
            return is_named || is_of_the_date;
        }
        let is_the_newest =
            || round.children.iter().all(|other| other.time != child.time || other.created() <= child.created());
        let counts = if child.has_succeeded() { is_the_newest() } else { still_counts(status, child) };
        !child.is_final() && (is_named || (is_of_the_date && counts))
    };
    round.children.iter().filter(|child| child.is_confirmed(&status.active) && is_wanted(child)).collect()
}

/// False if a later run has stood in for it.
pub fn still_counts(status: &ScheduleStatus, child: &Child) -> bool {
    let Some(record) = status.date_record(child.business_date) else {
        return !status.succeeded_dates.contains(child.business_date);
    };
    let is_the_trigger = record.trigger.as_ref().is_some_and(|trigger| trigger.run == child.name);
    let is_a_firings_run = record.firings.iter().any(|span| match &span.run {
        Some(run) => *run == child.name,
        None => span.state == FiringState::Failed && span.contains(child.time),
    });
    is_the_trigger || is_a_firings_run
}

fn note(round: &Round, draft: &mut Draft, id: &str, runs: u64, fault: Option<SpecError>) {
    draft.events.push(match (&fault, runs) {
        (Some(fault), _) => Event::warning("Rerun", format!("{id}: rejected: {fault}")),
        (None, 0) => {
            let advice = "found no run that has yet to succeed; for one that is gone, add a backfill";
            Event::warning("Rerun", format!("{id}: {advice}"))
        }
        (None, _) => Event::normal("Rerun", format!("{id}: passed on to {}", count(runs, "run"))),
    });
    draft.status.reruns.retain(|record| record.id != id);
    draft.status.reruns.push(ScheduleRerunRecord {
        id: id.into(),
        count: runs,
        time: clock::api_time(round.now),
        rejected: fault.is_some(),
        message: fault.map(|fault| one_line(&fault.to_string(), 200)),
    });
}
