//! One round of the driver: from what it has read to the one thing that it does next. Pure.

use super::build::Builder;
use super::timers::Timers;
use crate::api::{ConditionType, Stage, Status};
use crate::clock::{Millis, SECOND};
use crate::queue::data::Mode;
use crate::queue::items::ItemState;
use crate::queue::layout::Tree;
use crate::queue::snapshot::Snapshot;
use crate::queue::znodes::Op;
use crate::queue::{Results, admin};
use crate::run::events::{self, Event};
use crate::run::scaling::{self, Scale, large};
use crate::run::{BlockReason, Blocker, RunInput, batches, control, fold, requests, stages, summary};

/// All that a round has read.
#[derive(Clone, Copy)]
pub struct RunFacts<'a> {
    pub input: RunInput<'a>,
    pub status: &'a Status,
    pub seen: &'a Seen,
    /// The run's queues, if the pool exists.
    pub pool: Option<&'a [Tree]>,
    /// An open queue's, as it was earlier in this pass.
    pub item_state: Option<&'a ItemState>,
    pub session_timeout: Millis,
    /// ZooKeeper has been up for long enough that a worker which is absent is dead.
    pub may_release_claims: bool,
    pub now: Millis,
}

/// What became of the queue that status names.
pub enum Seen {
    NoQueue,
    /// It is there, and agrees with status.
    Queue(Box<Snapshot>),
    /// It is gone or damaged, for this reason.
    Lost(String),
    Unreachable(String),
}

impl Seen {
    pub fn queue(&self) -> Option<&Snapshot> {
        if let Self::Queue(queue) = self { Some(queue) } else { None }
    }

    fn is_unreachable(&self) -> bool {
        matches!(self, Self::Unreachable(_))
    }
}

pub struct StatusUpdate {
    pub status: Status,
    pub events: Vec<Event>,
    /// What this status takes in from the queue.
    pub results: Results,
    /// The stage that those are from.
    pub stage: Stage,
}

pub enum DriverAction {
    Commit(Vec<Op>),
    /// Commit the operations, if there are any, and then publish.
    Publish(Vec<Op>, Box<StatusUpdate>),
    /// Status has changed, but the last write was too recent.
    Wait,
    Rest,
}

pub struct DriverDecision {
    pub action: DriverAction,
    pub scale: Option<Scale>,
    pub wake: Option<Millis>,
}

/// The next status, and what must be in ZooKeeper before it is published.
struct NextStatus {
    status: Status,
    ops: Vec<Op>,
    results: Results,
}

pub fn decide(facts: RunFacts, timers: &mut Timers, builder: &mut Builder) -> DriverDecision {
    let RunFacts { input, status, seen, now, .. } = facts;
    let mut next = NextStatus { status: status.clone(), ops: Vec::new(), results: Results::default() };
    if let Some(items) = seen.queue().and_then(|queue| queue.item_state.as_ref()).or(facts.item_state) {
        fold::item_state(&mut next.status, items);
    }
    stages::keep_time(input, &mut next.status, now);

    let mut scale = None;
    match seen {
        Seen::Queue(queue) if queue.batch.number > status.queue.folded => {
            fold::batch(&mut next.status, &queue.batch);
            next.results = queue.batch.results.clone();
        }
        Seen::Queue(queue) => {
            let wanted = scale_workers(facts, &next.status, queue, timers);
            if let Some(ops) = write_before_sealing(facts, &next.status, queue, &wanted, timers) {
                return DriverDecision { action: DriverAction::Commit(ops), scale: None, wake: Some(now) };
            }
            seal_batch(facts, &mut next, queue);
            scale = Some(wanted);
        }
        Seen::Lost(_) if input.observed.bad_edit.is_none() => {
            stages::begin(&mut next.status, status.queue.stage, true, now);
            next.ops = builder.build(input, &mut next.status, facts.pool, now);
        }
        Seen::Lost(_) | Seen::Unreachable(_) | Seen::NoQueue => {}
    }
    if next.status.queue.tree.is_none() {
        begin_next_stage(facts, &mut next, builder);
    }
    if next.status.queue.tree.is_none() {
        scale = Some(Scale { is_final: next.status.is_finished(), ..Scale::default() });
    }
    if let Some(scale) = &scale {
        next.status.workers.replicas = scale.replicas + scale.large.len() as u32;
    }
    if input.placement.loan.is_some() && next.status.queue.tree.is_none() {
        // Warm workers outlive the run, and may already serve the next.
        scale = None;
    }
    summarise(facts, &mut next.status, timers);
    conclude(facts, next, scale, timers)
}

fn scale_workers(facts: RunFacts, status: &Status, queue: &Snapshot, timers: &mut Timers) -> Scale {
    let RunFacts { input, now, .. } = facts;
    timers.note_items(status.queue.accepted, now);
    let ordinary = large::ordinary_part(queue);
    let has_ordinary_work = ordinary.unfinished() > 0;
    let large_workers = large::wanted(input, queue, has_ordinary_work);
    let room = input.run.policy.max_workers.saturating_sub(large_workers.len() as u32);
    let wanted = scaling::wanted(input, &ordinary).min(room).max(input.placement.warm_workers());
    let wanted = wanted.saturating_sub(scaling::outdated_workers(input, queue));
    let keep = if scaling::is_barred(queue) { wanted } else { timers.pods_to_keep(input, wanted, now) };
    let scale = scaling::scale(input, keep, &ordinary);
    Scale { large: large::fitting(input, large_workers, has_ordinary_work), ..scale }
}

