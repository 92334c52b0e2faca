//! The runs that `batchrun doctor` creates, watches and deletes.

use std::time::Duration;

use anyhow::{Context, bail};
use kube::api::{DeleteParams, PostParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::api::{API_VERSION, BatchRun, ConditionType, Status};
use crate::client::{Cluster, FIELD_MANAGER};
use crate::run::BlockReason;

const POLL: Duration = Duration::from_millis(200);

pub struct Trial {
    cluster: Cluster,
    created: Vec<String>,
}

impl Trial {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), created: Vec::new() }
    }

    /// An open queue that starts no pod. Returns its name.
    pub async fn create_queue(&mut self) -> anyhow::Result<String> {
        self.create(json!({"shards": {"queue": {}}, "workers": {"max": 0}}), "unused").await
    }

    /// One shard in the operator's own image, which any cluster that runs workers can pull.
    pub async fn create_run(&mut self, image: &str) -> anyhow::Result<String> {
        self.create(json!({"retry": {"maxAttempts": 1}}), image).await
    }

    async fn create(&mut self, mut spec: Value, image: &str) -> anyhow::Result<String> {
        // It passes the restricted Pod Security level, and a quota that demands limits.
        let resources = json!({"cpu": "100m", "memory": "64Mi"});
        let container = json!({
        "name": "task",
        "image": image,
        "command": ["/batchrun", "--version"],
        "resources": {"requests": resources, "limits": resources},
        "securityContext": {
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
        },
        });
        spec["template"] = json!({"spec": {"containers": [container]}});
        // So that it goes even if this program is killed.
        spec["deadline"] = "1h".into();
        spec["ttlSecondsAfterFinished"] = 60.into();
        let name = format!("doctor-{:08x}", fastrand::u32(..));
        let run = json!({"apiVersion": API_VERSION, "kind": "BatchRun", "metadata": {"name": name}, "spec": spec});
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        let created =
            self.cluster.ask(self.cluster.api::<BatchRun>().create(&params, &serde_json::from_value(run)?)).await;
        created.context("cannot create a run; name with -n a namespace that you may edit")?;
        self.created.push(name.clone());
        Ok(name)
    }

    /// Fails with what the run says of itself, as soon as it needs a person and else after `timeout`.
    pub async fn wait(
        &self,
        name: &str,
        timeout: Duration,
        is_done: impl Fn(&Status) -> bool,
    ) -> anyhow::Result<Status> {
        let deadline = Instant::now() + timeout;
        loop {
            let status = self.cluster.ask(self.cluster.api::<BatchRun>().get(name)).await?.status.unwrap_or_default();
            if is_done(&status) {
                return Ok(status);
            }
            let is_stuck = status.is_finished() || status.holds(ConditionType::Stalled).is_some();
            if is_stuck || Instant::now() >= deadline {
                bail!(describe(&status));
            }
            sleep(POLL).await;
        }
    }

    pub async fn clean_up(self) -> anyhow::Result<()> {
        for name in &self.created {
            let deleted = self.cluster.ask(self.cluster.api::<BatchRun>().delete(name, &DeleteParams::default())).await;
            deleted.with_context(|| format!("cannot delete the trial run {name}"))?;
        }
        Ok(())
    }
}

fn describe(status: &Status) -> String {
    let Some(cause) = status.holds(ConditionType::Blocked).or(status.holds(ConditionType::Failed)) else {
        return "it did not end in time; see the namespace's pods and events, or raise --timeout".into();
    };
    let mends = [
        (
            BlockReason::OperatorCutOff,
            "check that ZooKeeper's pods are ready, that their claims are bound, and that no NetworkPolicy is in the way",
        ),
        (BlockReason::ImagePullFailed, "copy the chart's image.pullSecrets into this namespace"),
        (BlockReason::QuotaExceeded, "raise the quota"),
        (BlockReason::AdmissionRefused, "let that policy admit the workers"),
        (BlockReason::AdmissionUnavailable, "mend that webhook"),
        (BlockReason::Unschedulable, "free or add a node"),
    ];
    let mend = mends.into_iter().find(|(reason, _)| reason.name() == cause.reason);
    let mend = mend.map_or_default(|(_, mend)| format!("; {mend}"));
    format!("{}: {}{mend}", cause.reason, cause.message)
}
