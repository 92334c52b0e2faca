//! A run, for someone who wants to know what is wrong with it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::map::ShardMap;
use super::number;
use crate::api::BatchSchedule;
use crate::api::{BatchRun, ConditionType, Failure, Phase, Status};
use crate::clock::{Millis, SECOND};
use crate::run::conditions::explain_retries;
use crate::run::conditions::without_advice;
use crate::run::{ValidRun, timeline};
use crate::schedule::{Child, still_counts};
use crate::shards::{IdSet, Piece, ShardId, Split};
use crate::text::count;
use crate::text::length;

/// Longer than the operator waits between two writes of progress, unless status is huge.
const LONGEST_PAUSE: Millis = 10 * SECOND;

pub struct RunView {
    pub status: Status,
    /// Status does not answer the latest edit yet.
    pub is_behind: bool,
    split: Option<Split>,
    selected: IdSet,
    /// What is wrong with an edit that was made after the run finished. Its conditions do not show that.
    bad_edit: Option<String>,
    remarks: Vec<String>,
    retries: Option<String>,
}

fn millis(time: &Option<Time>) -> Option<Millis> {
    time.as_ref().map(|time| time.0.as_millisecond())
}

/// Status, if it answers the latest edit.
pub fn current(run: &BatchRun) -> Option<&Status> {
    run.status.as_ref().filter(|status| Some(status.observed_generation) == run.metadata.generation)
}

/// The most urgent comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Failed,
    /// It is blocked, or some of its shards have failed.
    InTrouble,
    Unfinished,
    Succeeded,
}

/// A key that sorts the runs that need a person first, then the unfinished, each with the newest first.
pub fn urgency(run: &BatchRun) -> impl Ord + use<> {
    let rank = run.status.as_ref().map_or(Urgency::Unfinished, |status| match status.phase {
        Phase::Failed => Urgency::Failed,
        _ if status.holds(ConditionType::Blocked).is_some() || status.shards.failed > 0 => Urgency::InTrouble,
        Phase::Succeeded => Urgency::Succeeded,
        _ => Urgency::Unfinished,
    });
    (rank, std::cmp::Reverse(run.metadata.creation_timestamp.clone()), run.metadata.name.clone())
}

/// How long it has worked, which leaves out waits for a person.
pub fn took(status: &Status, now: Millis) -> Option<Millis> {
    let suspended =
        status.holds(ConditionType::Suspended).map(|condition| condition.last_transition_time.0.as_millisecond());
    Some((elapsed(status, suspended.unwrap_or(now))? - status.waited_seconds * SECOND).max(0))
}

/// Whether the run has failed, and a later run of its schedule has taken its place.
pub fn is_superseded(run: &BatchRun, schedule: &BatchSchedule) -> bool {
    let child = schedule.metadata.uid.as_ref().and_then(|uid| Child::of(run, uid));
    let status = schedule.status.as_ref();
    child.zip(status).is_some_and(|(child, status)| {
        child.has_failed() && !child.is_among(&status.active) && !still_counts(status, &child)
    })
}

/// Each total by name, for people.
pub fn totals(status: &Status) -> Vec<(&str, String)> {
    let exact = status.totals.iter().map(|(name, sum)| (name.as_str(), number(sum)));
    let inexact = status
        .inexact_totals
        .iter()
        .map(|name| (name.as_str(), "unknown, as a part was no whole number or the sum overflowed".into()));
    exact.chain(inexact).collect()
}

/// What failed, and where. Status keeps one pod for each cause.
pub fn what_failed_where(failure: &Failure) -> String {
    match &failure.worker {
        Some(pod) if failure.shard_count() > 1 => format!("{}; one of them on {pod}", what_failed(failure)),
        Some(pod) => format!("{}, on {pod}", what_failed(failure)),
        None => what_failed(failure),
    }
}

/// From its start to its end, or to now.
pub fn elapsed(status: &Status, now: Millis) -> Option<Millis> {
    Some(millis(&status.completion_time).unwrap_or(now) - millis(&status.start_time)?)
}

/// `126/128 completed, 2 failed`.
pub fn counts(status: &Status) -> String {
    let shards = &status.shards;
    let retrying_shards = match &status.retrying {
        // While a hook runs, what is being retried is the hook.
        Some(retrying) if status.queue.stage.hook().is_none() => retrying.count,
        _ => 0,
    };
    let others = [
        (shards.failed, "failed"),
        (shards.skipped, "skipped"),
        (shards.running, "running"),
        (retrying_shards, "retrying"),
    ];
    let mut text = format!("{}/{} completed", number(shards.completed), number(shards.total));
    for (count, state) in others {
        if count > 0 {
            text += &format!(", {} {state}", number(count));
        }
    }
    text
}

/// The hook's name, or else the shards.
pub fn what_failed(failure: &Failure) -> String {
    failure.hook.clone().unwrap_or_else(|| failed_shards(failure))
}

/// `9,870 shards: 1, 3, 5, 7, 9, 11, …`, with the true count however many are listed.
pub fn failed_shards(failure: &Failure) -> String {
    let listed = failure.shards.abridged();
    let is_cut_silently = failure.count.is_some() && !listed.ends_with('…');
    format!("{}: {listed}{}", count(failure.shard_count(), "shard"), if is_cut_silently { ", …" } else { "" })
}

