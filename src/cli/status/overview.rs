//! What needs attention in a namespace, in a terminal.

use kube::ResourceExt;

use super::page::{Page, plain};
use super::run::phase;
use crate::api::BatchLimit;
use crate::api::{BatchRun, BatchSchedule, ConditionType, Phase};
use crate::cli::invocation::Invocation;
use crate::text::count;
use crate::view::run::{counts, current, urgency};
use crate::view::schedule::{rule, warnings};

const RUNS_LISTED: usize = 30;

pub fn page(
    invocation: &Invocation,
    mut runs: Vec<BatchRun>,
    schedules: &[BatchSchedule],
    limits: &[BatchLimit],
) -> Page {
    let mut page = Page::default();
    let run_count = count(runs.len() as u64, "run");
    let schedule_count = count(schedules.len() as u64, "schedule");
    page.line(format!("{run_count} and {schedule_count} in {}", invocation.cluster.namespace));

    runs.retain(|run| current(run).is_none_or(|status| status.phase != Phase::Succeeded));
    runs.retain(|run| !schedules.iter().any(|schedule| crate::view::run::is_superseded(run, schedule)));
    runs.sort_by_key(urgency);
    let listed = &runs[..runs.len().min(RUNS_LISTED)];
    let names = listed.iter().map(BatchRun::name_any).chain(schedules.iter().map(BatchSchedule::name_any));
    let width = names.chain(limits.iter().map(BatchLimit::name_any)).map(|name| name.len()).max().unwrap_or(0);

    if !runs.is_empty() {
        page.heading("Runs that have not succeeded");
    }
    for run in listed {
        page.line(format!("  {:width$}  {}", run.name_any(), run_summary(run)));
    }
    page.more("  ", runs.len() as u64, RUNS_LISTED);
    if !schedules.is_empty() {
        page.heading("Schedules");
    }
    for schedule in schedules {
        page.line(format!("  {:width$}  {}", schedule.name_any(), schedule_summary(schedule)));
    }
    if !limits.is_empty() {
        page.heading("Limits");
    }
    for limit in limits {
        page.line(format!("  {:width$}  {}", limit.name_any(), plain(&crate::view::limit::summary(limit))));
    }
    if let Some(most_urgent) = runs.first() {
        page.next(&[invocation.command(&format!("status {}", most_urgent.name_any()))]);
    }
    page
}

fn run_summary(run: &BatchRun) -> String {
    let status = run.status.clone().unwrap_or_default();
    let mut summary = format!("{:9}  {}", phase(status.phase), counts(&status));
    if let Some(blocked) = status.holds(ConditionType::Blocked) {
        summary += &format!("; {}", plain(&blocked.reason));
    } else if let Some(wait) =
        status.holds(ConditionType::Reconciling).filter(|state| state.reason == "WaitingForLimit")
    {
        summary += &format!("; {}", plain(&wait.message));
    }
    summary
}

fn schedule_summary(schedule: &BatchSchedule) -> String {
    let status = schedule.status.clone().unwrap_or_default();
    let mut summary = rule(&schedule.spec.timing);
    for (title, _) in warnings(&status) {
        summary += &format!("; {title}");
    }
    plain(&summary)
}
