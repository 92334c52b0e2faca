//! A business date's steps, in a terminal.

use jiff::civil::Date;

use super::page::{Page, plain};
use crate::cli::invocation::Invocation;
use crate::text;
use crate::view::night::{Step, StepState};

pub fn page(invocation: &Invocation, date: Date, steps: &[Step]) -> Page {
    let mut page = Page::default();
    let succeeded = steps.iter().filter(|step| step.state == StepState::Succeeded).count();
    let all = text::count(steps.len() as u64, "step");
    page.line(format!("{date} in {}: {succeeded} of {all} succeeded", invocation.cluster.namespace));
    let width = steps.iter().map(|step| step.name.len()).max().unwrap_or(0);
    for step in steps {
        page.line(format!("  {:width$}  {:9}  {}", step.name, step.state.to_string(), times(step)).trim_end());
        let totals: Vec<_> = step.totals.iter().map(|(name, value)| format!("{name}={value}")).collect();
        for detail in step.note.iter().cloned().chain((!totals.is_empty()).then(|| totals.join(" "))) {
            page.line(format!("  {:width$}  {}", "", plain(&detail)));
        }
    }
    let in_trouble = steps.iter().find(|step| matches!(step.state, StepState::Failed | StepState::Blocked));
    if let Some(run) = in_trouble.and_then(|step| step.run.as_ref()) {
        page.next(&[invocation.command(&format!("status {run}"))]);
    }
    page
}

fn times(step: &Step) -> String {
    match (&step.start, &step.end) {
        (Some(start), Some(end)) => {
            format!("{} to {}, {}", start.0, end.0, text::length(end.0.as_millisecond() - start.0.as_millisecond()))
        }
        (Some(start), None) => format!("since {}", start.0),
        (None, _) => String::new(),
    }
}
