//! The spec of a new run that does some shards of an earlier one again. Pure.

use super::ValidRun;
use crate::api::{BatchRun, BatchRunSpec, Range};
use crate::shards::{IdSet, Split};

/// It has the same split as `original` had, with nothing left to discover, and no hooks: those are about the whole.
pub fn spec(original: &BatchRun, shards: &IdSet) -> Result<BatchRunSpec, String> {
    let valid = ValidRun::new(original).map_err(|error| error.to_string())?;
    let name = &valid.name;
    let status = original.status.clone().unwrap_or_default();
    if valid.work.open_queue.is_some() {
        return Err(format!(
            "an open queue's items are only in ZooKeeper; `batchrun logs {name} --failed` shows those that failed"
        ));
    }
    if matches!(valid.work.split(&status), Split::Stored(_)) || valid.work.list != Default::default() {
        return Err(format!(
            "{name} has a list that is large, has a format or is in batches; find the items with `batchrun results`, and run them with `batchrun run --items`"
        ));
    }
    if valid.work.discover.is_some() && status.discovered_items.is_none() {
        return Err(format!("{name} has not listed its items yet"));
    }
    let all = valid.work.selected(&status);
    let unknown = shards.without(&all);
    if !unknown.is_empty() {
        return Err(format!("{name} has no shard {}, only {}", unknown.abridged(), all.abridged()));
    }

    let mut spec = BatchRunSpec {
        hooks: None,
        reruns: None,
        skips: None,
        suspend: false,
        pause_after: None,
        tolerated_failures: None,
        depends_on: None,
        finish_by: None,
        ..original.spec.clone()
    };
    match valid.work.split(&status) {
        Split::Range { from, until, step } => {
            spec.shards.range = Some(Range { from: Some(from), until: Some(until), discover: None, step: step as i64 })
        }
        Split::Items(items) => spec.shards.items = Some(items),
        _ => {}
    }
    spec.shards.discover = None;
    spec.shards.format = None;
    spec.shards.only = Some(shards.to_string());
    if let Some(job) = &mut spec.elastic_job {
        job.job_name = Some(valid.policy.settings.job_name.clone());
    }
    Ok(spec)
}
