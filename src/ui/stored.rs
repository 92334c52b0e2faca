//! Runs that are no longer in the cluster, from what the store has of them.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Html, html};

use super::frame::{notices, time};
use super::run::{pieces_of, shard_tools};
use super::site::{Site, day};
use crate::api::Kind;
use crate::client::shelf::Shelf;
use crate::store::records::RunRecord;
use crate::view::run::what_failed_where;
use crate::view::{inert, number};

const RUNS_LISTED: usize = 500;

fn counts(run: &RunRecord) -> String {
    let mut text = format!("{}/{} completed", number(run.completed.len()), number(run.shards.len()));
    for (shards, state) in [(&run.failed, "failed"), (&run.skipped, "skipped")] {
        if !shards.is_empty() {
            text += &format!(", {} {state}", number(shards.len()));
        }
    }
    text
}

/// In place of the page of a run that is gone. It turns into that page if a run of the name is made.
pub async fn run(site: &Site, namespace: &str, name: &str) -> Html {
    let link = site.link(Kind::Run, namespace, name);
    let record = async { Shelf::require(&site.cluster.within(namespace)?, name).await?.run().await }.await;
    html! {
        #gone data-live {
            h1 { (name) }
            @match record {
                Err(_) => (notices(&[("Not found", &format!("There is no run of this name in {namespace}."))])),
                Ok(run) => {
                    p.dim { (namespace) " · created " (time(run.created)) " · " (counts(&run)) }
                    (notices(&[("Deleted", "This run is no longer in the cluster. The store still has its record.")]))
                    section { (shard_tools(&link, !run.failed.is_empty())) }
                    @for failure in run.failures.iter() {
                        section {
                            h3 { (inert(&failure.describe())) }
                            p.dim { (what_failed_where(failure)) }
                            (pieces_of(&link, &failure.shards, |shard| run.split.as_ref()?.piece(shard).item))
                        }
                    }
                }
            }
        }
    }
}

pub async fn list(State(site): State<Arc<Site>>, Path((namespace, name)): Path<(String, String)>) -> Response {
    let runs = async { Shelf::require(&site.cluster.within(&namespace)?, &name).await?.recorded_runs().await }.await;
    let content = runs.map(|runs| html! {
        h1 { "Stored runs of " a href=(site.link(Kind::Schedule, &namespace, &name)) { (name) } }
        p.dim { "The latest " (runs.len().min(RUNS_LISTED)) " of " (number(runs.len())) ", also those that are no longer in the cluster." }
        section {
            table {
                thead { tr { th { "Name" } th { "Business date" } th { "Created" } th { "Shards" } } }
                @for run in runs.iter().rev().take(RUNS_LISTED) {
                    tr {
                        th.name scope="row" { a href=(site.link(Kind::Run, &namespace, &run.run)) { (run.run) } }
                        td { time { (day(run.business_date.as_deref().unwrap_or_default())) } }
                        td { (time(run.created)) }
                        td { (counts(run)) }
                    }
                }
            }
        }
    });
    site.page(&name, content)
}
