//! `batchrun trigger`.

use jiff::civil::Date;
use kube::ResourceExt;
use std::process::ExitCode;

use super::invocation::Invocation;
use super::output::Format;
use super::output::say;
use crate::api::names::STANDS_IN_ANNOTATION;
use crate::clock::{self, Millis};
use crate::schedule::Trigger;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  batchrun trigger export --param customer=4711 --wait\n  \
                        batchrun trigger statements --business-date 2027-01-04\n  \
    batchrun trigger hourly-feed --scheduled-time 2027-01-04T13:00:00+08:00")]
pub struct TriggerOptions {
    schedule: String,
    /// That of a firing now by default.
    #[arg(long, value_parser = crate::shards::windows::date)]
    business_date: Option<Date>,
    /// The firing that the run stands in for, as an RFC 3339 time. It is needed where a date has several.
    #[arg(long, value_parser = clock::parse_time)]
    scheduled_time: Option<Millis>,
    /// Sets one of the run's params, as KEY=VALUE; may be repeated.
    #[arg(long = "param", value_parser = super::edit::key_and_value)]
    params: Vec<(String, String)>,
    /// Waits until the run has ended, and exits with 1 if it has failed.
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Creates nothing, and prints the run instead.
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(invocation: &Invocation, options: TriggerOptions) -> anyhow::Result<ExitCode> {
    let cluster = &invocation.cluster;
    let name = options.schedule.rsplit('/').next().unwrap_or_default();
    let TriggerOptions { business_date, scheduled_time, dry_run, .. } = options;
    let trigger = Trigger { business_date, scheduled_time, params: options.params.into_iter().collect() };
    let (schedule, run) = cluster.trigger(name, &trigger, dry_run).await?;
    let stands_in = run.annotations().contains_key(STANDS_IN_ANNOTATION);
    if !stands_in && schedule.timetable.fires_several_times_a_date() {
        eprintln!("The run stands in for none of the date's firings. To mend one, name it with --scheduled-time.");
    }
    let name = run.name_any();
    if options.wait {
        return super::wait::until_ended(invocation, run, None).await;
    }
    match invocation.output.or(dry_run.then_some(Format::Yaml)) {
        Some(format) => format.print(&run)?,
        None => {
            let date = run.spec.business_date.unwrap_or_default();
            say(format!("{name} is created, for {date}. Next: {}\n", invocation.command(&format!("wait {name}"))))?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
