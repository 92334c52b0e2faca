//! What the end of an attempt does to the queue, whether its worker reports it or has died. Pure.

use std::collections::BTreeMap;

use super::data::{Attempt, Board, Claim, FailureCounters, PodKill, Settings, Shutdown};
use super::layout::{PendingRetry, Tree, WorkerId};
use super::znodes::{Access, Op, Versioned};
use crate::api::{Failure, FailureReason, SlowShard, Totals};
use crate::clock::Millis;
use crate::shards::listing::Listed;
use crate::shards::{IdSet, ShardId};

/// The operator hears of a kill within seconds, so an attempt need not remember many shutdowns.
const SHUTDOWNS_KEPT: usize = 3;
/// A node that is short of memory or disk may evict a harmless shard's pod, so this many such kills are free. If it
/// keeps happening to one shard, that shard is taken to be the cause.
const FREE_KILLS: u32 = 2;
/// The backoff doubles at most so often, which keeps the shift from overflowing.
const MAX_DOUBLINGS: u32 = 40;
/// Jitter lengthens a backoff by up to one part in so many.
const JITTER_DIVISOR: Millis = 4;
/// The due time of a retry that need not wait. It has passed on every worker's clock.
const AT_ONCE: Millis = 0;

/// How an attempt ended. To charge an attempt is to count it against its shard's `maxAttempts`.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Completed(Totals),
    /// `discover` completed, and listed these.
    Listed(Listed),
    /// The task failed by itself. This is charged, and if it is `fatal` the shard gets no further attempt.
    Failed {
        failure: Failure,
        fatal: bool,
        output: String,
    },
    /// We stopped it, or it never started. This is not charged.
    Interrupted,
    /// Its process died along with its neighbours', and any of them may be the cause. This is not charged, but the
    /// shard runs alone next time.
    Suspected,
    /// Its process died with no neighbour to blame. This is charged, and the shard runs alone next time.
    Crashed {
        failure: Failure,
        output: String,
    },
}

/// News of a running attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub shard: ShardId,
    pub token: u64,
    pub at: Millis,
    pub checkpoint: Option<String>,
    /// `None` while it is still running.
    pub outcome: Option<Outcome>,
}

impl Report {
    pub fn is_about(&self, attempt: &Attempt) -> bool {
        self.shard == attempt.shard && self.token == attempt.token
    }
}

/// A failure that counts against a shard's attempts.
struct ChargedFailure<'a> {
    failure: &'a Failure,
    output: &'a str,
    is_fatal: bool,
    /// How long the next attempt must wait.
    wait: Millis,
}

/// A transaction that is being built. It holds one worker's claim and the failure counters as they will be afterwards.
pub struct Transaction<'a> {
    tree: &'a Tree,
    worker: &'a WorkerId,
    settings: &'a Settings,
    now: Millis,
    pub claim: Claim,
    pub counters: FailureCounters,
    /// Idle workers watch the failure counters, so when work appears those are rewritten even if they are the same.
    wakes_idle_workers: bool,
    pub ops: Vec<Op>,
}

impl<'a> Transaction<'a> {
    pub fn new(
        tree: &'a Tree,
        worker: &'a WorkerId,
        settings: &'a Settings,
        claim: Claim,
        counters: FailureCounters,
        now: Millis,
    ) -> Self {
        Self { tree, worker, settings, now, claim, counters, wakes_idle_workers: false, ops: Vec::new() }
    }

    /// Returns the attempt if the report ended it. News of an attempt that the claim does not hold is ignored.
    pub fn take_report(&mut self, report: &Report) -> Option<Attempt> {
        let index = self.claim.running.iter().position(|attempt| report.is_about(attempt))?;
        if report.checkpoint.is_some() {
            self.claim.running[index].checkpoint.clone_from(&report.checkpoint);
        }
        let outcome = report.outcome.as_ref()?;
        let attempt = self.claim.running.remove(index);
        self.settle(attempt.clone(), outcome, report.at);
        Some(attempt)
    }

