//! What each run could do with a share of its limits. Pure.

use std::collections::BTreeMap;

use super::ledger::QueueId;
use super::valid::Limits;
use crate::api::{ConditionType, MAX_SLOTS, Status};
use crate::clock::{Millis, SECOND};
use crate::queue::allowance::{Allowance, Wait};
use crate::queue::data::Mode;
use crate::queue::snapshot::Snapshot;
use crate::run::placement::is_of_this_agent_level;

/// A run that has been short of pods for so long is not counted on to get them.
const POD_PATIENCE: Millis = 60 * SECOND;
/// About as long as a pod takes to start from an image that its node has.
const POD_START: Millis = 5 * SECOND;
/// What cannot be divided evenly changes hands so often. Each change may cost a pod's start.
const TURN: Millis = 30 * SECOND;

/// What a run's status tells the allocator.
#[derive(Clone, Debug, PartialEq)]
pub struct RunView {
    pub name: String,
    pub uid: String,
    pub(super) queue: Option<QueueId>,
    generation: u64,
    pub(super) is_rebuilt: bool,
    is_blocked: bool,
    estimated_end: Option<Millis>,
}

impl RunView {
    pub fn new(name: &str, uid: &str, pool: &str, status: &Status) -> Self {
        Self {
            name: name.into(),
            uid: uid.into(),
            queue: status.queue.tree.clone().map(|tree| QueueId { pool: pool.into(), tree }),
            generation: status.queue.generation,
            is_rebuilt: status.queue.rebuilt,
            is_blocked: status.holds(ConditionType::Blocked).is_some(),
            estimated_end: status.estimated_completion_time.as_ref().map(|end| end.0.as_millisecond()),
        }
    }

    /// Whether status shows that this queue of the run's came to its end, and was not lost.
    pub(super) fn has_ended(&self, queue: &QueueId) -> bool {
        let Some(tree) = queue.tree() else { return false };
        let is_last = self.generation == tree.generation && self.queue.is_none();
        is_last || (self.generation > tree.generation && !self.is_rebuilt)
    }
}

pub struct Demand<'a> {
    pub view: &'a RunView,
    pub id: &'a QueueId,
    pub queue: &'a Snapshot,
    pub allowance: &'a Allowance,
    /// Why it may start nothing, whatever the other runs do.
    pub barred: Option<Wait>,
    pub running: u64,
    /// Shards that could start now.
    pub waiting: u64,
    /// Slots that it has work and pods for, sooner or later.
    pub potential: u64,
    /// The slots of its workers that may start shards.
    pub joined: u64,
    pub is_stalled: bool,
    /// It should have ended by the time that another run has started a pod.
    pub ends_soon: bool,
    pub starts_a_second: u64,
}

impl<'a> Demand<'a> {
    /// `None` for a queue that is under no limit, or has ended.
    pub fn new(view: &'a RunView, queue: &'a Snapshot, limits: &Limits, now: Millis) -> Option<Self> {
        let control = &queue.control;
        let allowance = control.allowance.as_ref().filter(|_| control.mode != Mode::Ended)?;
        let barred = allowance.terms.limits.iter().find_map(|name| barred_by(name, limits, now));
        let may_start = barred.is_none() && matches!(control.mode, Mode::Open | Mode::Unopened);

        let on_duty = queue.live_claims().filter(|(id, claim)| claim.is_on_duty(id.pod(), control) && !claim.unready);
        let joined = on_duty.map(|(_, claim)| u64::from(claim.slots)).sum();
        let reported_slots = queue.live_claims().map(|(_, claim)| claim.slots).max();
        let slots = control.settings.slots.or(reported_slots).unwrap_or(MAX_SLOTS);
        let capacity = u64::from(allowance.terms.max_pods) * u64::from(slots);
        let work = queue.unfinished() - queue.held_back();
        Some(Self {
            view,
            id: view.queue.as_ref()?,
            queue,
            allowance,
            barred,
            running: queue.running(),
            waiting: waiting(queue, now),
            potential: if may_start { work.min(capacity) } else { 0 },
            joined: if may_start { joined } else { 0 },
            is_stalled: view.is_blocked,
            ends_soon: view.estimated_end.is_some_and(|end| end <= now + POD_START),
            starts_a_second: 0,
        })
    }

