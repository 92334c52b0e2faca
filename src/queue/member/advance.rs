//! Reading what a step needs, committing the step, and what to do when the commit is refused.

use super::{HAS_JOINED, Member, StepError};
use crate::clock::Millis;
use crate::queue::data::{Attempt, Board};
use crate::queue::items::{PRODUCER_NODE, ProducerState};
use crate::queue::layout::PendingRetry;
use crate::queue::membership::{AgentStatus, Membership};
use crate::queue::settle::{Outcome, Report};
use crate::queue::step::{FetchedRetry, LeaseRenewal, Proposal, Step};
use crate::queue::znodes::{Answer, Error, Query, Versioned, Znodes, try_commit};

/// A busy worker renews its lease so many times in a session timeout, so that a few renewals in a row may fail.
const RENEWALS_PER_TIMEOUT: Millis = 10;
/// Refusals in a row are counted up to this, by when the wait after one has stopped growing.
const MAX_REFUSALS: u32 = 12;
const LATEST_METERED_START: Millis = 500;

/// What a step asked to have read.
#[derive(Default)]
struct StepInputs {
    board: Option<Versioned<Board>>,
    retries: Vec<FetchedRetry>,
}

impl Member {
    /// Builds one step, and commits it if it has any operations.
    pub(super) async fn advance(
        &mut self,
        znodes: &impl Znodes,
        agent_status: &AgentStatus,
        now: Millis,
    ) -> Result<Vec<Attempt>, StepError> {
        if self.has_new_items {
            self.has_new_items = false;
            self.membership_mut().own.board_exhausted_at = None;
        }
        let next_renewal = self.next_renewal();
        let must_renew = !self.awaiting_start.is_empty() || next_renewal.is_some_and(|due| now >= due);
        let renewal = if must_renew { LeaseRenewal::Due } else { LeaseRenewal::NotDue };

        let membership = self.membership.as_ref().expect(HAS_JOINED);
        let step = Step::begin(membership, agent_status, &self.reports, &mut self.rng, now);
        let picked = step.picked_retries.clone();
        let StepInputs { board, retries } = read_inputs(znodes, membership, &step).await?;
        let board_version = board.as_ref().map(|board| board.version);
        let proposal = step.finish(board, retries, renewal);

        if board_version.is_some() {
            let counters = membership.own.counters.clone();
            self.guard_against_rollback(znodes, &counters, board_version).await?;
        }
        if !picked.is_empty() {
            self.membership_mut().peers.pending_retries.retain(|retry| !picked.contains(retry));
            // If the step is refused these retries still exist, so they must be listed again.
            self.counters_at_peer_read = None;
        }
        if !proposal.ops.is_empty() {
            self.in_flight = Some(proposal);
            return self.commit(znodes, now).await;
        }
        self.adopt(proposal);
        // If retries were picked, others took them first, and the next step follows at once to pick again.
        if picked.is_empty() {
            let timers = [next_renewal, self.membership().next_step(now)];
            self.wake = timers.into_iter().flatten().fold(self.next_peer_read(now), Millis::min);
        }
        Ok(Vec::new())
    }

    /// `None` if nothing is running, since only tasks need the lease.
    fn next_renewal(&self) -> Option<Millis> {
        let is_busy = !self.membership().own.claim.running.is_empty();
        is_busy.then_some(self.lease_renewed + self.session_timeout / RENEWALS_PER_TIMEOUT)
    }

    /// Sends the step in flight. Sending one again is safe: if the first was applied, the second is refused.
    pub(super) async fn commit(&mut self, znodes: &impl Znodes, now: Millis) -> Result<Vec<Attempt>, StepError> {
        let Some(proposal) = &self.in_flight else { return Ok(Vec::new()) };
        let is_applied = try_commit(znodes, &proposal.ops).await?;
        if !is_applied {
            self.refresh(znodes).await?;
            self.refusals = (self.refusals + 1).min(MAX_REFUSALS);
            let window = retry_window(self.membership().peers.size, self.refusals);
            self.wake = now + self.rng.i64(0..window);
            return Ok(Vec::new());
        }
        if let Some(proposal) = self.in_flight.take() {
            self.adopt(proposal);
        }
        self.lease_renewed = now;
        self.refusals = 0;
        if self.membership().has_items() {
            self.load_items(znodes, now).await?;
        }
        Ok(self.take_timely_starts(now))
    }

