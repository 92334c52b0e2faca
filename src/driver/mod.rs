//! The loop that moves a run on: read the queue, decide, apply, publish status.
//!
//! The operator and `batchrun local` share it. It is safe when it dies at any write, and when two run at once:
//! queue writes check versions, and a status write succeeds only on the status that it was made from.

mod build;
mod decide;
mod timers;

use std::collections::BTreeSet;

use build::Builder;
pub use decide::StatusUpdate;
use decide::{DriverAction, DriverDecision, RunFacts, Seen, decide};
use timers::Timers;

use crate::api::{Stage, Status};
use crate::clock::Millis;
use crate::queue::items::{ItemState, ItemSync};
use crate::queue::layout::{Tree, WorkerId};
use crate::queue::znodes::{Error, Op, try_commit};
use crate::queue::{Znodes, admin, items, snapshot};
use crate::run::scaling::Scale;
use crate::run::valid::queue_tag;
use crate::run::{RunInput, ValidRun, audit, control, requests};

/// A pass that is still being refused after this many rounds starts again a moment later.
const ROUNDS: usize = 12;
const PAUSE_AFTER_ROUNDS: Millis = 100;

/// Where status goes.
pub trait Publisher: Send {
    /// Must fail if the run has changed since the pass was given it, other than by this publisher.
    fn publish(&mut self, update: &StatusUpdate) -> impl Future<Output = anyhow::Result<()>> + Send;
}

#[derive(Debug, Default)]
pub struct Pass {
    /// `None` leaves the workers as they are.
    pub scale: Option<Scale>,
    /// When to pass again if nothing changes.
    pub wake: Option<Millis>,
    /// Status has all that the pass saw.
    pub is_published: bool,
    /// The queue whose board is worth watching.
    pub tree: Option<Tree>,
    /// The pods that hold a claim in it, once it is open to them.
    pub claimants: Option<BTreeSet<String>>,
}

impl Pass {
    fn new(decision: &DriverDecision, seen: &Seen) -> Self {
        let live_queue = seen.queue().filter(|queue| queue.control.mode.is_live());
        Self {
            scale: decision.scale.clone(),
            wake: decision.wake,
            is_published: matches!(decision.action, DriverAction::Rest),
            tree: seen.queue().map(|queue| queue.tree.clone()),
            claimants: live_queue.map(|queue| queue.claims.iter().map(|(id, _)| id.pod().into()).collect()),
        }
    }
}

/// What a round has read of ZooKeeper.
struct Reading {
    /// The run's queues, if the pool exists.
    pool: Option<Vec<Tree>>,
    seen: Seen,
}

impl Reading {
    fn unreachable(why: impl ToString) -> Self {
        Self { pool: None, seen: Seen::Unreachable(why.to_string()) }
    }
}

/// It holds only timers and guesses, so a new driver can take over at any point.
pub struct Driver {
    timers: Timers,
    builder: Builder,
    /// The workers at the last read, which saves the next one a request.
    workers: BTreeSet<WorkerId>,
    /// An open queue's items as last counted, which status may not have yet.
    accepted: u64,
}

impl Driver {
    /// `write_interval` is the least time between two statuses.
    pub fn new(write_interval: Millis, rng: fastrand::Rng) -> Self {
        Self { timers: Timers::new(write_interval), builder: Builder::new(rng), workers: BTreeSet::new(), accepted: 0 }
    }

    /// `znodes` is an error, with the reason, while there is no ZooKeeper session.
    pub async fn pass<Z: Znodes>(
        &mut self,
        znodes: Result<&Z, &str>,
        publisher: &mut impl Publisher,
        input: RunInput<'_>,
        mut status: Status,
        now: Millis,
    ) -> anyhow::Result<Pass> {
        let mut pass = Pass::default();
        let mut item_state = None;
        for _ in 0..ROUNDS {
            self.builder.note_status(&status);
            let Some(reading) = self.read(znodes, input, &status, &mut item_state, now).await else { continue };
            let facts = RunFacts {
                input,
                status: &status,
                seen: &reading.seen,
                pool: reading.pool.as_deref(),
                item_state: item_state.as_ref(),
                session_timeout: znodes.map_or(0, Z::timeout),
                may_release_claims: znodes.is_ok_and(Z::may_release_claims),
                now,
            };
            let decision = decide(facts, &mut self.timers, &mut self.builder);
            pass = Pass::new(&decision, &reading.seen);
            match decision.action {
                DriverAction::Rest | DriverAction::Wait => return Ok(pass),
                DriverAction::Commit(ops) => {
                    commit(znodes, &ops).await?;
                }
                DriverAction::Publish(ops, update) => {
                    if commit(znodes, &ops).await? {
                        status = self.publish(znodes.ok(), publisher, input.run, *update, now).await?;
                        if let (Ok(znodes), Some(trees)) = (znodes, reading.pool) {
                            clean_up_if_finished(znodes, input.run, &status, trees).await;
                        }
                    }
                }
            }
        }
        Ok(Pass { wake: Some(now + PAUSE_AFTER_ROUNDS), ..pass })
    }

