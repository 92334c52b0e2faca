//! Building a queue, which is always the split minus what status records. Pure.
//!
//! A queue is built shut, then named in status, and only then opened. So it can happen that a queue is built and the
//! driver never learns whether status names it: the reply was lost, and the cache is behind.

use crate::api::{Stage, Status};
use crate::clock::Millis;
use crate::queue::admin;
use crate::queue::data::{Board, FailureCounters, Plan};
use crate::queue::layout::Tree;
use crate::queue::znodes::Op;
use crate::run::scaling::Scale;
use crate::run::valid::queue_tag;
use crate::run::{RunInput, control, stages};

/// What a new queue holds.
#[derive(PartialEq)]
struct Contents {
    plan: Plan,
    board: Board,
    counters: FailureCounters,
}

pub struct Builder {
    rng: fastrand::Rng,
    /// The queues that this driver has built, and that it has yet to see named or overtaken in status. They must not be
    /// removed, since status may name one after all.
    unnamed: Vec<(Tree, Contents)>,
}

impl Builder {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self { rng, unnamed: Vec::new() }
    }

    pub fn note_status(&mut self, status: &Status) {
        self.unnamed.retain(|(tree, _)| tree.generation > status.queue.generation);
    }

    /// Whether `pool` has a queue that neither status nor this driver knows of. Status may then have been restored from
    /// a backup, and that queue's tasks may still be running.
    pub fn sees_unknown_queue(&self, pool: Option<&[Tree]>, status: &Status) -> bool {
        let is_ours = |tree: &Tree| self.unnamed.iter().any(|(own, _)| own == tree);
        pool.unwrap_or_default().iter().any(|tree| tree.generation > status.queue.generation && !is_ours(tree))
    }

    /// Names a queue for the stage that `status` has just begun. Returns the operations that build it.
    pub fn build(&mut self, input: RunInput, status: &mut Status, pool: Option<&[Tree]>, now: Millis) -> Vec<Op> {
        let admitted = status.queue.accepted.filter(|_| status.queue.stage == Stage::Shards);
        let contents = Contents {
            plan: control::plan(input, status),
            board: Board { pending: stages::work(input.run, status), admitted, ..Board::default() },
            counters: stages::counters(input.run, status),
        };
        self.unnamed.retain(|(tree, _)| pool.unwrap_or_default().contains(tree));
        // While status cannot be written, every pass comes here. Each would leave another queue behind.
        if let Some((tree, _)) = self.unnamed.iter().find(|(_, built)| *built == contents) {
            stages::name_queue(status, tree);
            return Vec::new();
        }
        let newest = pool.and_then(<[Tree]>::last);
        let generation = newest.map_or(0, |tree| tree.generation).max(status.queue.generation) + 1;
        let tree = Tree::new(generation, self.rng.u32(..), queue_tag(&input.run.uid));
        stages::name_queue(status, &tree);
        let control = control::desired(input, status, &Scale::default(), now);
        let ops = admin::build(&tree, pool.is_some(), &contents.plan, control, &contents.board, &contents.counters);
        self.unnamed.push((tree, contents));
        ops
    }
}
