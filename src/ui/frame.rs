//! What the pages have in common. `html!` escapes all text.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{DOCTYPE, Html, html};

use super::site::Site;
use crate::api::Status;
use crate::clock::{self, Millis};
use crate::view::inert;

const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 9 9'%3E\
    %3Cpath fill='%232a9d6b' d='M0 0h4v4H0zM5 0h4v4H5zM0 5h4v4H0z'/%3E%3Cpath fill='%23d1453b' d='M5 5h4v4H5z'/%3E%3C/svg%3E";

impl Site {
    /// A whole page around `content`. `live.js` keeps an element with the attribute `data-live` up to date.
    pub fn page(&self, title: &str, content: anyhow::Result<Html>) -> Response {
        let status = if content.is_ok() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
        let content = content.unwrap_or_else(|error| {
            html! { #error data-live { h1 { (title) } (notices(&[("Error", &error.to_string())])) } }
        });
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · batchrun" }
                    link rel="icon" href=(ICON);
                    link rel="stylesheet" href={ (self.base) "style.css" };
                    script src={ (self.base) "live.js" } type="module" {}
                }
                body {
                    header {
                        a.brand href=(self.base) { img src=(ICON) alt=""; "batchrun" }
                        span.dim { @if self.all_namespaces { "all namespaces" } @else { (self.cluster.namespace) } }
                        span #stale role="status" {}
                    }
                    main { (content) }
                }
            }
        };
        (status, axum::response::Html(page.into_string())).into_response()
    }
}

/// A state's name, with a sign of its own so that colour is not all that tells it.
pub fn badge(state: impl ToString) -> Html {
    let name = state.to_string();
    html! { span class={ "badge " (class_of(&name)) } { (name) } }
}

pub fn notices(warnings: &[(&str, &str)]) -> Html {
    html! { @for (title, message) in warnings { p.notice { strong { (inert(title)) } " " (inert(message)) } } }
}

pub fn bar(status: &Status) -> Html {
    html! { progress max=(status.shards.total.max(1)) value=(status.shards.completed) aria-label="Completed shards" {} }
}

/// A button that leads to the page that shows an edit before it is made.
pub fn button(link: &str, action: &str, label: &str, fields: &[(&str, &str)]) -> Html {
    html! {
        form action={ (link) "/edit" } {
            @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
            button name="action" value=(action) { (label) }
        }
    }
}

/// The button that suspends, or the one that resumes.
pub fn suspension(link: &str, is_suspended: bool) -> Html {
    if is_suspended { button(link, "resume", "Resume…", &[]) } else { button(link, "suspend", "Suspend…", &[]) }
}

pub fn class_of(state: &str) -> String {
    state.to_lowercase().replace(' ', "-")
}

/// It opens at its end, where a failure's cause is.
pub fn output(id: &str, text: &str) -> Html {
    html! { .output id=(id) tabindex="0" { pre { (crate::view::printed(text)) } } }
}

pub fn time(at: Millis) -> Html {
    html! { time { (clock::timestamp(at).strftime("%F %T UTC")) } }
}
