//! Which of the board's shards a worker may take, when the run assigns shards to workers. Pure.

use super::health::Health;
use super::membership::Membership;
use super::retries::Peer;
use crate::clock::{Millis, SECOND};
use crate::shards::IdSet;
use crate::shards::ShardId;

/// Shares depend on the number of workers, so a worker that has joined waits this long for the expected ones.
const WAIT_FOR_PEERS: Millis = 15 * SECOND;
/// A worker that has joined waits this long for the chosen pod to join too.
const WAIT_FOR_CHOSEN: Millis = SECOND;

pub enum BoardShare {
    All,
    Nothing,
    Only(IdSet),
}

impl BoardShare {
    pub fn of(membership: &Membership, health: &Health, now: Millis) -> Self {
        if !membership.has_fixed_shares() {
            return Self::All;
        }
        match &membership.control.chosen {
            Some(chosen) => Self::beside_chosen_pod(membership, chosen, now),
            None => Self::by_position(membership, health, now),
        }
    }

    pub fn contains(&self, shard: ShardId) -> bool {
        match self {
            Self::All => true,
            Self::Nothing => false,
            Self::Only(shards) => shards.contains(shard),
        }
    }

    /// The lowest `count` shards of `pending` that are in the share.
    pub fn lowest(&self, pending: &IdSet, count: u64) -> IdSet {
        match self {
            Self::All => pending.lowest(count),
            Self::Nothing => IdSet::default(),
            Self::Only(shards) => shards.intersection(pending).lowest(count),
        }
    }

    /// The chosen pod runs every shard. The others step in only if it is absent or cannot work.
    fn beside_chosen_pod(membership: &Membership, chosen: &str, now: Millis) -> Self {
        let Membership { id, control, peers, joined, .. } = membership;
        if id.pod() == chosen {
            return Self::All;
        }
        let can_work = |peer: &Peer| !peer.claim.keeps_failing && !peer.claim.unready;
        let chosen_can_work = peers.on_duty(control).any(|peer| peer.id.pod() == chosen && can_work(peer));
        let chosen_may_yet_join = now < joined + WAIT_FOR_CHOSEN;
        if chosen_can_work || chosen_may_yet_join { Self::Nothing } else { Self::All }
    }

    /// The workers divide the shards in the order of their pods' names.
    fn by_position(membership: &Membership, health: &Health, now: Millis) -> Self {
        let Membership { id, plan, control, peers, joined, .. } = membership;
        let is_short_of_workers = peers.on_duty(control).count() + 1 < control.expected_workers as usize;
        if is_short_of_workers && now < joined + WAIT_FOR_PEERS {
            return Self::Nothing;
        }
        // A worker that keeps failing has no share while a healthy one exists. Now and then it may try any shard.
        let keeps_failing = health.keeps_failing();
        if keeps_failing && peers.on_duty(control).any(|peer| !peer.claim.keeps_failing) {
            return if health.may_try_again(now) { Self::All } else { Self::Nothing };
        }
        let sharers = || peers.on_duty(control).filter(|peer| peer.claim.keeps_failing == keeps_failing);
        let position = sharers().filter(|peer| peer.id.pod() < id.pod()).count() as u64;
        let workers = sharers().count() as u64 + 1;
        let settings = &control.settings;
        Self::Only(settings.assignment.share(position, workers, plan.split.count(), &settings.job_name))
    }
}
