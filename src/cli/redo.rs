//! `batchrun redo`.

use jiff::civil::Date;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use kube::api::PostParams;

use super::edit::{self, EditTarget};
use super::invocation::Invocation;
use super::output::{Format, say};
use crate::api::names::{REDO_ANNOTATION, UPSTREAM_TOTALS_ANNOTATION};
use crate::api::{BatchRun, Redo};
use crate::client::FIELD_MANAGER;
use crate::clock::{self, Millis};
use crate::run::repeat;
use crate::shards::IdSet;
use crate::text;
use crate::view::edit::{Edit, REQUEST_LIFE, default_id};

/// What is left of a name's 63 characters for that of the first run.
const NAME_KEPT: usize = 51;

#[derive(clap::Args)]
#[command(
after_help = "Examples:\n  batchrun redo accrue-interest --business-date 2027-01-04 --downstream --reason 'wrong rate'\n  \
                  batchrun redo rates --shards 17,42",
group = clap::ArgGroup::new("what").required(true)
)]
pub struct RedoOptions {
    #[command(flatten)]
    target: EditTarget,
    /// For a schedule: the date to run again, with the current template.
    #[arg(long, group = "what", value_parser = crate::shards::windows::date)]
    business_date: Option<Date>,
    /// Also redoes the date in every schedule that depends on this one, in order.
    #[arg(long, conflicts_with = "shards")]
    downstream: bool,
    /// For a run: the IDs to run again, such as 17,40-42. They become a new run, with no hooks.
    #[arg(long, group = "what")]
    shards: Option<IdSet>,
    /// Why, for the record.
    #[arg(long)]
    reason: Option<String>,
    /// An RFC 3339 time after which it starts no run. In 30 days by default.
    #[arg(long, conflicts_with = "shards", value_parser = clock::parse_time)]
    expires_at: Option<Millis>,
    /// A name for the record, such as a ticket's. The same one is acted on once.
    #[arg(long)]
    id: Option<String>,
}

pub async fn run(invocation: &Invocation, options: RedoOptions) -> anyhow::Result<()> {
    let now = clock::wall();
    let id = options.id.clone().unwrap_or_else(|| default_id("redo", now));
    let Some(date) = options.business_date else { return redo_shards(invocation, &options, &id).await };
    let redo = Redo {
        id,
        business_date: date.to_string(),
        downstream: options.downstream.then_some(true),
        reason: options.reason,
        expires_at: clock::api_time(options.expires_at.unwrap_or(now + REQUEST_LIFE)).0.to_string(),
        by: None,
    };
    edit::apply(invocation, &options.target, &Edit::Redo(redo)).await
}

async fn redo_shards(invocation: &Invocation, options: &RedoOptions, id: &str) -> anyhow::Result<()> {
    let cluster = &invocation.cluster;
    let original = cluster.run(&options.target.name).await?;
    let shards = options.shards.clone().unwrap_or_default();
    let spec = repeat::spec(&original, &shards).map_err(anyhow::Error::msg)?;
    let status = original.status.clone().unwrap_or_default();
    let first = original.name_any();
    // Two runs would otherwise work on one shard at once.
    let unfinished = shards.without(&status.completed_shards);
    anyhow::ensure!(
        unfinished.is_empty(),
        "{first} has not completed {}; for a failed shard, use batchrun rerun",
        unfinished.abridged()
    );

    let reason = options.reason.as_ref().map_or_default(|reason| format!(": {reason}"));
    let by = cluster.user_name().await?.map_or_default(|user| format!(" by {user}"));
    let mut annotations = original.annotations().clone();
    annotations.retain(|key, _| key == UPSTREAM_TOTALS_ANNOTATION);
    annotations.insert(REDO_ANNOTATION.into(), format!("redo {id} of {first}{by}{reason}"));
    let stem = first[..first.len().min(NAME_KEPT)].trim_end_matches(['-', '.']);
    let name = format!("{stem}-redo-{}", text::digest(format!("{first} {id}"), 3));
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        namespace: original.namespace(),
        annotations: Some(annotations),
        ..ObjectMeta::default()
    };
    let run = BatchRun { metadata, spec, status: None };
    if options.target.dry_run {
        return invocation.output.unwrap_or(Format::Yaml).print(&run);
    }

    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
    let created = cluster.ask(cluster.api::<BatchRun>().create(&params, &run)).await?;
    match invocation.output {
        Some(format) => format.print(&created),
        None => say(format!("{name} is created. Next: {}\n", invocation.command(&format!("wait {name}")))),
    }
}
