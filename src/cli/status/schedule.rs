//! A schedule, in a terminal.

use console::style;
use kube::ResourceExt;

use super::page::{Page, plain};
use crate::api::{BatchRun, BatchSchedule};
use crate::cli::invocation::Invocation;
use crate::clock;
use crate::schedule::{ValidSchedule, still_counts};
use crate::text::count;
use crate::view::run::counts;
use crate::view::schedule::{DateOutcome, ScheduleView, rule, warnings};

const DATES_LISTED: usize = 5;
const RUNS_LISTED: usize = 10;

/// `checked` is `None` if its spec is invalid, which its status then says.
pub fn page(
    invocation: &Invocation,
    resource: &BatchSchedule,
    checked: Option<&ValidSchedule>,
    runs: &[BatchRun],
) -> Page {
    let name = resource.name_any();
    let status = resource.status.clone().unwrap_or_default();
    let mut page = Page::default();
    let suspended = if resource.spec.suspend { ", suspended" } else { "" };
    page.line(format!("{}: {}{suspended}", style(&name).bold(), plain(&rule(&resource.spec.timing))));
    page.warnings(&warnings(&status));
    let Some(schedule) = checked else {
        page.next(&[format!("kubectl edit batchschedule {name}{}", invocation.flags)]);
        return page;
    };
    let view = ScheduleView::new(schedule, &status, runs.iter(), clock::wall());
    list_runs(&mut page, &view);
    list_open_dates(&mut page, &view);
    list_firings(&mut page, &view);
    let needing_attention = view.runs.iter().filter(|run| !run.has_succeeded() && still_counts(&status, run));
    if let Some(worst) = needing_attention.min_by_key(|run| DateOutcome::of(run)) {
        page.next(&[invocation.command(&format!("status {}", worst.name))]);
    } else if resource.spec.suspend {
        page.next(&[invocation.command(&format!("resume bs/{name}"))]);
    }
    page
}

fn list_runs(page: &mut Page, view: &ScheduleView) {
    if !view.runs.is_empty() {
        page.heading("Runs");
    }
    for run in view.runs.iter().take(RUNS_LISTED) {
        let outcome = DateOutcome::of(run).to_string();
        let counts = run.status().map_or_default(counts);
        page.line(format!("  {}  {}  {outcome:9}  {counts}", run.name, run.business_date));
    }
    page.more("  ", view.runs.len() as u64, RUNS_LISTED);
    for backfill in view.status.backfills.iter().filter(|backfill| backfill.ended.is_none()) {
        page.line(format!("  The backfill {} has started {}.", plain(&backfill.id), count(backfill.count, "run")));
    }
}

fn list_open_dates(page: &mut Page, view: &ScheduleView) {
    let open_dates = view.open_dates();
    if !open_dates.is_empty() {
        page.heading("Dates that have not succeeded");
    }
    for (date, lacking) in open_dates.iter().take(DATES_LISTED) {
        page.line(format!("  {date}  {}", plain(lacking)));
    }
    page.more("  ", open_dates.len() as u64, DATES_LISTED);
}

fn list_firings(page: &mut Page, view: &ScheduleView) {
    let timetable = &view.schedule.timetable;
    if !view.status.skipped.is_empty() {
        page.heading("Firings that were not run");
    }
    for stretch in &view.status.skipped {
        let first = timetable.show(stretch.first.0.as_millisecond());
        let last = timetable.show(stretch.last.0.as_millisecond());
        page.line(format!("  {first} to {last}  {}", stretch.reason));
    }
    page.heading("Coming firings");
    for firing in view.next_firings(3) {
        page.line(format!("  {}  for {}", timetable.show(firing.time), firing.business_date));
    }
}
