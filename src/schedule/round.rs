//! What the steps of a round share: what has been read, the next status, and the one way that a run is started.

use kube::ResourceExt;

use super::child::Child;
use super::dates::DateRules;
use super::valid::{NewRun, ValidSchedule};
use crate::api::{BatchRun, BatchSchedule, ScheduleStatus};
use crate::clock::Millis;
use crate::run::Blocker;
use crate::run::events::Event;

pub struct ScheduleFacts<'a> {
    pub schedule: &'a ValidSchedule,
    pub status: &'a ScheduleStatus,
    /// Its runs, which must include each active one that still exists, and any that has a name it wants.
    pub runs: &'a [&'a BatchRun],
    /// The namespace's schedules.
    pub neighbours: &'a [&'a BatchSchedule],
    /// The runs of the schedules that it depends on.
    pub upstream_runs: &'a [&'a BatchRun],
    /// The runs to which the cluster has lately refused a write. None is tried again yet.
    pub refused: &'a [String],
    /// The operator has led long enough for the status of runs to be current.
    pub are_run_statuses_current: bool,
    /// The warm workers started with Secrets or ConfigMaps that have changed since.
    pub are_warm_workers_outdated: bool,
    /// Why the cluster refused a run, or what keeps the warm workers from working.
    pub blocker: Option<&'a Blocker>,
    pub now: Millis,
}

/// An update or a delete must fail if the run has changed, and so must a status that is made from a stale one.
pub enum ScheduleAction {
    Create(Box<BatchRun>),
    Update(Box<BatchRun>),
    Delete(Box<BatchRun>),
    Publish(Box<ScheduleStatus>, Vec<Event>),
}

impl ScheduleAction {
    pub fn run_name(&self) -> Option<String> {
        match self {
            Self::Create(run) | Self::Update(run) | Self::Delete(run) => Some(run.name_any()),
            Self::Publish(..) => None,
        }
    }

    pub(super) fn delete(child: &Child) -> Self {
        Self::Delete(Box::new(child.run.clone()))
    }
}

/// What a round has read. No step changes it.
pub(super) struct Round<'a> {
    pub facts: &'a ScheduleFacts<'a>,
    pub schedule: &'a ValidSchedule,
    /// In the order of their instants.
    pub children: Vec<Child<'a>>,
    pub now: Millis,
}

/// The next status in the making. It is fit to be published after any step, whether or not the write that the step
/// asks for is made.
pub(super) struct Draft {
    pub status: ScheduleStatus,
    /// No firing at or before this instant is owed.
    pub passed: Millis,
    pub events: Vec<Event>,
}

pub(super) enum Start {
    /// This write must come first. The next round goes on from there.
    Needs(ScheduleAction),
    /// The draft names the run, so it starts once that is published.
    Confirmed,
    /// Another run has the name.
    NameTaken,
}

impl<'a> Round<'a> {
    pub fn new(facts: &'a ScheduleFacts<'a>) -> Self {
        let mut children: Vec<_> = facts.runs.iter().filter_map(|run| Child::of(run, &facts.schedule.uid)).collect();
        children.sort_by_key(|child| child.time);
        Self { facts, schedule: facts.schedule, children, now: facts.now }
    }

    pub fn active<'b>(&'b self, status: &'b ScheduleStatus) -> impl Iterator<Item = &'b Child<'a>> {
        self.children.iter().filter(|child| child.is_among(&status.active))
    }

    pub fn child(&self, name: &str) -> Option<&Child<'a>> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn neighbour(&self, name: &str) -> Option<&'a BatchSchedule> {
        self.facts.neighbours.iter().copied().find(|other| other.metadata.name.as_deref() == Some(name))
    }

    pub fn dates(&self, draft: &Draft) -> DateRules<'a> {
        DateRules { schedule: self.schedule, passed: draft.passed }
    }

    /// Takes two rounds: one creates the run, and the next finds it and confirms it.
    pub fn start(&self, draft: &mut Draft, new: &NewRun) -> Start {
        self.start_with(draft, new, |_| {})
    }

    /// `complete` adds to the run before it is created.
    pub fn start_with(&self, draft: &mut Draft, new: &NewRun, complete: impl FnOnce(&mut BatchRun)) -> Start {
        if self.facts.runs.iter().all(|run| run.name_any() != new.name) {
            let mut run = self.schedule.run(new);
            complete(&mut run);
            return Start::Needs(ScheduleAction::Create(Box::new(run)));
        }
        let Some(child) = self.child(&new.name).filter(|child| !child.is_confirmed(&draft.status.active)) else {
            return Start::NameTaken;
        };
        // An operator with an older status may have made it.
        let is_as_wanted = child.origin == new.origin
            && child.business_date == new.firing.business_date
            && new.previous.is_none_or(|previous| child.previous_time() == Some(previous));
        if !is_as_wanted {
            return Start::Needs(ScheduleAction::delete(child));
        }
        draft.status.active.push(child.entry());
        self.dates(draft).note_start(&mut draft.status, child);
        // A timer's runs would bury all other events.
        if self.schedule.warm_workers == 0 || !self.schedule.timetable.is_frequent() {
            draft.events.push(Event::normal("RunCreated", format!("{}, for {}", new.name, new.firing.business_date)));
        }
        Start::Confirmed
    }
}

/// Cuts `records` to `most`, but keeps those whose entry is still in the spec.
pub(super) fn forget_oldest<T>(records: &mut Vec<T>, most: usize, is_listed: impl Fn(&T) -> bool) {
    while records.len() > most
        && let Some(oldest) = records.iter().position(|record| !is_listed(record))
    {
        records.remove(oldest);
    }
}
