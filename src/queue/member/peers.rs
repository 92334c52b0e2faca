//! Reading the other workers and the pending retries, and releasing the claims that dead workers have left.

use super::{Member, StepError};
use crate::clock::{Millis, SECOND};
use crate::queue::data::{Board, Claim, LargeWorker};
use crate::queue::layout::{PendingRetry, Tree, WorkerId};
use crate::queue::release::{Leftover, release};
use crate::queue::retries::{Peer, Peers};
use crate::queue::snapshot;
use crate::queue::znodes::{Answer, Error, Query, Znodes, read, try_commit};

/// The least time between two reads of the peers. The next two constants add to it.
const BASE_READ_INTERVAL: Millis = 50;
/// With this much more for each worker, all workers together read less than 200 times a second.
const READ_INTERVAL_PER_WORKER: Millis = 5;
/// Every worker lists every pending retry. Together they fetch at most so many names in a millisecond.
const RETRY_NAMES_PER_MILLISECOND: Millis = 200;
/// How often a worker looks while it waits for something that no watch would tell it.
const POLL_INTERVAL: Millis = SECOND / 2;

#[derive(PartialEq)]
pub(super) enum PeerRead {
    Current,
    /// A dead worker's claim was released, by this worker or another, so everything must be read again.
    Outdated,
}

impl Member {
    /// When to read the peers again. With many workers or retries that is less often, to keep ZooKeeper's load level.
    pub(super) fn next_peer_read(&self, now: Millis) -> Millis {
        let Some(membership) = &self.membership else { return now };
        let workers = membership.peers.size as Millis;
        let retries = membership.peers.pending_retries.len() as Millis;
        let shortest =
            BASE_READ_INTERVAL + workers * READ_INTERVAL_PER_WORKER + workers * retries / RETRY_NAMES_PER_MILLISECOND;
        let has_changed = self.counters_at_peer_read != Some(membership.own.counters.version);
        let is_waiting = self.awaits_orphans || membership.defers_to_others(now);
        let interval = if has_changed {
            shortest
        } else if is_waiting {
            shortest.max(POLL_INTERVAL)
        } else {
            self.session_timeout
        };
        self.peers_read_at + interval
    }

    pub(super) async fn read_peers(&mut self, znodes: &impl Znodes, now: Millis) -> Result<PeerRead, StepError> {
        let tree = self.membership().tree.clone();
        let [present, claims, retries] =
            read(znodes, [tree.workers(), tree.claims(), tree.retries()].map(Query::Children)).await?;
        let present = snapshot::worker_ids(&present)?;
        let mut others = snapshot::worker_ids(&claims)?;
        others.remove(&self.membership().id);
        // A pod runs one agent at a time, so another claim of this pod is from a container or session that has ended.
        let is_live = |other: &WorkerId| other.pod() != self.pod && present.contains(other);
        let (live, dead): (Vec<_>, Vec<_>) = others.into_iter().partition(is_live);

        if let Some(orphan) = self.next_to_release(znodes, &dead) {
            let is_present = present.contains(orphan);
            let found = self.release_orphan(znodes, orphan, is_present, now).await?;
            if found == PeerRead::Outdated {
                return Ok(found);
            }
        }
        self.awaits_orphans = !dead.is_empty();
        self.former_ids.clear();
        self.forget_settled_reports();

        let membership = self.membership_mut();
        let mut pending_retries: Vec<_> =
            retries.names("retries")?.iter().filter_map(|name| PendingRetry::parse(name)).collect();
        // A large worker and the ordinary ones have no work in common, so each sees only its own kind.
        let large = membership.own.claim.large;
        pending_retries.retain(|retry| LargeWorker::for_retry(retry, &membership.control.settings) == large);
        pending_retries.retain(|retry| !membership.control.settings.is_held_back(retry.shard));
        pending_retries.sort_unstable();
        let needs_claims = !pending_retries.is_empty() || membership.has_fixed_shares();
        let mut others = if needs_claims { read_claims(znodes, &tree, &live).await? } else { Vec::new() };
        others.retain(|peer| peer.claim.large == large);
        membership.peers = Peers { size: live.len() + 1, others, pending_retries };
        // Shares move when workers come and go, and items arrive, with no write to the failure counters.
        if membership.own.shares_remain || membership.has_items() {
            membership.own.board_exhausted_at = None;
        }
        self.counters_at_peer_read = Some(membership.own.counters.version);
        self.peers_read_at = now;
        Ok(PeerRead::Current)
    }

    /// This pod's own earlier claims are released at once. Those of other pods wait until the connection has been up
    /// for a whole timeout, so that the survivors of an outage can hand back their own first, which charges nothing.
    fn next_to_release<'a>(&self, znodes: &impl Znodes, dead: &'a [WorkerId]) -> Option<&'a WorkerId> {
        if let Some(own) = dead.iter().find(|other| other.pod() == self.pod) {
            return Some(own);
        }
        let other = dead.first()?;
        znodes.may_release_claims().then_some(other)
    }

    async fn release_orphan(
        &mut self,
        znodes: &impl Znodes,
        worker: &WorkerId,
        is_present: bool,
        now: Millis,
    ) -> Result<PeerRead, StepError> {
        let tree = self.membership().tree.clone();
        let [claim, counters, board] =
            read(znodes, [tree.claim(worker), tree.counters(), tree.board()].map(Query::Data)).await?;
        if claim == Answer::Missing {
            return Ok(PeerRead::Outdated);
        }
        // An unreadable claim is left to the operator, which replaces the queue.
        let Ok(claim) = claim.decode::<Claim>("a claim") else { return Ok(PeerRead::Current) };
        let counters = counters.decode("the failure counters")?;
        let board = board.decode::<Board>("the board")?;
        self.guard_against_rollback(znodes, &counters, Some(board.version)).await?;

        let was_this_process = self.former_ids.contains(worker);
        let reports = was_this_process.then_some(&self.reports[..]);
        let leftover = Leftover { worker, claim: &claim, is_present, reports };
        let ops = release(&tree, &leftover, &self.membership().control.settings, &counters, &board, now);
        let container_died = !was_this_process && worker.pod() == self.pod;
        if container_died && !claim.running.is_empty() {
            // The pod may be at fault, so it leaves last attempts to better workers until it has completed a shard.
            self.membership_mut().own.health.streak = 1;
        }
        try_commit(znodes, &ops).await?;
        Ok(PeerRead::Outdated)
    }
}

/// Leaves out the workers whose claims are gone or unreadable.
async fn read_claims(znodes: &impl Znodes, tree: &Tree, workers: &[WorkerId]) -> Result<Vec<Peer>, Error> {
    let queries: Vec<_> = workers.iter().map(|id| Query::Data(tree.claim(id))).collect();
    let answers = znodes.read(&queries).await?;
    let mut peers = Vec::new();
    for (id, answer) in workers.iter().zip(answers) {
        if let Ok(claim) = answer.decode::<Claim>("a claim") {
            peers.push(Peer { id: id.clone(), claim: claim.value });
        }
    }
    Ok(peers)
}
