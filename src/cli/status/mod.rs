//! `batchrun status`.

mod night;
mod overview;
mod page;
mod run;
mod schedule;

use jiff::civil::Date;
use kube::api::ListParams;
use serde_json::json;

use super::invocation::Invocation;
use super::output::say;
use crate::api::manifest::Resource;
use crate::cache::{GuardedRun, GuardedSchedule};
use crate::view;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  batchrun status\n  batchrun status rates\n  batchrun status bs/archive -o yaml")]
pub struct StatusOptions {
    /// A run or a schedule. Write bs/NAME if a run has the same name.
    name: Option<String>,
    /// Shows that date's steps, in the order of their dependencies.
    #[arg(long, conflicts_with = "name", value_parser = crate::shards::windows::date)]
    business_date: Option<Date>,
}

pub async fn run(invocation: &Invocation, options: StatusOptions) -> anyhow::Result<()> {
    match options.name {
        Some(name) => show_one(invocation, &name).await,
        None => show_all(invocation, options.business_date).await,
    }
}

async fn show_one(invocation: &Invocation, name: &str) -> anyhow::Result<()> {
    let cluster = &invocation.cluster;
    let resource = cluster.find(name).await?;
    if let Some(format) = invocation.output {
        return format.print(&resource);
    }
    let page = match resource {
        Resource::Run(run) => run::page(invocation, &run, terminal_columns().unwrap_or(80)),
        Resource::Schedule(resource) => {
            let runs = cluster.runs_of(&resource).await?;
            let checked = cluster.checked_schedule(&resource).await?.ok();
            schedule::page(invocation, &resource, checked.as_ref(), &runs)
        }
    };
    say(page.0)
}

fn terminal_columns() -> Option<usize> {
    match console::Term::stdout().size_checked() {
        Some((_, columns)) => Some(columns.into()),
        None => std::env::var("COLUMNS").ok()?.parse().ok(),
    }
}

/// Objects that cannot be parsed are left out.
async fn show_all(invocation: &Invocation, date: Option<Date>) -> anyhow::Result<()> {
    let cluster = &invocation.cluster;
    let all = ListParams::default();
    let runs = cluster.api::<GuardedRun>();
    let schedules = cluster.api::<GuardedSchedule>();
    let (runs, schedules) = tokio::try_join!(cluster.ask(runs.list(&all)), cluster.ask(schedules.list(&all)))?;
    let runs: Vec<_> = runs.into_iter().filter_map(|run| run.0.ok()).collect();
    let schedules: Vec<_> = schedules.into_iter().filter_map(|schedule| schedule.0.ok()).collect();
    if let Some(date) = date {
        let steps = view::night::steps(date, &Vec::from_iter(&schedules), &Vec::from_iter(&runs));
        return match invocation.output {
            Some(format) => format.print(&json!({"businessDate": date, "steps": steps})),
            None => say(night::page(invocation, date, &steps).0),
        };
    }
    let limits = cluster.limits().await?;
    match invocation.output {
        Some(format) => format.print(&json!({"runs": runs, "schedules": schedules, "limits": limits})),
        None => say(overview::page(invocation, runs, &schedules, &limits).0),
    }
}
