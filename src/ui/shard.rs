//! A shard's page, the search that leads to it, and the file of failed inputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Html, html};
use serde::Deserialize;

use super::frame::{badge, button, notices, output, time};
use super::site::Site;
use crate::api::{Kind, Stage};
use crate::client::shelf::Shelf;
use crate::shards::{ShardId, Split};
use crate::store::key;
use crate::store::link::Seen;
use crate::store::records::{AttemptRecord, Group, OutputRecord, RunRecord};
use crate::store::rows::{self, Attempt, ShardState};
use crate::view::csv::{RESULT_COLUMNS, cells};
use crate::view::timing::{length_of, precise};
use crate::view::{inert, number};

const MATCHES_LISTED: usize = 100;

pub async fn page(
    State(site): State<Arc<Site>>,
    Path((namespace, name, shard)): Path<(String, String, ShardId)>,
) -> Response {
    site.page(&format!("Shard {shard} of {name}"), content(&site, &namespace, &name, shard).await)
}

async fn content(site: &Site, namespace: &str, name: &str, shard: ShardId) -> anyhow::Result<Html> {
    let shelf = Shelf::require(&site.cluster.within(namespace)?, name).await?;
    let run = shelf.run().await?;
    anyhow::ensure!(run.shards.contains(shard), "{name} has no shard {shard}; it has {}", run.shards.abridged());
    let (mut attempts, gaps) = shelf.attempts_of(&run, Some(shard)).await?;
    let attempts = rows::by_shard(&run, attempts.sorted()).remove(&shard).unwrap_or_default();
    let row = rows::result_row(&run, shard, attempts);
    let outputs = outputs(&shelf, &run, shard).await?;
    let link = site.link(Kind::Run, namespace, name);
    let is_running = !run.is_finished && attempts.last().is_some_and(|attempt| attempt.record.end.is_none());
    let is_settled = matches!(row.state, ShardState::Completed | ShardState::Skipped) && run.is_finished;
    Ok(html! {
        #shard data-live[!is_settled] {
            .title {
                h1 {
                    "Shard " (shard) " of " a href=(link) { (name) } " "
                    @if is_running { (badge("Running")) } @else { (badge(format!("{:?}", row.state))) }
                }
                @if row.state == ShardState::Failed && shelf.live_run().await?.is_some() {
                    .actions {
                        (button(&link, "rerun", "Rerun…", &[("shards", &shard.to_string())]))
                        (button(&link, "skip", "Skip…", &[("shards", &shard.to_string())]))
                    }
                }
            }
            @if let Some(item) = &row.item { p { code { (inert(item)) } } }
            @if !gaps.0.is_empty() {
                (notices(&[("Incomplete", "The store lacks the last attempt. Its pod died first, or its time in the store is over.")]))
            }
            @if let Some(result) = row.result { section #result { h2 { "Result" } pre { (inert(result)) } } }
            @if attempts.is_empty() { p.dim { "No attempt is recorded." } }
            @for attempt in attempts.iter().rev() { (one_attempt(attempt, outputs.get(&attempt.record.token))) }
        }
    })
}

/// By the token of each attempt.
async fn outputs(shelf: &Shelf, run: &RunRecord, shard: ShardId) -> anyhow::Result<BTreeMap<u64, String>> {
    let mut parts = BTreeMap::new();
    let take = |group: Group<OutputRecord>| {
        let is_ours = run.owns(&group.source) && group.source.stage == Stage::Shards;
        for record in group.rows.into_iter().filter(|record| is_ours && record.shard == shard) {
            parts.insert((record.token, record.part), record.text);
        }
    };
    shelf.read(key::Kind::Output, Some(shard), run.created, &mut Seen::default(), take).await?;
    let mut outputs = BTreeMap::<u64, String>::new();
    for ((token, _), text) in parts {
        outputs.entry(token).or_default().push_str(&text);
    }
    Ok(outputs)
}

