//! What every request to the dashboard shares.

use kube::runtime::reflector::Store;
use tokio::sync::watch;

use crate::api::Kind;
use crate::cache::{GuardedRun, GuardedSchedule};
use crate::client::Cluster;

pub struct Site {
    pub cluster: Cluster,
    pub all_namespaces: bool,
    pub runs: Store<GuardedRun>,
    pub schedules: Store<GuardedSchedule>,
    /// The error of a watch, while the caches above may be outdated.
    pub outage: watch::Receiver<Option<String>>,
    pub port: u16,
    /// `/<secret>/`, with which every path starts.
    pub base: String,
}

impl Site {
    pub fn link(&self, kind: Kind, namespace: &str, name: &str) -> String {
        let short_name = match kind {
            Kind::Run => "br",
            Kind::Schedule => "bs",
            Kind::Limit => "bl",
        };
        format!("{}{short_name}/{namespace}/{name}", self.base)
    }
}
