//! A worker's step: record what has ended and start what is next, in one transaction. Pure.
//!
//! A step has two halves, because what it must read depends on what has ended. [`Step::begin`] records the reports and
//! chooses what to read. The caller reads that, and [`Step::finish`] turns it into operations.

use super::data::{Attempt, Board, Mode};
use super::health::{AttemptCounts, FailedAttempt};
use super::layout::PendingRetry;
use super::membership::{AgentStatus, Membership, WorkerState};
use super::retries::Chooser;
use super::settle::{Outcome, Report, Transaction};
use super::shares::BoardShare;
use super::znodes::{Op, Versioned};
use crate::clock::Millis;
use crate::shards::{IdSet, ShardId};

/// A token is the generation, then the time of the claim in so many bits, which last until the year 2248. The time
/// keeps tokens rising even if ZooKeeper is rolled back.
const TOKEN_TIME_BITS: u32 = 43;

/// A finished step that has not been committed yet.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// If there are none, no commit is needed.
    pub ops: Vec<Op>,
    /// The worker's state once the operations are applied.
    pub own: WorkerState,
    pub started: Vec<Attempt>,
}

/// A pending retry with the content of its znode.
pub struct FetchedRetry {
    pub name: PendingRetry,
    pub attempt: Attempt,
}

/// Only a committed write renews the lease, so a step whose renewal is due commits even if nothing has changed.
#[derive(Clone, Copy, PartialEq)]
pub enum LeaseRenewal {
    Due,
    NotDue,
}

pub struct Step<'a> {
    /// The state before the step.
    membership: &'a Membership,
    transaction: Transaction<'a>,
    /// The state after the step. Its claim and counters are brought up to date last, from `transaction`.
    own: WorkerState,
    now: Millis,
    /// The worker starts nothing, so that it becomes empty for a retry that must run alone.
    makes_room: bool,
    /// The retries to read before [`Step::finish`].
    pub picked_retries: Vec<PendingRetry>,
}

impl<'a> Step<'a> {
    pub fn begin(
        membership: &'a Membership,
        agent_status: &AgentStatus,
        reports: &[Report],
        rng: &mut fastrand::Rng,
        now: Millis,
    ) -> Self {
        let own = membership.own.clone();
        let settings = &membership.control.settings;
        let claim = own.claim.value.clone();
        let counters = own.counters.value.clone();
        let transaction = Transaction::new(&membership.tree, &membership.id, settings, claim, counters, now);
        let mut step = Self { membership, transaction, own, now, makes_room: false, picked_retries: Vec::new() };

        // This comes before the reports, because an attempt that a shutdown interrupts remembers the shutdown.
        step.transaction.claim.draining = agent_status.draining;
        for report in reports {
            step.record(report);
        }
        let claim = &mut step.transaction.claim;
        claim.slots = agent_status.slots(settings);
        claim.unready = agent_status.unready;
        claim.trouble.clone_from(&agent_status.trouble);
        claim.keeps_failing = step.own.health.keeps_failing();

        if step.may_start_retries() {
            step.pick_retries(rng);
        }
        step
    }

    fn record(&mut self, report: &Report) {
        let Some(ended) = self.transaction.take_report(report) else { return };
        self.own.pace.note_end(report.at);
        match report.outcome {
            Some(Outcome::Completed(_) | Outcome::Listed(_)) => self.own.health.note_success(),
            Some(Outcome::Failed { .. } | Outcome::Crashed { .. }) => {
                let failures = self.transaction.counters.failures;
                let counts = AttemptCounts { failures, completions: self.own.completions };
                let failed = FailedAttempt { was_retry: ended.retried, counts, workers: self.membership.peers.size };
                self.own.health.note_failure(&failed, self.now);
            }
            Some(Outcome::Interrupted | Outcome::Suspected) | None => {}
        }
    }