    /// Also brings an open queue's items up to date, once in a pass. `None` means that the round must start again.
    async fn read<Z: Znodes>(
        &mut self,
        znodes: Result<&Z, &str>,
        input: RunInput<'_>,
        status: &Status,
        item_state: &mut Option<ItemState>,
        now: Millis,
    ) -> Option<Reading> {
        let is_at_rest = status.is_finished() && requests::next(input.run, status).is_none();
        let mut reading = match znodes {
            _ if is_at_rest => Reading { pool: None, seen: Seen::NoQueue },
            Err(why) => Reading::unreachable(why),
            Ok(znodes) => match self.read_pool(znodes, input.run, status, now).await {
                Ok(reading) => reading,
                Err(Error::Refused) => return None,
                Err(error) => Reading::unreachable(error),
            },
        };
        if item_state.is_none()
            && let Ok(znodes) = znodes
            && let Some(mut expected) = control::expected_items(input, status, reading.seen.queue())
        {
            expected.accepted = expected.accepted.map(|accepted| accepted.max(self.accepted));
            match items::sync(znodes, &expected, now).await {
                Ok(ItemSync::Current(current)) => {
                    self.accepted = current.producer_state.next;
                    *item_state = Some(current);
                }
                Ok(ItemSync::Changed) | Err(Error::Refused) => return None,
                Err(error) => reading.seen = Seen::Unreachable(error.to_string()),
            }
        }
        Some(reading)
    }

    /// Reads the queue that status names, and removes the run's earlier ones.
    async fn read_pool(
        &mut self,
        znodes: &impl Znodes,
        run: &ValidRun,
        status: &Status,
        now: Millis,
    ) -> Result<Reading, Error> {
        let current = status.queue.tree.as_deref().and_then(Tree::parse);
        let mut seen = match &current {
            Some(tree) => self.read_queue(znodes, run, status, tree).await?,
            None if status.queue.tree.is_some() => Seen::Lost("status names no valid queue".into()),
            None => Seen::NoQueue,
        };
        if let (Seen::Lost(_), Some(tree)) = (&seen, &current) {
            // Our server may only be behind. It has caught up once it has answered a write.
            try_commit(znodes, &[Op::Check { path: tree.path(), version: 0 }]).await?;
            seen = self.read_queue(znodes, run, status, tree).await?;
        }
        let Some(mut trees) = snapshot::pool(znodes).await? else { return Ok(Reading { pool: None, seen }) };
        let tag = queue_tag(&run.uid);
        trees.retain(|tree| tree.tag == tag);
        // A higher generation stays, because status may be about to name it, or may do so already.
        let is_obsolete = |tree: &Tree| Some(tree) != current.as_ref() && tree.generation <= status.queue.generation;
        let (obsolete, kept): (Vec<_>, Vec<_>) = trees.into_iter().partition(is_obsolete);
        for tree in obsolete {
            let was_whole = admin::discard(znodes, &tree).await?;
            if was_whole {
                self.timers.note_removed_queue(now);
            }
        }
        Ok(Reading { pool: Some(kept), seen })
    }

    async fn read_queue(
        &mut self,
        znodes: &impl Znodes,
        run: &ValidRun,
        status: &Status,
        tree: &Tree,
    ) -> Result<Seen, Error> {
        let queue = match snapshot::read_queue(znodes, tree, &mut self.workers).await {
            Ok(queue) => queue,
            Err(Error::Damaged(why)) => return Ok(Seen::Lost(why)),
            Err(error) => return Err(error),
        };
        Ok(match audit::check(run, status, &queue) {
            Ok(()) => Seen::Queue(Box::new(queue)),
            Err(why) => Seen::Lost(why),
        })
    }

    async fn publish(
        &mut self,
        znodes: Option<&impl Znodes>,
        publisher: &mut impl Publisher,
        run: &ValidRun,
        mut update: StatusUpdate,
        now: Millis,
    ) -> anyhow::Result<Status> {
        let has_items = run.work.open_queue.is_some() && update.stage == Stage::Shards;
        if let Some(znodes) = znodes.filter(|_| has_items) {
            // An item that cannot be read must not hold up status.
            items::quote_failed(znodes, &mut update.results).await.ok();
        }
        self.timers.note_write(now);
        publisher.publish(&update).await?;
        Ok(update.status)
    }
}

/// Returns false if the queue has changed since it was read.
async fn commit<Z: Znodes>(znodes: Result<&Z, &str>, ops: &[Op]) -> Result<bool, Error> {
    match znodes {
        Ok(znodes) if !ops.is_empty() => try_commit(znodes, ops).await,
        _ => Ok(true),
    }
}

/// What an error leaves behind is swept later.
async fn clean_up_if_finished(znodes: &impl Znodes, run: &ValidRun, status: &Status, mut trees: Vec<Tree>) {
    if !status.is_finished() {
        return;
    }
    // A failed open queue keeps its items for a rerun.
    if run.work.open_queue.is_some() && status.is_final() {
        items::remove(znodes).await.ok();
    }
    trees.retain(|tree| tree.generation <= status.queue.generation);
    admin::remove_pool(znodes, &trees).await.ok();
}
