//! Reruns and skips: which shards each one moves. Status records the ids, so each is acted on once.

use super::spec_error::required;
use super::{SpecError, ValidRun, fold};
use crate::api::{BatchRunSpec, RequestRecord, RunFailure, Status};
use crate::clock::{self, Millis};
use crate::queue::data::{HandledRequest, RequestKind};
use crate::shards::IdSet;
use crate::text;

/// Status remembers every id for good, and has room for this many.
const MAX_RERUNS: usize = 100;
const MAX_SKIPS: usize = 50;
const MAX_SKIPPED_TEXT: usize = 24 << 10;
const MAX_AUTHOR: usize = 80;
/// A record's message and its author share this room.
const MAX_MESSAGE: usize = 160;

#[derive(Clone, Debug)]
pub struct Request {
    pub kind: RequestKind,
    pub id: String,
    pub target: Target,
    pub reason: Option<String>,
    pub by: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Target {
    Failed,
    Ids(IdSet),
    /// The request is rejected, and the run goes on as if it were not there.
    Malformed(SpecError),
}

impl Target {
    /// `entry` is the path of the entry that `shards` belongs to.
    pub fn parse(entry: &str, shards: Option<&str>) -> Self {
        match shards {
            None | Some("failed") => Self::Failed,
            Some(ids) => required(&format!("{entry}.shards"), ids, str::parse).map_or_else(Self::Malformed, Self::Ids),
        }
    }

    pub fn fault(&self) -> Option<&SpecError> {
        if let Self::Malformed(error) = self { Some(error) } else { None }
    }
}

impl Request {
    pub(super) fn all_of(spec: &BatchRunSpec) -> Vec<Self> {
        let skips = spec.skips.iter().flatten().map(|skip| Self {
            kind: RequestKind::Skip,
            id: skip.id.clone(),
            target: Target::parse(&format!("skips[id={}]", skip.id), Some(&skip.shards)),
            reason: skip.reason.clone(),
            by: skip.by.clone(),
        });
        let reruns = spec.reruns.iter().flatten().map(|rerun| Self {
            kind: RequestKind::Rerun,
            id: rerun.id.clone(),
            target: Target::parse(&format!("reruns[id={}]", rerun.id), rerun.shards.as_deref()),
            reason: None,
            by: rerun.by.clone(),
        });
        skips.chain(reruns).collect()
    }

    fn records<'a>(&self, status: &'a Status) -> &'a [RequestRecord] {
        match self.kind {
            RequestKind::Rerun => &status.reruns,
            RequestKind::Skip => &status.skips,
        }
    }

    /// A rejection does not use up the id, so the entry can be mended in place.
    fn is_new(&self, status: &Status) -> bool {
        match self.records(status).iter().find(|record| record.id == self.id) {
            None => true,
            Some(record) => record.rejected && self.target.fault().is_none(),
        }
    }

    fn has_room(&self, status: &Status) -> bool {
        let most = match self.kind {
            RequestKind::Rerun => MAX_RERUNS,
            RequestKind::Skip => MAX_SKIPS,
        };
        self.records(status).iter().filter(|record| record.id != self.id).count() < most
    }
}

fn new_requests<'a>(run: &'a ValidRun, status: &Status) -> impl Iterator<Item = &'a Request> {
    run.requests.iter().filter(|request| request.is_new(status) && request.has_room(status))
}

pub fn next<'a>(run: &'a ValidRun, status: &Status) -> Option<&'a Request> {
    // IDs mean nothing until `discover` has listed the items.
    let is_unlisted = run.work.discover.is_some() && status.listed_count().is_none();
    new_requests(run, status).find(|request| !(is_unlisted && request.kind == RequestKind::Skip))
}

/// A request that status has no room to record.
pub fn refused<'a>(run: &'a ValidRun, status: &Status) -> Option<&'a Request> {
    run.requests.iter().find(|request| request.is_new(status) && !request.has_room(status))
}

/// The shards that new skips name by ID. They must hold still until they are skipped.
pub fn named_by_new_skips(run: &ValidRun, status: &Status) -> IdSet {
    let mut named = IdSet::default();
    for request in new_requests(run, status) {
        if let (RequestKind::Skip, Target::Ids(ids)) = (request.kind, &request.target) {
            named.add(ids);
        }
    }
    named
}

/// Acts on the new requests in `status`. `idle` are the pending shards that no worker holds.
pub fn handle(run: &ValidRun, status: &mut Status, idle: &IdSet, now: Millis) -> Vec<HandledRequest> {
    let mut all_handled = Vec::new();
    while let Some(request) = next(run, status) {
        let handled = resolve(run, status, request, idle, now);
        fold::request(status, &handled);
        all_handled.push(handled);
    }
    all_handled
}

