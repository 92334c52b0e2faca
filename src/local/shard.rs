//! One shard of a run as a run of its own, for debugging. Pure.

use anyhow::Context;

use crate::api::{BatchRun, ImageCommand, Lenient};
use crate::run::ValidRun;
use crate::run::repeat;
use crate::shards::IdSet;
use crate::shards::ShardId;

/// It makes one attempt, with the shard's own item and variables. It has no hook, since those act on the whole run.
pub fn one_shard(original: &BatchRun, shard: ShardId) -> anyhow::Result<BatchRun> {
    let valid = ValidRun::new(original)?;
    let status = original.status.clone().unwrap_or_default();
    let spec = repeat::spec(original, &IdSet::from_iter([shard])).map_err(anyhow::Error::msg).context("--shard")?;
    let mut run = BatchRun { metadata: original.metadata.clone(), spec, status: None };
    let spec = &mut run.spec;
    spec.limits = None;
    spec.deadline = None;
    spec.workers.max = 1;
    spec.retry.max_attempts = 1;
    spec.retry.ignored_exit_codes = None;

    let image_command = status.image.as_ref().and_then(|image| ImageCommand::for_this_machine(&image.commands));
    if let Some(command) = image_command.filter(|_| !valid.task.has_command())
        && let Lenient::Read(template) = &mut spec.template
        && let Some(pod) = &mut template.spec
    {
        let container = &mut pod.containers[valid.task.index];
        container.command = Some(command.with_args(&container.args.take().unwrap_or_default()));
    }
    Ok(run)
}
