//! The driver's timers. Losing them to a restart only makes it wait again. Pure.

use crate::api::{Stage, Status};
use crate::clock::{self, Millis, SECOND};
use crate::queue::allowance::Wait;
use crate::queue::layout::Tree;
use crate::queue::snapshot::Snapshot;
use crate::run::{RunInput, ValidRun};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// Surplus pods stay this long: the run may be about to end, or a retry about to need them.
const LINGER: Millis = 2 * SECOND;
/// In an open queue they stay longer, since more items may come.
const OPEN_LINGER: Millis = 30 * SECOND;
/// A leader election is shorter than this, and is not worth a condition.
const OUTAGE_PATIENCE: Millis = 3 * SECOND;
/// Progress costs the API server at most this many bytes a millisecond, however large status is.
const STATUS_BYTES_PER_MILLI: Millis = 32;
/// About 300 years, so that an estimate is always a valid time.
const LONGEST_ESTIMATE: f64 = 1e13;

#[derive(Default)]
pub struct Timers {
    write_interval: Millis,
    last_write: Millis,
    surplus_pods: Stopwatch,
    unreachable: Stopwatch,
    /// The queue that is still shut, and since when no other can have renewed a lease.
    unopened: Option<(Tree, Millis)>,
    pace: Option<PaceOrigin>,
    /// What a shard added to the run's time, when that was last measured.
    millis_each: f64,
    accepted: Option<u64>,
    last_put: Millis,
}

/// Times a condition for as long as it holds without a break.
#[derive(Default)]
struct Stopwatch(Option<Millis>);

impl Stopwatch {
    fn has_lasted(&mut self, holds: bool, length: Millis, now: Millis) -> bool {
        self.0 = if holds { self.0.or(Some(now)) } else { None };
        self.0.is_some_and(|since| now - since >= length)
    }
}

/// Where the measure of a run's pace starts. An edit or a new queue starts another.
struct PaceOrigin {
    spec_generation: i64,
    queue_generation: u64,
    at: Millis,
    ended: u64,
}

fn ended(status: &Status) -> u64 {
    status.completed_shards.len() + status.failed_shards.len()
}

/// What people and tools wait for, as opposed to mere progress.
fn state_of(status: &Status) -> impl PartialEq + '_ {
    let conditions: Vec<_> = status.conditions.iter().map(|it| (&it.status, &it.reason)).collect();
    (conditions, status.observed_generation, &status.queue.tree, status.reruns.len(), status.skips.len())
}

impl Timers {
    pub fn new(write_interval: Millis) -> Self {
        Self { write_interval, ..Self::default() }
    }

    pub fn note_write(&mut self, now: Millis) {
        self.last_write = now;
    }

    /// Until when no status may be written, if that is after `now`.
    pub fn quiet_until(&self, now: Millis) -> Option<Millis> {
        Some(self.last_write + self.write_interval).filter(|until| *until > now)
    }

    /// A change of state waits one interval after the last write. Mere progress waits longer, the larger status is.
    pub fn write_due(&self, old: &Status, new: &Status) -> Millis {
        if state_of(old) != state_of(new) {
            return self.last_write + self.write_interval;
        }
        let may_get_items = new.queue.accepted.is_some() && !new.queue.closed;
        let ends_soon = new.shards.pending <= new.shards.running && !may_get_items;
        // A write just before the end would hold up the one that people wait for.
        let intervals = if ends_soon { 4 } else { 2 };
        let bytes = serde_json::to_vec(new).map_or(0, |json| json.len()) as Millis;
        self.last_write + intervals * self.write_interval + bytes / STATUS_BYTES_PER_MILLI
    }

    pub fn is_outage(&mut self, is_unreachable: bool, now: Millis) -> bool {
        self.unreachable.has_lasted(is_unreachable, OUTAGE_PATIENCE, now)
    }

    pub fn note_items(&mut self, accepted: Option<u64>, now: Millis) {
        if accepted != self.accepted {
            self.accepted = accepted;
            self.last_put = now;
        }
    }

