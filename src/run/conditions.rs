//! A run's conditions, with their reasons and messages.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Blocker;
use super::observed::Entrances;
use crate::api::{ConditionType, Phase, RunFailure, RunState, Stage, Status, conditions};
use crate::clock::{self, Millis};
use crate::queue::allowance::Wait;
use crate::text::{count, one_line};

const INVALID_NODES_NAMED: usize = 8;
const RERUN: &str = "; to try again, add an entry to spec.reruns";
const CREATE_ANEW: &str = "; no shard has run, so mend the cause and create the run anew";
const GO_ON: &str = "; to go on, raise or remove spec.pauseAfter";

/// For a run that the operator cannot move at all. What it has done so far stays as it is.
pub fn set_blocked(status: &mut Status, generation: i64, blocker: &Blocker, now: Millis) {
    let blocker = (!status.is_finished()).then_some(blocker);
    RunConditions { generation, now, status }.set_state(blocker, &Activity::default());
}

#[derive(Default)]
pub(super) struct Activity {
    /// An attempt is running, of a shard or of a hook.
    pub is_busy: bool,
    pub is_rebuilding: bool,
    /// It has come as far as `pauseAfter` lets it.
    pub is_paused: bool,
    pub wait: Option<Wait>,
    /// It is an open queue that takes items, which is its healthy state.
    pub is_serving: bool,
}

#[derive(Clone)]
struct Explanation {
    reason: String,
    message: String,
}

impl Explanation {
    fn new(reason: impl ToString, message: impl ToString) -> Self {
        Self { reason: reason.to_string(), message: message.to_string() }
    }
}

pub(super) struct RunConditions<'a> {
    pub generation: i64,
    pub now: Millis,
    pub status: &'a mut Status,
}

impl RunConditions<'_> {
    pub fn set_state(&mut self, blocker: Option<&Blocker>, activity: &Activity) {
        let phase = self.status.phase;
        let has_succeeded = phase == Phase::Succeeded;
        let has_failed = phase == Phase::Failed;
        let is_serving = activity.is_serving && blocker.is_none();
        let needs_a_person = blocker.is_some_and(|blocker| blocker.reason.needs_a_person());
        let is_stalled = has_failed || (needs_a_person && !activity.is_busy);
        let is_reconciling = !is_stalled && !is_serving && matches!(phase, Phase::Pending | Phase::Running);

        let own_state = explain_state(self.status, activity);
        let blockage = blocker.map(|blocker| Explanation::new(blocker.reason, &blocker.message));
        let state = blockage.clone().unwrap_or(own_state.clone());
        self.status.observed_generation = self.generation;
        self.set(ConditionType::Ready, (has_succeeded || is_serving) && !is_stalled, &state);
        self.set(ConditionType::Reconciling, is_reconciling, &state);
        self.set(ConditionType::Stalled, is_stalled, &state);
        self.set(ConditionType::Complete, has_succeeded, &own_state);
        self.set(ConditionType::Failed, has_failed, &own_state);
        self.set(ConditionType::Finished, has_succeeded || has_failed, &own_state);
        self.set(ConditionType::Suspended, phase == Phase::Suspended, &own_state);
        self.set_flag(ConditionType::Blocked, blockage, "NotBlocked");
    }

    /// `entrances` is `None` when the producers were not looked at, and what status says of them then stays.
    pub fn set_intake(&mut self, entrances: Option<&Entrances>) {
        let loss = self.status.queue.loss_time.as_ref().map(|time| {
            let message = format!(
                "ZooKeeper lost items before {}. Those that status knew of fail as ItemLost, and those accepted in the \
                 last seconds are gone; put both again",
                time.0
            );
            Explanation::new("ItemsLost", message)
        });
        self.set_flag(ConditionType::ItemsLost, loss, "NoLoss");
        let Some(entrances) = entrances else { return };
        self.status.queue.url.clone_from(&entrances.url);
        self.status.queue.intake_path = Some(entrances.intake_path.clone());
        self.set_flag(ConditionType::InvalidNodes, explain_invalid_nodes(&entrances.invalid_nodes), "AllValid");
    }

    pub fn set_lateness(&mut self, finish_by: Option<Millis>) {
        let Some(due) = finish_by else {
            return self.status.conditions.retain(|condition| condition.type_ != ConditionType::Late.name());
        };
        let millis = |time: &Option<Time>| time.as_ref().map(|time| time.0.as_millisecond());
        let succeeded_at = millis(&self.status.completion_time).filter(|_| self.status.has_succeeded());
        // A completion time has whole seconds, so it must not undo a miss by a fraction of one.
        let earlier =
            self.status.holds(ConditionType::Late).filter(|late| late.observed_generation == Some(self.generation));
        let was_missed = earlier.is_some_and(|late| late.reason == "Missed");
        let due_text = clock::timestamp(due);
        let lateness = if was_missed || succeeded_at.unwrap_or(self.now) > due {
            Some(Explanation::new("Missed", format!("the run had not succeeded by {due_text}")))
        } else if millis(&self.status.estimated_completion_time).is_some_and(|estimate| estimate > due) {
            Some(Explanation::new("Expected", format!("at this pace the run will end after {due_text}")))
        } else {
            None
        };
        self.set_flag(ConditionType::Late, lateness, "OnTime");
    }

    /// True with an explanation, and false with the reason `otherwise` without one.
    fn set_flag(&mut self, kind: ConditionType, explanation: Option<Explanation>, otherwise: &str) {
        self.set(kind, explanation.is_some(), &explanation.unwrap_or(Explanation::new(otherwise, "")));
    }

    fn set(&mut self, kind: ConditionType, holds: bool, Explanation { reason, message }: &Explanation) {
        let mut writer =
            conditions::Writer { conditions: &mut self.status.conditions, generation: self.generation, now: self.now };
        writer.set(kind, holds, reason, message);
    }
}