    pub fn limits(&self) -> &'a [String] {
        &self.allowance.terms.limits
    }

    /// Slots that it would fill at once.
    pub fn usable(&self) -> u64 {
        (self.running + self.waiting).min(self.joined)
    }

    /// Slots that it would fill once its pods have started.
    pub fn expected(&self) -> u64 {
        if self.is_stalled { self.usable() } else { (self.running + self.waiting).min(self.potential) }
    }

    /// An agent of 0.1.0 erases the count of running attempts when it rewrites the failure counters.
    pub fn has_outdated_agent(&self) -> bool {
        self.queue.claims.iter().any(|(_, claim)| {
            !claim.running.is_empty()
                && claim.revision != self.queue.control.revision
                && !is_of_this_agent_level(&claim.revision)
        })
    }
}

fn barred_by(name: &str, limits: &Limits, now: Millis) -> Option<Wait> {
    let Some(known) = limits.0.get(name) else { return Some(Wait::Missing(name.into())) };
    let Ok(limit) = &known.spec else { return Some(Wait::Invalid(name.into())) };
    if limit.max_running == Some(0) {
        return Some(Wait::Stopped(name.into()));
    }
    limit.hours.closed_until(now).map(|until| Wait::Closed { limit: name.into(), until })
}

fn waiting(queue: &Snapshot, now: Millis) -> u64 {
    let settings = &queue.control.settings;
    if !matches!(queue.control.mode, Mode::Open | Mode::Unopened) || !queue.counters.admits_retries(settings) {
        return 0;
    }
    let due =
        queue.pending_retries.iter().filter(|retry| retry.due <= now + SECOND && !settings.is_held_back(retry.shard));
    let new = if queue.counters.admits_new_shards(settings) { queue.released_unstarted() } else { 0 };
    new + due.count() as u64
}

/// What earlier passes have seen. Losing it costs a moment's fairness, and no promise.
#[derive(Default)]
pub struct Memory {
    queues: BTreeMap<QueueId, Remembered>,
    turn_began: Millis,
}

struct Remembered {
    /// The lowest is first in line.
    rank: (u64, Millis),
    short_of_pods_since: Option<Millis>,
    sampled: Millis,
    starts_then: u64,
    starts_a_second: u64,
}

impl Memory {
    /// Adds what takes time to tell, and puts the demands in line.
    pub fn complete(&mut self, demands: &mut [Demand], now: Millis) {
        let is_new_turn = now - self.turn_began >= TURN;
        if is_new_turn {
            self.turn_began = now;
        }
        let mut earlier = std::mem::take(&mut self.queues);
        for demand in demands.iter_mut() {
            let usage = &demand.queue.counters.usage;
            let newcomer = Remembered {
                rank: (u64::MAX, now),
                short_of_pods_since: None,
                sampled: now,
                starts_then: usage.starts,
                starts_a_second: 0,
            };
            let mut known = earlier.remove(demand.id).unwrap_or(newcomer);
            if is_new_turn {
                // Whoever has least goes first, and of those the one that has waited longest.
                known.rank = (demand.running, usage.last_start);
            }
            known.observe(demand, now);
            self.queues.insert(demand.id.clone(), known);
        }
        demands.sort_by_key(|demand| (self.queues[demand.id].rank, demand.id));
    }
}

impl Remembered {
    fn observe(&mut self, demand: &mut Demand, now: Millis) {
        let starts = demand.queue.counters.usage.starts;
        if now - self.sampled >= SECOND {
            self.starts_a_second =
                starts.saturating_sub(self.starts_then).saturating_mul(1000).div_ceil((now - self.sampled) as u64);
            (self.sampled, self.starts_then) = (now, starts);
        }
        demand.starts_a_second = self.starts_a_second;

        let planned = demand.allowance.outlook.as_ref().map_or(0, |outlook| outlook.running.unwrap_or(1));
        let is_short = demand.joined < planned.min(demand.potential);
        self.short_of_pods_since = if is_short { self.short_of_pods_since.or(Some(now)) } else { None };
        demand.is_stalled |= self.short_of_pods_since.is_some_and(|since| now - since >= POD_PATIENCE);
    }
}
