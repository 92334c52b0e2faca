//! Where a run's time went, from the records of its attempts. Pure.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::clock::Millis;
use crate::store::records::{AttemptRecord, Ending};
use crate::store::rows::Attempt;
use crate::text;

/// A timeline has at most so many bars. Beyond that, the failed attempts and the longest are drawn.
const BARS: usize = 3000;
const SLOWEST: usize = 10;

pub struct Timing<'a> {
    pub span: Range<Millis>,
    /// By worker, its rows of attempts that do not overlap.
    pub workers: BTreeMap<&'a str, Vec<Vec<&'a AttemptRecord>>>,
    /// Attempts that have ended, and how many of them the timeline has.
    pub ended: usize,
    pub drawn: usize,
    /// How many attempts completed in under each length, and not under the one before. The lengths double.
    pub spread: Vec<(Millis, usize)>,
    pub median: Option<Millis>,
    pub slowest: Vec<&'a Attempt>,
}

pub fn length_of(record: &AttemptRecord) -> Millis {
    record.end.map_or(0, |end| end.saturating_sub(record.start).max(0))
}

impl<'a> Timing<'a> {
    /// `None` if no attempt has ended.
    pub fn new(attempts: &'a [Attempt]) -> Option<Self> {
        let mut ended: Vec<_> = attempts.iter().filter(|attempt| attempt.record.end.is_some()).collect();
        let start = ended.iter().map(|attempt| attempt.record.start).min()?;
        let end = ended.iter().filter_map(|attempt| attempt.record.end).max()?;
        ended.sort_by_key(|attempt| std::cmp::Reverse(length_of(&attempt.record)));
        let completed: Vec<_> = ended
            .iter()
            .copied()
            .filter(|it| it.record.ending == Ending::Completed && it.source.stage.hook().is_none())
            .collect();

        let mut drawn = ended.clone();
        drawn.sort_by_key(|attempt| attempt.record.ending == Ending::Completed);
        drawn.truncate(BARS);
        drawn.sort_by_key(|attempt| attempt.record.start);
        Some(Self {
            span: start..end.max(start.saturating_add(1)),
            workers: rows_by_worker(&drawn),
            ended: ended.len(),
            drawn: drawn.len(),
            spread: spread(&completed),
            median: completed.get(completed.len() / 2).map(|attempt| length_of(&attempt.record)),
            slowest: completed.into_iter().take(SLOWEST).collect(),
        })
    }
}

fn rows_by_worker<'a>(by_start: &[&'a Attempt]) -> BTreeMap<&'a str, Vec<Vec<&'a AttemptRecord>>> {
    let mut workers = BTreeMap::<_, Vec<Vec<&AttemptRecord>>>::new();
    for Attempt { source, record } in by_start {
        let rows = workers.entry(source.worker.as_str()).or_default();
        match rows.iter_mut().find(|row| row.last().is_some_and(|last| last.end <= Some(record.start))) {
            Some(row) => row.push(record),
            None => rows.push(vec![record]),
        }
    }
    workers
}

fn spread(longest_first: &[&Attempt]) -> Vec<(Millis, usize)> {
    let doublings =
        |attempt: &&Attempt| (length_of(&attempt.record) + 1).unsigned_abs().next_power_of_two().ilog2().min(40);
    let (Some(most), Some(fewest)) = (longest_first.first().map(doublings), longest_first.last().map(doublings)) else {
        return Vec::new();
    };
    let with = |count| longest_first.iter().filter(|attempt| doublings(attempt) == count).count();
    (fewest..=most).map(|count| (1 << count, with(count))).collect()
}

/// Like [`text::length`], but fine enough to tell short attempts apart.
pub fn precise(length: Millis) -> String {
    match length {
        ..1000 => format!("{length}ms"),
        1000..10_000 => format!("{:.1}s", length as f64 / 1000.0),
        _ => text::length(length),
    }
}
