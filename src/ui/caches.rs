//! What the lists are made from, and whether it is current.
//!
//! A watch whose link hangs reports nothing. So the cluster is also asked every few seconds, and the watches start
//! afresh once it answers again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use kube::api::ListParams;
use kube::runtime::reflector::Store;
use tokio::sync::watch;

use super::overview;
use crate::api::BatchLimit;
use crate::cache::{GuardedRun, GuardedSchedule, api, cache, quickest};
use crate::client::Cluster;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Caches {
    pub runs: Store<GuardedRun>,
    pub schedules: Store<GuardedSchedule>,
    pub limits: Arc<Vec<BatchLimit>>,
    /// Why these may be outdated.
    pub outage: Option<String>,
}

/// Returns once the caches are first full.
pub async fn follow(cluster: Cluster, namespace: Option<String>) -> anyhow::Result<watch::Receiver<Caches>> {
    let empty = Caches {
        runs: kube::runtime::reflector::store().0,
        schedules: kube::runtime::reflector::store().0,
        limits: Arc::default(),
        outage: None,
    };
    let (sender, mut receiver) = watch::channel(empty);
    tokio::spawn(async move {
        loop {
            if let Err(error) = watch_until_it_fails(&cluster, namespace.as_deref(), &sender).await {
                sender.send_modify(|caches| caches.outage = Some(error.to_string()));
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    });
    receiver.changed().await?;
    Ok(receiver)
}

async fn watch_until_it_fails(
    cluster: &Cluster,
    namespace: Option<&str>,
    sender: &watch::Sender<Caches>,
) -> anyhow::Result<()> {
    let limits = probe(cluster, namespace).await?;
    let (runs, run_changes) = cache::<GuardedRun>(&cluster.client, namespace, quickest(), overview::slim);
    let (schedules, schedule_changes) = cache::<GuardedSchedule>(&cluster.client, namespace, quickest(), |_| {});
    let changes = futures::stream::select(run_changes.map_ok(drop), schedule_changes.map_ok(drop));
    let watch = changes.map(|change| change.map_err(anyhow::Error::from)).try_collect::<()>();
    let publish = async {
        tokio::try_join!(runs.wait_until_ready(), schedules.wait_until_ready())?;
        sender.send_replace(Caches { runs, schedules, limits, outage: None });
        anyhow::Ok(())
    };
    tokio::try_join!(watch, publish, keep_probing(cluster, namespace, sender)).map(drop)
}

async fn keep_probing(
    cluster: &Cluster,
    namespace: Option<&str>,
    sender: &watch::Sender<Caches>,
) -> anyhow::Result<()> {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        let limits = probe(cluster, namespace).await?;
        // Pages read the latest anyway, and the first change must be that of full caches.
        sender.send_if_modified(|caches| {
            caches.limits = limits;
            false
        });
    }
}

/// There are few limits, so listing them serves as the question. A refusal is an answer too.
async fn probe(cluster: &Cluster, namespace: Option<&str>) -> anyhow::Result<Arc<Vec<BatchLimit>>> {
    let (limits, all) = (api::<BatchLimit>(&cluster.client, namespace), ListParams::default());
    match tokio::time::timeout(PROBE_TIMEOUT, limits.list(&all)).await.context("the cluster does not answer")? {
        Ok(list) => Ok(Arc::new(list.items)),
        Err(kube::Error::Api(status)) if status.is_forbidden() || status.is_not_found() => Ok(Arc::default()),
        Err(error) => Err(cluster.explain(error)),
    }
}
