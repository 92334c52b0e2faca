//! Reading the logs of a run's workers, also of those that start later.

use std::collections::BTreeSet;

use futures::{AsyncBufRead, AsyncBufReadExt};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, LogParams};
use tokio::sync::mpsc;

use crate::api::BatchRun;
use crate::api::names::UID_LABEL;
use crate::client::Cluster;
use crate::run::ValidRun;
use crate::view::run::is_over;

/// The receiver ends once this has been dropped and every log has ended.
pub struct PodLogs {
    sender: mpsc::Sender<String>,
    /// The IDs of the containers whose logs have been opened.
    started: BTreeSet<String>,
}

impl PodLogs {
    pub fn new() -> (Self, mpsc::Receiver<String>) {
        let (sender, lines) = mpsc::channel(1024);
        (Self { sender, started: BTreeSet::new() }, lines)
    }

    /// Opens the log of each task container that is new, from its start.
    pub async fn open_new(&mut self, cluster: &Cluster, run: &BatchRun, follow: bool) -> anyhow::Result<()> {
        for (id, pod, params) in new_containers(cluster, run, is_over(run), &self.started).await? {
            let pods = cluster.api::<Pod>();
            let log = cluster.ask(async {
                match pods.log_stream(&pod, &LogParams { follow, ..params }).await {
                    // The pod or its container has gone meanwhile.
                    Err(kube::Error::Api(status)) if matches!(status.code, 400 | 404) => Ok(None),
                    log => log.map(Some),
                }
            });
            if let Some(log) = log.await? {
                tokio::spawn(forward_lines(Box::pin(log), self.sender.clone()));
                self.started.insert(id);
            }
        }
        Ok(())
    }
}

/// Ends when the log ends or fails, or when nobody receives any more.
async fn forward_lines(mut log: impl AsyncBufRead + Unpin, sender: mpsc::Sender<String>) {
    let mut line = Vec::new();
    while let Ok(1..) = log.read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(&line).trim_end_matches('\n').to_owned();
        if sender.send(text).await.is_err() {
            return;
        }
        line.clear();
    }
}

/// The task containers whose IDs are not yet in `started`, each as its ID, its pod's name and a request for its log.
async fn new_containers(
    cluster: &Cluster,
    run: &BatchRun,
    is_over: bool,
    started: &BTreeSet<String>,
) -> anyhow::Result<Vec<(String, String, LogParams)>> {
    let Ok(valid) = ValidRun::new(run) else { return Ok(Vec::new()) };
    let status = run.status.clone().unwrap_or_default();
    let own = format!("{UID_LABEL}={}", valid.uid);
    let is_warm = !status.workers.selector.is_empty() && status.workers.selector != own;
    if is_warm && is_over {
        // The schedule's warm workers serve later runs by now.
        return Ok(Vec::new());
    }
    let selector = ListParams::default().labels(if is_warm { &status.workers.selector } else { &own });
    let pods = cluster.ask(cluster.api::<Pod>().list(&selector)).await?;
    let task = &valid.task.container().name;
    // A warm worker's log also has the lines of earlier runs.
    let since_time = status.start_time.filter(|_| is_warm).map(|time| time.0);
    let params = LogParams { container: Some(task.clone()), since_time, ..LogParams::default() };
    let mut new = Vec::new();
    for pod in &pods {
        let Some(id) = container_id(pod, task) else { continue };
        if !started.contains(&id) {
            new.push((id, pod.name_any(), params.clone()));
        }
    }
    Ok(new)
}

fn container_id(pod: &Pod, name: &str) -> Option<String> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    containers.iter().find(|container| container.name == name)?.container_id.clone()
}
