//! How many workers a run has, and which may go without interrupting a shard.

pub mod large;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::RunInput;
use super::observed::Pod;
use crate::api::MAX_SLOTS;
use crate::queue::allowance::{Allowance, Outlook, Wait};
use crate::queue::data::LargeWorker;
use crate::queue::snapshot::Snapshot;

/// Shards in flight can all fail, and status must have room for them.
pub const MAX_IN_FLIGHT: u64 = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scale {
    pub replicas: u32,
    /// To be told, in the queue, to start no more.
    pub retired: BTreeSet<String>,
    /// Retired and idle: exactly these are to be marked.
    pub removable: BTreeSet<String>,
    pub expected_workers: u32,
    pub chosen: Option<String>,
    /// Exactly these are to have a pod, beside the `replicas`.
    pub large: BTreeSet<LargeWorker>,
    /// The run has ended, so the Deployment and the credential go too.
    pub is_final: bool,
}

/// Pods that there is work for.
pub fn wanted(input: RunInput, queue: &Snapshot) -> u32 {
    let policy = &input.run.policy;
    let is_idle_open_queue = queue.item_state.is_some() && queue.unfinished() == 0;
    let work = queue.unfinished() - queue.held_back();
    let is_paused = work == 0 && queue.unfinished() > 0;
    if input.is_suspended() || is_idle_open_queue || is_paused {
        return 0;
    }
    // With `slots: auto` only the workers know their size. Until one has joined, it may be the largest.
    let reported = || queue.live_claims().map(|(_, claim)| claim.slots.clamp(1, MAX_SLOTS));
    let fewest_slots = u64::from(policy.settings.slots.or(reported().min()).unwrap_or(MAX_SLOTS));
    let most_slots = u64::from(policy.settings.slots.or(reported().max()).unwrap_or(MAX_SLOTS));

    let busy = queue.live_claims().filter(|(_, claim)| !claim.running.is_empty()).count() as u64;
    let mut pods = if queue.control.chosen.is_some() {
        busy
    } else if policy.settings.assignment.has_fixed_shares() && queue.unstarted() > 0 {
        // Removing a worker would move everyone's share.
        queue.unfinished().max(queue.control.expected_workers.into())
    } else {
        let alone = shards_that_run_alone(queue);
        (work.saturating_sub(alone).div_ceil(fewest_slots) + alone).max(busy)
    };
    // One stays until the stage has ended, for the hook that may follow.
    pods = pods.max(1).min(allowed_pods(input, queue, fewest_slots));
    if pods > 0 && has_retry_that_failed_on_every_pod(queue) {
        // The pods may be at fault, so it gets a new one, even if a limit leaves work for no more.
        pods = pods.max(queue.live_claims().count() as u64 + 1);
    }
    pods.min(MAX_IN_FLIGHT / most_slots).min(policy.max_workers.into()) as u32
}

/// Pods that the run's limits and its rate let it use.
fn allowed_pods(input: RunInput, queue: &Snapshot, slots: u64) -> u64 {
    let control = &queue.control;
    let outlook = match &control.allowance {
        None => &Outlook::default(),
        Some(Allowance { outlook: Some(outlook), .. }) => outlook,
        // The pods of the stage before stay until this one's share is known.
        Some(_) => return input.observed.fleet.replicas.into(),
    };
    let own_rate = control.own_rate.as_ref().map(|credit| credit.rate.parts());
    let starts_a_second = own_rate.into_iter().chain(outlook.starts_a_second).min();
    // How many slots a rate fills depends on how long shards take, so pods are added as slots fill.
    let running = queue.running();
    let by_rate = starts_a_second.map(|starts| if starts == 0 { running } else { running + starts.max(running / 2) });
    by_rate.into_iter().chain(outlook.running).min().map_or(u64::MAX, |allowed| allowed.div_ceil(slots))
}

/// Whether a limit lets the run start nothing.
pub fn is_barred(queue: &Snapshot) -> bool {
    queue.wait().is_some_and(|wait| !matches!(wait, Wait::Taken(_)))
}

/// Each may have killed a worker, and takes a whole pod.
fn shards_that_run_alone(queue: &Snapshot) -> u64 {
    let running = queue.claims.iter().flat_map(|(_, claim)| &claim.running).filter(|attempt| attempt.alone);
    let waiting = queue.pending_retries.iter().filter(|retry| retry.alone);
    (running.count() + waiting.count()) as u64
}