    fn pick_retries(&mut self, rng: &mut fastrand::Rng) {
        let Membership { id, control, peers, .. } = self.membership;
        let chooser = Chooser { id, claim: &self.transaction.claim, health: &self.own.health, control, now: self.now };
        self.makes_room = peers.must_make_room(&chooser);
        if !self.makes_room {
            self.picked_retries = peers.pick(&chooser, rng);
            self.picked_retries.truncate(self.room() as usize);
        }
    }

    /// How many attempts this worker has slots for, and the run's limits allow.
    fn room(&self) -> u64 {
        let allowed = self.transaction.counters.usage.room(&self.membership.control, self.now);
        allowed.min(self.transaction.claim.free_slots() as u64)
    }

    fn may_start_retries(&self) -> bool {
        let control = &self.membership.control;
        let claim = &self.transaction.claim;
        let is_able = claim.is_on_duty(self.membership.id.pod(), control) && !claim.unready;
        control.mode == Mode::Open && is_able && self.transaction.counters.admits_retries(&control.settings)
    }

    fn may_start_new_shards(&self) -> bool {
        if !self.may_start_retries() || !self.budget_admits_new_shards() {
            return false;
        }
        let is_resting = self.now < self.own.health.rests_until;
        let is_large = self.transaction.claim.large.is_some();
        !is_resting && !is_large && !self.is_reserved_for_one_shard()
    }

    fn budget_admits_new_shards(&self) -> bool {
        self.transaction.counters.admits_new_shards(&self.membership.control.settings)
    }

    /// Whether a shard that must run alone is running here, is about to, or is waiting for this worker to empty.
    fn is_reserved_for_one_shard(&self) -> bool {
        let is_running = self.transaction.claim.running.iter().any(|attempt| attempt.alone);
        let is_picked = self.picked_retries.iter().any(|retry| retry.alone);
        is_running || is_picked || self.makes_room
    }

    /// Whether to read the board before [`Step::finish`].
    pub fn visits_board(&self) -> bool {
        let own = &self.own;
        let claim = &self.transaction.claim;
        let workers = self.membership.peers.size;
        let may_start = self.may_start_new_shards();
        let room = if may_start { self.room() - self.picked_retries.len() as u64 } else { 0 };

        let is_board_exhausted = own.board_exhausted_at == Some(own.counters.version);
        let needs_shards = room > claim.block.len() && !is_board_exhausted;

        let is_block_due = self.now >= own.pace.block_due(workers);
        let returns_block = !claim.block.is_empty() && (!may_start || is_block_due);

        let starts_from_block = room > 0 && !claim.block.is_empty();
        let goes_idle = claim.running.is_empty() && self.picked_retries.is_empty() && !starts_from_block;
        let are_results_due = self.now >= own.pace.results_due(workers);
        let leaves_results = !claim.results.is_empty() && (goes_idle || are_results_due);

        needs_shards || returns_block || leaves_results
    }

    /// `board` is given if [`Step::visits_board`]. `retries` are those of [`Step::picked_retries`] that still exist.
    pub fn finish(
        mut self,
        board: Option<Versioned<Board>>,
        retries: Vec<FetchedRetry>,
        renewal: LeaseRenewal,
    ) -> Proposal {
        let may_start_new_shards = self.may_start_new_shards();
        let already_running = self.transaction.claim.running.len();
        for retry in retries {
            self.start_retry(retry);
        }
        // A retry may just have been charged for a killed pod, which can use up the failure budget.
        let may_start_new_shards = may_start_new_shards && self.budget_admits_new_shards();
        let room = if may_start_new_shards { self.room() } else { 0 };
        if let Some(board) = &board {
            self.visit_board(board, room);
        }
        self.start_from_block(room);
        let started = self.transaction.claim.running[already_running..].to_vec();
        self.into_proposal(started, renewal)
    }

    fn start_retry(&mut self, FetchedRetry { name, attempt }: FetchedRetry) {
        self.transaction.ops.push(Op::delete(self.membership.tree.pending_retry(&name)));
        let attempt = Attempt { shard: name.shard, retried: true, alone: name.alone, avoid: name.avoid, ..attempt };
        if let Some(attempt) = self.transaction.unless_to_blame(attempt, &self.membership.control.killed_pods) {
            self.start(attempt);
        }
    }

