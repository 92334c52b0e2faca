//! How a run goes about its work: retries, limits and hooks. An edit here reaches the pods that are running.

use std::collections::BTreeMap;
use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{EditFaults, MemoryGrowth, Task};
use crate::api::Order;
use crate::api::{BatchRunSpec, ElasticJob, Hooks, MAX_FAILED_OR_RETRYING, MAX_SLOTS};
use crate::clock::{Millis, parse_duration, parse_time};
use crate::queue::allowance::Terms;
use crate::queue::credit::Rate;
use crate::queue::data::{ElasticJobSettings, Settings};
use crate::run::spec_error::{SpecError, check_texts, optional, required};
use crate::shards::{IdSet, ShardId};

#[derive(Clone, Debug)]
pub struct Policy {
    /// The part that workers are told.
    pub settings: Settings,
    pub max_workers: u32,
    /// `None` if it names no limit.
    pub terms: Option<Terms>,
    pub rate: Option<Rate>,
    pub tolerance: Tolerance,
    /// The run or schedule whose longest shards start first.
    pub order_from: Option<String>,
    /// The runs that must succeed first.
    pub depends_on: Vec<String>,
    pub memory_growth: Option<MemoryGrowth>,
    pub deadline: Option<Millis>,
    pub finish_by: Option<Millis>,
    pub hooks: Hooks,
    pub suspend: bool,
    /// `spec.closed`. See [`crate::run::IntakeState`] for how far the close has come.
    pub asks_to_close: bool,
}

impl Policy {
    pub(super) fn new(spec: &BatchRunSpec, workload: &str, task: &Task, faults: &mut EditFaults) -> Self {
        let hooks = spec.hooks.clone().unwrap_or_default();
        let hook_words = [&hooks.before, &hooks.after, &hooks.on_failure].into_iter().flatten().flatten();
        faults.or_default(check_texts("hooks", hook_words, 64));
        let memory_growth = spec.retry.on_out_of_memory.as_ref().map(|growth| MemoryGrowth::new(growth, task));
        let memory_growth = faults.or_default(memory_growth.transpose());
        let max_workers = spec.workers.max.clamp(0, 1000) as u32;
        Self {
            settings: settings(spec, workload, task, memory_growth, faults),
            memory_growth,
            max_workers,
            terms: terms(spec, max_workers),
            order_from: (spec.order == Some(Order::LongestFirst))
                .then(|| spec.order_from.clone().unwrap_or(workload.into())),
            tolerance: faults
                .or_default(spec.tolerated_failures.as_ref().map(Tolerance::new).transpose())
                .unwrap_or(Tolerance::Count(0)),
            depends_on: spec.depends_on.iter().flatten().map(|dependency| dependency.run.clone()).collect(),
            rate: faults.or_default(optional("workers.rate", &spec.workers.rate, str::parse)),
            deadline: faults.or_default(optional("deadline", &spec.deadline, parse_duration)),
            finish_by: faults.or_default(optional("finishBy", &spec.finish_by, parse_time)),
            hooks,
            suspend: spec.suspend,
            asks_to_close: spec.closed,
        }
    }
}

