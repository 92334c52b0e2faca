//! A schedule's page.

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use jiff::ToSpan;
use jiff::civil::Date;
use kube::ResourceExt;
use maud::{Html, html};
use serde::Deserialize;

use super::frame::{badge, button, notices, suspension};
use super::overview::run_table;
use super::site::Site;
use crate::api::Kind;
use crate::clock;
use crate::text::length;
use crate::view::schedule::{DateOutcome, ScheduleView, rule, warnings};

const RUNS_LISTED: usize = 50;

#[derive(Deserialize)]
pub struct Paging {
    /// Months from now.
    #[serde(default)]
    shift: i8,
}

pub async fn page(
    State(site): State<Arc<Site>>,
    Path((namespace, name)): Path<(String, String)>,
    Query(paging): Query<Paging>,
) -> Response {
    site.page(&name, content(&site, &namespace, &name, paging.shift).await)
}

async fn content(site: &Site, namespace: &str, name: &str, shift: i8) -> anyhow::Result<Html> {
    let cluster = site.cluster.within(namespace)?;
    let resource = cluster.schedule(name).await?;
    let status = resource.status.clone().unwrap_or_default();
    let link = site.link(Kind::Schedule, namespace, name);
    let now = clock::wall();
    let checked = cluster.checked_schedule(&resource).await?.ok();
    let cached_runs = site.caches().runs.state_filter(|run| run.namespace() == resource.namespace());
    let runs = cached_runs.iter().flat_map(|run| &run.0);
    let view = checked.as_ref().map(|schedule| ScheduleView::new(schedule, &status, runs, now));
    let page_button =
        |by: i8, label| html! { form { button id=(label) name="shift" value=(shift.saturating_add(by)) { (label) } } };
    Ok(html! {
        #schedule data-live {
            .title {
                h1 { (name) @if resource.spec.suspend { " " (badge(crate::api::Phase::Suspended)) } }
                .actions {
                    @if let Some(failure) = &status.last_failure {
                        // By the run's own address, so that a later failure does not take its place.
                        @let run = site.link(Kind::Run, namespace, &failure.run);
                        (button(&run, "rerun", &format!("Rerun {}…", failure.business_date), &[]))
                    }
                    form #trigger action={ (link) "/trigger" } { button { "Trigger…" } }
                    (suspension(&link, resource.spec.suspend))
                }
            }
            p.dim { (namespace) " · " code { (rule(&resource.spec.timing)) }
                @for needed in resource.spec.depends_on.iter().flatten() {
                    " · after " a id=(needed.schedule) href=(site.link(Kind::Schedule, namespace, &needed.schedule)) {
                        (needed.schedule)
                    }
                }
            }
            (notices(&warnings(&status)))
            @if let Some(view) = &view {
                @let timetable = &view.schedule.timetable;
                @let today = timetable.business_date_at(now);
                section #dates {
                    .title {
                        h2 { "Business dates" } .actions { (page_button(-3, "Earlier")) (page_button(3, "Later")) }
                    }
                    .months { @for offset in -1..=1 {
                        @let first = today.first_of_month().saturating_add((i64::from(shift) + offset).months());
                        (month(site, namespace, view, first, today))
                    } }
                    p.legend { @for outcome in DateOutcome::ALL { (badge(outcome)) } }
                }
                section #firings {
                    h2 { "Next firings" }
                    @if resource.spec.suspend { p.dim { "None, until it is resumed." } } @else if timetable.is_template() { p.dim { "None: it is a template." } }
                    table { @for firing in view.next_firings(5) {
                        tr {
                            th scope="row" { (timetable.show(firing.time)) }
                            td { "for " (firing.business_date.strftime("%a %F")) }
                            td { "in " (length(firing.time - now)) }
                        }
                    } }
                }
                section #runs {
                    h2 {
                        "Runs"
                        @if view.runs.len() > RUNS_LISTED {
                            " " small.dim { "the latest " (RUNS_LISTED) " of " (view.runs.len()) }
                        }
                    }
                    (run_table(site, view.runs.iter().take(RUNS_LISTED).map(|child| child.run), now))
                    p { a href={ (link) "/stored" } { "All runs in the store" } }
                }
            }
        }
    })
}

fn month(site: &Site, namespace: &str, view: &ScheduleView, first: Date, today: Date) -> Html {
    let dates = || first.series(1.day()).take(first.days_in_month() as usize);
    let outcomes = view.calendar(dates());
    let blanks = std::iter::repeat_n(None, first.weekday().to_monday_zero_offset() as usize);
    let cells: Vec<_> = blanks.chain(dates().map(Some)).collect();
    html! {
        table.month {
            caption { (first.strftime("%B %Y")) }
            thead { tr { @for day in ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"] { th { (day) } } } }
            @for week in cells.chunks(7) {
                tr { @for date in week {
                    td aria-current=[(*date == Some(today)).then_some("date")] { @if let Some(date) = date {
                        @match outcomes.get(date) {
                            Some((outcome, run)) => {
                                @let name = outcome.to_string();
                                @let has_night = !matches!(outcome, DateOutcome::Scheduled | DateOutcome::Holiday);
                                        @let night = has_night.then(|| site.night_link(namespace, &date.to_string()));
                                        @let link = run.map(|run| site.link(Kind::Run, namespace, run)).or(night);
                                a id=(date) class={ "badge " (name.to_lowercase()) } href=[link] title=(name)
                                    aria-label={ (date) ": " (name) } {
                                    (date.day())
                                }
                            }
                            None => span.dim { (date.day()) },
                        }
                    } }
                } }
            }
        }
    }
}
