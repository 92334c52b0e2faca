//! A run's page.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Html, html};

use super::frame::{badge, button, notices, output, suspension};
use super::overview::{is_superseded, state_of};
use super::site::Site;
use super::site::day;
use crate::api::check::is_dns_name;
use crate::api::names::OutputKey;
use crate::api::{BatchRun, Failure, Kind, Status};
use crate::clock::{self, Millis, SECOND};
use crate::run::schedule_link::ScheduleLink;
use crate::run::timeline;
use crate::shards::{IdSet, ShardId};
use crate::text::{count, length, one_line};
use crate::view::run::{RunView, elapsed, pace, took, what_failed_where};
use crate::view::{self, inert, number};

/// The most squares in the map of shards.
const CELLS: u64 = 1000;
/// How many shards of a cause of failure, a skip or a preview are listed.
const SHARDS_LISTED: usize = 50;

pub async fn page(State(site): State<Arc<Site>>, Path((namespace, name)): Path<(String, String)>) -> Response {
    site.page(&name, content(&site, &namespace, &name).await)
}

async fn content(site: &Site, namespace: &str, name: &str) -> anyhow::Result<Html> {
    let cluster = site.cluster.within(namespace)?;
    anyhow::ensure!(is_dns_name(name), "that is not the name of a run");
    let Some(run) = cluster.ask(cluster.api::<BatchRun>().get_opt(name)).await? else {
        return Ok(super::stored::run(site, namespace, name).await);
    };
    let caches = site.caches();
    let is_superseded = is_superseded(&caches, &run);
    let view = RunView::new(&run);
    let link = site.link(Kind::Run, namespace, name);
    let now = clock::wall();
    let status = &view.status;
    let shards = &status.shards;
    let outputs = if status.failures.is_empty() { Ok(BTreeMap::new()) } else { cluster.kept_output(&run).await };
    let counts = [
        ("completed", shards.completed),
        ("failed", shards.failed),
        ("running", shards.running),
        ("pending", shards.pending),
        ("skipped", shards.skipped),
    ];
    Ok(html! {
        #run data-live {
            .title {
                h1 { (name) " " (badge(state_of(&caches, &run))) }
                .actions {
                    @if view.can_rerun() && !is_superseded { (button(&link, "rerun", "Rerun failures…", &[])) }
                    @if shards.failed > 0 && !is_superseded { (button(&link, "skip", "Skip…", &[])) }
                    @if !status.is_finished() { (suspension(&link, run.spec.suspend || view.is_paused())) }
                }
            }
            p.dim {
                (namespace)
                @if let Some(schedule) = ScheduleLink::of(&run).schedule_name() {
                    " · from " a #schedule href=(site.link(Kind::Schedule, namespace, schedule)) { (schedule) }
                }
                @if let Some(date) = &run.spec.business_date { " · for " a #night href=(site.night_link(namespace, date)) { (day(date)) } }
                @for limit in run.spec.limits.iter().flatten() { " · under " a href=(site.link(Kind::Limit, namespace, limit)) { (limit) } }
                @if let Some(time) = took(status, now) { " · " (length(time)) }
                @if let Some(pace) = pace(status, now) { " · " (pace) }
                @if !status.is_finished() { " · " (count(status.workers.ready.into(), "worker")) }
            }
            #notices {
                @if is_superseded { (notices(&[("Superseded", "A later run has taken the place of this one for its date.")])) }
                (notices(&view.warnings()))
                @if let Some(mend) = view.mend() { (notices(&[("To mend it", mend)])) }
            }
            dl.tiles {
                @for (state, count) in counts {
                    div { dt { span class={ "badge " (state) } { (state) } } dd { (number(count)) } }
                }
            }
            (map(&link, &view))
            @if !status.failures.is_empty() {
                section #failures {
                    h2 { "Failures" }
                    @if let Err(error) = &outputs { (notices(&[("No output", &error.to_string())])) }
                    @for failure in status.failures.iter() { (cause(&link, &view, failure, outputs.as_ref().ok())) }
                    @if let Some(note) = view.unexplained_failures() { p.dim { (note) } }
                }
            }
            .columns { (chart(status, now)) (running(&link, &view, now)) (totals(status)) (requests(&run, status))
                @if !status.skipped_shards.is_empty() {
                    section #skipped { h2 { "Skipped" } (pieces(&link, &view, &status.skipped_shards)) }
                }
            }
        }
    })
}

pub fn shard_tools(link: &str, has_failures: bool) -> Html {
    html! {
        .actions {
            form role="search" action={ (link) "/find" } {
                input #find type="search" name="text" placeholder="Shard ID or item" aria-label="Find a shard by its ID or item" required;
            }
            a #time href={ (link) "/time" } { "Where the time went" }
            @if has_failures { a #csv href={ (link) "/failed.csv" } { "Failed inputs as CSV" } }
        }
    }
}

/// Each shard with its item or window, and a link to its page.
pub fn pieces(link: &str, view: &RunView, shards: &IdSet) -> Html {
    pieces_of(link, shards, |shard| view.piece(shard))
}

pub fn pieces_of(link: &str, shards: &IdSet, piece: impl Fn(ShardId) -> Option<String>) -> Html {
    html! {
        ul.pieces {
            @for shard in shards.iter().take(SHARDS_LISTED) {
                li {
                    a href={ (link) "/shard/" (shard) } { "Shard " (shard) }
                    @if let Some(piece) = piece(shard) { " " code { (inert(&one_line(&piece, 200))) } }
                }
            }
            @if shards.len() > SHARDS_LISTED as u64 { li.dim { "and " (number(shards.len() - SHARDS_LISTED as u64)) " more" } }
        }
    }
}

fn map(link: &str, view: &RunView) -> Html {
    // A square that stands for many shards leads to the one that most needs a look.
    let telling = |shards: &IdSet| shards.intersection(&view.status.failed_shards).iter().chain(shards.iter()).next();
    let map = view.map(CELLS);
    html! {
        section #shards {
            .title {
                h2 { "Shards" @if map.shards_per_cell > 1 { " " small.dim { (number(map.shards_per_cell)) " to a square" } } }
                (shard_tools(link, view.status.shards.failed > 0))
            }
            .map role="img" aria-label={ "Shard map. Failed: " (view.status.failed_shards.abridged()) } {
                @for (cell, state) in map.cells.iter().enumerate() {
                    @let shards = IdSet::from(map.shards(cell));
                    // The search is the way there by keyboard.
                    a href={ (link) "/shard/" (telling(&shards).unwrap_or_default()) } tabindex="-1" {
                        i class=(state.name()) title={ (shards) ": " (state.name()) } {}
                    }
                }
            }
            p.legend { @for state in map.legend() { span { i class=(state.name()) {} (state.name()) } } }
        }
    }
}

