//! Where a run's time went.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Html, html};

use super::frame::class_of;
use super::site::{Site, day};
use crate::api::{BatchRun, Kind};
use crate::client::shelf::Shelf;
use crate::clock::Millis;
use crate::run::schedule_link::ScheduleLink;
use crate::store::records::{AttemptRecord, RunRecord};
use crate::view::timing::{Timing, length_of, precise};
use crate::view::{inert, number};

const EARLIER_RUNS: usize = 30;
/// The height of a row of the timeline, in pixels.
const ROW: usize = 9;

pub async fn page(State(site): State<Arc<Site>>, Path((namespace, name)): Path<(String, String)>) -> Response {
    site.page(&format!("The time of {name}"), content(&site, &namespace, &name).await)
}

async fn content(site: &Site, namespace: &str, name: &str) -> anyhow::Result<Html> {
    let cluster = site.cluster.within(namespace)?;
    let shelf = Shelf::require(&cluster, name).await?;
    let run = shelf.run().await?;
    let (mut attempts, _) = shelf.attempts_of(&run, None).await?;
    let live = cluster.ask(cluster.api::<BatchRun>().get_opt(&shelf.name)).await?;
    let earlier = match live.map(|run| ScheduleLink::of(&run)).as_ref().and_then(ScheduleLink::schedule_name) {
        Some(schedule) => Shelf::require(&cluster, schedule).await?.recorded_runs().await?,
        None => Vec::new(),
    };
    let link = site.link(Kind::Run, namespace, name);
    Ok(html! {
        h1 { "Where the time of " a href=(link) { (name) } " went" }
        @match Timing::new(attempts.sorted()) {
            None => p { "No attempt has ended yet." },
            Some(timing) => {
                (timeline(&timing))
                .columns { (spread(&timing)) (slowest(&link, &timing)) }
            }
        }
        (beside_earlier_runs(site, namespace, &run, &earlier))
    })
}

fn timeline(timing: &Timing) -> Html {
    let whole = timing.span.end - timing.span.start;
    let percent = |length: Millis| format!("{:.3}%", (length as f64 / whole as f64 * 100.0).max(0.1));
    let bar = |row: usize, record: &AttemptRecord| {
        let ending = format!("{:?}", record.ending);
        html! {
            rect class=(class_of(&ending)) x=(percent(record.start - timing.span.start)) y=(row * ROW) width=(percent(length_of(record))) height=(ROW - 1) {
                title { "Shard " (record.shard) ": " (ending) " after " (precise(length_of(record))) }
            }
        }
    };
    html! {
        section #timeline {
            h2 {
                "Attempts by worker"
                @if timing.drawn < timing.ended { " " small.dim { "the failed and the longest, " (number(timing.drawn)) " of " (number(timing.ended)) } }
            }
            @for (worker, rows) in &timing.workers {
                small.dim { (inert(worker)) }
                svg.lanes height=(rows.len() * ROW) role="img" aria-label={ "The attempts of " (worker) } {
                    @for (row, records) in rows.iter().enumerate() { @for record in records { (bar(row, record)) } }
                }
            }
            p.axis.dim { span { "first start" } span { (precise(whole)) } }
            p.legend { @for state in ["completed", "failed", "interrupted"] { span { i class=(state) {} (state) } } }
        }
    }
}

fn spread(timing: &Timing) -> Html {
    let most = timing.spread.iter().map(|(_, count)| *count).max().unwrap_or(1);
    html! {
        section #spread {
            h2 { "How long shards took" @if let Some(median) = timing.median { " " small.dim { "median " (precise(median)) } } }
            table.bars {
                @for (bound, count) in &timing.spread {
                    tr { th scope="row" { "under " (precise(*bound)) } td { progress max=(most) value=(count) {} } td.number { (number(count)) } }
                }
            }
        }
    }
}

fn slowest(link: &str, timing: &Timing) -> Html {
    html! {
        section #slowest {
            h2 { "The slowest shards" }
            table {
                @for record in timing.slowest.iter().map(|attempt| &attempt.record) {
                    tr {
                        th.name scope="row" { a href={ (link) "/shard/" (record.shard) } { "Shard " (record.shard) } }
                        td { code { (inert(&crate::text::one_line(record.item.as_deref().unwrap_or_default(), 80))) } }
                        td.number { (precise(length_of(record))) }
                    }
                }
            }
        }
    }
}

fn beside_earlier_runs(site: &Site, namespace: &str, run: &RunRecord, all: &[RunRecord]) -> Html {
    let timed =
        all.iter().rev().filter(|other| other.created <= run.created).filter_map(|other| Some((other, other.took?)));
    let shown: Vec<_> = timed.take(EARLIER_RUNS + 1).collect();
    let longest = shown.iter().map(|(_, took)| *took).max().unwrap_or(0).max(1);
    html! {
        @if !shown.is_empty() {
            section #earlier {
                h2 { "Beside its schedule's earlier runs" }
                table.bars {
                    @for (other, took) in shown {
                        tr aria-current=[(other.uid == run.uid).then_some("true")] {
                            th scope="row" { a href=(site.link(Kind::Run, namespace, &other.run)) { (day(other.business_date.as_deref().unwrap_or(&other.run))) } }
                            td { progress max=(longest) value=(took) {} }
                            td.number { (precise(took)) }
                        }
                    }
                }
            }
        }
    }
}
