//! A business date's steps, as a graph and as a table.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use jiff::civil::Date;
use kube::ResourceExt;
use maud::{Html, html};

use super::frame::{badge, button, class_of, notices, time};
use super::site::Site;
use crate::api::Kind;
use crate::clock;
use crate::run::conditions::without_advice;
use crate::text::{length, one_line};
use crate::view::night::{self, Step, StepState};
use crate::view::{inert, number};

// The graph's boxes and their distances, in pixels.
const WIDTH: usize = 190;
const HEIGHT: usize = 52;
const ACROSS: usize = WIDTH + 50;
const DOWN: usize = HEIGHT + 18;

pub async fn page(State(site): State<Arc<Site>>, Path((namespace, date)): Path<(String, Date)>) -> Response {
    let caches = site.caches();
    let schedules = caches.schedules.state_filter(|schedule| schedule.namespace().as_ref() == Some(&namespace));
    let runs = caches.runs.state_filter(|run| run.namespace().as_ref() == Some(&namespace));
    let schedules: Vec<_> = schedules.iter().flat_map(|schedule| &schedule.0).collect();
    let runs: Vec<_> = runs.iter().flat_map(|run| &run.0).collect();
    let steps = night::steps(date, &schedules, &runs);
    let content = html! {
        #night data-live {
            .title {
                h1 { "The night of " time { (date.strftime("%a %F")) } }
                .actions {
                    @for (label, other) in [("Day before", date.yesterday()), ("Day after", date.tomorrow())] {
                        @if let Ok(other) = other { a href=(site.night_link(&namespace, &other.to_string())) { (label) } }
                    }
                }
            }
            p.dim { (namespace) }
            @if let Some(outage) = &caches.outage { (notices(&[("Outdated", outage)])) }
            @if steps.is_empty() { p { "Nothing has run for this date." } } @else {
                section #graph {
                    (graph(&site, &namespace, &steps))
                    p.legend { "The thick line is the critical path: the chain of steps that ended last, or is still going." }
                }
                section #steps { (table(&site, &namespace, date, &steps)) }
            }
        }
    };
    site.page(&date.to_string(), Ok(content))
}

fn link(site: &Site, namespace: &str, step: &Step) -> String {
    match &step.run {
        Some(run) => site.link(Kind::Run, namespace, run),
        None => site.link(step.kind, namespace, &step.name),
    }
}

fn took(step: &Step) -> Option<String> {
    let end = step.end.as_ref().map_or(clock::wall(), |end| end.0.as_millisecond());
    Some(length(end - step.start.as_ref()?.0.as_millisecond()))
}

fn graph(site: &Site, namespace: &str, steps: &[Step]) -> Html {
    let row = |index: usize| steps[..index].iter().filter(|other| other.depth == steps[index].depth).count();
    let corners: Vec<_> =
        (0..steps.len()).map(|index| (steps[index].depth * ACROSS + 2, row(index) * DOWN + 2)).collect();
    let width = corners.iter().map(|(x, _)| x + WIDTH + 2).max().unwrap_or(0);
    let height = corners.iter().map(|(_, y)| y + HEIGHT + DOWN / 2).max().unwrap_or(0);
    let placed = || steps.iter().zip(corners.iter().copied());
    // Of the critical steps that a step needs, the critical path comes from the last.
    let is_critical = |step: &Step, needed: &Step| {
        let last = steps.iter().rfind(|other| other.is_critical && step.depends_on(other));
        step.is_critical && last.is_some_and(|last| last.name == needed.name)
    };
    html! {
        svg.graph width=(width) height=(height) role="group" aria-label="The steps and what each depends on" {
            @for (step, to) in placed() {
                @for (needed, from) in placed().filter(|(other, _)| step.depends_on(other)) {
                    path.critical[is_critical(step, needed)] d=(edge(from, to)) {}
                }
            }
            @for (step, (x, y)) in placed() {
                a href=(link(site, namespace, step)) class=(class_of(&step.state.to_string())) {
                    title { (step.name) }
                    rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="8" {}
                    text x=(x + 12) y=(y + 21) { (one_line(&step.name, 22)) }
                    text.state x=(x + 12) y=(y + 41) { (step.state) @if let Some(took) = took(step) { " · " (took) } }
                }
            }
        }
    }
}

/// From the right side of one box to the left of another. One that passes a column bends below it.
fn edge(from: (usize, usize), to: (usize, usize)) -> String {
    let (x1, y1, x2, y2) = (from.0 + WIDTH, from.1 + HEIGHT / 2, to.0, to.1 + HEIGHT / 2);
    let dip = if to.0 > from.0 + ACROSS { DOWN - 8 } else { 0 };
    format!("M{x1},{y1} C{},{} {},{} {x2},{y2}", x1 + 25, y1 + dip, x2.saturating_sub(25), y2 + dip)
}

fn table(site: &Site, namespace: &str, date: Date, steps: &[Step]) -> Html {
    html! {
        table {
            thead { tr { th { "Step" } th { "State" } th { "Started" } th { "Totals, or what holds it" } th {} } }
            @for step in steps {
                tr id=(step.name) {
                    th.name scope="row" { a href=(link(site, namespace, step)) { (step.name) } }
                    td { (badge(step.state)) }
                    td { @if let Some(start) = &step.start { (time(start.0.as_millisecond())) } }
                    td.words {
                        @if let Some(note) = &step.note { div { (inert(without_advice(note))) } }
                        @for (name, sum) in &step.totals { div.dim { (name) " " (number(sum)) } }
                    }
                    td {
                        @if step.kind == Kind::Schedule && matches!(step.state, StepState::Succeeded | StepState::Failed) {
                            @let schedule = site.link(Kind::Schedule, namespace, &step.name);
                            (button(&schedule, "redo", "Redo from here…", &[("date", &date.to_string()), ("downstream", "true")]))
                        }
                    }
                }
            }
        }
    }
}
