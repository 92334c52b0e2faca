//! The form that makes a run of a schedule by hand.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use kube::ResourceExt;
use maud::{Html, html};
use serde::{Deserialize, Serialize};

use super::frame::notices;
use super::site::Site;
use crate::api::Kind;
use crate::clock;
use crate::schedule::Trigger;
use crate::shards::windows;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    date: String,
    firing: String,
    /// `KEY=VALUE`, one a line. Absent when the page is first opened.
    params: Option<String>,
    refusal: Option<String>,
}

impl Fields {
    fn trigger(&self) -> anyhow::Result<Trigger> {
        let given = |text: &'_ str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        let mut params = BTreeMap::new();
        for line in self.params.iter().flat_map(|text| text.lines()).filter(|line| !line.trim().is_empty()) {
            let (key, value) = line.split_once('=').with_context(|| format!("write {line:?} as KEY=VALUE"))?;
            // The form offers each required key, and one that is left blank has not been given.
            if !value.is_empty() {
                params.insert(key.trim().into(), value.into());
            }
        }
        Ok(Trigger {
            business_date: given(&self.date)
                .map(|date| windows::date(&date))
                .transpose()
                .map_err(anyhow::Error::msg)?,
            scheduled_time: given(&self.firing)
                .map(|time| clock::parse_time(&time))
                .transpose()
                .map_err(anyhow::Error::msg)?,
            params,
        })
    }
}

pub async fn form(
    State(site): State<Arc<Site>>,
    Path((namespace, name)): Path<(String, String)>,
    Query(fields): Query<Fields>,
) -> Response {
    site.page(&name, content(&site, &namespace, &name, fields).await)
}

pub async fn apply(
    State(site): State<Arc<Site>>,
    Path((namespace, name)): Path<(String, String)>,
    Form(fields): Form<Fields>,
) -> Response {
    let created = async { site.cluster.within(&namespace)?.trigger(&name, &fields.trigger()?, false).await };
    let next = match created.await {
        Ok((_, run)) => site.link(Kind::Run, &namespace, &run.name_any()),
        Err(error) => {
            let query = serde_urlencoded::to_string(Fields { refusal: Some(error.to_string()), ..fields })
                .expect("the fields are plain");
            format!("{}/trigger?{query}", site.link(Kind::Schedule, &namespace, &name))
        }
    };
    Redirect::to(&next).into_response()
}

async fn content(site: &Site, namespace: &str, name: &str, fields: Fields) -> anyhow::Result<Html> {
    let cluster = site.cluster.within(namespace)?;
    let resource = cluster.schedule(name).await?;
    let schedule = cluster.checked_schedule(&resource).await??;
    let link = site.link(Kind::Schedule, namespace, name);
    let required: String = resource.spec.required_params.iter().flatten().map(|key| format!("{key}=\n")).collect();
    let params = fields.params.clone().unwrap_or(required);
    let status = resource.status.clone().unwrap_or_default();
    let run = fields.trigger().and_then(|it| it.run(&schedule, &status, clock::wall()).map_err(anyhow::Error::msg));
    Ok(html! {
        h1 { "Trigger " a href=(link) { (name) } }
        section {
            form #fields {
                label { "Business date; today's if blank" input type="date" name="date" value=(fields.date); }
                @if schedule.timetable.fires_several_times_a_date() {
                    label { "The firing to stand in for, if any" input name="firing" value=(fields.firing) placeholder="2027-01-04T13:00:00Z"; }
                }
                label { "Params, one KEY=VALUE a line" textarea #params name="params" rows="4" { (params) } }
                button { "Preview" }
            }
        }
        #preview {
            @if let Some(refusal) = &fields.refusal { (notices(&[("Not created", refusal)])) }
            @match &run {
                Err(error) => (notices(&[("Not yet", error.to_string().split("; give it with").next().unwrap_or_default())])),
                Ok(run) => section {
                    @let date = run.spec.business_date.as_deref().unwrap_or_default();
                    p { "This makes a run for " strong { (date) } "." }
                    table {
                        @for (key, value) in run.spec.params.iter().flatten() { tr { th scope="row" { (key) } td { code { (value) } } } }
                    }
                    form.actions method="post" {
                        input type="hidden" name="date" value=(date);
                        input type="hidden" name="firing" value=(fields.firing);
                        input type="hidden" name="params" value=(params);
                        button #apply.primary { "Trigger now" }
                        a href=(link) { "Cancel" }
                    }
                },
            }
        }
    })
}