fn one_attempt(Attempt { source, record }: &Attempt, printed: Option<&String>) -> Html {
    html! {
        section id={ "attempt-" (record.token) } {
            h2 { "Attempt " (record.attempt) " " (badge(format!("{:?}", record.ending))) }
            p.dim {
                (time(record.start))
                @if record.end.is_some() { " · " (precise(length_of(record))) }
                " · pod " (source.worker)
                @if !source.node.is_empty() { " on " (source.node) }
                " · " (source.image)
            }
            @for (key, value) in &source.params { p.dim { (key) "=" code { (inert(value)) } } }
            @if let Some(failure) = &record.failure { h3 { (inert(&failure.describe())) } }
            @match printed {
                Some(text) => (output(&format!("output-{}", record.token), text)),
                None => p.dim { "No output is stored." },
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Search {
    text: String,
}

pub async fn find(
    State(site): State<Arc<Site>>,
    Path((namespace, name)): Path<(String, String)>,
    Query(search): Query<Search>,
) -> Response {
    let link = site.link(Kind::Run, &namespace, &name);
    let text = search.text.trim();
    let found = matches(&site, &namespace, &name, text).await;
    if let Ok(found) = &found
        && let [shard] = Vec::from_iter(found.keys())[..]
    {
        return Redirect::to(&format!("{link}/shard/{shard}")).into_response();
    }
    let content = found.map(|found| html! {
        h1 { "Shards of " a href=(link) { (name) } }
        section {
            @if found.is_empty() { p { "None has the ID or the item " code { (text) } "." } }
            table {
                @for (shard, item) in &found {
                    tr { th scope="row" { a href={ (link) "/shard/" (shard) } { "Shard " (shard) } } td { code { (inert(item)) } } }
                }
            }
            @if found.len() >= MATCHES_LISTED { p.dim { "These are the first " (number(MATCHES_LISTED)) "." } }
        }
    });
    site.page(&name, content)
}

/// The shard with that ID, and those whose item holds the text.
async fn matches(site: &Site, namespace: &str, name: &str, text: &str) -> anyhow::Result<BTreeMap<ShardId, String>> {
    let shelf = Shelf::require(&site.cluster.within(namespace)?, name).await?;
    let run = shelf.run().await?;
    let mut found = BTreeMap::from_iter(
        text.parse().ok().filter(|shard| run.shards.contains(*shard)).map(|shard| (shard, String::new())),
    );
    let mut consider = |shard, item: &str| {
        if found.len() < MATCHES_LISTED && run.shards.contains(shard) && item.contains(text) {
            found.insert(shard, item.to_owned());
        }
    };
    match &run.split {
        Some(Split::Items(items)) => (0..).zip(items.iter()).for_each(|(shard, item)| consider(shard, item)),
        // The items of these are known from their attempts.
        Some(Split::Stored(_) | Split::Open) => {
            let take = |group: Group<AttemptRecord>| {
                for record in group.rows.iter().filter(|_| run.owns(&group.source)) {
                    if let Some(item) = &record.item {
                        consider(record.shard, item);
                    }
                }
            };
            shelf.read(key::Kind::Attempts, None, run.created, &mut Seen::default(), take).await?;
        }
        _ => {}
    }
    Ok(found)
}

pub async fn failed_inputs(State(site): State<Arc<Site>>, Path((namespace, name)): Path<(String, String)>) -> Response {
    let file = async {
        let shelf = Shelf::require(&site.cluster.within(&namespace)?, &name).await?;
        let run = shelf.run().await?;
        let mut file = csv::Writer::from_writer(Vec::new());
        file.write_record(RESULT_COLUMNS)?;
        shelf.results(&run, &run.failed, |row| Ok(file.write_record(cells(&RESULT_COLUMNS, row)?)?)).await?;
        anyhow::Ok((shelf.name, file.into_inner()?))
    };
    match file.await {
        Ok((name, file)) => {
            let headers = [
                (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
                (header::CONTENT_DISPOSITION, format!("attachment; filename={name}-failed.csv")),
            ];
            (headers, file).into_response()
        }
        Err(error) => site.page(&name, Err(error)),
    }
}