    /// `wanted` pods have work. The others stay for a while.
    pub fn pods_to_keep(&mut self, input: RunInput, mut wanted: u32, now: Millis) -> u32 {
        let fleet = &input.observed.fleet;
        // Pods that a slow ReplicaSet has yet to remove must not be asked for again.
        let pods = fleet.replicas.min(fleet.pods.len() as u32);
        let allowed_pods = pods.min(input.run.policy.max_workers);
        let is_open = input.run.work.open_queue.is_some() && !input.is_suspended();
        if is_open && now < self.last_put + OPEN_LINGER {
            // Quick items are done before a pass sees them, and their pod is not idle for that.
            wanted = wanted.max(allowed_pods.min(1));
        }
        let linger = if is_open && wanted > 0 { OPEN_LINGER } else { LINGER };
        let has_lingered = self.surplus_pods.has_lasted(pods > wanted, linger, now);
        if has_lingered || input.is_suspended() { wanted } else { allowed_pods.max(wanted) }
    }

    /// A queue that replaces a lost one stays shut until every lease on the lost one has run out.
    pub fn may_open(&mut self, status: &Status, tree: &Tree, session_timeout: Millis, now: Millis) -> bool {
        let since = match &self.unopened {
            Some((known, since)) if known == tree => *since,
            _ => now,
        };
        self.unopened = Some((tree.clone(), since));
        !status.queue.rebuilt || now - since >= session_timeout
    }

    /// Its workers could renew their leases until now, so the wait of [`Self::may_open`] starts again.
    pub fn note_removed_queue(&mut self, now: Millis) {
        if let Some((_, since)) = &mut self.unopened {
            *since = now;
        }
    }

    pub fn note_open(&mut self) {
        self.unopened = None;
    }

    /// Moves the estimate only when more shards have ended, so that a quiet run causes no writes.
    pub fn estimate(&mut self, run: &ValidRun, old: &Status, new: &mut Status, queue: &Snapshot, now: Millis) {
        if let Some(wait) = queue.wait() {
            // The wait says nothing about the pace.
            self.pace = None;
            new.estimated_completion_time = match wait {
                Wait::Closed { until, .. } => Some(self.end_from(*until, run, new, queue)),
                _ => None,
            };
            return;
        }
        let is_current = |origin: &PaceOrigin| {
            origin.spec_generation == run.generation && origin.queue_generation == queue.tree.generation
        };
        if !self.pace.as_ref().is_some_and(is_current) {
            let attempts = queue.claims.iter().flat_map(|(_, claim)| &claim.running);
            let first_start =
                attempts.map(|attempt| attempt.started).min().filter(|_| new.queue.stage == Stage::Shards);
            self.pace = first_start.map(|start| PaceOrigin {
                spec_generation: run.generation,
                queue_generation: queue.tree.generation,
                at: start.clamp(0, now),
                ended: ended(new),
            });
        }
        let Some(origin) = &self.pace else { return };
        if ended(new) > origin.ended.max(ended(old)) {
            self.millis_each = (now - origin.at) as f64 / (ended(new) - origin.ended) as f64;
            new.estimated_completion_time = Some(self.end_from(now, run, new, queue));
        }
    }

    fn end_from(&self, start: Millis, run: &ValidRun, status: &Status, queue: &Snapshot) -> Time {
        let unfinished = run.work.unfinished(status).len();
        let by_rate = run.policy.rate.map_or(0, |rate| rate.time_for(queue.unstarted()));
        let work = (self.millis_each * unfinished as f64).max(by_rate as f64).min(LONGEST_ESTIMATE) as Millis;
        let end = queue.control.allowance.as_ref().map_or(start + work, |allowance| allowance.end_of_work(start, work));
        // Status has whole seconds, so round up.
        clock::api_time(end + SECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::observed::{Fleet, Pod};
    use crate::run::testing::TestRun;

    #[test]
    fn surplus_pods_linger_unless_they_have_been_scaled_away() {
        let kept = |replicas| {
            let pods = ["a", "b", "c"].map(|name| Pod { name: name.into(), ready: true, marked: false, weight: 1 });
            let mut test = TestRun::new("");
            test.observed.fleet = Fleet { replicas, pods: pods.into(), ..Fleet::default() };
            Timers::default().pods_to_keep(test.input(), 1, 0)
        };
        assert_eq!([kept(3), kept(1)], [3, 1]);
    }
}
