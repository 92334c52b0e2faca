//! The run that `batchrun run` makes. Pure, but for its name.

use anyhow::ensure;
use serde_json::{Value, json};

use super::{RunOptions, placeholder};
use crate::api::check::is_dns_name;
use crate::api::{API_VERSION, MAX_SLOTS};
use crate::run::launch::FRAMED_OUTPUT_VARIABLE;

const DEFAULT_PODS: u32 = 4;

pub fn new(options: &RunOptions, shards: Value) -> anyhow::Result<Value> {
    let name = options.name.clone().unwrap_or_else(|| format!("run-{:08x}", fastrand::u32(..)));
    ensure!(is_dns_name(&name) && name.len() <= 63, "--name: use up to 63 lower-case letters, digits, - and .");

    let task = placeholder::expand(&options.command);
    let mut env: Vec<_> = task.env.iter().map(|entry| json!({"name": entry.name, "value": entry.value})).collect();
    // A manifest that is applied later has nobody to read the frames.
    if !options.dry_run {
        env.push(json!({"name": FRAMED_OUTPUT_VARIABLE, "value": "true"}));
    }
    let mut container = json!({"name": "task", "command": task.command});
    if let Some(image) = &options.image {
        container["image"] = image.as_str().into();
    }
    if !env.is_empty() {
        container["env"] = env.into();
    }
    let spec = json!({
    "shards": shards,
    "workers": workers(options),
    // As with xargs, a command that fails is not repeated unless someone asks.
    "retry": {"maxAttempts": 1},
    "template": {"spec": {"containers": [container]}},
    });
    Ok(json!({"apiVersion": API_VERSION, "kind": "BatchRun", "metadata": {"name": name}, "spec": spec}))
}

fn workers(options: &RunOptions) -> Value {
    match (options.local, options.jobs) {
        (false, jobs) => json!({"max": jobs.unwrap_or(DEFAULT_PODS)}),
        (true, None) => json!({"max": 1, "slots": "auto"}),
        (true, Some(jobs)) => {
            let workers = jobs.div_ceil(MAX_SLOTS);
            json!({"max": workers, "slots": jobs / workers})
        }
    }
}
