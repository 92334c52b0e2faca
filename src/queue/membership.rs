//! What a worker knows about the queue that it has joined, and about itself. Pure.

use std::sync::Arc;

use super::data::{Claim, Control, FailureCounters, LargeWorker, Mode, Plan, Settings, WorkerFault};
use super::health::Health;
use super::layout::{Tree, WorkerId};
use super::pace::Pace;
use super::retries::Peers;
use super::znodes::Versioned;
use crate::api::Stage;
use crate::clock::Millis;
use crate::shards::Split;

/// What the agent knows about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentStatus {
    pub cpus: u32,
    /// Its pod is being stopped.
    pub draining: bool,
    /// Its HTTP server is not up, or its tasks are being stopped.
    pub unready: bool,
    pub trouble: Option<WorkerFault>,
    pub large: Option<LargeWorker>,
}

impl AgentStatus {
    pub fn slots(&self, settings: &Settings) -> u32 {
        if self.large.is_some() { 1 } else { settings.slots.unwrap_or(self.cpus) }
    }
}

/// A worker's place in one queue.
pub struct Membership {
    pub tree: Tree,
    pub id: WorkerId,
    pub plan: Arc<Plan>,
    pub control: Versioned<Arc<Control>>,
    pub peers: Peers,
    pub joined: Millis,
    pub own: WorkerState,
}

/// The part of a membership that a step changes.
#[derive(Clone, Debug, Default)]
pub struct WorkerState {
    pub claim: Versioned<Claim>,
    pub counters: Versioned<FailureCounters>,
    pub pace: Pace,
    pub health: Health,
    /// The board's version at the last visit.
    pub board_version: i32,
    /// The board's count of completions at the last visit.
    pub completions: u64,
    /// The version of the failure counters when the board had nothing more for this worker. Whoever refills an empty
    /// board rewrites the counters, so there is no need to look again while they have this version.
    pub board_exhausted_at: Option<i32>,
    /// The board then still had shards, which were in other workers' shares.
    pub shares_remain: bool,
}

impl Membership {
    /// Whether the shards are the items of an open queue.
    pub fn has_items(&self) -> bool {
        self.plan.split == Split::Open && self.plan.stage == Stage::Shards
    }

    /// Whether each shard is meant for a certain worker, and not for whichever comes first.
    pub fn has_fixed_shares(&self) -> bool {
        let is_assigned = self.control.settings.assignment.has_fixed_shares() || self.control.chosen.is_some();
        is_assigned && self.plan.stage == Stage::Shards
    }

    /// Whether there is work that this worker has room for but leaves to others, who may go away.
    pub fn defers_to_others(&self, now: Millis) -> bool {
        let has_room = self.control.mode == Mode::Open && self.own.claim.free_slots() > 0;
        let has_due_retries = self.peers.due_retries(now).next().is_some();
        has_room && (has_due_retries || self.own.shares_remain)
    }

    /// When a step would next do something, if nothing else happens.
    pub fn next_step(&self, now: Millis) -> Option<Millis> {
        let WorkerState { claim, pace, health, .. } = &self.own;
        let results_due = (!claim.results.is_empty()).then(|| pace.results_due(self.peers.size));
        let block_due = (!claim.block.is_empty()).then(|| pace.block_due(self.peers.size));
        let rest_ends = (health.rests_until > now).then_some(health.rests_until);
        let retry_due = if claim.free_slots() > 0 { self.peers.next_retry_due(now) } else { None };
        let credit_due = self.own.counters.usage.next_credit(&self.control, now);
        [results_due, block_due, rest_ends, retry_due, credit_due].into_iter().flatten().min()
    }
}
