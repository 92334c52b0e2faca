//! The list of schedules and runs.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::Response;
use kube::ResourceExt;
use kube::runtime::reflector::ObjectRef;
use maud::{Html, html};
use serde::Deserialize;

use super::caches::Caches;
use super::frame::{badge, bar, notices};
use super::site::Site;
use super::site::day;
use crate::api::check::is_dns_name;
use crate::api::names::SCHEDULE_LABEL;
use crate::api::{BatchRun, BatchSchedule, ConditionType, Kind, Phase};
use crate::cache::GuardedRun;
use crate::clock::{self, Millis};
use crate::text::length;
use crate::view;
use crate::view::number;
use crate::view::run::{counts, took, urgency};
use crate::view::schedule::{rule, warnings};

const ROWS: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    name: String,
    /// A phase, or nothing for all.
    phase: String,
    page: usize,
}

/// Drops the large fields that no list shows, to save the cache's memory.
pub fn slim(run: &mut GuardedRun) {
    let Ok(run) = &mut run.0 else { return };
    run.spec.template = Default::default();
    run.spec.shards = Default::default();
    run.spec.params = Default::default();
    run.annotations_mut().retain(|key, _| key.starts_with("batchrun.dev/"));
    if let Some(status) = &mut run.status {
        status.completed_shards = Default::default();
        status.failed_shards = status.failed_shards.lowest(1);
        status.failures = Default::default();
        status.discovered_items = None;
    }
}

pub async fn page(State(site): State<Arc<Site>>, Query(filter): Query<Filter>) -> Response {
    let caches = site.caches();
    let runs = caches.runs.state();
    let schedules = caches.schedules.state();
    let now = clock::wall();
    let wanted = filter.name.trim().to_lowercase();
    let mut runs: Vec<_> = runs.iter().flat_map(|run| &run.0).filter(|run| is_named(*run, &wanted)).collect();
    let mut schedules: Vec<_> = schedules.iter().flat_map(|it| &it.0).filter(|it| is_named(*it, &wanted)).collect();
    let limits: Vec<_> = caches.limits.iter().filter(|limit| is_named(*limit, &wanted)).collect();
    runs.sort_by_cached_key(|run| (is_superseded(&caches, run), urgency(run)));
    schedules.sort_by_key(|schedule| (schedule.namespace(), schedule.name_any()));
    let phases = [Phase::Failed, Phase::Running, Phase::Pending, Phase::Suspended, Phase::Succeeded];
    let state = |run: &BatchRun| state_of(&caches, run);
    let tiles = phases
        .map(|phase| phase.to_string())
        .map(|phase| (runs.iter().filter(|run| state(run) == phase).count(), phase));
    runs.retain(|run| filter.phase.is_empty() || state(run) == filter.phase);
    let page = filter.page.min(runs.len().saturating_sub(1) / ROWS);
    let page_button = |to: usize, label| {
        html! {
            form {
                input type="hidden" name="name" value=(filter.name);
                input type="hidden" name="phase" value=(filter.phase);
                button id=(label) name="page" value=(to) { (label) }
            }
        }
    };
    let content = html! {
        .title {
            h1 { "Runs and schedules" }
            form role="search" {
                input type="search" name="name" value=(filter.name)
                    placeholder="Name or namespace" aria-label="Filter by name or namespace";
            }
        }
        #lists data-live {
            @if let Some(outage) = &caches.outage { (notices(&[("Outdated", outage)])) }
            form.tiles {
                input type="hidden" name="name" value=(filter.name);
                @for (count, phase) in tiles {
                    @let is_chosen = phase == filter.phase;
                    button id=(phase) name="phase" value=(if is_chosen { "" } else { &phase }) aria-pressed=(is_chosen) {
                        (badge(&phase)) b { (number(count)) }
                    }
                }
            }
            @if !limits.is_empty() && filter.phase.is_empty() {
                section #limits { h2 { "Limits" } (super::limit::table(&site, &limits)) }
            }
            @if !schedules.is_empty() && filter.phase.is_empty() {
                section #schedules { h2 { "Schedules" } (schedule_table(&site, &schedules, now)) } }
            section #runs {
                h2 { "Runs" }
                (run_table(&site, runs.iter().copied().skip(page * ROWS).take(ROWS), now))
                @if runs.is_empty() {
                    p.dim {
                        "There are none."
                        @if is_dns_name(&wanted) {
                            " " a href=(site.link(Kind::Run, &site.cluster.namespace, &wanted)) { "Look for " (wanted) " in the store" }
                        }
                    }
                }
                @if runs.len() > ROWS {
                    .actions {
                        span.dim {
                            (page * ROWS + 1) " to " (runs.len().min((page + 1) * ROWS)) " of " (number(runs.len()))
                        }
                        @if page > 0 { (page_button(page - 1, "Previous")) }
                        @if (page + 1) * ROWS < runs.len() { (page_button(page + 1, "Next")) }
                    }
                }
            }
        }
    };
    site.page("Overview", Ok(content))
}

