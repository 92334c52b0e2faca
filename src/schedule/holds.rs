//! Why a run may not start yet: its dependencies, its predecessor, or a suspension.

use jiff::civil::Date;
use kube::ResourceExt;

use super::child::Child;
use super::round::Round;
use super::timetable::Timetable;
use crate::api::{
    AwaitedFirings, BatchSchedule, DateRecord, Dependency, FiringSpan, FiringState, Origin, ScheduleStatus,
};
use crate::clock::Millis;

pub enum HoldReason {
    Dependency {
        schedule: String,
        date: Date,
        awaited: Awaited,
    },
    /// `requireSuccess`, and the run that has yet to succeed.
    Predecessor(String),
    Suspended,
}

/// What a dependency still lacks.
pub enum Awaited {
    /// Its status has nothing on the date.
    AnyRun,
    Redo,
    /// A firing that has had no run.
    Firing(Millis),
    /// Firings that have had a run or were skipped, and have not succeeded.
    Span(FiringSpan),
    /// A triggered run, or one that the dependency's status does not have yet.
    Run(String),
}

/// Which of a dependency's firings a run needs.
#[derive(Clone, Copy)]
enum Need {
    All,
    /// Those up to the instant, and at least the first.
    UpTo(Millis),
    /// Those up to the instant, or else one triggered run.
    DueBy(Millis),
    /// The newest that was due at the instant, or a later one.
    Latest(Millis),
}

impl HoldReason {
    pub fn describe(&self, timetable: &Timetable) -> String {
        let (schedule, date, awaited) = match self {
            Self::Predecessor(run) => return format!("waiting for {run} to succeed"),
            Self::Suspended => return "waiting for its schedule to be resumed".into(),
            Self::Dependency { schedule, date, awaited } => (schedule, date, awaited),
        };
        let detail = match awaited {
            Awaited::AnyRun => "it has had no run for that date".into(),
            Awaited::Redo => "that date is to be redone".into(),
            Awaited::Run(run) => format!("its run {run} has not succeeded"),
            Awaited::Firing(time) => format!("its firing of {} has not run", timetable.show(*time)),
            Awaited::Span(span) => {
                let run = span.run.as_ref().map_or_default(|run| format!(" ({run})"));
                let state = span.state.phrase();
                format!("its firing of {}{run} {state}", timetable.show(span.first))
            }
        };
        format!("waiting for {schedule} to succeed for {date}: {detail}")
    }

    /// What someone on call should look at, as the command line takes it.
    pub fn subject(&self, own_schedule: &str) -> String {
        match self {
            Self::Dependency { schedule, .. } => format!("bs/{schedule}"),
            Self::Predecessor(_) | Self::Suspended => format!("bs/{own_schedule}"),
        }
    }
}

/// `None` if the run, which is held, may start.
pub fn reason(round: &Round, status: &ScheduleStatus, child: &Child) -> Option<HoldReason> {
    let spec = round.schedule.spec();
    for dependency in spec.depends_on.iter().flatten() {
        let is_outdated = |upstream| super::redo::is_on_its_way_to(round, status, upstream, child.business_date);
        let redo = round.neighbour(&dependency.schedule).is_some_and(is_outdated).then_some(Awaited::Redo);
        if let Some(awaited) = redo.or_else(|| awaited(round, dependency, child)) {
            let schedule = dependency.schedule.clone();
            return Some(HoldReason::Dependency { schedule, date: child.business_date, awaited });
        }
    }
    if spec.require_success
        && child.origin == Origin::Firing
        && let Some(run) = unsucceeded_predecessor(round, status, child)
    {
        return Some(HoldReason::Predecessor(run));
    }
    // Triggering a suspended schedule is a way to run it by hand.
    let is_new_trigger = child.origin == Origin::Trigger && child.link.is_unconfirmed();
    (spec.suspend && !is_new_trigger).then_some(HoldReason::Suspended)
}

fn awaited(round: &Round, dependency: &Dependency, child: &Child) -> Option<Awaited> {
    let date = child.business_date;
    let Some(upstream) = round.neighbour(&dependency.schedule) else { return Some(Awaited::AnyRun) };
    // A status of version 0.1.0 counts a date with any one success, and is about to be replaced.
    let Some(status) = upstream.status.as_ref().filter(|status| status.dates.is_some()) else {
        return Some(Awaited::AnyRun);
    };
    if let Some(run) = unrecorded_run(round, upstream, status, date) {
        return Some(Awaited::Run(run));
    }
    if status.succeeded_dates.contains(date) {
        return None;
    }
    match status.date_record(date) {
        Some(record) => lacking(record, need(round, dependency, child)),
        None => {
            let next = status.next_schedule_time.as_ref().map(|time| time.0.as_millisecond());
            let is_on_that_date = status.bookmark.next_date == Some(date);
            Some(next.filter(|_| is_on_that_date).map_or(Awaited::AnyRun, Awaited::Firing))
        }
    }
}