    /// Returns `attempt`, which has been taken from a pending retry, if it may start. If it is to blame for the kill of
    /// a pod, it is charged instead, so that a shard which always gets its pod evicted runs out of attempts.
    pub fn unless_to_blame(
        &mut self,
        mut attempt: Attempt,
        killed_pods: &BTreeMap<String, PodKill>,
    ) -> Option<Attempt> {
        let Some(index) = attempt.shutdowns.iter().position(|shutdown| killed_pods.contains_key(&shutdown.pod)) else {
            return Some(attempt);
        };
        let Shutdown { pod, was_alone } = attempt.shutdowns.remove(index);
        let kill = &killed_pods[&pod];
        attempt.kills = attempt.kills.saturating_add(1);
        if !kill.is_own_fault && attempt.kills <= FREE_KILLS {
            return Some(attempt);
        }
        let outcome = if was_alone {
            Outcome::Crashed { failure: Failure { worker: Some(pod), ..kill.failure.clone() }, output: String::new() }
        } else {
            Outcome::Suspected
        };
        self.settle(attempt, &outcome, self.now);
        None
    }

    fn note_shutdown(&self, attempt: &mut Attempt) {
        if attempt.shutdowns.len() >= SHUTDOWNS_KEPT {
            attempt.shutdowns.remove(0);
        }
        let was_alone = attempt.alone || self.claim.slots == 1;
        attempt.shutdowns.push(Shutdown { pod: self.worker.pod().into(), was_alone });
    }

    /// Records the end of an attempt that has been taken out of the claim.
    pub(super) fn settle(&mut self, mut attempt: Attempt, outcome: &Outcome, ended: Millis) {
        if attempt.retried {
            self.counters.remove_retry(&attempt.avoid);
        }
        if std::mem::take(&mut attempt.counted) {
            self.counters.usage.running = self.counters.usage.running.saturating_sub(1);
        }
        if !matches!(outcome, Outcome::Completed(_) | Outcome::Listed(_)) {
            self.counters.last_token = self.counters.last_token.max(attempt.token);
        }
        match outcome {
            Outcome::Completed(totals) => {
                let results = &mut self.claim.results;
                results.completed.insert(attempt.shard);
                results.totals.add(totals);
                let milliseconds = ended.saturating_sub(attempt.started);
                results.note_duration(SlowShard { shard: attempt.shard, milliseconds });
                results.metrics.count_completion(milliseconds);
            }
            Outcome::Listed(listed) => {
                self.claim.results.completed.insert(attempt.shard);
                match listed {
                    Listed::Items(items) => self.claim.results.items = Some(items.clone()),
                    Listed::Stored(list) => self.claim.results.stored_list = Some(list.clone()),
                }
            }
            Outcome::Interrupted => {
                if self.claim.draining {
                    self.note_shutdown(&mut attempt);
                }
                self.requeue(attempt, AT_ONCE);
            }
            Outcome::Suspected => self.requeue(Attempt { alone: true, ..attempt }, AT_ONCE),
            Outcome::Failed { failure, .. } | Outcome::Crashed { failure, .. }
                if self.may_raise_memory(&attempt, failure) =>
            {
                self.requeue(Attempt { memory_step: attempt.memory_step + 1, alone: false, ..attempt }, AT_ONCE);
            }
            Outcome::Failed { failure, .. } if exited_with(failure, &self.settings.ignored_exit_codes) => {
                let due = self.now + self.backoff(&attempt);
                self.requeue(attempt, due);
            }
            Outcome::Failed { failure, fatal, output } => {
                let aborts = exited_with(failure, &self.settings.abort_exit_codes);
                self.counters.aborted |= aborts;
                self.claim.results.aborted |= aborts;
                let wait = self.backoff(&attempt);
                let charged = ChargedFailure { failure, output, is_fatal: *fatal || aborts, wait };
                self.charge(Attempt { alone: false, ..attempt }, &charged);
            }
            Outcome::Crashed { failure, output } => {
                // One crash is more often the node's doing than the shard's, so the first is retried at once.
                let wait = if attempt.alone { self.backoff(&attempt) } else { 0 };
                let charged = ChargedFailure { failure, output, is_fatal: false, wait };
                self.charge(Attempt { alone: true, ..attempt }, &charged);
            }
        }
    }

    /// Under cgroup v2 the kernel kills the agent along with the task, so a lost worker counts as out of memory here.
    fn may_raise_memory(&self, attempt: &Attempt, failure: &Failure) -> bool {
        let may_lack_memory = matches!(failure.reason, FailureReason::OutOfMemory | FailureReason::WorkerLost);
        may_lack_memory && attempt.memory_step < self.settings.memory_steps
    }