fn settings(
    spec: &BatchRunSpec,
    workload: &str,
    task: &Task,
    memory_growth: Option<MemoryGrowth>,
    faults: &mut EditFaults,
) -> Settings {
    let params = spec.params.clone().unwrap_or_default();
    faults.or_default(check_texts("params", params.values(), 32));
    let slots = match &spec.workers.slots {
        IntOrString::Int(slots) => Some(*slots),
        IntOrString::String(text) => text.parse().ok(),
    };
    if task.reads_index_file() && slots != Some(1) {
        let mend =
            "the task reads its index from a file, which a pod has only one of; set it to 1, or read BATCHRUN_SHARD";
        faults.or_default::<()>(Err(SpecError::new("workers.slots", mend)));
    }
    let most_failed = MAX_FAILED_OR_RETRYING as i64 - 1;
    Settings {
        params,
        slots: slots.map(|slots| slots.clamp(1, MAX_SLOTS as i32) as u32),
        assignment: spec.workers.assignment,
        job_name: spec.elastic_job.as_ref().and_then(|job| job.job_name.clone()).unwrap_or_else(|| workload.into()),
        elastic_job: faults.or_default(spec.elastic_job.as_ref().map(elastic_job).transpose()),
        max_attempts: spec.retry.max_attempts.clamp(1, 10_000) as u32,
        backoff: faults.or_default(required("retry.backoff", &spec.retry.backoff, parse_duration)),
        max_backoff: faults.or_default(required("retry.maxBackoff", &spec.retry.max_backoff, parse_duration)),
        fatal_exit_codes: spec.retry.fatal_exit_codes.clone(),
        shard_timeout: faults.or_default(optional("shardTimeout", &spec.shard_timeout, parse_duration)),
        idle_timeout: faults.or_default(optional("idleTimeout", &spec.idle_timeout, parse_duration)),
        on_eviction: spec.workers.on_eviction.unwrap_or_default(),
        ignored_exit_codes: spec.retry.ignored_exit_codes.clone().unwrap_or_default(),
        abort_exit_codes: spec.retry.abort_exit_codes.clone().unwrap_or_default(),
        max_failed_attempts: spec.max_failed_attempts.map(|most| most.max(0) as u64),
        memory_steps: memory_growth.map_or(0, |growth| growth.steps()),
        max_failed: spec.max_failed_shards.unwrap_or(most_failed).clamp(0, most_failed) as u64,
        pause_at: first_held_back(spec),
        output_as_message: task.container().termination_message_policy.as_deref() == Some("FallbackToLogsOnError"),
    }
}

/// How many failed shards a run may succeed with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Count(u64),
    PerHundredMillion(u64),
}

impl Tolerance {
    fn new(value: &IntOrString) -> Result<Self, SpecError> {
        let text = match value {
            IntOrString::Int(count) => count.to_string(),
            IntOrString::String(text) => text.clone(),
        };
        let parsed = match text.strip_suffix('%') {
            // Whole numbers from here on, so that 29% of 100 is not just under 29.
            Some(percent) => {
                percent.parse::<f64>().ok().map(|percent| Self::PerHundredMillion((percent * 1e6).round() as u64))
            }
            None => text.parse().ok().map(Self::Count),
        };
        parsed.ok_or(SpecError::new("toleratedFailures", "write a count, or a share like \"0.5%\""))
    }

    pub fn among(self, shards: u64) -> u64 {
        match self {
            Self::Count(count) => count,
            Self::PerHundredMillion(share) => shards.saturating_mul(share) / 100_000_000,
        }
    }
}

fn terms(spec: &BatchRunSpec, max_pods: u32) -> Option<Terms> {
    let limits: BTreeSet<String> = spec.limits.iter().flatten().cloned().collect();
    let priority = spec.priority.unwrap_or_default();
    (!limits.is_empty()).then(|| Terms { limits: limits.into_iter().collect(), priority, max_pods })
}

fn first_held_back(spec: &BatchRunSpec) -> Option<ShardId> {
    let released = spec.pause_after?.max(0) as u64;
    match spec.shards.only.as_ref().and_then(|only| only.parse::<IdSet>().ok()) {
        Some(only) => only.without(&only.lowest(released)).iter().next(),
        None => Some(released),
    }
}

fn elastic_job(spec: &ElasticJob) -> Result<ElasticJobSettings, SpecError> {
    check_texts("elasticJob", spec.job_parameter.iter().chain(&spec.item_parameters), 48)?;
    let mut item_parameters = BTreeMap::new();
    for pair in spec.item_parameters.iter().flat_map(|text| text.split(',')).filter(|pair| !pair.trim().is_empty()) {
        let malformed =
            || SpecError::new("elasticJob.itemParameters", format!("{pair:?} is not a pair; write it like 0=NFM"));
        let (shard, value) = pair.split_once('=').ok_or_else(malformed)?;
        item_parameters.insert(shard.trim().parse().map_err(|_| malformed())?, value.trim().into());
    }
    Ok(ElasticJobSettings { job_parameter: spec.job_parameter.clone().unwrap_or_default(), item_parameters })
}
