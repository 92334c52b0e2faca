//! A Job's backoff limits and `podFailurePolicy` as a run's retries.

use k8s_openapi::api::batch::v1::{JobSpec, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule};
use serde_json::json;

use super::convert::Conversion;

const DEFAULT_BACKOFF_LIMIT: i32 = 6;
const MAX_ATTEMPTS: i32 = 10_000;
const MAX_FAILED_SHARDS: i32 = 9999;

/// How many failures one index may have and still be tried again.
pub fn retries_of_an_index(job: &JobSpec) -> i32 {
    job.backoff_limit_per_index.or(job.backoff_limit).unwrap_or(DEFAULT_BACKOFF_LIMIT)
}

pub fn convert(job: &JobSpec, shards: i32, task: &str, out: &mut Conversion) {
    let retries = retries_of_an_index(job);
    out.spec["retry"] = json!({"maxAttempts": retries.saturating_add(1).min(MAX_ATTEMPTS), "maxBackoff": "6m"});
    // With a limit for each index, the API server sets the whole Job's to the largest number.
    let in_all = match job.backoff_limit_per_index {
        Some(_) => job.backoff_limit.filter(|limit| *limit < i32::MAX),
        None => (shards > 1).then_some(retries),
    };
    if let Some(limit) = in_all {
        out.spec["maxFailedAttempts"] = limit.into();
    }
    if let Some(most) = job.max_failed_indexes {
        out.spec["maxFailedShards"] = most.min(MAX_FAILED_SHARDS).into();
        if most > MAX_FAILED_SHARDS {
            out.remark("spec.maxFailedIndexes", "a run stops at 10,000 failed shards");
        }
    }
    if let Some(policy) = &job.pod_failure_policy {
        convert_rules(&policy.rules, task, out);
    }
}

fn matches(requirement: &PodFailurePolicyOnExitCodesRequirement, task: &str, code: i32) -> bool {
    let is_listed = requirement.values.contains(&code);
    let is_about_the_task = requirement.container_name.as_ref().is_none_or(|name| name == task);
    is_about_the_task && if requirement.operator == "NotIn" { !is_listed } else { is_listed }
}

fn convert_rules(rules: &[PodFailurePolicyRule], task: &str, out: &mut Conversion) {
    // The first rule that matches an exit code decides it.
    let action_for = |code: i32| {
        let rule =
            rules.iter().find(|rule| rule.on_exit_codes.as_ref().is_some_and(|codes| matches(codes, task, code)))?;
        Some(rule.action.as_str())
    };
    for (action, field) in
        [("FailIndex", "fatalExitCodes"), ("FailJob", "abortExitCodes"), ("Ignore", "ignoredExitCodes")]
    {
        let codes: Vec<i32> = (1..=255).filter(|code| action_for(*code) == Some(action)).collect();
        if !codes.is_empty() {
            out.spec["retry"][field] = codes.into();
        }
    }
    for (index, rule) in rules.iter().enumerate() {
        let field = format!("spec.podFailurePolicy.rules[{index}]");
        let container = rule.on_exit_codes.as_ref().and_then(|codes| codes.container_name.as_ref());
        if let Some(other) = container.filter(|name| *name != task) {
            out.remark(
                &field,
                format!("it is left out, since only the task's exit code counts, and not that of {other}"),
            );
        }
        let mut conditions = rule.on_pod_conditions.iter().flatten();
        if conditions.any(|condition| condition.type_ != "DisruptionTarget" || rule.action != "Ignore") {
            out.remark(
                &field,
                "it is left out: a shard whose pod is disrupted runs again at no charge, whatever the pod's conditions",
            );
        }
    }
}
