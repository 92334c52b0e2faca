//! One business date across a namespace: its steps in the order of their dependencies. Pure.

use std::collections::BTreeMap;

use jiff::civil::Date;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde::Serialize;

use crate::api::{BatchRun, BatchSchedule, ConditionType, FiringState, Kind, Phase, conditions};
use crate::run::schedule_link::ScheduleLink;
use crate::schedule::{Child, still_counts, totals_of_date};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
pub enum StepState {
    #[strum(to_string = "Not run")]
    NotRun,
    Waiting,
    Blocked,
    Running,
    Suspended,
    Failed,
    Succeeded,
}

/// A schedule's work for the date, or a run that has no schedule.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    #[serde(skip)]
    pub kind: Kind,
    pub name: String,
    /// The steps of its kind that it depends on.
    pub needs: Vec<String>,
    pub state: StepState,
    /// What holds it, or why it failed.
    pub note: Option<String>,
    /// The run that says most about it, if that is still kept.
    pub run: Option<String>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub totals: BTreeMap<String, i64>,
    /// How many steps must come before it, one after another.
    pub depth: usize,
    /// It is in the chain of steps that ended last, or is still going, so the night is as long as that chain.
    pub is_critical: bool,
}

pub fn steps(date: Date, schedules: &[&BatchSchedule], runs: &[&BatchRun]) -> Vec<Step> {
    let day = date.to_string();
    let runs: Vec<_> = runs
        .iter()
        .copied()
        .filter(|run| run.spec.business_date.as_ref().is_some_and(|it| it.starts_with(&day)))
        .collect();
    let mut steps: Vec<_> = schedules.iter().map(|schedule| of_schedule(date, schedule, &runs)).collect();
    // A schedule that has nothing to do with this date is no step of it.
    let needed: Vec<_> = steps.iter().flat_map(|step| step.needs.clone()).collect();
    steps.retain(|step| step.state != StepState::NotRun || !step.needs.is_empty() || needed.contains(&step.name));
    steps.extend(runs.iter().filter(|run| ScheduleLink::of(run).schedule.is_none()).map(|run| of_run(run)));
    set_depths(&mut steps);
    steps.sort_by(|a, b| (a.depth, &a.name).cmp(&(b.depth, &b.name)));
    mark_critical_path(&mut steps);
    steps
}

fn of_run(run: &BatchRun) -> Step {
    let status = run.status.clone().unwrap_or_default();
    let blocked = status.holds(ConditionType::Blocked);
    let ready = conditions::find(&status.conditions, ConditionType::Ready);
    let is_waiting =
        status.shards.running == 0 && ready.is_some_and(|ready| matches!(&*ready.reason, "Held" | "WaitingForLimit"));
    let state = match status.phase {
        Phase::Succeeded => StepState::Succeeded,
        Phase::Failed => StepState::Failed,
        Phase::Suspended => StepState::Suspended,
        _ if is_waiting => StepState::Waiting,
        _ if blocked.is_some() => StepState::Blocked,
        Phase::Pending | Phase::Running => StepState::Running,
    };
    let needs_a_word = state != StepState::Running && !status.is_final();
    Step {
        kind: Kind::Run,
        name: run.name_any(),
        needs: run.spec.depends_on.iter().flatten().map(|dependency| dependency.run.clone()).collect(),
        state,
        note: ready.filter(|_| needs_a_word).map(|ready| ready.message.clone()),
        run: Some(run.name_any()),
        start: status.start_time.clone(),
        end: status.completion_time.clone(),
        totals: status.totals,
        depth: 0,
        is_critical: false,
    }
}

fn of_schedule(date: Date, schedule: &BatchSchedule, runs: &[&BatchRun]) -> Step {
    let status = schedule.status.clone().unwrap_or_default();
    let uid = schedule.uid().unwrap_or_default();
    let has = |state| status.date_record(date).is_some_and(|record| record.has(state));
    let children = runs.iter().filter_map(|run| Child::of(run, &uid));
    // A run that has yet to succeed says more than a newer one that has.
    let telling =
        children.max_by_key(|child| (!child.has_succeeded() && still_counts(&status, child), child.created()));
    let shown = telling.as_ref().map(|child| of_run(child.run));
    let is_current = telling.is_some_and(|child| !child.has_succeeded() && still_counts(&status, &child));
    let (state, note) = match &shown {
        _ if status.succeeded_dates.contains(date) => (
            StepState::Succeeded,
            shown.as_ref().filter(|run| run.state == StepState::Succeeded).and_then(|run| run.note.clone()),
        ),
        Some(run) if is_current => (run.state, run.note.clone()),
        _ if has(FiringState::Outdated) => (StepState::Waiting, Some("it is to be redone".into())),
        _ if has(FiringState::Failed) => (StepState::Failed, Some("its failed run is no longer kept".into())),
        _ if has(FiringState::Unfinished) => (StepState::Running, None),
        _ if has(FiringState::Succeeded) => {
            (StepState::Waiting, Some("other firings of the date have yet to run".into()))
        }
        _ => (StepState::NotRun, None),
    };
    let shown = shown.filter(|_| is_current || !has(FiringState::Outdated));
    Step {
        kind: Kind::Schedule,
        name: schedule.name_any(),
        needs: schedule.spec.depends_on.iter().flatten().map(|dependency| dependency.schedule.clone()).collect(),
        state,
        note,
        run: shown.as_ref().map(|run| run.name.clone()),
        start: shown.as_ref().and_then(|run| run.start.clone()),
        end: shown.as_ref().and_then(|run| run.end.clone()),
        totals: totals_of_date(&status, date)
            .filter(|_| state == StepState::Succeeded)
            .or(shown.map(|run| run.totals))
            .unwrap_or_default(),
        depth: 0,
        is_critical: false,
    }
}

impl Step {
    pub fn depends_on(&self, other: &Self) -> bool {
        self.kind == other.kind && self.needs.contains(&other.name)
    }
}

/// Steps that depend on each other in a circle come last.
fn set_depths(steps: &mut [Step]) {
    let mut unplaced: Vec<usize> = (0..steps.len()).collect();
    for depth in 0.. {
        for index in &unplaced {
            steps[*index].depth = depth;
        }
        let waits = |index: &usize| unplaced.iter().any(|other| steps[*index].depends_on(&steps[*other]));
        let later: Vec<usize> = unplaced.iter().copied().filter(waits).collect();
        if later.len() == unplaced.len() {
            break;
        }
        unplaced = later;
    }
}

fn mark_critical_path(steps: &mut [Step]) {
    let lateness = |step: &Step| {
        let is_open = !matches!(step.state, StepState::Succeeded | StepState::NotRun);
        (is_open, step.end.clone().filter(|_| !is_open), step.depth)
    };
    let mut last = (0..steps.len())
        .filter(|index| steps[*index].state != StepState::NotRun)
        .max_by_key(|index| lateness(&steps[*index]));
    while let Some(index) = last.filter(|index| !steps[*index].is_critical) {
        steps[index].is_critical = true;
        last = (0..steps.len())
            .filter(|other| steps[index].depends_on(&steps[*other]))
            .max_by_key(|other| lateness(&steps[*other]));
    }
}
