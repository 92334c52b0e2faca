//! Taking results and requests into status.

use crate::api::{Failure, HookOutcome, Stage, Status, Totals};
use crate::clock;
use crate::queue::Results;
use crate::queue::data::{Batch, HandledRequest, RequestKind};
use crate::queue::items::ItemState;
use crate::shards::Items;
use crate::shards::listing;
use crate::shards::listing::StoredList;

/// `batch` must be the one after `status.queue.folded`.
pub fn batch(status: &mut Status, batch: &Batch) {
    results(status, &batch.results);
    batch.requests.iter().for_each(|handled| request(status, handled));
    status.queue.folded = batch.number;
    if batch.last {
        status.queue.tree = None;
    }
}

pub fn results(status: &mut Status, results: &Results) {
    if let Some(hook) = status.queue.stage.hook() {
        return hook_results(status, hook, results);
    }
    status.completed_shards.add(&results.completed);
    status.failed_shards.add(&results.failed);
    status.failed_attempts = status.failed_attempts.saturating_add(results.metrics.failures).min(i64::MAX as u64);
    status.queue.aborted |= results.aborted;
    for failure in results.failures.iter() {
        let shards = failure.shards.intersection(&results.failed);
        status.failures.record(Failure { shards, hook: None, count: None, ..failure.clone() });
    }
    status.failures.shorten();

    let mut totals = Totals::of(status);
    totals.add(&results.totals);
    totals.write_to(status);

    let mut timed = Results { slowest: std::mem::take(&mut status.slowest), ..Results::default() };
    results.slowest.iter().for_each(|shard| timed.note_duration(shard.clone()));
    status.slowest = timed.slowest;
}

/// What an open queue has accepted.
pub fn item_state(status: &mut Status, ItemState { producer_state, consumer_state }: &ItemState) {
    let queue = &mut status.queue;
    queue.accepted = queue.accepted.max(Some(producer_state.next));
    queue.closed |= consumer_state.closed;
    queue.loss_time = queue.loss_time.take().max(consumer_state.lost.map(clock::api_time));
}

fn hook_results(status: &mut Status, hook: &str, results: &Results) {
    let mut is_complete = !results.completed.is_empty();
    if is_complete && status.queue.stage == Stage::Discover {
        status.discovered_items =
            results.items.as_ref().filter(|items| listing::check(items).is_ok()).map(Items::from_iter);
        // A worker may have written anything.
        let is_plausible = |list: &StoredList| list.shards <= listing::MAX_LISTED_ITEMS && list.hash.len() <= 64;
        status.stored_list = results.stored_list.clone().filter(is_plausible);
        is_complete = status.listed_count().is_some();
    }
    if is_complete {
        status.hooks.insert(hook.into(), HookOutcome::Succeeded);
    } else if !results.failed.is_empty() || !results.completed.is_empty() {
        status.hooks.insert(hook.into(), HookOutcome::Failed);
        let failure = results.failures.first().cloned().unwrap_or_default();
        status.failures.record(Failure { hook: Some(hook.into()), shards: Default::default(), count: None, ..failure });
    }
}

pub fn request(status: &mut Status, handled: &HandledRequest) {
    status.failed_shards.remove(&handled.shards);
    status.failures.keep_shards(&status.failed_shards);
    let records = match handled.kind {
        RequestKind::Rerun => &mut status.reruns,
        RequestKind::Skip => &mut status.skips,
    };
    // An entry that was rejected and then mended has one record.
    records.retain(|record| record.id != handled.record.id);
    records.push(handled.record.clone());
    if handled.kind == RequestKind::Skip {
        status.skipped_shards.add(&handled.shards);
    }
    if let Some(at) = handled.restart {
        if let Some(end) = status.completion_time.take() {
            status.waited_seconds += (at / clock::SECOND - end.0.as_second()).max(0);
        }
        status.duration = None;
        status.failed_attempts = 0;
        status.queue.aborted = false;
        status.queue.failure = None;
        status.queue.since = status.queue.since.as_ref().map(|_| clock::micro_time(at));
        // `after` has run if the failures were tolerated, and must see the new totals.
        status.hooks.retain(|hook, outcome| {
            *outcome == HookOutcome::Succeeded && !matches!(hook.as_str(), "after" | "onFailure")
        });
        status.failures.forget_hooks();
    }
}
