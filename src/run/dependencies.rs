//! `dependsOn` between runs. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use serde_json::json;

use super::ValidRun;
use crate::api::BatchRun;

/// The totals of the run's dependencies, as JSON by name, once all have succeeded. Until then, what it waits for.
pub fn totals<R: Deref<Target = BatchRun>>(run: &ValidRun, find: impl Fn(&str) -> Option<R>) -> Result<String, String> {
    let mut totals = BTreeMap::new();
    for name in &run.policy.depends_on {
        let Some(dependency) = find(name) else {
            return Err(format!("waiting for the run {name}, which does not exist"));
        };
        let status = dependency.status.as_ref();
        // A run that has just been edited may be about to rerun its tolerated failures.
        let settled = status
            .filter(|status| status.is_final() || Some(status.observed_generation) == dependency.metadata.generation);
        match settled {
            Some(status) if status.has_succeeded() => totals.insert(name, status.totals.clone()),
            Some(status) if status.is_finished() => {
                return Err(format!("waiting for the run {name}, which has failed; rerun it"));
            }
            _ if leads_back(name, &run.name, &find) => {
                return Err(format!("waiting for the run {name}, which waits for this one; mend spec.dependsOn"));
            }
            _ => return Err(format!("waiting for the run {name} to succeed")),
        };
    }
    Ok(json!(totals).to_string())
}

fn leads_back<R: Deref<Target = BatchRun>>(from: &str, to: &str, find: impl Fn(&str) -> Option<R>) -> bool {
    let mut seen = BTreeSet::new();
    let mut next = vec![from.to_owned()];
    while let Some(name) = next.pop() {
        if let Some(run) = find(&name).filter(|_| seen.insert(name)) {
            next.extend(run.spec.depends_on.iter().flatten().map(|dependency| dependency.run.clone()));
        }
    }
    seen.contains(to)
}