fn has_retry_that_failed_on_every_pod(queue: &Snapshot) -> bool {
    let marks: Vec<_> = queue.live_claims().map(|(id, _)| id.pod_hash()).collect();
    queue.pending_retries.iter().any(|retry| marks.iter().all(|mark| retry.avoid.contains(mark)))
}

/// Pods of an earlier version that are finishing their shards. They have left the Deployment, but count as workers.
pub fn outdated_workers(input: RunInput, queue: &Snapshot) -> u32 {
    let outdated = queue.live_claims().filter(|(_, claim)| input.placement.is_outdated_agent(&claim.revision));
    outdated.filter(|(_, claim)| !claim.running.is_empty()).count() as u32
}

/// What the queue says of a pod that has joined it.
#[derive(Default)]
struct Joined {
    is_busy: bool,
    is_healthy: bool,
}

fn joined_pods(queue: &Snapshot) -> BTreeMap<&str, Joined> {
    let avoided: BTreeSet<u16> = queue.pending_retries.iter().flat_map(|retry| retry.avoid.iter().copied()).collect();
    let mut pods = BTreeMap::<&str, Joined>::new();
    for (id, claim) in queue.live_claims() {
        let pod = pods.entry(id.pod()).or_default();
        pod.is_busy |= !claim.running.is_empty();
        pod.is_healthy = !claim.keeps_failing && claim.trouble.is_none() && !avoided.contains(&id.pod_hash());
    }
    pods
}

/// Moves towards `keep` pods. A pod is first retired, then seen idle, then marked, and only then removed.
pub fn scale(input: RunInput, keep: u32, queue: &Snapshot) -> Scale {
    let fleet = &input.observed.fleet;
    let joined = joined_pods(queue);
    let is_busy = |pod: &Pod| joined.get(&*pod.name).is_some_and(|joined| joined.is_busy);
    let is_retired = |pod: &Pod| queue.control.retired.contains(&pod.name);

    // Those that are easiest to do without come first, and a choice that is under way stands.
    let mut pods: Vec<&Pod> = fleet.pods.iter().collect();
    pods.sort_by_key(|pod| {
        let health = joined.get(&*pod.name).map(|joined| joined.is_healthy);
        (is_busy(pod), !pod.marked, pod.ready, !is_retired(pod), health, &pod.name)
    });
    let (surplus, staying) = pods.split_at(pods.len().saturating_sub(keep as usize));
    let removable = surplus.iter().filter(|pod| is_retired(pod) && !is_busy(pod));
    let removable: BTreeSet<_> = removable.map(|pod| pod.name.clone()).collect();

    let are_marks_written = pods.iter().all(|pod| pod.marked == removable.contains(&pod.name));
    // A ReplicaSet removes unready pods before it looks at the cost.
    let has_busy_unready_pod = pods.iter().any(|pod| is_busy(pod) && !pod.ready);
    let removes_the_right_pods = (are_marks_written && !has_busy_unready_pod) || removable.len() == pods.len();
    let remaining = if removes_the_right_pods { pods.len() - removable.len() } else { pods.len() };
    Scale {
        replicas: (remaining as u32).min(fleet.replicas).max(keep),
        retired: surplus.iter().map(|pod| pod.name.clone()).chain(fleet.leaving.iter().cloned()).collect(),
        removable,
        expected_workers: if input.run.policy.settings.assignment.has_fixed_shares() { keep } else { 0 },
        chosen: choose(input, staying, queue),
        ..Scale::default()
    }
}

/// The warm worker whose turn it is. The choice stands while that pod does.
fn choose(input: RunInput, staying: &[&Pod], queue: &Snapshot) -> Option<String> {
    let loan = input.placement.loan.as_ref()?;
    let mut ready: Vec<_> = staying.iter().filter(|pod| pod.ready).collect();
    ready.sort_by_key(|pod| &pod.name);
    let weights: Vec<_> = ready.iter().map(|pod| pod.weight).collect();
    let turn = input.run.policy.settings.assignment.choose(&weights, loan.turn, &input.run.uid)?;
    let standing = ready.iter().find(|pod| Some(&pod.name) == queue.control.chosen.as_ref());
    Some(standing.unwrap_or(&ready[turn]).name.clone())
}
