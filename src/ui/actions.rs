//! Rerun, skip, redo, suspend and resume: first what the edit would do, and then, if asked, the edit itself.
//!
//! The page's address holds the whole edit, with its id. So Back, Reload or a second click cannot make it twice, and
//! what is applied is what was shown.

use std::sync::Arc;

use axum::Form;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use kube::ResourceExt;
use maud::{Html, html};
use serde::{Deserialize, Serialize};

use super::frame::notices;
use super::run::pieces;
use super::site::Site;
use crate::api::manifest::Resource;
use crate::api::{BatchRun, Kind, Redo, Rerun, ScheduleRerun, Skip};
use crate::clock;
use crate::run::schedule_link::ScheduleLink;
use crate::schedule::downstream_of;
use crate::shards::IdSet;
use crate::text::count;
use crate::view::edit::{Change, Edit, REQUEST_LIFE, default_id};
use crate::view::run::RunView;

/// A skip of more scattered shards than this many characters hold must say `failed`.
const LONGEST_IDS: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
enum FormAction {
    Rerun,
    Skip,
    Redo,
    Suspend,
    Resume,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Fields {
    action: FormAction,
    /// Absent only when the page is first opened.
    id: Option<String>,
    #[serde(default)]
    shards: String,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    date: String,
    #[serde(default)]
    downstream: bool,
    #[serde(default)]
    expires: String,
    /// Why the cluster refused the edit.
    refusal: Option<String>,
}

/// The run or schedule that the path names.
#[derive(Deserialize)]
pub struct EditPath {
    /// `br` or `bs`.
    kind: String,
    namespace: String,
    name: String,
}

impl EditPath {
    fn target(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }

    fn link(&self, site: &Site) -> String {
        site.link(if self.kind == "bs" { Kind::Schedule } else { Kind::Run }, &self.namespace, &self.name)
    }

    fn redirect(&self, site: &Site, fields: &Fields) -> Response {
        let query = serde_urlencoded::to_string(fields).expect("the fields are plain");
        Redirect::to(&format!("{}/edit?{query}", self.link(site))).into_response()
    }
}

impl Fields {
    fn edit(&self) -> anyhow::Result<Edit> {
        let id = self.id.as_deref().unwrap_or_default().trim().to_owned();
        let shards = self.shards.trim().to_owned();
        let reason = Some(self.reason.trim().to_owned()).filter(|reason| !reason.is_empty());
        anyhow::ensure!(!id.is_empty(), "give it an ID");
        anyhow::ensure!(!(self.names_shards() && shards.is_empty()), "name the shards, such as 17, 40-42");
        Ok(match self.action {
            FormAction::Rerun => {
                let rerun = Rerun { id, shards: (shards != "failed").then_some(shards), by: None };
                Edit::Rerun(ScheduleRerun { rerun, business_date: None, run: None, params: None })
            }
            FormAction::Skip => Edit::Skip(Skip { id, shards, reason, by: None }),
            FormAction::Redo => Edit::Redo(Redo {
                id,
                business_date: self.date.clone(),
                downstream: self.downstream.then_some(true),
                reason,
                expires_at: self.expires.clone(),
                by: None,
            }),
            FormAction::Suspend | FormAction::Resume => Edit::Suspend(self.action == FormAction::Suspend),
        })
    }

