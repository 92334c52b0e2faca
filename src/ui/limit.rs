//! A BatchLimit's page, and the list of them.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Html, html};

use super::site::Site;
use crate::api::{BatchLimit, Kind};
use crate::view::limit::summary;
use crate::view::number;

pub async fn page(State(site): State<Arc<Site>>, Path((namespace, name)): Path<(String, String)>) -> Response {
    site.page(&name, content(&site, &namespace, &name).await)
}

async fn content(site: &Site, namespace: &str, name: &str) -> anyhow::Result<Html> {
    let limits = site.cluster.within(namespace)?.limits().await?;
    let Some(limit) = limits.iter().find(|limit| limit.metadata.name.as_deref() == Some(name)) else {
        return Ok(html! { #limit data-live { h1 { (name) } p { "There is no such limit in " (namespace) "." } } });
    };
    let status = limit.status.clone().unwrap_or_default();
    Ok(html! {
        #limit data-live {
            h1 { (name) }
            p.dim { (namespace) " · " (summary(limit)) }
            @for hours in limit.spec.closed.iter().flatten() {
                p.dim {
                    "Closed from " (hours.from) " until " (hours.until) " in " (limit.spec.time_zone.as_deref().unwrap_or_default())
                    @if let Some(days) = &hours.days { ", on " (days.join(", ")) }
                }
            }
            section #users {
                h2 { "Who uses it, and who waits" }
                @if status.runs.is_empty() { p.dim { "No run does now." } } @else {
                    table {
                        thead { tr { th { "Run" } th { "Priority" } th { "Running" } th { "Shards waiting" } } }
                        @for run in &status.runs {
                            tr id=(run.name) {
                                th scope="row" { a href=(site.link(Kind::Run, namespace, &run.name)) { (run.name) } }
                                td { (run.priority) }
                                td { (number(run.running)) }
                                td { (number(run.waiting)) }
                            }
                        }
                    }
                }
            }
        }
    })
}

pub fn table(site: &Site, limits: &[&BatchLimit]) -> Html {
    html! {
        table {
            @for limit in limits {
                tr {
                    (super::overview::name(site, Kind::Limit, *limit))
                    td {
                        @if let (Some(most @ 1..), Some(status)) = (limit.spec.max_running, &limit.status) {
                            progress max=(most) value=(status.running) aria-label="In use" {}
                        }
                    }
                    td { (summary(limit)) }
                }
            }
        }
    }
}
