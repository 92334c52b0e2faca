//! A schedule's conditions.

use std::collections::BTreeSet;

use jiff::ToSpan;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::round::{Draft, Round};
use super::timetable::Firing;
use crate::api::conditions::{Writer, find, holding};
use crate::api::{ConditionType, ScheduleStatus};
use crate::clock::Millis;
use crate::run::events::Event;
use crate::run::schedule_link::Hold;
use crate::run::{BlockReason, Blocker};

const EXPIRY_WARNING_DAYS: i64 = 30;

/// For a schedule that cannot be followed at all.
pub fn set_blocked(conditions: &mut Vec<Condition>, generation: i64, blocker: &Blocker, now: Millis) {
    set_state(&mut Writer { conditions, generation, now }, Some(blocker), blocker.reason.name(), &blocker.message);
}

fn set_state(writer: &mut Writer, blocker: Option<&Blocker>, reason: &str, message: &str) {
    let needs_a_person = blocker.is_some_and(|blocker| blocker.reason.needs_a_person());
    writer.set(ConditionType::Ready, blocker.is_none(), reason, message);
    writer.set(ConditionType::Reconciling, blocker.is_some() && !needs_a_person, reason, message);
    writer.set(ConditionType::Stalled, needs_a_person, reason, message);
}

/// `next` is the firing that is owed.
pub(super) fn set_conditions(round: &Round, draft: &mut Draft, next: Option<Firing>) {
    let blocker = blocker(round, next);
    let (reason, message) = match &blocker {
        Some(blocker) => (blocker.reason.name(), blocker.message.clone()),
        None => activity(round, &draft.status, next),
    };
    let failure = draft.status.last_failure.as_ref().map(|failure| format!("{} has not succeeded", failure.run));
    // Each with its reason and message if it is true, and its reason if it is not.
    let warnings = [
        (ConditionType::RunFailed, failure.map(|message| ("RunFailed".into(), message)), "NoFailure"),
        (ConditionType::Late, lateness(round, &draft.status), "OnTime"),
        (
            ConditionType::CalendarExpiring,
            expiry(round).map(|message| ("CalendarExpiring".into(), message)),
            "NotExpiring",
        ),
    ];

    let before = &round.facts.status.conditions;
    let generation = round.schedule.resource.metadata.generation.unwrap_or(1);
    draft.status.observed_generation = generation;
    let mut writer = Writer { conditions: &mut draft.status.conditions, generation, now: round.now };
    set_state(&mut writer, blocker.as_ref(), reason, &message);
    writer.set(ConditionType::Suspended, round.schedule.spec().suspend, reason, &message);
    if blocker.is_some() && find(before, ConditionType::Ready).is_none_or(|ready| ready.reason != reason) {
        draft.events.push(Event::warning(reason, message));
    }
    for (kind, explanation, otherwise) in warnings {
        let Some((reason, message)) = explanation else {
            writer.set(kind, false, otherwise, "");
            continue;
        };
        writer.set(kind, true, &reason, &message);
        if holding(before, kind).is_none() {
            draft.events.push(Event::warning(kind, message));
        }
    }
}

/// The reason and the message of a schedule that can fire.
fn activity(round: &Round, status: &ScheduleStatus, next: Option<Firing>) -> (&'static str, String) {
    let held = round.active(status).find_map(|child| match &child.link.held {
        Some(Hold::Waiting(why)) => Some(format!("{} is {why}", child.name)),
        _ => None,
    });
    if round.schedule.spec().suspend {
        ("Suspended", "set spec.suspend to false to go on".into())
    } else if let Some(message) = held {
        (BlockReason::Held.name(), message)
    } else if next.is_some_and(|next| next.time <= round.now) {
        ("Waiting", "a firing waits for an earlier run to end".into())
    } else if round.schedule.timetable.is_template() {
        ("Template", "it runs when it is triggered".into())
    } else {
        ("Scheduled", "firing as scheduled".into())
    }
}

fn lateness(round: &Round, status: &ScheduleStatus) -> Option<(String, String)> {
    round.active(status).find_map(|child| {
        let late = child.status()?.holds(ConditionType::Late)?;
        Some((late.reason.clone(), format!("{}: {}", child.name, late.message)))
    })
}

fn expiry(round: &Round) -> Option<String> {
    let timetable = &round.schedule.timetable;
    let last = timetable.calendar.valid_until.filter(|_| round.schedule.calendar_fault.is_none())?;
    let soon = timetable.business_date_at(round.now).saturating_add(EXPIRY_WARNING_DAYS.days());
    (last < soon).then(|| format!("the calendar ends on {last}; add the next dates and raise validUntil"))
}

fn blocker(round: &Round, next: Option<Firing>) -> Option<Blocker> {
    (round.schedule.calendar_fault.clone())
        .or_else(|| timetable_fault(round, next))
        .or_else(|| dependency_cycle(round))
        .or_else(|| missing_dependency(round))
        .or(round.facts.blocker.cloned())
}

fn timetable_fault(round: &Round, next: Option<Firing>) -> Option<Blocker> {
    let timetable = &round.schedule.timetable;
    match next {
        Some(firing) if !firing.is_certain && firing.time <= round.now => {
            let date = firing.business_date;
            let message = format!("the calendar cannot tell whether {date} fires; add its dates and raise validUntil");
            Some(Blocker::new(BlockReason::CalendarExpired, message))
        }
        None if timetable.is_template() => None,
        // A delay owes nothing while its run is under way.
        None if !timetable.is_delay() || timetable.next(round.now).is_none() => Some(Blocker::new(
            BlockReason::NeverFires,
            "the rule and the calendar leave no date to fire on; mend either",
        )),
        _ => None,
    }
}

/// Follows `dependsOn` from this schedule, and looks for a way back to it.
fn dependency_cycle(round: &Round) -> Option<Blocker> {
    let own_name = round.schedule.name.as_str();
    let mut paths = vec![vec![own_name]];
    let mut visited = BTreeSet::new();
    while let Some(path) = paths.pop() {
        let last = path[path.len() - 1];
        let schedule = if last == own_name { Some(&round.schedule.resource) } else { round.neighbour(last) };
        for dependency in schedule.iter().flat_map(|schedule| schedule.spec.depends_on.iter().flatten()) {
            let longer = [&path[..], &[&dependency.schedule]].concat();
            if dependency.schedule == own_name {
                let message = format!("spec.dependsOn: {}; remove a link", longer.join(" → "));
                return Some(Blocker::new(BlockReason::DependencyCycle, message));
            }
            if visited.insert(&dependency.schedule) {
                paths.push(longer);
            }
        }
    }
    None
}

fn missing_dependency(round: &Round) -> Option<Blocker> {
    let mut names = round.schedule.spec().depends_on.iter().flatten().map(|dependency| &dependency.schedule);
    let missing = names.find(|name| round.neighbour(name).is_none())?;
    Some(Blocker::new(BlockReason::DependencyMissing, format!("spec.dependsOn: there is no schedule {missing}")))
}
