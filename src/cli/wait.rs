//! `batchrun wait`.

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::StreamExt;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};

use super::invocation::Invocation;
use crate::api::{BatchRun, BatchSchedule, ConditionType, Phase, conditions};
use crate::client::Cluster;
use crate::clock::{self, Millis};
use crate::progress::ProgressDisplay;
use crate::run::BlockReason;
use crate::run::schedule_link::ScheduleLink;
use crate::view::run::current;

/// A cluster that stays out of reach for this many tries, which back off to half a minute, has given no answer.
const TRIES: u32 = 8;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kubectl apply -f run.yaml && batchrun wait rates --timeout 2h")]
pub struct WaitOptions {
    run: String,
    /// Gives up after this long, such as 90m, with exit status 2.
    #[arg(long, value_parser = clock::parse_duration)]
    timeout: Option<Millis>,
}

pub async fn run(invocation: &Invocation, options: WaitOptions) -> anyhow::Result<ExitCode> {
    let run = invocation.cluster.run(&options.run).await?;
    until_ended(invocation, run, options.timeout).await
}

pub async fn until_ended(invocation: &Invocation, run: BatchRun, timeout: Option<Millis>) -> anyhow::Result<ExitCode> {
    let name = run.name_any();
    let mut progress = ProgressDisplay::new(&name);
    let limit = timeout.map_or(Duration::MAX, clock::duration);
    let ended = tokio::time::timeout(limit, follow(&invocation.cluster, &run, &mut progress)).await;
    let ended = ended.unwrap_or_else(|_| Err(anyhow!("{name} has not ended within --timeout")));
    if ended.is_err() {
        progress.clear();
    }
    let run = ended?;
    finish(invocation, &run, &progress);
    if let Some(format) = invocation.output {
        format.print_outcome(&run)?;
    }
    let has_succeeded = run.status.is_some_and(|status| status.phase == Phase::Succeeded);
    Ok(if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says how the run ended, and what to do if it failed.
pub fn finish(invocation: &Invocation, run: &BatchRun, progress: &ProgressDisplay) {
    let status = run.status.clone().unwrap_or_default();
    progress.finish(&status);
    if status.phase != Phase::Succeeded {
        progress.say(&format!("Next: {}", invocation.command(&format!("status {}", run.name_any()))));
    }
}

/// Waits until the run's schedule has passed on all its reruns. Before that, the run still shows its old result.
async fn await_schedule(cluster: &Cluster, run: &BatchRun) -> anyhow::Result<()> {
    let Some(name) = ScheduleLink::of(run).schedule_name().map(String::from) else { return Ok(()) };
    // Whoever may read only runs cannot have edited the schedule either.
    while let Ok(Some(schedule)) = cluster.ask(cluster.api::<BatchSchedule>().get_opt(&name)).await {
        let status = schedule.status.unwrap_or_default();
        let mut reruns = schedule.spec.reruns.iter().flatten();
        if reruns.all(|entry| status.reruns.iter().any(|record| record.id == entry.rerun.id)) {
            break;
        }
        let is_current = Some(status.observed_generation) == schedule.metadata.generation;
        let stalling_reasons = [BlockReason::InvalidSpec.name(), BlockReason::RunRefused.name()];
        if is_current
            && let Some(ready) = conditions::find(&status.conditions, ConditionType::Ready)
            && stalling_reasons.contains(&ready.reason.as_str())
        {
            bail!("the schedule {name} cannot pass on its rerun: {}", ready.message);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

/// Shows the run's progress, and returns the run once it has ended.
pub async fn follow(cluster: &Cluster, run: &BatchRun, progress: &mut ProgressDisplay) -> anyhow::Result<BatchRun> {
    await_schedule(cluster, run).await?;
    let name = run.name_any();
    let mut versions = pin!(watcher::watch_object(cluster.api::<BatchRun>(), &name).default_backoff());
    let mut failures = 0;
    let mut shown_cause = None;
    while let Some(version) = versions.next().await {
        let latest = match version {
            Ok(latest) => latest.filter(|latest| latest.uid() == run.uid()).ok_or(anyhow!("{name} was deleted"))?,
            Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error))
                if failures >= TRIES || matches!(&error, kube::Error::Api(status) if status.is_forbidden()) =>
            {
                return Err(cluster.explain(error));
            }
            Err(_) => {
                failures += 1;
                continue;
            }
        };
        failures = 0;
        let Some(status) = current(&latest) else { continue };
        let blocker = status.holds(ConditionType::Blocked);
        if status.is_finished() {
            if let Some(blocker) = blocker {
                // The latest edit was not acted on, so the result is the one from before it.
                bail!("{}: {}", blocker.reason, blocker.message);
            }
            return Ok(latest);
        }
        let cause = blocker
            .or(status.holds(ConditionType::Suspended))
            .or(status.holds(ConditionType::Reconciling).filter(|state| state.reason == "WaitingForLimit"))
            .map(|cause| format!("{}: {}", cause.reason, cause.message));
        if cause != shown_cause
            && let Some(cause) = &cause
        {
            progress.say(cause);
        }
        shown_cause = cause;
        progress.show(status);
    }
    bail!("the watch of {name} ended")
}
