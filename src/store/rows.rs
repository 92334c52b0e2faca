//! The tables of `results` and `history`, from the records. Pure.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::records::{AttemptRecord, Ending, Group, RunRecord, Source};
use crate::api::{Failure, RequestRecord, Stage};
use crate::clock::{self, Millis, SECOND};
use crate::queue::data::RESULTS_TOTAL;
use crate::shards::{IdSet, ShardId};

pub struct Attempt {
    pub source: Arc<Source>,
    pub record: AttemptRecord,
}

/// Collects attempts in any order, with repeats.
#[derive(Default)]
pub struct Attempts(Vec<Attempt>);

impl Attempts {
    pub fn add(&mut self, group: Group<AttemptRecord>, shard: Option<ShardId>) {
        let source = Arc::new(group.source);
        let wanted = group
            .rows
            .into_iter()
            .filter(|record| shard.is_none_or(|shard| record.shard == shard && source.stage == Stage::Shards));
        self.0.extend(wanted.map(|record| Attempt { source: source.clone(), record }));
    }

    /// One for each attempt, in its latest state: by run, then by shard, then in order.
    pub fn sorted(&mut self) -> &[Attempt] {
        fn identity(attempt: &Attempt) -> (&str, &str, Option<&str>, ShardId, u64) {
            (
                &attempt.source.run,
                &attempt.source.uid,
                attempt.source.stage.hook(),
                attempt.record.shard,
                attempt.record.token,
            )
        }
        self.0.sort_by(|a, b| identity(a).cmp(&identity(b)).then(b.record.ending.cmp(&a.record.ending)));
        self.0.dedup_by(|a, b| identity(a) == identity(b));
        &self.0
    }
}

/// The attempts of each shard of one run, from those that are sorted.
pub fn by_shard<'a>(run: &RunRecord, sorted: &'a [Attempt]) -> BTreeMap<ShardId, &'a [Attempt]> {
    let is_same = |a: &Attempt, b: &Attempt| {
        let has_same_queue =
            || (&a.source.run, &a.source.uid, a.source.stage) == (&b.source.run, &b.source.uid, b.source.stage);
        a.record.shard == b.record.shard && has_same_queue()
    };
    let own =
        sorted.chunk_by(is_same).filter(|same| same[0].source.stage == Stage::Shards && run.owns(&same[0].source));
    own.map(|same| (same[0].record.shard, same)).collect()
}

/// The attempt that completed a shard. An earlier one may have stored a result and died before its commit, but none
/// starts after the one that was committed.
pub fn counted(attempts: &[Attempt]) -> Option<&AttemptRecord> {
    attempts.iter().map(|attempt| &attempt.record).rfind(|record| record.ending == Ending::Completed)
}

/// The shards that have ended, and whose last attempt has no record of its end.
pub fn gaps(run: &RunRecord, attempts: &BTreeMap<ShardId, &[Attempt]>) -> IdSet {
    let mut gaps = run.completed.clone();
    gaps.add(&run.failed);
    let mut recorded = IdSet::default();
    for (shard, attempts) in attempts {
        let ending = attempts.last().map(|last| last.record.ending);
        let is_whole =
            if run.completed.contains(*shard) { counted(attempts).is_some() } else { ending != Some(Ending::Started) };
        if is_whole {
            recorded.insert(*shard);
        }
    }
    gaps.without(&recorded)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum ShardState {
    Completed,
    Failed,
    Skipped,
    Unfinished,
}

#[derive(Serialize)]
pub struct ResultRow<'a> {
    pub shard: ShardId,
    pub item: Option<String>,
    pub state: ShardState,
    pub attempts: usize,
    pub seconds: Option<f64>,
    pub reason: Option<String>,
    pub message: Option<&'a str>,
    pub result: Option<&'a str>,
}