fn cause(link: &str, view: &RunView, failure: &Failure, outputs: Option<&BTreeMap<OutputKey, String>>) -> Html {
    let hook = failure.hook.clone().map(OutputKey::Hook);
    let mut keys = hook.into_iter().chain(failure.shards.iter().take(SHARDS_LISTED).map(OutputKey::Shard));
    // Shards that fail for one cause print much the same, so one stands for all.
    let sample = keys.find_map(|key| Some((outputs?.get(&key)?, key)));
    html! {
        article.cause {
            h3 { (inert(&failure.describe())) }
            p.dim { (what_failed_where(failure)) }
            (pieces(link, view, &failure.shards))
            @if let Some((text, key)) = sample {
                @if let OutputKey::Shard(shard) = key { small.dim { "The last output of shard " (shard) } }
                (output(&key.to_string(), text))
            }
        }
    }
}

fn chart(status: &Status, now: Millis) -> Html {
    let mut points = timeline::points(status);
    let Some(&(last_second, last_ended)) = points.last() else { return html! {} };
    // The line goes on level from the last point to the present, or to the run's end.
    let span = (elapsed(status, now).unwrap_or_default() / SECOND).max(last_second).max(1);
    points.push((span, last_ended));
    // The drawing is 400 by 120, and y grows downwards. The top 2 are left free for the line's thickness.
    let place = |&(seconds, ended): &(i64, u64)| {
        let x = seconds as f64 / span as f64 * 400.0;
        let y = 120.0 - ended as f64 / status.shards.total.max(1) as f64 * 118.0;
        format!("{x:.1},{y:.1} ")
    };
    let line: String = points.iter().map(place).collect();
    html! {
        section #progress {
            h2 { "Progress over time" }
            svg.chart viewBox="0 0 400 120" preserveAspectRatio="none" role="img"
                aria-label={ (number(last_ended)) " shards ended in " (length(last_second * SECOND)) } {
                polygon points={ (line) "400,120" } {}
                polyline points=(line) {}
            }
            p.axis.dim {
                span { "start" }
                span {
                    (number(last_ended)) " of " (number(status.shards.total)) " ended after " (length(span * SECOND))
                }
            }
        }
    }
}

fn running(link: &str, view: &RunView, now: Millis) -> Html {
    let status = &view.status;
    html! {
        @if !status.running.is_empty() {
            section #running {
                h2 {
                    "Running"
                    @if status.shards.running > status.running.len() as u64 {
                        " " small.dim { "the longest " (status.running.len()) " of " (number(status.shards.running)) }
                    }
                }
                table {
                    thead { tr { th { "Shard" } th { "Worker" } th { "Attempt" } th { "For" } } }
                    @for attempt in &status.running {
                        tr {
                            th scope="row" title=[view.piece(attempt.shard)] {
                                a href={ (link) "/shard/" (attempt.shard) } { (attempt.shard) }
                            }
                            td { (attempt.worker) }
                            td { (attempt.attempt) }
                            td { (length(now - attempt.start_time.0.as_millisecond())) }
                        }
                    }
                }
            }
        }
    }
}

fn totals(status: &Status) -> Html {
    let totals = view::run::totals(status);
    html! {
        @if !totals.is_empty() {
            section #totals {
                h2 { "Totals" }
                table { @for (name, sum) in totals { tr { th scope="row" { (name) } td.number { (sum) } } } }
            }
        }
    }
}

fn requests(run: &BatchRun, status: &Status) -> Html {
    let skipped = |id: &str| run.spec.skips.iter().flatten().find(|skip| skip.id == id)?.shards.parse::<IdSet>().ok();
    let reruns = status.reruns.iter().map(|record| ("rerun", record, None));
    let records: Vec<_> =
        reruns.chain(status.skips.iter().map(|record| ("skip", record, skipped(&record.id)))).collect();
    html! {
        @if !records.is_empty() {
            section #requests {
                h2 { "Reruns and skips" }
                table {
                    @for (kind, record, shards) in records {
                        tr {
                            th scope="row" { (record.id) }
                            td {
                                (kind) " of " (count(record.count, "shard"))
                                @if let Some(shards) = shards { ": " (shards.intersection(&status.skipped_shards).abridged()) }
                                @if let Some(by) = &record.by { span.dim { " by " (by) } }
                            }
                            td { (record.reason.as_deref().unwrap_or_default()) }
                        }
                    }
                }
            }
        }
    }
}
