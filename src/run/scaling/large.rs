//! Which shards get a pod of their own with more memory. Those pods count against `workers.max`.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::queue::data::LargeWorker;
use crate::queue::snapshot::Snapshot;
use crate::run::RunInput;

/// The queue without the large workers and their retries, as the ordinary workers see it.
pub fn ordinary_part(queue: &Snapshot) -> Cow<'_, Snapshot> {
    let has_large_workers = queue.claims.iter().any(|(_, claim)| claim.large.is_some());
    if !has_large_workers && waiting(queue).next().is_none() {
        return Cow::Borrowed(queue);
    }
    let mut ordinary = queue.clone();
    ordinary.claims.retain(|(_, claim)| claim.large.is_none());
    ordinary.pending_retries.retain(|retry| LargeWorker::for_retry(retry, &queue.control.settings).is_none());
    Cow::Owned(ordinary)
}

fn waiting(queue: &Snapshot) -> impl Iterator<Item = LargeWorker> {
    queue.pending_retries.iter().filter_map(|retry| LargeWorker::for_retry(retry, &queue.control.settings))
}

/// Those that are busy, and as many that are waited for as the ordinary workers are to make room for.
pub fn wanted(input: RunInput, queue: &Snapshot, has_ordinary_work: bool) -> BTreeSet<LargeWorker> {
    let busy = queue.claims.iter().filter(|(_, claim)| !claim.running.is_empty());
    let mut wanted: BTreeSet<_> = busy.filter_map(|(_, claim)| claim.large).collect();
    if input.is_suspended() || super::is_barred(queue) {
        return wanted;
    }
    // One ordinary worker stays, so that a large pod for which no node has room does not stop all other shards.
    let most = (input.run.policy.max_workers as usize).saturating_sub(has_ordinary_work.into());
    let mut waiting: Vec<_> = waiting(queue).collect();
    waiting.sort_by_key(|worker| (!input.observed.fleet.large.contains(worker), *worker));
    let room = most.saturating_sub(wanted.len());
    wanted.extend(waiting.into_iter().take(room));
    wanted
}

/// Those of `wanted` that have a pod, or can have one now without more shards running than `workers.max` allows.
pub fn fitting(input: RunInput, wanted: BTreeSet<LargeWorker>, has_ordinary_work: bool) -> BTreeSet<LargeWorker> {
    let fleet = &input.observed.fleet;
    let (mut fitting, new): (BTreeSet<_>, BTreeSet<_>) =
        wanted.into_iter().partition(|worker| fleet.large.contains(worker));
    let ordinary_pods = if has_ordinary_work { fleet.pods.len().max(fleet.replicas as usize) } else { 0 };
    let room = (input.run.policy.max_workers as usize).saturating_sub(ordinary_pods + fitting.len());
    fitting.extend(new.into_iter().take(room));
    fitting
}