    /// Counts the failure, and then either fails the shard for good or gives it its next attempt.
    fn charge(&mut self, mut attempt: Attempt, charged: &ChargedFailure) {
        let ChargedFailure { failure, output, is_fatal, wait } = *charged;
        self.counters.failures = self.counters.failures.wrapping_add(1);
        self.claim.results.metrics.count_failure();
        let shards = IdSet::from_iter([attempt.shard]);
        // A pod that the kubelet killed is charged by whichever worker takes the retry.
        let pod = failure.worker.clone().unwrap_or_else(|| self.worker.pod().into());
        let failed_on = WorkerId::new(&pod, 0).pod_hash();
        let failure = Failure { shards, worker: Some(pod), ..failure.clone() }.bounded();
        self.counters.last_failure = Some(failure.clone());
        if is_fatal || attempt.number >= self.settings.max_attempts {
            self.counters.failed = self.counters.failed.saturating_add(1);
            let results = &mut self.claim.results;
            results.failed.insert(attempt.shard);
            results.failures.record(failure);
            results.keep_output(attempt.shard, output);
            return;
        }
        attempt.avoid = pods_to_avoid(&attempt.avoid, failed_on);
        attempt.number += 1;
        let due = if wait == 0 { AT_ONCE } else { self.now + wait };
        self.requeue(attempt, due);
    }

    /// Creates the pending retry from which `attempt` will start.
    fn requeue(&mut self, attempt: Attempt, due: Millis) {
        self.wakes_idle_workers = true;
        let pending_retry = PendingRetry {
            due,
            shard: attempt.shard,
            nonce: attempt.token as u16,
            alone: attempt.alone,
            last: attempt.number >= self.settings.max_attempts,
            avoid: attempt.avoid.clone(),
            memory_step: attempt.memory_step,
        };
        self.counters.add_retry(&pending_retry);
        self.ops.push(Op::create(self.tree.pending_retry(&pending_retry), &attempt, Access::Read));
    }

    /// The wait after `attempt` has failed. It doubles with each attempt, up to `max_backoff`.
    fn backoff(&self, attempt: &Attempt) -> Millis {
        let doublings = attempt.number.saturating_sub(1).min(MAX_DOUBLINGS);
        let doubled = self.settings.backoff.saturating_mul(1 << doublings);
        let wait = doubled.min(self.settings.max_backoff);
        // Jitter keeps shards that failed together from returning together. It is seeded from the attempt, so that this
        // function stays pure. Shards that started together share a token, so the seed includes the shard.
        let seed = attempt.token ^ attempt.shard.rotate_left(32);
        let jitter = fastrand::Rng::with_seed(seed).i64(0..=wait / JITTER_DIVISOR);
        (wait + jitter).min(self.settings.max_backoff)
    }

    /// Moves the claim's results and its block to the board.
    pub fn hand_in(&mut self, board: &mut Board) {
        let results = std::mem::take(&mut self.claim.results);
        board.completions = board.completions.wrapping_add(results.completed.len());
        board.results.add(&results);
        let block = std::mem::take(&mut self.claim.block);
        board.pending.add(&block);
    }

    /// Writes the board if it has changed, and returns the version that it will then have. Call this before
    /// [`Self::write_counters`], which wakes the idle workers if the board has been refilled.
    pub fn write_board(&mut self, before: &Versioned<Board>, after: &Board) -> i32 {
        if before.value == *after {
            return before.version;
        }
        if before.pending.is_empty() && !after.pending.is_empty() {
            self.wakes_idle_workers = true;
        }
        self.ops.push(Op::set(self.tree.board(), after, before.version));
        before.version + 1
    }

    /// Writes the failure counters if they have changed or work has appeared. Returns them as they will then be.
    pub fn write_counters(&mut self, before: &Versioned<FailureCounters>) -> Versioned<FailureCounters> {
        if !self.wakes_idle_workers && self.counters == before.value {
            return before.clone();
        }
        self.ops.push(Op::set(self.tree.counters(), &self.counters, before.version));
        Versioned { value: self.counters.clone(), version: before.version.wrapping_add(1) }
    }
}

fn exited_with(failure: &Failure, codes: &[i32]) -> bool {
    failure.exit_code.is_some_and(|code| codes.contains(&code))
}

/// The marks of the last two different pods where a shard has failed, oldest first.
fn pods_to_avoid(earlier: &[u16], latest: u16) -> Vec<u16> {
    match earlier.iter().rfind(|mark| **mark != latest) {
        Some(previous) => vec![*previous, latest],
        None => vec![latest],
    }
}

#[cfg(test)]
mod tests;