fn is_named(object: &impl ResourceExt, text: &str) -> bool {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any()).contains(text)
}

pub fn is_superseded(caches: &Caches, run: &BatchRun) -> bool {
    let has_failed = run.status.as_ref().is_some_and(|status| status.phase == Phase::Failed);
    let Some(name) = run.labels().get(SCHEDULE_LABEL).filter(|_| has_failed) else { return false };
    let schedule = caches.schedules.get(&ObjectRef::new(name).within(&run.namespace().unwrap_or_default()));
    schedule.is_some_and(|schedule| schedule.0.as_ref().is_ok_and(|schedule| view::run::is_superseded(run, schedule)))
}

/// Its phase, unless it is a failure that needs nobody any more.
pub fn state_of(caches: &Caches, run: &BatchRun) -> String {
    if is_superseded(caches, run) {
        return "Superseded".into();
    }
    run.status.as_ref().map_or_default(|status| status.phase).to_string()
}

pub fn name(site: &Site, kind: Kind, object: &impl ResourceExt) -> Html {
    let namespace = object.namespace().unwrap_or_default();
    let name = object.name_any();
    let link = site.link(kind, &namespace, &name);
    html! {
        th.name scope="row" {
            @if site.all_namespaces { span.dim { (namespace) "/" } } a id=(link) href=(link) { (name) } }
    }
}

pub fn run_table<'a>(site: &Site, runs: impl Iterator<Item = &'a BatchRun>, now: Millis) -> Html {
    let caches = site.caches();
    html! {
        table {
            thead {
                tr {
                    th { "Name" }
                    th { "Phase" }
                    th colspan="2" { "Shards" }
                    th { "Business date" }
                    th { "Took" }
                    th { "Age" }
                }
            }
            @for run in runs {
                @let status = run.status.clone().unwrap_or_default();
                tr id=[run.uid()] {
                    (name(site, Kind::Run, run))
                    td {
                        (badge(state_of(&caches, run)))
                        @if let Some(blocked) = status.holds(ConditionType::Blocked) { " " span.badge.held { (blocked.reason) } }
                        @if status.holds(ConditionType::Late).is_some() { " " span.badge.held { "Late" } }
                    }
                    td { (bar(&status)) }
                    td { (counts(&status)) }
                    td {
                        @if let Some(date) = &run.spec.business_date {
                            a href=(site.night_link(&run.namespace().unwrap_or_default(), date)) { time { (day(date)) } }
                        }
                    }
                    td { (took(&status, now).map_or_default(length)) }
                    td {
                        (run.creation_timestamp().map_or_default(|time| length(now - time.0.as_millisecond())))
                    }
                }
            }
        }
    }
}

fn schedule_table(site: &Site, schedules: &[&BatchSchedule], now: Millis) -> Html {
    html! {
        table {
            thead { tr { th { "Name" } th { "State" } th { "Fires" } th { "Last success" } th { "Next" } } }
            @for schedule in schedules {
                @let status = schedule.status.clone().unwrap_or_default();
                @let warnings = warnings(&status);
                tr id=[schedule.uid()] {
                    (name(site, Kind::Schedule, *schedule))
                    td {
                        @if schedule.spec.suspend {
                            (badge(Phase::Suspended)) " "
                        } @else if warnings.is_empty() {
                            span.badge.scheduled { @if status.next_schedule_time.is_some() || schedule.spec.timing.delay.is_some() { "Scheduled" } @else { "Ready" } }
                        }
                        @for (title, _) in warnings {
                            @let is_failure = title == ConditionType::RunFailed.name();
                            span.badge.failed[is_failure].held[!is_failure] { (title) } " "
                        }
                    }
                    td { code { (rule(&schedule.spec.timing)) } }
                    td {
                        @if let Some(time) = &status.last_successful_time {
                            (length(now - time.0.as_millisecond())) " ago"
                        }
                    }
                    td { @match status.next_schedule_time.as_ref().filter(|_| !schedule.spec.suspend).map(|time| time.0.as_millisecond() - now) {
                        Some(wait @ 0..) => { "in " (length(wait)) }
                        Some(_) => "due",
                        None => {}
                    } }
                }
            }
        }
    }
}
