//! Leader election on a Lease. It only saves work: every write is safe under two leaders.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, timeout};

use crate::clock;

/// Another replica takes the Lease over once it has not changed for this long.
const LEASE: Duration = Duration::from_secs(15);
/// The leader gives up if a renewal takes this long. With `RENEW_EVERY` it stays below `LEASE`, so that the leader
/// stops before another starts.
const RENEW_WITHIN: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);

pub struct Leader {
    leases: Api<Lease>,
    name: String,
    identity: String,
    seen: Option<LeaseSpec>,
    /// When `seen` was first read. It is by our own clock, because other nodes' clocks are not trusted.
    seen_since: Instant,
}

impl Leader {
    pub fn new(client: &Client, name: &str, identity: &str) -> Self {
        let leases = Api::default_namespaced(client.clone());
        Self { leases, name: name.into(), identity: identity.into(), seen: None, seen_since: Instant::now() }
    }

    pub async fn acquire(&mut self) {
        loop {
            match timeout(RENEW_WITHIN / 2, self.write(Some(self.identity.clone()))).await {
                Ok(Ok(true)) => return,
                Ok(Err(error)) => tracing::warn!("cannot write the Lease {}: {error}", self.name),
                _ => {}
            }
            sleep(RETRY).await;
        }
    }

    /// Renews the Lease, and returns only when it may have become another replica's.
    pub async fn keep_renewing(&mut self) {
        sleep(RENEW_EVERY).await;
        while timeout(RENEW_WITHIN, self.acquire()).await.is_ok() {
            sleep(RENEW_EVERY).await;
        }
    }

    /// Lets the next replica take over at once.
    pub async fn release(&mut self) {
        timeout(RENEW_EVERY, self.write(None)).await.ok();
    }

    /// Returns false while another replica holds it.
    async fn write(&mut self, holder: Option<String>) -> kube::Result<bool> {
        let old = self.leases.get_opt(&self.name).await?.unwrap_or_default();
        if old.spec != self.seen {
            self.seen = old.spec.clone();
            self.seen_since = Instant::now();
        }
        let old_holder = old.spec.and_then(|spec| spec.holder_identity);
        let is_held_by_another = old_holder.is_some_and(|holder| holder != self.identity);
        if is_held_by_another && self.seen_since.elapsed() < LEASE {
            return Ok(false);
        }
        let lease = Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..old.metadata },
            spec: Some(LeaseSpec {
                holder_identity: holder,
                lease_duration_seconds: Some(LEASE.as_secs() as i32),
                renew_time: Some(clock::micro_time(clock::wall())),
                ..LeaseSpec::default()
            }),
        };
        let written = match lease.metadata.resource_version {
            None => self.leases.create(&PostParams::default(), &lease).await,
            Some(_) => self.leases.replace(&self.name, &PostParams::default(), &lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
            written => written.map(|_| true),
        }
    }
}
