//! What every part of the running operator shares, and the caches of each namespace that it watches.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube::api::{PatchParams, PostParams};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Api, Client, Resource};
use tokio::sync::Notify;

use super::service::images::Images;
use super::service::link::Link;
use super::service::metrics::Metrics;
use super::service::store::Store as RecordStore;
use super::service::weights::Weights;
use crate::api::BatchLimit;
use crate::api::Kind;
use crate::cache::{GuardedRun, GuardedSchedule};
use crate::clock::{Clock, Millis};
use crate::queue::budget::Budget;
use crate::queue::connection::AdminCredentials;
use crate::queue::zookeeper::Pool;
use crate::run::launch::LOG_FORMAT_VARIABLE;

pub const FIELD_MANAGER: &str = "batchrun-operator";

/// Secrets are never watched, so a change to one takes this long to hold.
pub const SECRET_KEPT: Millis = 10 * crate::clock::SECOND;

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

#[derive(Clone, Default, clap::Args)]
pub struct AgentImage {
    /// The image that the agent is copied from: the operator's own.
    #[arg(long = "agent-image")]
    pub image: String,
    /// Its imagePullPolicy.
    #[arg(long = "agent-pull-policy", default_value = "IfNotPresent")]
    pub pull_policy: String,
    /// A pull Secret for it, in each run's namespace; may be repeated.
    #[arg(long = "agent-pull-secret")]
    pub pull_secrets: Vec<String>,
    /// The only CPU that it runs on, such as amd64. Workers then keep to such nodes.
    #[arg(long = "agent-architecture")]
    pub architecture: Option<String>,
    /// text or json.
    #[arg(long = "agent-log-format", env = LOG_FORMAT_VARIABLE)]
    pub log_format: Option<String>,
}

pub struct Shared {
    pub client: Client,
    /// This replica's name.
    pub identity: String,
    pub agent: AgentImage,
    pub intake_url: Option<String>,
    pub zookeeper: AdminCredentials,
    pub zookeeper_heap: u64,
    pub link: Link,
    pub clock: Clock,
    /// Asks for a sweep of ZooKeeper now.
    pub sweep: Notify,
    pub metrics: Metrics,
    pub weights: Weights,
    pub images: Arc<Images>,
    pub store: Option<RecordStore>,
}

impl Shared {
    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Where the queues are. Pods that look elsewhere must be replaced.
    pub fn location(&self) -> String {
        format!("{}{}", self.zookeeper.ensemble.address, self.zookeeper.ensemble.root)
    }

    /// An error says why there is no session.
    pub fn pool(&self, name: &str) -> Result<Pool, String> {
        Ok(self.link.session()?.pool(&self.zookeeper.pool_access(name)))
    }

    pub fn all_pools(&self) -> Result<Pool, String> {
        Ok(self.link.session()?.all_pools(&self.zookeeper.pool_access("")))
    }

    pub fn budget(&self, pool: &str) -> Budget {
        Budget::new(&self.zookeeper.ensemble.root, pool, self.zookeeper_heap)
    }
}

/// The caches of one namespace, or of all.
pub struct Scope {
    pub shared: Arc<Shared>,
    pub namespace: Option<String>,
    pub started: Millis,
    pub runs: Store<GuardedRun>,
    pub schedules: Store<GuardedSchedule>,
    pub limits: Store<BatchLimit>,
    pub deployments: Store<Deployment>,
    pub pods: Store<Pod>,
    /// Asks for a pass when a run's queue has changed.
    pub wake_run: UnboundedSender<ObjectRef<GuardedRun>>,
    pub wake_schedule: UnboundedSender<ObjectRef<GuardedSchedule>>,
}

impl Scope {
    /// Asks for a pass over a run or a schedule, when it is called.
    pub fn waker(&self, namespace: &str, owner: &ObjectReference) -> impl FnOnce() + Send + use<> {
        let name = owner.name.as_deref().unwrap_or_default();
        let is_run = owner.kind.as_deref() == Some(Kind::Run.name());
        let run = (self.wake_run.clone(), ObjectRef::new(name).within(namespace));
        let schedule = (self.wake_schedule.clone(), ObjectRef::new(name).within(namespace));
        // The receivers are gone only at shutdown.
        move || {
            if is_run {
                run.0.unbounded_send(run.1).ok();
            } else {
                schedule.0.unbounded_send(schedule.1).ok();
            }
        }
    }

    /// A pass on half a cache would take missing pods for gone.
    pub async fn is_synced(&self) -> bool {
        let all = futures::future::try_join4(
            self.runs.wait_until_ready(),
            self.schedules.wait_until_ready(),
            self.deployments.wait_until_ready(),
            self.pods.wait_until_ready(),
        );
        matches!(tokio::time::timeout(Duration::from_secs(1), all).await, Ok(Ok(_)))
    }
}
