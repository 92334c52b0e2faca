//! What goes into the next batch on its way from the queue into status, and when that batch ends the queue.

use super::stages::{self, ON_FAILURE_GRACE};
use super::{Blocker, ValidRun, control, fold, requests};
use crate::api::{ConditionType, Failure, FailureReason, Stage, Status};
use crate::clock::Millis;
use crate::queue::Results;
use crate::queue::data::{Batch, Claim, HandledRequest};
use crate::queue::snapshot::Snapshot;

/// The batch to seal, if there is anything to put in one. The queue's control must be current.
/// `blocker` is what keeps the pods from working.
pub fn next(
    run: &ValidRun,
    status: &Status,
    queue: &Snapshot,
    blocker: Option<&Blocker>,
    now: Millis,
) -> Option<Batch> {
    let mut batch = Batch { number: queue.batch.number + 1, ..Batch::default() };
    // Adding also bounds what the workers wrote.
    batch.results.add(&queue.board.results);
    if status.queue.stage == Stage::Shards && requests::next(run, status).is_some() {
        batch.requests = handle_requests(run, status, queue, &batch.results, now);
    } else if queue.control.mode.is_live() && is_quiet(queue) {
        batch.last = is_drained(queue) || control::is_cut_short(run, status, now) || is_over_budget(queue);
        if let Some(failure) = given_up_on_failure(run, status, queue, blocker, now) {
            fail_hook(&mut batch.results, failure);
            batch.last = true;
        }
    }
    let listed = batch.results.items.as_ref().filter(|_| status.queue.stage == Stage::Discover);
    if let Some(Err(error)) = listed.map(|items| run.work.check_listed(items)) {
        fail_hook(&mut batch.results, Failure::new(FailureReason::InvalidList, error.to_string()));
    }
    if run.work.has_listed_range() && batch.results.stored_list.take().is_some() {
        let problem = "shards.range.discover printed a long list; print two whole numbers, FROM UNTIL";
        fail_hook(&mut batch.results, Failure::new(FailureReason::InvalidList, problem.to_owned()));
    }
    let is_empty = !batch.last && batch.results.is_empty() && batch.requests.is_empty();
    (!is_empty).then_some(batch)
}

/// None is handled while a worker has reserved, or has just failed, a shard that a skip names.
fn handle_requests(
    run: &ValidRun,
    status: &Status,
    queue: &Snapshot,
    results: &Results,
    now: Millis,
) -> Vec<HandledRequest> {
    let named = requests::named_by_new_skips(run, status);
    let holds_some = |claim: &Claim| {
        !claim.block.intersection(&named).is_empty() || !claim.results.failed.intersection(&named).is_empty()
    };
    if queue.claims.iter().any(|(_, claim)| holds_some(claim)) {
        return Vec::new();
    }
    let mut status = status.clone();
    fold::results(&mut status, results);
    requests::handle(run, &mut status, &queue.board.pending, now)
}

/// No attempt is running, and all results are on the board.
fn is_quiet(queue: &Snapshot) -> bool {
    queue.claims.iter().all(|(_, claim)| claim.running.is_empty() && claim.results.is_empty())
}

/// Nothing is left to start, and nothing more can come.
fn is_drained(queue: &Snapshot) -> bool {
    let may_get_items = queue.item_state.as_ref().is_some_and(|items| !items.consumer_state.closed);
    queue.unstarted() == 0 && queue.pending_retries.is_empty() && !may_get_items
}

fn is_over_budget(queue: &Snapshot) -> bool {
    !queue.counters.admits_retries(&queue.control.settings)
}

/// What failed the run may also keep `onFailure` from starting or ending, and the run must still be seen to fail.
fn given_up_on_failure(
    run: &ValidRun,
    status: &Status,
    queue: &Snapshot,
    blocker: Option<&Blocker>,
    now: Millis,
) -> Option<Failure> {
    if status.queue.stage != Stage::OnFailure || is_drained(queue) {
        return None;
    }
    let has_worker = queue.live_claims().any(|(id, claim)| claim.is_on_duty(id.pod(), &queue.control));
    let cannot_start = blocker.filter(|_| !has_worker);
    let blocked_for =
        status.holds(ConditionType::Blocked).map_or(0, |blocked| now - blocked.last_transition_time.0.as_millisecond());
    let is_stuck = blocked_for.min(stages::queue_age(status, now)) > ON_FAILURE_GRACE;
    let is_overdue = stages::is_overdue(run, status, now);
    match cannot_start {
        Some(blocker) if is_stuck || is_overdue => {
            Some(Failure::new(FailureReason::StartError, blocker.message.clone()))
        }
        _ if is_overdue => {
            let message = "it had not ended by the deadline, nor in a minute; to allow it longer, set shardTimeout";
            Some(Failure::new(FailureReason::Timeout, message.to_owned()))
        }
        _ => None,
    }
}

/// A hook is shard 0 of its queue.
fn fail_hook(results: &mut Results, failure: Failure) {
    results.completed = Default::default();
    results.items = None;
    results.failed.insert(0);
    results.failures.record(failure);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::RunFailure;
    use crate::clock::{api_time, micro_time};
    use crate::run::testing::TestRun;
    use crate::run::{BlockReason, summary};

    /// A run whose `onFailure` has been waiting since `built`, and has no worker.
    fn failing(test: &TestRun, built: Millis) -> (Status, Snapshot) {
        let mut queue = test.queue("0");
        queue.claims.clear();
        let mut status = Status::default();
        status.queue.failure = Some(RunFailure::ShardsFailed);
        status.queue.since = Some(micro_time(0));
        stages::begin(&mut status, Stage::OnFailure, false, built);
        (status, queue)
    }

    fn cause(test: &TestRun, mut status: Status, batch: Option<Batch>) -> String {
        fold::batch(&mut status, &batch.unwrap());
        assert_eq!((stages::advance(test.input(), &mut status, 0), status.is_finished()), (None, true));
        status.failures[0].describe()
    }

    #[test]
    fn an_on_failure_hook_that_no_pod_can_run_is_given_up() {
        for reason in [BlockReason::Unschedulable, BlockReason::WorkerCannotJoin] {
            let mut test = TestRun::new("hooks: {onFailure: [page]}");
            let blocker = Blocker::new(reason, "no way");
            test.observed.fleet.blocker = Some(blocker.clone());
            let (mut status, queue) = failing(&test, 0);
            summary::summarise(test.input(), &mut status, None, None, 0);
            let batch = |status: &Status, now| next(&test.run, status, &queue, Some(&blocker), now);
            assert_eq!(batch(&status, 59_000), None);
            assert_eq!(cause(&test, status.clone(), batch(&status, 61_000)), "StartError: no way");
            status.queue.build_time = Some(api_time(3_599_000));
            assert_eq!(batch(&status, 3_600_000), None, "no pod has had time to take it");
        }
    }

    #[test]
    fn on_failure_has_until_the_deadline_but_at_least_a_minute_or_its_timeout() {
        for (limits, end) in
            [("deadline: 20s", 80_000), ("deadline: 1h", 3_600_000), ("deadline: 20s, shardTimeout: 5m", 320_000)]
        {
            let test = TestRun::new(&format!("hooks: {{onFailure: [page]}}, {limits}"));
            let (status, queue) = failing(&test, 20_000);
            assert_eq!(next(&test.run, &status, &queue, None, end - 1), None, "{limits}");
            assert!(control::is_cut_short(&test.run, &status, end), "a hook that hangs is stopped");
            assert!(cause(&test, status.clone(), next(&test.run, &status, &queue, None, end)).starts_with("Timeout"));
        }
    }
}
