//! What every request to the dashboard shares.

use tokio::sync::watch;

use super::caches::Caches;
use crate::api::Kind;
use crate::client::Cluster;

pub struct Site {
    pub cluster: Cluster,
    pub all_namespaces: bool,
    pub caches: watch::Receiver<Caches>,
    pub port: u16,
    /// `/<secret>/`, with which every path starts.
    pub base: String,
}

impl Site {
    pub fn caches(&self) -> Caches {
        self.caches.borrow().clone()
    }

    pub fn link(&self, kind: Kind, namespace: &str, name: &str) -> String {
        let short_name = match kind {
            Kind::Run => "br",
            Kind::Schedule => "bs",
            Kind::Limit => "bl",
        };
        format!("{}{short_name}/{namespace}/{name}", self.base)
    }

    /// `date` may have a time after it, as YAML makes of a date with no quotes.
    pub fn night_link(&self, namespace: &str, date: &str) -> String {
        format!("{}night/{namespace}/{}", self.base, day(date))
    }
}

pub fn day(date: &str) -> &str {
    date.get(..10).unwrap_or(date)
}