fn explain_invalid_nodes(nodes: &[String]) -> Option<Explanation> {
    if nodes.is_empty() {
        return None;
    }
    let mut names: Vec<_> = nodes.iter().take(INVALID_NODES_NAMED).map(|name| one_line(name, 64)).collect();
    if nodes.len() > names.len() {
        names.push(format!("and {} more", nodes.len() - names.len()));
    }
    let message = format!("these nodes under status.queue.intakePath are no items, and are kept: {}", names.join(", "));
    Some(Explanation::new("InvalidNodes", message))
}

fn explain_state(status: &Status, activity: &Activity) -> Explanation {
    let shards = &status.shards;
    match status.state() {
        RunState::Failed(failure) => return Explanation::new(failure, explain_failure(status, failure)),
        RunState::Succeeded => {
            let skipped = if shards.skipped > 0 { format!(", {} skipped", shards.skipped) } else { String::new() };
            let failed = if shards.failed > 0 {
                format!(", {} failed and tolerated ({})", shards.failed, status.failed_shards.abridged())
            } else {
                String::new()
            };
            return Explanation::new(
                "Succeeded",
                format!("{} completed{skipped}{failed}", count(shards.completed, "shard")),
            );
        }
        RunState::NotStarted | RunState::Running(_) | RunState::Failing(_) => {}
    }
    if status.phase == Phase::Suspended && activity.is_paused {
        let so_far = format!("{} completed and {} failed", count(shards.completed, "shard"), shards.failed);
        Explanation::new("PausedAfter", format!("{so_far}{GO_ON}"))
    } else if status.phase == Phase::Suspended {
        Explanation::new("Suspended", "set spec.suspend to false to go on")
    } else if activity.is_rebuilding {
        Explanation::new("RebuildingQueue", "waiting until the lost queue's tasks must have ended")
    } else if let Some(wait) = activity.wait.as_ref().and_then(explain_wait) {
        Explanation::new("WaitingForLimit", wait)
    } else if activity.is_serving {
        Explanation::new("Open", "taking items")
    } else if let Some(retries) = explain_retries(status).filter(|_| !activity.is_busy) {
        Explanation::new("Retrying", retries)
    } else if let Some(hook) = status.queue.stage.hook() {
        Explanation::new("RunningHook", format!("running {}", field_of(hook)))
    } else {
        Explanation::new("Progressing", "working through the shards")
    }
}

/// `None` for a wait that blocks the run, and is explained as that.
fn explain_wait(wait: &Wait) -> Option<String> {
    match wait {
        Wait::Missing(_) | Wait::Invalid(_) => None,
        Wait::Stopped(limit) => Some(format!("the BatchLimit {limit} has maxRunning 0")),
        Wait::Closed { limit, until } => {
            Some(format!("the BatchLimit {limit} is closed until {}", clock::timestamp(*until)))
        }
        Wait::Taken(limit) => Some(format!("other runs are using all of the BatchLimit {limit}")),
    }
}

/// `3 shards failed an attempt and will be retried; the latest: ExitCode 1`.
pub fn explain_retries(status: &Status) -> Option<String> {
    let retrying = status.retrying.as_ref()?;
    let what = status.queue.stage.hook().map_or(count(retrying.count, "shard"), field_of);
    let cause = retrying.last_failure.as_ref().map(|failure| format!("; the latest: {}", failure.describe()));
    Some(format!("{what} failed an attempt and will be retried{}", cause.unwrap_or_default()))
}

fn field_of(hook: &str) -> String {
    let parent = if Stage::Discover.hook() == Some(hook) { "shards" } else { "hooks" };
    format!("{parent}.{hook}")
}

fn explain_failure(status: &Status, failure: RunFailure) -> String {
    let failed = format!("{} failed ({})", count(status.shards.failed, "shard"), status.failed_shards.abridged());
    let left = format!("{} left", count(status.shards.pending, "shard"));
    let failed_hook = status.failures.iter().find_map(|failure| Some((failure.hook.as_ref()?, failure)));
    let what = match (failure, failed_hook) {
        (RunFailure::HookFailed, Some((hook, cause))) => format!("{} failed ({})", field_of(hook), cause.describe()),
        (RunFailure::HookFailed, None) => "a hook failed".into(),
        (RunFailure::ShardsFailed, _) => failed,
        (RunFailure::MaxFailedShardsExceeded, _) => format!("{failed}, more than maxFailedShards, with {left}"),
        (RunFailure::MaxFailedAttemptsExceeded, _) => {
            format!("{} failed, more than maxFailedAttempts, with {left}", count(status.failed_attempts, "attempt"))
        }
        (RunFailure::Aborted, _) => format!("{failed}, one with a code in retry.abortExitCodes, with {left}"),
        (RunFailure::DeadlineExceeded, _) => format!("the deadline passed with {left}"),
    };
    let advice = if status.has_failed_to_list() { CREATE_ANEW } else { RERUN };
    format!("{what}{advice}")
}

/// For a page that gives the next step as a command or a button.
pub fn without_advice(message: &str) -> &str {
    [RERUN, CREATE_ANEW, GO_ON].iter().find_map(|advice| message.strip_suffix(advice)).unwrap_or(message)
}