    fn names_shards(&self) -> bool {
        matches!(self.action, FormAction::Rerun | FormAction::Skip)
    }
}

pub async fn preview(
    State(site): State<Arc<Site>>,
    Path(path): Path<EditPath>,
    Query(fields): Query<Fields>,
) -> Response {
    if fields.id.is_some() {
        return site.page(&path.name, content(&site, &path, &fields).await);
    }
    match first_fields(&site, &path, fields).await {
        Ok(fields) => path.redirect(&site, &fields),
        Err(error) => site.page(&path.name, Err(error)),
    }
}

async fn first_fields(site: &Site, path: &EditPath, mut fields: Fields) -> anyhow::Result<Fields> {
    let now = clock::wall();
    fields.id = Some(default_id(&fields.action.to_string().to_lowercase(), now));
    fields.expires = clock::api_time(now + REQUEST_LIFE).0.to_string();
    if fields.names_shards() && fields.shards.is_empty() {
        fields.shards = "failed".into();
    }
    if fields.action == FormAction::Skip && fields.shards == "failed" {
        // By ID, so that a shard which fails after the preview is not given up with the others.
        let run = site.cluster.within(&path.namespace)?.run(&path.target()).await?;
        let failed = run.status.unwrap_or_default().failed_shards.to_string();
        if failed.len() <= LONGEST_IDS {
            fields.shards = failed.replace(',', ", ");
        }
    }
    Ok(fields)
}

pub async fn apply(State(site): State<Arc<Site>>, Path(path): Path<EditPath>, Form(fields): Form<Fields>) -> Response {
    let refusal = edit(&site, &path, &fields, false).await.err().map(|error| error.to_string());
    path.redirect(&site, &Fields { refusal, ..fields })
}

async fn edit(site: &Site, path: &EditPath, fields: &Fields, is_dry_run: bool) -> anyhow::Result<(Resource, Change)> {
    site.cluster.within(&path.namespace)?.edit(&path.target(), &fields.edit()?, is_dry_run).await
}

async fn content(site: &Site, path: &EditPath, fields: &Fields) -> anyhow::Result<Html> {
    let link = path.link(site);
    let outcome = edit(site, path, fields, true).await;
    let is_applied = outcome.as_ref().is_ok_and(|(_, change)| change.patch.is_none());
    let refusal = outcome.as_ref().err().map(ToString::to_string).or(fields.refusal.clone());
    Ok(html! {
        h1 { (fields.action) " " a href=(link) { (path.name) } }
        @if !is_applied && (fields.names_shards() || fields.action == FormAction::Redo) { (form(fields)) }
        #preview {
            @if is_applied {
                p.notice.good role="status" { strong { "Applied" } " " a #back href=(link) { "Back to " (path.name) } }
            } @else if let Some(refusal) = &refusal {
                (notices(&[("Not applied", refusal)]))
            }
            @if let Ok((target, change)) = &outcome {
                @if !is_applied {
                    section { (effect(site, target, fields)) (confirmation(&link, fields)) }
                }
                section {
                    h2 { @if is_applied { "To have Git agree, commit these lines" } @else { "Or commit these lines" } }
                    pre #lines tabindex="0" { (change.lines) }
                }
            }
        }
    })
}

/// Sending it only shows the preview.
fn form(fields: &Fields) -> Html {
    html! {
        section {
            form #fields {
                input type="hidden" name="action" value=(fields.action.to_string().to_lowercase());
                input type="hidden" name="date" value=(fields.date);
                input type="hidden" name="expires" value=(fields.expires);
                label { "ID, such as a ticket's" input name="id" value=[&fields.id] maxlength="63" required; }
                @if fields.names_shards() {
                    label { "Shards: IDs such as 17, 40-42, or failed" input #shards name="shards" value=(fields.shards) required; }
                }
                @if fields.action != FormAction::Rerun {
                    label { "Reason" input name="reason" value=(fields.reason) maxlength="200"; }
                }
                @if fields.action == FormAction::Redo {
                    label.check {
                        input #downstream type="checkbox" name="downstream" value="true" checked[fields.downstream];
                        "Also redo the steps that depend on it"
                    }
                }
                button { "Preview" }
            }
        }
    }
}

fn confirmation(link: &str, fields: &Fields) -> Html {
    let query = serde_urlencoded::to_string(Fields { refusal: None, ..fields.clone() }).expect("the fields are plain");
    let pairs: Vec<(String, String)> = serde_urlencoded::from_str(&query).expect("it was just encoded");
    html! {
        form.actions method="post" action={ (link) "/edit" } {
            @for (name, value) in pairs { input type="hidden" name=(name) value=(value); }
            button #apply.primary { (fields.action) " now" }
            a href=(link) { "Cancel" }
        }
    }
}

/// What the edit would do, in words.
fn effect(site: &Site, target: &Resource, fields: &Fields) -> Html {
    match (fields.action, target) {
        (FormAction::Rerun | FormAction::Skip, Resource::Run(run)) => effect_on_shards(site, run, fields),
        (FormAction::Redo, _) => effect_of_redo(site, target, fields),
        (FormAction::Suspend, Resource::Run(_)) => html! { p { "Running shards finish, and no other starts." } },
        (FormAction::Suspend, _) => html! { p { "It makes no run until it is resumed." } },
        (FormAction::Resume, Resource::Run(_)) => html! { p { "Its other shards start." } },
        (FormAction::Resume, _) => {
            html! { p { "It fires again. Its missedPolicy says what becomes of the firings that it has missed." } }
        }
        (FormAction::Rerun | FormAction::Skip, _) => html! {},
    }
}

fn effect_on_shards(site: &Site, run: &BatchRun, fields: &Fields) -> Html {
    let view = RunView::new(run);
    let named = fields.shards.trim().parse::<IdSet>().unwrap_or(view.status.failed_shards.clone());
    let is_skip = fields.action == FormAction::Skip;
    let shards = named.intersection(&if is_skip { view.skippable() } else { view.status.failed_shards.clone() });
    let link = site.link(Kind::Run, &run.namespace().unwrap_or_default(), &run.name_any());
    html! {
        @if is_skip {
            p { "This gives up on " strong { (count(shards.len(), "shard")) } ". It is final: a skipped shard never runs." }
        } @else {
            p {
                "This runs " strong { (count(shards.len(), "failed shard")) } " again"
                @if view.status.is_finished() { ", and then whatever else is left" }
                @if ScheduleLink::of(run).schedule.is_some() { ", with its schedule's current template" }
                "."
            }
        }
        (pieces(&link, &view, &shards))
    }
}

fn effect_of_redo(site: &Site, target: &Resource, fields: &Fields) -> Html {
    let Resource::Schedule(schedule) = target else { return html! {} };
    let cached = site.caches().schedules.state_filter(|other| other.namespace() == schedule.namespace());
    let neighbours: Vec<_> = cached.iter().flat_map(|other| &other.0).collect();
    let downstream = downstream_of(&schedule.name_any(), &neighbours).join(", ");
    html! {
        p { "This does " (fields.date) " again, as a new run from the current template." }
        @if fields.downstream && !downstream.is_empty() {
            p { "These follow, each after its own dependencies: " (downstream) "." }
        } @else if !downstream.is_empty() {
            p { "These depend on it, and keep what they have: " (downstream) "." }
        }
    }
}