    /// Leaves the results and the old block on the board. If `room` shards can start now, reserves a new block.
    fn visit_board(&mut self, before: &Versioned<Board>, room: u64) {
        let mut board = before.value.clone();
        self.transaction.hand_in(&mut board);
        if room > 0 {
            self.reserve_block(&mut board, room);
        } else {
            self.own.board_exhausted_at = None;
        }
        self.own.pace.note_visit(self.now);
        self.own.completions = board.completions;
        self.own.board_version = self.transaction.write_board(before, &board);
    }

    fn reserve_block(&mut self, board: &mut Board, room: u64) {
        let for_later = self.own.pace.block_size(board.pending.len(), self.membership.peers.size, self.now);
        let share = BoardShare::of(self.membership, &self.own.health, self.now);
        let settings = &self.membership.control.settings;
        let is_available = |shard: &ShardId| {
            board.pending.contains(*shard) && share.contains(*shard) && !settings.is_held_back(*shard)
        };
        let mut block: IdSet =
            self.membership.plan.order.iter().copied().filter(is_available).take(room as usize).collect();
        // None is kept for later while some are to go first, or a long one would wait behind this worker's others.
        if block.is_empty() {
            block = settings.released(share.lowest(&board.pending, room + for_later));
        } else {
            block.add(&settings.released(share.lowest(&board.pending.without(&block), room - block.len())));
        }
        board.pending.remove(&block);

        let is_exhausted = board.pending.is_empty() || block.len() < room;
        self.own.board_exhausted_at = is_exhausted.then_some(self.own.counters.version);
        self.own.shares_remain = is_exhausted && !board.pending.is_empty();
        self.transaction.claim.block = block;
    }

    fn start_from_block(&mut self, room: u64) {
        let shards = self.membership.control.settings.released(self.transaction.claim.block.lowest(room));
        self.transaction.claim.block.remove(&shards);
        for shard in shards.iter() {
            self.start(Attempt { shard, number: 1, ..Attempt::default() });
        }
        self.own.pace.note_starts(shards.len(), self.now);
    }

    fn start(&mut self, attempt: Attempt) {
        let by_time = self.membership.tree.generation << TOKEN_TIME_BITS | self.now as u64;
        // This worker's clock may be behind that of the worker which ran the shard before.
        let token = by_time.max(self.transaction.counters.last_token.saturating_add(1));
        let counted = self.transaction.counters.usage.note_start(&self.membership.control, self.now);
        self.transaction.claim.running.push(Attempt { token, counted, started: self.now, ..attempt });
    }

    /// Adds the writes of the failure counters and the claim, and the checks of all that the step relied on.
    fn into_proposal(self, started: Vec<Attempt>, renewal: LeaseRenewal) -> Proposal {
        let Self { membership, mut transaction, mut own, .. } = self;
        let Membership { tree, id, control, .. } = membership;
        own.counters = transaction.write_counters(&membership.own.counters);
        let Transaction { claim, mut ops, .. } = transaction;

        // A start relies on the failure budget. A write of the counters has checked their version already.
        let wrote_counters = own.counters.version != membership.own.counters.version;
        if !started.is_empty() && !wrote_counters {
            ops.push(Op::Check { path: tree.counters(), version: own.counters.version });
        }
        // Every change rewrites the claim, so its version tells whether a step with a lost reply was applied.
        if !ops.is_empty() || claim != own.claim.value {
            ops.push(Op::set(tree.claim(id), &claim, own.claim.version));
            own.claim = Versioned { value: claim, version: own.claim.version.wrapping_add(1) };
        } else if renewal == LeaseRenewal::Due {
            ops.push(Op::Check { path: tree.claim(id), version: own.claim.version });
        }
        // The ephemeral node needs no check: an expired session commits nothing, and a release deletes the claim.
        if !ops.is_empty() {
            ops.push(Op::Check { path: tree.control(), version: control.version });
        }
        Proposal { ops, own, started }
    }
}

#[cfg(test)]
mod tests;
