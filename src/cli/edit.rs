//! `batchrun rerun`, `skip`, `suspend`, `resume`, `close` and `backfill`.

use jiff::civil::Date;

use super::invocation::Invocation;
use super::output::say;
use crate::api::manifest::Resource;
use crate::api::{Backfill, Rerun, ScheduleRerun, Skip};
use crate::clock::{self, Millis};
use crate::schedule::Bound;
use crate::shards::windows::date;
use crate::view::edit::REQUEST_LIFE;
use crate::view::edit::{Edit, default_id};

#[derive(clap::Args)]
pub struct EditTarget {
    /// A run or a schedule. Write bs/NAME if a run has the same name.
    pub name: String,
    /// Changes nothing, and prints the lines to commit instead.
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(clap::Subcommand)]
pub enum EditVerb {
    /// Runs a run's failed shards again. Given a schedule, it also brings the current runTemplate along.
    #[command(
        after_help = "Examples:\n  batchrun rerun rates\n  batchrun rerun rates --shards 17,42 --id ticket-4711 --dry-run\n  \
        batchrun rerun accrue-interest --business-date 2027-01-04"
    )]
    Rerun {
        #[command(flatten)]
        target: EditTarget,
        /// IDs such as 17,40-42. All failed shards by default.
        #[arg(long)]
        shards: Option<String>,
        /// Finds a schedule's run. Its latest failure by default.
        #[arg(long, value_parser = date)]
        business_date: Option<Date>,
        /// Changes one of the run's params, as KEY=VALUE; may be repeated. It keeps the others.
        #[arg(long = "param", value_parser = key_and_value)]
        params: Vec<(String, String)>,
        /// A name for the record, such as a ticket's.
        #[arg(long)]
        id: Option<String>,
    },
    /// Gives up on failed or pending shards, on the record, so that the run can succeed.
    #[command(after_help = "Example:\n  batchrun skip rates --shards 17 --reason 'the branch closed in December'")]
    Skip {
        #[command(flatten)]
        target: EditTarget,
        /// IDs such as 17,40-42, or `failed`.
        #[arg(long)]
        shards: String,
        /// Why, for the record.
        #[arg(long)]
        reason: Option<String>,
        /// A name for the record, such as a ticket's.
        #[arg(long)]
        id: Option<String>,
    },
    /// Lets running shards finish and starts no other, or stops a schedule from firing.
    #[command(after_help = "Example:\n  batchrun suspend rates")]
    Suspend(EditTarget),
    /// Undoes suspend, or lets a run go on past its pauseAfter.
    #[command(after_help = "Example:\n  batchrun resume rates")]
    Resume(EditTarget),
    /// Makes an open queue take no more items, so that it ends when it has drained.
    #[command(after_help = "Example:\n  batchrun close thumbnails && batchrun wait thumbnails")]
    Close(EditTarget),
    /// Runs a schedule's past firings that have not succeeded, in order.
    #[command(
        after_help = "Example, for all of November:\n  batchrun backfill archive --from 2026-11-01 --until 2026-12-01"
    )]
    Backfill {
        #[command(flatten)]
        target: EditTarget,
        /// The first business date, or an RFC 3339 time.
        #[arg(long, value_parser = date_or_time)]
        from: String,
        /// The day after the last, or a time.
        #[arg(long, value_parser = date_or_time)]
        until: String,
        /// An RFC 3339 time after which it starts no run. In 30 days by default.
        #[arg(long, value_parser = clock::parse_time)]
        expires_at: Option<Millis>,
        /// A name for the record, such as a ticket's.
        #[arg(long)]
        id: Option<String>,
    },
}

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write KEY=VALUE")
}

fn date_or_time(text: &str) -> Result<String, String> {
    Bound::parse(text).map(|_| text.into())
}

/// The edit that the verb asks for, and what to make it to.
fn requested_edit(verb: EditVerb, now: Millis) -> (EditTarget, Edit) {
    let named = |id: Option<String>, verb| id.unwrap_or_else(|| default_id(verb, now));
    match verb {
        EditVerb::Rerun { target, shards, business_date, params, id } => {
            let rerun = Rerun { id: named(id, "rerun"), shards, by: None };
            let business_date = business_date.map(|date| date.to_string());
            let params = (!params.is_empty()).then(|| params.into_iter().collect());
            (target, Edit::Rerun(ScheduleRerun { rerun, business_date, run: None, params }))
        }
        EditVerb::Skip { target, shards, reason, id } => {
            (target, Edit::Skip(Skip { id: named(id, "skip"), shards, reason, by: None }))
        }
        EditVerb::Suspend(target) => (target, Edit::Suspend(true)),
        EditVerb::Resume(target) => (target, Edit::Suspend(false)),
        EditVerb::Close(target) => (target, Edit::Close),
        EditVerb::Backfill { target, from, until, expires_at, id } => {
            let expires_at = clock::api_time(expires_at.unwrap_or(now + REQUEST_LIFE)).0.to_string();
            let backfill = Backfill { id: named(id, "backfill"), from, until, expires_at };
            (target, Edit::Backfill(backfill))
        }
    }
}

/// The words that follow the target's name once the edit is made.
fn confirmation(edit: &Edit) -> &'static str {
    match edit {
        Edit::Rerun(_) => "has the rerun",
        Edit::Skip(_) => "has the skip",
        Edit::Suspend(true) => "is suspended",
        Edit::Suspend(false) => "is resumed",
        Edit::Close => "is closed",
        Edit::Backfill(_) => "has the backfill",
        Edit::Redo(_) => "has the redo",
    }
}

pub async fn run(invocation: &Invocation, verb: EditVerb) -> anyhow::Result<()> {
    let (target, edit) = requested_edit(verb, clock::wall());
    apply(invocation, &target, &edit).await
}

pub async fn apply(invocation: &Invocation, target: &EditTarget, edit: &Edit) -> anyhow::Result<()> {
    let (resource, change) = invocation.cluster.edit(&target.name, edit, target.dry_run).await?;
    if target.dry_run {
        return say(change.lines);
    }
    if let Some(format) = invocation.output {
        return format.print(&resource);
    }
    let name = resource.name();
    let next = match &resource {
        Resource::Run(run) if run.spec.suspend => format!("status {name}"),
        Resource::Run(_) => format!("wait {name}"),
        Resource::Schedule(_) => match edit {
            Edit::Redo(redo) => format!("status --business-date {}", redo.business_date),
            _ => format!("status bs/{name}"),
        },
    };
    let already = if change.patch.is_none() { " already" } else { "" };
    say(format!("{name} {}{already}. Next: {}\n", confirmation(edit), invocation.command(&next)))
}