/// `40/s, ETA 2m 5s` as far as they are known, or for how long the run has stood still. Only a running run has a pace.
pub fn pace(status: &Status, now: Millis) -> Option<String> {
    if status.phase != Phase::Running || status.queue.stage.hook().is_some() {
        return None;
    }
    // The rate is in shards a second, over the last three steps of the timeline.
    let points = timeline::points(status);
    let (last_second, last_ended) = *points.last()?;
    let (first_second, first_ended) = points[points.len().saturating_sub(4)];
    let rate = last_ended.saturating_sub(first_ended) as f64 / (last_second - first_second).max(1) as f64;
    let silence = now - millis(&status.start_time)? - last_second * SECOND;
    let is_waiting_for_items = status.shards.pending + status.shards.running == 0;
    // A pause is worth showing once it is long, and three shards would have ended in it at that rate.
    let expected_shards = rate * (silence / SECOND) as f64;
    if silence > LONGEST_PAUSE && expected_shards >= 3.0 {
        return (!is_waiting_for_items).then(|| format!("no shard has ended for {}", length(silence)));
    }
    let rate = match rate {
        ..=0.0 => return None,
        10.0.. => format!("{}/s", number(rate as u64)),
        1.0.. => format!("{rate:.1}/s"),
        _ => format!("{:.1}/min", rate * 60.0),
    };
    let end = millis(&status.estimated_completion_time).filter(|end| *end > now);
    let eta = end.map(|end| format!(", ETA {}", length((end - now).max(SECOND))));
    Some(rate + &eta.unwrap_or_default())
}

impl RunView {
    pub fn new(run: &BatchRun) -> Self {
        let status = run.status.clone().unwrap_or_default();
        let (valid, bad_edit) = ValidRun::despite_bad_edit(run).ok().unzip();
        let work = valid.as_ref().map(|valid| &valid.work);
        Self {
            is_behind: current(run).is_none(),
            split: work.map(|work| work.split(&status)),
            selected: work.map_or((0..status.shards.total).into(), |work| work.selected(&status)),
            bad_edit: bad_edit.flatten().filter(|_| status.is_finished()).map(|error| error.to_string()),
            remarks: valid.iter().flat_map(|valid| &valid.remarks).map(ToString::to_string).collect(),
            retries: explain_retries(&status),
            status,
        }
    }

    /// For the failed shards whose cause status had no room to keep.
    pub fn unexplained_failures(&self) -> Option<String> {
        let shards = self.status.failures.unexplained(&self.status.failed_shards);
        (shards > 0).then(|| format!("The cause was not kept for {}.", count(shards, "more failed shard")))
    }

    pub fn map(&self, most_cells: u64) -> ShardMap {
        ShardMap::new(&self.status, &self.selected, most_cells)
    }

    /// The shard's item or window, if it has one.
    pub fn piece(&self, shard: ShardId) -> Option<String> {
        match self.split.as_ref()?.piece(shard) {
            Piece { from: Some(from), until: Some(until), .. } => Some(format!("from {from} until {until}")),
            piece => piece.item,
        }
    }

    /// The true conditions that call for attention, as a title and a message.
    pub fn warnings(&self) -> Vec<(&str, &str)> {
        let status = &self.status;
        let mut warnings = Vec::new();
        if self.is_behind {
            warnings.push(("Waiting", "the operator has not answered the latest edit yet"));
        }
        for kind in [
            ConditionType::Blocked,
            ConditionType::Failed,
            ConditionType::Late,
            ConditionType::ItemsLost,
            ConditionType::InvalidNodes,
        ] {
            if let Some(condition) = status.holds(kind) {
                warnings.push((
                    if kind == ConditionType::Late { kind.name() } else { &condition.reason },
                    without_advice(&condition.message),
                ));
            }
        }
        let waiting =
            [ConditionType::Reconciling, ConditionType::Suspended].into_iter().filter_map(|kind| status.holds(kind));
        let waiting = waiting.filter(|condition| matches!(&*condition.reason, "WaitingForLimit" | "PausedAfter"));
        warnings.extend(waiting.map(|condition| (&*condition.reason, without_advice(&condition.message))));
        warnings.extend(self.retries.as_deref().map(|message| ("Retrying", message)));
        warnings.extend(self.bad_edit.as_deref().map(|message| ("InvalidSpec", message)));
        warnings.extend(self.remarks.iter().map(|remark| ("Remark", remark.as_str())));
        for (left_out, rejected, records) in
            [("LeftOutOfRerun", "RerunRejected", &status.reruns), ("LeftOutOfSkip", "SkipRejected", &status.skips)]
        {
            let Some(record) = records.last().filter(|_| !status.is_final()) else { continue };
            let title = if record.rejected { rejected } else { left_out };
            warnings.extend(record.message.as_deref().map(|message| (title, message)));
        }
        warnings
    }

    /// What mends the thing that blocks it, where its message does not say.
    pub fn mend(&self) -> Option<&'static str> {
        super::mend::of(&self.status.holds(ConditionType::Blocked)?.reason)
    }

    pub fn skippable(&self) -> IdSet {
        self.selected.without(&self.status.completed_shards).without(&self.status.skipped_shards)
    }

    pub fn is_paused(&self) -> bool {
        self.status.is_paused()
    }

    pub fn can_rerun(&self) -> bool {
        (self.status.phase == Phase::Failed || self.status.shards.failed > 0) && !self.status.has_failed_to_list()
    }
}

pub fn is_over(run: &BatchRun) -> bool {
    current(run).is_some_and(|status| status.is_finished())
}