    /// Under a rate or closed hours, an attempt that was held up by a lost reply is queued again. It would otherwise
    /// start at a time that nobody has allowed.
    fn take_timely_starts(&mut self, now: Millis) -> Vec<Attempt> {
        let is_metered = self.membership().control.is_metered();
        let awaiting = std::mem::take(&mut self.awaiting_start).into_iter();
        let (late, timely): (Vec<_>, Vec<_>) =
            awaiting.partition(|attempt| is_metered && now - attempt.started > LATEST_METERED_START);
        for Attempt { shard, token, .. } in late {
            self.reports.push(Report { shard, token, at: now, checkpoint: None, outcome: Some(Outcome::Interrupted) });
        }
        timely
    }

    /// Takes over the state of a step that is known to be applied.
    pub(super) fn adopt(&mut self, proposal: Proposal) {
        if let Some(seen) = &mut self.seen_versions {
            seen.counters = seen.counters.max(proposal.own.counters.version);
            seen.board = seen.board.max(proposal.own.board_version);
        }
        self.membership_mut().own = proposal.own;
        self.awaiting_start.extend(proposal.started);
        self.forget_settled_reports();
    }
}

/// After `refusals` in a row, a worker tries again at a random time within this window, which doubles each time.
fn retry_window(workers: usize, refusals: u32) -> Millis {
    /// The first window has a millisecond for every so many workers. Many workers must spread out at once, or their
    /// next tries collide again.
    const WORKERS_PER_FIRST_MILLISECOND: Millis = 4;
    /// The widest window gives each worker a turn. A turn has a millisecond for every so many workers, within the
    /// bounds below, since a busier server takes longer over a read and a commit.
    const WORKERS_PER_TURN_MILLISECOND: Millis = 16;
    const MIN_TURN: Millis = 2;
    const MAX_TURN: Millis = 10;

    let workers = workers as Millis;
    let first = (workers / WORKERS_PER_FIRST_MILLISECOND).max(1);
    let turn = (workers / WORKERS_PER_TURN_MILLISECOND).clamp(MIN_TURN, MAX_TURN);
    let doubled = first << (refusals - 1);
    doubled.min(workers * turn)
}

/// Makes one request, or none if the step needs nothing.
async fn read_inputs(znodes: &impl Znodes, membership: &Membership, step: &Step<'_>) -> Result<StepInputs, Error> {
    let tree = &membership.tree;
    let picked = &step.picked_retries;
    let mut queries: Vec<_> = picked.iter().map(|retry| Query::Data(tree.pending_retry(retry))).collect();
    if step.visits_board() {
        queries.push(Query::Data(tree.board()));
        if membership.has_items() {
            queries.push(Query::Data(PRODUCER_NODE.into()));
        }
    }
    if queries.is_empty() {
        return Ok(StepInputs::default());
    }

    let mut answers = znodes.read(&queries).await?.into_iter();
    let mut retries = Vec::new();
    for (name, answer) in picked.iter().zip(&mut answers) {
        if answer != Answer::Missing {
            retries.push(decode_retry(name, &answer));
        }
    }
    let board = answers.next();
    let producer_state = answers.next();
    let producer_state =
        producer_state.map(|answer| answer.decode::<ProducerState>("the producers' state")).transpose()?;
    let mut board = board.map(|answer| answer.decode::<Board>("the board")).transpose()?;
    if let (Some(board), Some(producer_state)) = (&mut board, producer_state) {
        board.value.admit(producer_state.next);
    }
    Ok(StepInputs { board, retries })
}

/// A retry whose content is unreadable starts over from its first attempt, so that its shard is not lost.
fn decode_retry(name: &PendingRetry, answer: &Answer) -> FetchedRetry {
    let attempt = match answer.decode("a pending retry") {
        Ok(attempt) => attempt.value,
        Err(_) => Attempt { number: 1, ..Attempt::default() },
    };
    FetchedRetry { name: name.clone(), attempt }
}
