//! The totals of a schedule's dates, which outlive its runs so that its dependants can be told them.

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde_json::json;

use super::child::Child;
use super::round::{Draft, Round};
use crate::api::{DateTotals, FiringState, ScheduleStatus};
use crate::clock;

const DATES_KEPT: usize = 100;
const BYTES_KEPT: usize = 32 << 10;
const TRIGGER: &str = "trigger";

/// For a run that has succeeded, before its date's record notes that. One that no longer counts is left out.
pub fn note(round: &Round, draft: &mut Draft, child: &Child) {
    let (Some(status), Some(record)) = (child.status(), draft.status.date_record(child.business_date).cloned()) else {
        return;
    };
    let has_never_had_any = status.totals.is_empty() && draft.status.totals.is_empty();
    if has_never_had_any || round.schedule.timetable.is_frequent() {
        return;
    }
    let is_the_trigger =
        record.trigger.as_ref().is_some_and(|it| it.run == child.name && it.state != FiringState::Succeeded);
    let key = match record.firings.iter().find(|span| span.run.as_ref() == Some(&child.name)) {
        Some(span) => clock::timestamp(span.first).to_string(),
        None if is_the_trigger => TRIGGER.into(),
        None => return,
    };
    let partial = record.firings.iter().any(|span| span.state == FiringState::Succeeded);

    let kept = &mut draft.status.totals;
    let mut totals = match kept.iter().position(|totals| totals.business_date == child.business_date) {
        Some(index) => kept.remove(index),
        None => DateTotals { business_date: child.business_date, runs: BTreeMap::new(), partial },
    };
    // After an edit of the rule, the date's firings are others than those that were counted.
    let earlier_count = totals.runs.len();
    totals.runs.retain(|key, _| clock::parse_time(key).ok().is_none_or(|time| record.span_at(time).is_some()));
    totals.partial |= partial && totals.runs.len() < earlier_count;
    totals.runs.insert(key, status.totals.clone());
    kept.push(totals);
    while kept.len() > DATES_KEPT || json!(kept).to_string().len() > BYTES_KEPT {
        kept.remove(0);
    }
}

/// The sum over the date's firings, or else its trigger's. `None` if it is not known.
pub fn of_date(status: &ScheduleStatus, date: Date) -> Option<BTreeMap<String, i64>> {
    let totals = status.totals.iter().find(|totals| totals.business_date == date && !totals.partial)?;
    let counted = totals.runs.iter().filter(|(key, _)| *key != TRIGGER || totals.runs.len() == 1);
    let mut sums = BTreeMap::<String, i64>::new();
    for (name, value) in counted.flat_map(|(_, totals)| totals) {
        let sum = sums.entry(name.clone()).or_default();
        *sum = sum.checked_add(*value)?;
    }
    Some(sums)
}

/// Those of each dependency that are known, as JSON by its name. `None` for a schedule with no dependency.
pub fn upstream(round: &Round, date: Date) -> Option<String> {
    let dependencies = round.schedule.spec().depends_on.as_ref().filter(|dependencies| !dependencies.is_empty())?;
    let known = dependencies.iter().filter_map(|dependency| {
        let status = round.neighbour(&dependency.schedule)?.status.as_ref()?;
        Some((&dependency.schedule, of_date(status, date)?))
    });
    Some(json!(known.collect::<BTreeMap<_, _>>()).to_string())
}
