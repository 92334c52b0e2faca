//! The events that a change of status is worth.

use super::BlockReason;
use crate::api::{ConditionType, RequestRecord, Status};
use crate::queue::Results;
use crate::text::count;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub note: String,
}

impl Event {
    pub fn normal(reason: impl ToString, note: impl ToString) -> Self {
        Self { is_warning: false, reason: reason.to_string(), note: note.to_string() }
    }

    pub fn warning(reason: impl ToString, note: impl ToString) -> Self {
        Self { is_warning: true, ..Self::normal(reason, note) }
    }
}

/// `loss` is why the queue was rebuilt, if it was.
pub fn between(old: &Status, new: &Status, results: &Results, loss: Option<&str>) -> Vec<Event> {
    let mut events = Vec::new();
    if old.start_time.is_none() && new.start_time.is_some() {
        events.push(Event::normal("Started", count(new.shards.total, "shard")));
    }
    if let (None, Some(items)) = (old.listed_count(), new.listed_count()) {
        events.push(Event::normal("Discovered", count(items, "item")));
    }
    if let Some(loss) = loss {
        let note = format!("{loss}; rebuilt from status, so shards that it lacks will run again");
        events.push(Event::warning("QueueRebuilt", note));
    }
    for (reason, before, after) in [("Skip", &old.skips, &new.skips), ("Rerun", &old.reruns, &new.reruns)] {
        events.extend(after.iter().filter(|record| !before.contains(record)).map(|record| of_request(reason, record)));
    }
    if new.workers.ready > old.workers.ready {
        let note = format!("{} in the queue", count(new.workers.ready.into(), "worker"));
        events.push(Event::normal("WorkerJoined", note));
    }
    if !results.lost.is_empty() {
        let pods = results.lost.iter().cloned().collect::<Vec<_>>().join(", ");
        events.push(Event::warning("WorkerLost", format!("died while running shards: {pods}")));
    }
    // Each time the count doubles, so that thousands of failures make a dozen events.
    if new.shards.failed.checked_ilog2() > old.shards.failed.checked_ilog2() {
        let cause = results.failures.first().map_or_default(|failure| format!("; {}", failure.describe()));
        let note =
            format!("{} failed so far ({}){cause}", count(new.shards.failed, "shard"), new.failed_shards.abridged());
        events.push(Event::warning("ShardFailures", note));
    }
    if new.inexact_totals != old.inexact_totals {
        let note = format!("left out of status.totals: {}", new.inexact_totals.join(", "));
        events.push(Event::warning("InexactTotals", note));
    }
    if let Some(loss) = new.holds(ConditionType::ItemsLost).filter(|_| new.queue.loss_time != old.queue.loss_time) {
        events.push(Event::warning("ItemsLost", &loss.message));
    }
    let conditions = [
        ConditionType::Blocked,
        ConditionType::InvalidNodes,
        ConditionType::Late,
        ConditionType::Suspended,
        ConditionType::Finished,
    ];
    events.extend(conditions.into_iter().filter_map(|kind| of_condition(old, new, kind)));
    events
}

fn of_request(reason: &str, record: &RequestRecord) -> Event {
    let moved = format!("{}: {}", record.id, count(record.count, "shard"));
    match &record.message {
        None => Event::normal(reason, moved),
        Some(fault) if record.rejected => Event::warning(reason, format!("{}: rejected: {fault}", record.id)),
        Some(left_out) => Event::warning(reason, format!("{moved} (left out {left_out})")),
    }
}

/// An event if the condition has turned true, or has a new reason.
fn of_condition(old: &Status, new: &Status, kind: ConditionType) -> Option<Event> {
    let condition = new.holds(kind)?;
    if old.holds(kind).is_some_and(|known| known.reason == condition.reason) {
        return None;
    }
    let (is_warning, reason) = match kind {
        ConditionType::Blocked => (condition.reason != BlockReason::Held.name(), &*condition.reason),
        ConditionType::Finished => (!new.has_succeeded(), kind.name()),
        ConditionType::Suspended => (false, kind.name()),
        _ => (true, kind.name()),
    };
    Some(Event { is_warning, reason: reason.into(), note: condition.message.clone() })
}
