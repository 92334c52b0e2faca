//! `batchrun run --image`: creates the run, and reads its output from the pods' logs.
//!
//! A log goes with its pod, so an annotation keeps the pods until it has been opened. The annotation holds a time, so
//! that the pods go also if this program is killed.

use std::time::Duration;

use anyhow::bail;
use kube::ResourceExt;
use kube::api::PostParams;
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::collector::Collector;
use super::list::List;
use crate::api::BatchRun;
use crate::api::names::FOLLOWED_ANNOTATION;
use crate::cli::invocation::Invocation;
use crate::cli::pod_logs::PodLogs;
use crate::cli::wait;
use crate::client::{Cluster, FIELD_MANAGER};
use crate::clock::{self, Millis, SECOND};
use crate::progress::ProgressDisplay;
use crate::view::edit::Edit;

const PODS_KEPT: Millis = 120 * SECOND;
const RENEWAL_INTERVAL: Millis = 30 * SECOND;
const POLL: Duration = Duration::from_millis(500);
/// Once the run has ended, a log that is silent for this long is given up.
const LOG_PATIENCE: Duration = Duration::from_secs(30);

/// Only standard error may still be on its way then, so a pod that is slow to go is not waited for.
const LAST_LINES_WAIT: Duration = Duration::from_millis(300);

fn keep_until() -> String {
    clock::api_time(clock::wall() + PODS_KEPT).0.to_string()
}

/// Leaves the run as it ended in `run`.
pub async fn run(
    invocation: &Invocation,
    run: &mut BatchRun,
    list: &List,
    mut progress: ProgressDisplay,
    collector: &Collector,
    interrupt: CancellationToken,
) -> anyhow::Result<()> {
    let cluster = &invocation.cluster;
    let name = run.name_any();
    run.annotations_mut().insert(FOLLOWED_ANNOTATION.into(), keep_until());
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
    // No shard may start before its item is in the store.
    run.spec.pause_after = list.file().map(|_| 0);
    let created = cluster.ask(cluster.api::<BatchRun>().create(&params, run)).await?;
    if list.file().is_some() {
        let uploaded = interrupt
            .run_until_cancelled(list.upload(cluster, &created))
            .await
            .unwrap_or(Err(anyhow::anyhow!("interrupted")));
        if let Err(error) = uploaded {
            cluster.ask(cluster.api::<BatchRun>().delete(&name, &Default::default())).await.ok();
            return Err(error.context("cannot upload the list, so nothing has run"));
        }
        cluster.merge(&name, serde_json::json!({"spec": {"pauseAfter": null}})).await?;
    }

    let (mut logs, mut lines) = PodLogs::new();
    let ended = tokio::select! {
        ended = wait::follow(cluster, &created, &mut progress) => ended.map(Some),
        never = keep_opening_logs(cluster, &created, &mut logs) => match never {},
        _ = relay(&mut lines, collector, Duration::MAX) => unreachable!("`logs` keeps the channel open"),
        () = interrupt.cancelled() => Ok(None),
    };
    let Some(ended) = ended.inspect_err(|_| progress.clear())? else {
        progress.clear();
        cluster.edit(&format!("br/{name}"), &Edit::Suspend(true), false).await?;
        cluster.annotate(&name, FOLLOWED_ANNOTATION, None).await?;
        bail!(
            "interrupted; {name} starts no more shards. To go on, without the output: {}",
            invocation.command(&format!("resume {name}"))
        );
    };

    catch_up(cluster, &ended, &mut logs, &mut lines, collector).await?;
    // The pods now go, which ends their logs.
    drop(logs);
    cluster.annotate(&name, FOLLOWED_ANNOTATION, None).await?;
    relay(&mut lines, collector, LAST_LINES_WAIT).await;
    *run = ended;
    wait::finish(invocation, run, &progress);
    Ok(())
}

/// Reads on until every shard of the ended run has been printed, or nothing more comes. A quick pod can do its work
/// before its status says that it has started, and only then can its log be opened.
async fn catch_up(
    cluster: &Cluster,
    run: &BatchRun,
    logs: &mut PodLogs,
    lines: &mut Receiver<String>,
    collector: &Collector,
) -> anyhow::Result<()> {
    let status = run.status.clone().unwrap_or_default();
    let mut ended = status.completed_shards;
    ended.add(&status.failed_shards);
    let mut last_line = Instant::now();
    while !ended.without(&collector.printed()).is_empty() && last_line.elapsed() < LOG_PATIENCE {
        logs.open_new(cluster, run, true).await?;
        if relay(lines, collector, POLL / 5).await {
            last_line = Instant::now();
        }
    }
    Ok(())
}

/// Errors are passed over, since `wait::follow` tells when the cluster is out of reach.
async fn keep_opening_logs(cluster: &Cluster, run: &BatchRun, logs: &mut PodLogs) -> ! {
    let mut renewed = clock::wall();
    loop {
        sleep(POLL).await;
        logs.open_new(cluster, run, true).await.ok();
        let is_due = clock::wall() > renewed + RENEWAL_INTERVAL;
        if is_due && cluster.annotate(&run.name_any(), FOLLOWED_ANNOTATION, Some(&keep_until())).await.is_ok() {
            renewed = clock::wall();
        }
    }
}

/// Ends when the logs do, or have been silent for `patience`. Returns whether there was a line.
async fn relay(lines: &mut Receiver<String>, collector: &Collector, patience: Duration) -> bool {
    let mut has_read = false;
    while let Ok(Some(line)) = timeout(patience, lines.recv()).await {
        collector.take((line + "\n").as_bytes());
        has_read = true;
    }
    has_read
}