/// What a request does.
#[derive(Default)]
struct Effect {
    shards: IdSet,
    /// Named shards that it does not move, with the reason.
    left_out: Vec<(IdSet, &'static str)>,
    /// It lifts the run's failure, and starts `deadline` afresh.
    restarts: bool,
}

fn resolve(run: &ValidRun, status: &Status, request: &Request, idle: &IdSet, now: Millis) -> HandledRequest {
    let named = match &request.target {
        Target::Failed => &status.failed_shards,
        Target::Ids(ids) => ids,
        Target::Malformed(_) => &IdSet::default(),
    };
    let effect = match (request.kind, &request.target) {
        (_, Target::Malformed(_)) => Effect::default(),
        (RequestKind::Rerun, target) => rerun(run, status, named, matches!(target, Target::Failed)),
        (RequestKind::Skip, _) => skip(run, status, named, idle),
    };
    let immovable = [
        (named.without(&run.work.selected(status)), "not in this run"),
        (named.intersection(&status.completed_shards), "completed, which is final"),
        (named.intersection(&status.skipped_shards), "skipped"),
    ];
    let left_out = immovable.iter().chain(&effect.left_out).filter(|(ids, _)| !ids.is_empty());
    let notes: Vec<_> = left_out.map(|(ids, why)| format!("{}: {why}", ids.abridged())).collect();
    let message = request.target.fault().map_or(notes.join("; "), SpecError::to_string);
    let rejected = request.target.fault().is_some();
    // A rejected request has done nothing, and needs all the room to say why.
    let by = request.by.as_ref().filter(|_| !rejected).map(|by| text::one_line(by, MAX_AUTHOR));
    let room = MAX_MESSAGE - by.as_ref().map_or(0, String::len);
    let record = RequestRecord {
        id: request.id.clone(),
        count: effect.shards.len(),
        time: clock::api_time(now),
        reason: request.reason.clone(),
        by,
        message: (!message.is_empty()).then(|| text::one_line(&message, room)),
        rejected,
    };
    HandledRequest { kind: request.kind, shards: effect.shards, record, restart: effect.restarts.then_some(now) }
}

/// `is_general` is a rerun of whatever has failed, which also takes up failed hooks and pending shards.
fn rerun(run: &ValidRun, status: &Status, named: &IdSet, is_general: bool) -> Effect {
    let failed = named.intersection(&status.failed_shards);
    if failed_after_new_reruns(run, status) > run.policy.settings.max_failed {
        let left_out = vec![(failed, "could not start, as the other failures exceed maxFailedShards")];
        return Effect { left_out, ..Effect::default() };
    }
    let pending = named.intersection(&run.work.unfinished(status));
    let takes_up_pending = status.queue.failure.is_some() && !pending.is_empty();
    Effect {
        restarts: !failed.is_empty() || takes_up_pending || (is_general && !status.has_succeeded()),
        left_out: if takes_up_pending { Vec::new() } else { vec![(pending, "not failed")] },
        shards: failed,
    }
}

fn failed_after_new_reruns(run: &ValidRun, status: &Status) -> u64 {
    let mut failed = status.failed_shards.clone();
    for request in new_requests(run, status).filter(|request| request.kind == RequestKind::Rerun) {
        match &request.target {
            Target::Failed => return 0,
            Target::Ids(ids) => failed.remove(ids),
            Target::Malformed(_) => {}
        }
    }
    failed.len()
}

fn skip(run: &ValidRun, status: &Status, named: &IdSet, idle: &IdSet) -> Effect {
    let unfinished = run.work.unfinished(status);
    let pending = named.intersection(&unfinished);
    let mut shards = named.intersection(&status.failed_shards);
    shards.add(&pending.intersection(idle));

    let mut all_skipped = status.skipped_shards.clone();
    all_skipped.add(&shards);
    if all_skipped.to_string().len() > MAX_SKIPPED_TEXT {
        return Effect {
            left_out: vec![(shards, "too scattered: skippedShards may take 24 KiB")],
            ..Effect::default()
        };
    }
    let still_failed = status.failed_shards.without(&shards);
    let still_pending = unfinished.without(&shards);
    let lifts_failure = match status.queue.failure {
        Some(RunFailure::MaxFailedShardsExceeded) if !still_pending.is_empty() => {
            still_failed.len() <= run.policy.settings.max_failed
        }
        Some(_) => still_failed.len() <= super::stages::tolerated_failures(run, status) && still_pending.is_empty(),
        None => false,
    };
    Effect {
        restarts: lifts_failure && !shards.is_empty(),
        left_out: vec![(pending.without(idle), "running or just ended")],
        shards,
    }
}