/// When several steps are triggered in a row, this schedule may see its own run before the one before it has seen its.
fn unrecorded_run(round: &Round, upstream: &BatchSchedule, status: &ScheduleStatus, date: Date) -> Option<String> {
    let uid = upstream.uid()?;
    let runs = round.facts.upstream_runs.iter().filter_map(|run| Child::of(run, &uid));
    let mut unfinished = runs.filter(|run| run.business_date == date && run.ended().is_none());
    unfinished.find(|run| run.is_confirmed(&status.active) && !run.is_among(&status.active)).map(|run| run.name)
}

fn need(round: &Round, dependency: &Dependency, child: &Child) -> Need {
    let is_last_of_its_date = round.schedule.timetable.next_on(child.business_date, child.time).is_none();
    match (dependency.firings, child.origin) {
        (Some(AwaitedFirings::Latest), _) => Need::Latest(child.time.max(child.created())),
        (_, Origin::Trigger) => Need::DueBy(child.created()),
        _ if is_last_of_its_date => Need::All,
        _ => Need::UpTo(child.time),
    }
}

fn lacking(record: &DateRecord, need: Need) -> Option<Awaited> {
    if let Some(trigger) = record.trigger.as_ref().filter(|trigger| trigger.state != FiringState::Succeeded) {
        let is_outdated = trigger.state == FiringState::Outdated;
        return Some(if is_outdated { Awaited::Redo } else { Awaited::Run(trigger.run.clone()) });
    }
    let first_firing = record.firings.first().map(|span| span.first).into_iter().chain(record.next).min();
    let last_success = record.firings.iter().rfind(|span| span.state == FiringState::Succeeded).map(|span| span.last);
    let (after, until) = match need {
        Need::All => (None, Millis::MAX),
        Need::DueBy(time) if record.trigger.is_some() => (None, time),
        Need::UpTo(time) | Need::DueBy(time) => (None, time.max(first_firing.unwrap_or(time))),
        Need::Latest(time) => (last_success, if last_success.is_some() { time } else { Millis::MAX }),
    };
    let is_needed = |time: Millis| Some(time) > after && time <= until;
    // A failure that has come since also holds a trigger, and a run that wants only the latest.
    let heeds_newer_failures = matches!(need, Need::DueBy(_) | Need::Latest(_));
    let is_newer_failure =
        |span: &FiringSpan| heeds_newer_failures && Some(span.first) > after && span.state == FiringState::Failed;
    let unsucceeded = record.firings.iter().filter(|span| span.state != FiringState::Succeeded);
    let needed = unsucceeded.filter(|span| is_needed(span.first) || is_newer_failure(span));
    // A failure is named first, since that one needs a person.
    if let Some(span) = needed.min_by_key(|span| span.state != FiringState::Failed) {
        return Some(Awaited::Span(span.clone()));
    }
    match record.next {
        Some(next) if is_needed(next) => Some(Awaited::Firing(next)),
        _ if record.has(FiringState::Succeeded) => None,
        _ => Some(Awaited::AnyRun),
    }
}

/// The run that `requireSuccess` waits for: that of the firing before this one, or a trigger for that firing's date.
fn unsucceeded_predecessor(round: &Round, status: &ScheduleStatus, child: &Child) -> Option<String> {
    let previous = child.previous_time().or_else(|| previous_by_what_is_kept(round, status, child))?;
    let (record, span) = status.date_records().iter().find_map(|record| Some((record, record.span_at(previous)?)))?;
    if matches!(span.state, FiringState::Unfinished | FiringState::Failed | FiringState::Outdated) {
        return Some(span.run.clone().unwrap_or_else(|| round.schedule.run_name(previous)));
    }
    let trigger = record.trigger.as_ref().filter(|trigger| trigger.state != FiringState::Succeeded)?;
    Some(trigger.run.clone())
}

/// A run of version 0.1.0 does not name the firing before it, and the timetable's may have been skipped.
fn previous_by_what_is_kept(round: &Round, status: &ScheduleStatus, child: &Child) -> Option<Millis> {
    let kept = round.children.iter().filter(|other| other.origin == Origin::Firing).map(|other| other.time);
    let spans = status.date_records().iter().filter(|record| record.fired).flat_map(|record| &record.firings);
    let recorded = spans.filter(|span| span.run.is_some()).map(|span| span.last);
    kept.chain(recorded).filter(|time| *time < child.time).max()
}