/// The write that the queue needs before its results are sealed, if any.
fn write_before_sealing(
    facts: RunFacts,
    status: &Status,
    queue: &Snapshot,
    scale: &Scale,
    timers: &mut Timers,
) -> Option<Vec<Op>> {
    let RunFacts { input, now, .. } = facts;
    let mut control = control::next(input, status, scale, &queue.control, now);
    if queue.control.mode != Mode::Unopened {
        timers.note_open();
    } else if !timers.may_open(status, &queue.tree, facts.session_timeout, now) {
        control.mode = Mode::Unopened;
    }
    if control != queue.control.value {
        return Some(vec![Op::set(queue.tree.control(), &control, queue.control.version)]);
    }
    if facts.may_release_claims
        && let Some(release) = admin::release_orphan(queue, now)
    {
        return Some(release);
    }
    if status.queue.stage != Stage::Shards {
        return None;
    }
    admin::recall(queue, &requests::named_by_new_skips(input.run, status))
}

fn seal_batch(facts: RunFacts, next: &mut NextStatus, queue: &Snapshot) {
    let blocker = summary::worker_blocker(facts.input, &next.status, Some(queue));
    if let Some(batch) = batches::next(facts.input.run, &next.status, queue, blocker.as_ref(), facts.now) {
        fold::batch(&mut next.status, &batch);
        next.ops = admin::seal(queue, &batch);
        next.results = batch.results;
    }
}

/// For a run with no queue. It may finish the run instead.
fn begin_next_stage(facts: RunFacts, next: &mut NextStatus, builder: &mut Builder) {
    let RunFacts { input, pool, now, .. } = facts;
    let Some(stage) = stages::advance(input, &mut next.status, now) else { return };
    if input.is_suspended() || input.observed.bad_edit.is_some() || facts.seen.is_unreachable() {
        return;
    }
    stages::begin(&mut next.status, stage, builder.sees_unknown_queue(pool, facts.status), now);
    stages::keep_time(input, &mut next.status, now);
    next.ops.extend(builder.build(input, &mut next.status, pool, now));
}

fn summarise(facts: RunFacts, next: &mut Status, timers: &mut Timers) {
    let RunFacts { input, status, seen, now, .. } = facts;
    let queue = seen.queue().filter(|_| next.queue.tree == status.queue.tree);
    if let Some(queue) = queue {
        timers.estimate(input.run, status, next, queue, now);
    }
    let is_outage = timers.is_outage(seen.is_unreachable(), now);
    let outage = match seen {
        // A run that is blocked already must not look healthy for the first seconds of an outage.
        Seen::Unreachable(why) if is_outage || status.holds(ConditionType::Blocked).is_some() => {
            Some(Blocker::new(BlockReason::OperatorCutOff, why))
        }
        _ => None,
    };
    if !seen.is_unreachable() {
        summary::note_activity(next, queue);
    }
    summary::summarise(input, next, queue, outage, now);
}

/// Publishes the next status if it differs and its time has come.
fn conclude(facts: RunFacts, next: NextStatus, scale: Option<Scale>, timers: &Timers) -> DriverDecision {
    let RunFacts { input, status, now, .. } = facts;
    let wake = next_wake(facts, timers);
    if next.status == *status {
        return DriverDecision { action: DriverAction::Rest, scale, wake };
    }
    // A timer's next firing waits for this run to be seen to end.
    let is_awaited = input.placement.loan.is_some() && next.status.is_finished() && !status.is_finished();
    let due = if is_awaited { now } else { timers.write_due(status, &next.status) };
    if now < due {
        // The pods stay until the end is published, since what they show can explain a failure.
        let scale = scale.filter(|scale| !scale.is_final);
        return DriverDecision { action: DriverAction::Wait, scale, wake: Some(due.min(now + SECOND)) };
    }
    let events = events_for(facts, &next);
    let update = StatusUpdate { status: next.status, events, results: next.results, stage: status.queue.stage };
    DriverDecision { action: DriverAction::Publish(next.ops, Box::new(update)), scale, wake }
}

fn next_wake(facts: RunFacts, timers: &Timers) -> Option<Millis> {
    let RunFacts { input, status, now, .. } = facts;
    let waits_for_an_edit = status.is_finished() || input.is_suspended() || input.observed.held.is_some();
    if status.queue.tree.is_some() || !waits_for_an_edit {
        return Some(now + SECOND);
    }
    let lateness = input.run.policy.finish_by.map(|due| due + 1).filter(|due| *due > now);
    // Whoever holds this driver may drop it once it asks for no wake, and with it the time of the last write.
    timers.quiet_until(now).or(lateness)
}

fn events_for(facts: RunFacts, next: &NextStatus) -> Vec<Event> {
    let RunFacts { input, status, .. } = facts;
    let is_rebuilt = next.status.queue.tree != status.queue.tree;
    let loss = match facts.seen {
        Seen::Lost(why) if is_rebuilt => Some(why.as_str()),
        _ => None,
    };
    let mut events = events::between(status, &next.status, &next.results, loss);
    if status.start_time.is_none() && next.status.start_time.is_some() {
        events.extend(input.run.remarks.iter().map(|remark| Event::warning("Remark", remark)));
    }
    // A finished run's conditions do not show an edit that can do nothing.
    if status.is_finished() && status.observed_generation != input.run.generation {
        if let Some(bad_edit) = &input.observed.bad_edit {
            events.push(Event::warning(BlockReason::InvalidSpec, bad_edit));
        } else if status.is_final() {
            events.push(Event::warning(
                "AlreadySucceeded",
                "the run has succeeded, so nothing will run; create one under another name",
            ));
        }
    }
    // A timer's runs would bury all other events.
    if input.placement.loan.as_ref().is_some_and(|loan| loan.is_frequent) {
        events.retain(|event| event.is_warning);
    }
    events
}
