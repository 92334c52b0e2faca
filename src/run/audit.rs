//! Whether a queue agrees with status. One that does not is replaced, never repaired.

use std::borrow::Cow;

use super::{ValidRun, fold, stages};
use crate::api::{Stage, Status};
use crate::queue::snapshot::Snapshot;
use crate::shards::IdSet;

/// An error says what is wrong, for an event.
pub fn check(run: &ValidRun, status: &Status, queue: &Snapshot) -> Result<(), String> {
    if queue.counters.rolled_back {
        return Err("a worker saw ZooKeeper go back to an earlier state".into());
    }
    if queue.control.spec_generation > run.generation {
        return Err("the queue's control is from a later spec".into());
    }
    if queue.item_state.is_some() != (run.work.open_queue.is_some() && status.queue.stage == Stage::Shards) {
        return Err("the queue does not match its items".into());
    }
    let mut status = Cow::Borrowed(status);
    if let Some(items) = &queue.item_state {
        fold::item_state(status.to_mut(), items);
    }
    let status = &*status;
    let (batch, folded) = (&queue.batch, status.queue.folded);
    if batch.number == folded && !batch.last {
        return check_places(run, status, queue);
    }
    let mut recorded = Places::default();
    recorded.put(&batch.results.completed);
    recorded.put(&batch.results.failed);
    if batch.number != folded + 1 || !recorded.is_within(&stages::work(run, status)) {
        return Err(format!("the queue is at batch {} and status at {folded}", batch.number));
    }
    if batch.last {
        return Ok(());
    }
    let mut status = status.clone();
    fold::batch(&mut status, batch);
    check_places(run, &status, queue)
}

/// Every shard that status does not have must be in exactly one place, and the failure counters must count them right.
fn check_places(run: &ValidRun, status: &Status, queue: &Snapshot) -> Result<(), String> {
    let mut places = Places::default();
    let (mut failed, mut retrying) = (stages::failed(status), queue.pending_retries.len() as u64);
    places.put(&queue.board.pending);
    places.put_each(queue.pending_retries.iter().map(|pending_retry| pending_retry.shard));
    for (_, claim) in &queue.claims {
        places.put(&claim.block);
        places.put_each(claim.running.iter().map(|attempt| attempt.shard));
        retrying += claim.running.iter().filter(|attempt| attempt.retried).count() as u64;
    }
    for results in queue.claims.iter().map(|(_, claim)| &claim.results).chain([&queue.board.results]) {
        places.put(&results.completed);
        places.put(&results.failed);
        failed = failed.saturating_add(results.failed.len());
    }
    let work = stages::work(run, status);
    if !places.is_within(&work) || places.shards != work {
        return Err("the queue's shards are not those that status lacks".into());
    }
    if (queue.counters.failed, queue.counters.retrying) != (failed, retrying) {
        return Err("the queue miscounts its failures".into());
    }
    let counted = queue.claims.iter().flat_map(|(_, claim)| &claim.running).filter(|attempt| attempt.counted);
    if queue.counters.usage.running != counted.count() as u64 {
        return Err("the queue miscounts its running attempts".into());
    }
    Ok(())
}

#[derive(Default)]
struct Places {
    shards: IdSet,
    /// Counts a shard again each time it is put.
    count: u64,
}

impl Places {
    fn put(&mut self, shards: &IdSet) {
        self.shards.add(shards);
        self.count = self.count.saturating_add(shards.len());
    }

    fn put_each(&mut self, shards: impl Iterator<Item = u64>) {
        for shard in shards {
            self.shards.insert(shard);
            self.count = self.count.saturating_add(1);
        }
    }

    /// Whether all are among `work`, and none was put twice.
    fn is_within(&self, work: &IdSet) -> bool {
        self.count == self.shards.len() && self.shards.without(work).is_empty()
    }
}