/// The state is status's, and the rest is from the attempts.
pub fn result_row<'a>(run: &'a RunRecord, shard: ShardId, attempts: &'a [Attempt]) -> ResultRow<'a> {
    let states = [
        (&run.completed, ShardState::Completed),
        (&run.failed, ShardState::Failed),
        (&run.skipped, ShardState::Skipped),
    ];
    let state = states
        .into_iter()
        .find(|(shards, _)| shards.contains(shard))
        .map_or(ShardState::Unfinished, |(_, state)| state);
    let is_completed = state == ShardState::Completed;
    let last = if is_completed { counted(attempts) } else { attempts.last().map(|last| &last.record) };
    // Only status knows of a failure that killed the worker.
    let in_status = || run.failures.iter().find(|failure| failure.shards.contains(shard));
    let failure = last.and_then(|last| last.failure.as_deref()).or_else(in_status).filter(|_| !is_completed);
    let recorded_item = attempts.first().and_then(|first| first.record.item.clone());
    ResultRow {
        shard,
        item: recorded_item.or_else(|| run.split.as_ref()?.piece(shard).item),
        state,
        attempts: attempts.len(),
        seconds: last.and_then(|last| Some((last.end? - last.start) as f64 / SECOND as f64)),
        reason: failure.map(reason),
        message: failure.and_then(|failure| failure.message.as_deref()),
        result: last.filter(|_| is_completed).and_then(|last| last.result.as_deref()),
    }
}

fn reason(failure: &Failure) -> String {
    Failure { message: None, exited_sidecar: None, ..failure.clone() }.describe()
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryRow<'a> {
    pub run: &'a str,
    pub shard: Option<ShardId>,
    pub attempt: Option<u32>,
    pub outcome: String,
    pub start_time: String,
    pub end_time: Option<String>,
    pub worker: &'a str,
    pub node: &'a str,
    pub image: &'a str,
    pub params: BTreeMap<String, String>,
    pub totals: crate::api::Totals,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub by: Option<&'a str>,
    pub hook: Option<&'a str>,
    pub business_date: Option<&'a str>,
    pub uid: &'a str,
    #[serde(skip)]
    time: Millis,
}

/// Every attempt, rerun, skip and redo, in the order of time.
pub fn history<'a>(runs: &'a [RunRecord], attempts: &'a [Attempt]) -> Vec<HistoryRow<'a>> {
    let mut rows: Vec<_> = attempts.iter().map(attempt_row).collect();
    for run in runs {
        rows.extend(run.redo.as_ref().map(|note| redo_row(run, note)));
        rows.extend(run.reruns.iter().filter(|it| !it.rejected).map(|request| request_row(run, "Rerun", request)));
        rows.extend(run.skips.iter().filter(|it| !it.rejected).map(|request| request_row(run, "Skip", request)));
    }
    rows.sort_by_key(|row| row.time);
    rows
}

fn time(at: Millis) -> String {
    format!("{:.3}", clock::timestamp(at))
}

fn attempt_row(Attempt { source, record }: &Attempt) -> HistoryRow<'_> {
    let hook = source.stage.hook();
    HistoryRow {
        run: &source.run,
        shard: hook.is_none().then_some(record.shard),
        attempt: Some(record.attempt),
        outcome: record.ending.to_string(),
        start_time: time(record.start),
        end_time: record.end.map(time),
        worker: &source.worker,
        node: &source.node,
        image: &source.image,
        params: source.params.clone(),
        totals: record.totals.clone().without(RESULTS_TOTAL),
        reason: record.failure.as_deref().map(reason),
        message: record.failure.as_ref().and_then(|failure| failure.message.clone()),
        by: None,
        hook,
        business_date: source.business_date.as_deref(),
        uid: &source.uid,
        time: record.start,
    }
}

fn redo_row<'a>(run: &'a RunRecord, note: &str) -> HistoryRow<'a> {
    HistoryRow {
        run: &run.run,
        outcome: "Redo".into(),
        start_time: time(run.created),
        message: Some(note.into()),
        business_date: run.business_date.as_deref(),
        uid: &run.uid,
        time: run.created,
        ..HistoryRow::default()
    }
}

fn request_row<'a>(run: &'a RunRecord, kind: &str, request: &'a RequestRecord) -> HistoryRow<'a> {
    let at = request.time.0.as_millisecond();
    HistoryRow {
        run: &run.run,
        outcome: kind.into(),
        start_time: time(at),
        reason: request.reason.clone(),
        by: request.by.as_deref(),
        message: Some(format!("{}, of {}", request.id, crate::text::count(request.count, "shard"))),
        business_date: run.business_date.as_deref(),
        uid: &run.uid,
        time: at,
        ..HistoryRow::default()
    }
}
