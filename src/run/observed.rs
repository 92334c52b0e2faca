//! What has been seen around a run, apart from its spec, its status and its queue.

use std::collections::{BTreeMap, BTreeSet};

use super::{Blocker, Placement, SpecError, ValidRun};
use crate::api::{Failure, PinnedImage, Status};
use crate::clock::Millis;
use crate::queue::data::{LargeWorker, PodKill, Restart};

/// All that a pass knows of a run before it reads the queue.
#[derive(Clone, Copy)]
pub struct RunInput<'a> {
    pub run: &'a ValidRun,
    pub placement: &'a Placement,
    pub observed: &'a Observed,
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub fleet: Fleet,
    /// Why its schedule does not let it start yet.
    pub held: Option<String>,
    /// What is wrong with the latest edit. Until it is mended, the queue keeps its settings and no other is built.
    pub bad_edit: Option<SpecError>,
    pub producers: Producers,
    /// Running tasks are to be stopped, as on Ctrl-C in `batchrun local`, or when the Job that owns the run is suspended.
    pub is_interrupted: bool,
    /// For `order: LongestFirst`.
    pub longest: std::sync::Arc<super::order::Longest>,
    /// As JSON by name, if it has dependencies.
    pub upstream_totals: Option<String>,
    pub restarts: Vec<Restart>,
}

/// The pods, or the processes of a local run.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// How many have been asked for.
    pub replicas: u32,
    /// Those of the current template that are not being stopped.
    pub pods: Vec<Pod>,
    /// Those that are being stopped.
    pub leaving: BTreeSet<String>,
    /// Those that the kubelet has evicted or restarted of its own accord.
    pub killed: BTreeMap<String, PodKill>,
    /// Those whose task container was last killed for its memory.
    pub out_of_memory: BTreeMap<String, Failure>,
    /// Those in which another container than the task's has exited, with its name.
    pub exited_sidecars: BTreeMap<String, String>,
    /// Those that were deleted with less than their own grace period, with the time at which they will be killed.
    pub deadlines: BTreeMap<String, Millis>,
    /// The large workers that have a pod. They are not among `pods`.
    pub large: BTreeSet<LargeWorker>,
    pub init_failures: u32,
    /// What the pods run, if the template has no command and the image has been read.
    pub image: Option<PinnedImage>,
    pub blocker: Option<Blocker>,
}

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub name: String,
    pub ready: bool,
    /// It has the low deletion cost.
    pub marked: bool,
    /// Its node's, for `Weighted`.
    pub weight: u32,
}

/// An open queue's producers.
#[derive(Clone, Debug, Default)]
pub struct Producers {
    /// `None` until they can put.
    pub entrances: Option<Entrances>,
    /// Curator's producers may have left nodes that have yet to be taken in.
    pub has_waiting_nodes: bool,
    pub blocker: Option<Blocker>,
}

#[derive(Clone, Debug, Default)]
pub struct Entrances {
    pub url: Option<String>,
    pub intake_path: String,
    /// The nodes under `intake_path` that are no items.
    pub invalid_nodes: Vec<String>,
}

/// How far an open queue has come towards its close.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum IntakeState {
    Open,
    /// The spec asks for the close, so producers are refused. What Curator's have left is still taken in.
    Draining,
    /// Nothing more is taken in, and ZooKeeper is to record that.
    Closing,
    /// Status has the close, so the number of items is final.
    Closed,
}

impl RunInput<'_> {
    pub fn intake_state(&self, status: &Status) -> IntakeState {
        // A failed run leaves Curator's nodes where they are, for its rerun.
        let may_take_more = self.observed.producers.has_waiting_nodes || status.queue.failure.is_some();
        if status.queue.closed {
            IntakeState::Closed
        } else if !self.run.policy.asks_to_close {
            IntakeState::Open
        } else if may_take_more {
            IntakeState::Draining
        } else {
            IntakeState::Closing
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.run.policy.suspend || self.observed.is_interrupted
    }
}
