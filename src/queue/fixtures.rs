//! What the unit tests of the transitions share.

use serde::de::DeserializeOwned;

use super::data::{Attempt, Claim, Settings};
use super::layout::{Tree, WorkerId};
use super::settle::{Outcome, Report};
use super::znodes::Op;
use crate::api::{Failure, FailureReason};
use crate::clock::Millis;
use crate::shards::ShardId;

pub const NOW: Millis = 1_000_000;
pub const TOKEN: u64 = 500;

pub fn tree() -> Tree {
    Tree::new(2, 0, 0)
}

pub fn worker() -> WorkerId {
    WorkerId::new("pod-a", 0)
}

pub fn settings() -> Settings {
    Settings {
        params: Default::default(),
        slots: Some(2),
        assignment: Default::default(),
        job_name: "job".into(),
        elastic_job: None,
        max_attempts: 3,
        backoff: 1000,
        max_backoff: 6000,
        fatal_exit_codes: Vec::new(),
        shard_timeout: None,
        max_failed: 0,
        output_as_message: false,
        idle_timeout: None,
        on_eviction: Default::default(),
        ignored_exit_codes: vec![75],
        abort_exit_codes: vec![42],
        max_failed_attempts: None,
        memory_steps: 0,
        pause_at: None,
    }
}

pub fn first_attempt(shard: ShardId) -> Attempt {
    Attempt { shard, number: 1, token: TOKEN, started: NOW - 100, ..Attempt::default() }
}

pub fn claim_running(shards: &[ShardId]) -> Claim {
    Claim { slots: 2, running: shards.iter().copied().map(first_attempt).collect(), ..Claim::default() }
}

pub fn report(shard: ShardId, outcome: Outcome) -> Report {
    Report { shard, token: TOKEN, at: NOW, checkpoint: None, outcome: Some(outcome) }
}

pub fn completed() -> Outcome {
    Outcome::Completed(Default::default())
}

pub fn failure() -> Failure {
    Failure::new(FailureReason::ExitCode, None)
}

pub fn failed() -> Outcome {
    Outcome::Failed { failure: failure(), fatal: false, output: String::new() }
}

/// The value that `ops` set at `wanted`, if they do.
pub fn written<T: DeserializeOwned>(ops: &[Op], wanted: &str) -> Option<T> {
    ops.iter().find_map(|op| match op {
        Op::Set { path, data, .. } if path == wanted => Some(serde_json::from_slice(data).unwrap()),
        _ => None,
    })
}

/// The attempts in the pending retries that `ops` create.
pub fn created_retries(ops: &[Op]) -> Vec<Attempt> {
    let attempts = ops.iter().filter_map(|op| match op {
        Op::Create { data, .. } => Some(serde_json::from_slice(data).unwrap()),
        _ => None,
    });
    attempts.collect()
}
