//! Where a run's queue and pods are: with the run itself, or with the schedule that lends it warm workers.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};

use super::schedule_link::{Loan, ScheduleLink};
use crate::api::names::UID_LABEL;
use crate::api::{BatchRun, BatchRunSpec};
use crate::text;

/// Ends every revision. Raise it whenever control or a plan gains something that an older agent would ignore.
///
/// An agent starts shards only for its own revision. So after an upgrade, older ones finish what they hold and start
/// nothing more, and the operator replaces each when it is idle. Agents of 0.1.0 have revisions without it.
const AGENT_LEVEL: u32 = 2;

#[derive(Clone, Debug)]
pub struct Placement {
    /// The run's folder in ZooKeeper.
    pub pool: String,
    /// What owns the pods.
    pub host: ObjectReference,
    /// Set while the run is on its schedule's warm workers.
    pub loan: Option<Loan>,
    /// Changes exactly when the pods must be replaced for the spec's or the agent's sake.
    pub revision: String,
    /// For long-lived pods: a digest of the Secrets and ConfigMaps that they read. They are replaced when it changes.
    pub inputs: Option<String>,
}

impl Placement {
    /// `location` says where ZooKeeper is, since pods that look elsewhere must be replaced.
    pub fn new(resource: &BatchRun, location: &str) -> Self {
        Self::with(resource, location, |loan| loan.revision == pod_digest(&resource.spec, location, &loan.schedule))
    }

    /// After a bad edit, the run stays on the pods that status names. The caller knows their revision.
    pub fn unchanged(resource: &BatchRun, location: &str) -> Self {
        let selected = resource.status.as_ref().map(|status| &status.workers.selector);
        Self::with(resource, location, |loan| selected == Some(&selector(&loan.schedule)))
    }

    fn with(resource: &BatchRun, location: &str, loan_fits: impl FnOnce(&Loan) -> bool) -> Self {
        let link = ScheduleLink::of(resource);
        let pool = pool_of(resource, &link);
        let lender = link.lender().filter(|_| link.loan.as_ref().is_some_and(loan_fits));
        let loan = link.loan.filter(|_| lender.is_some());
        let host = lender.unwrap_or_else(|| resource.object_ref(&()));
        let digest = pod_digest(&resource.spec, location, host.uid.as_deref().unwrap_or_default());
        let revision = format!("{digest}-{AGENT_LEVEL}");
        let inputs = loan.as_ref().and_then(|loan| loan.inputs.clone());
        Self { pool, host, loan, revision, inputs }
    }

    pub fn host_uid(&self) -> &str {
        self.host.uid.as_deref().unwrap_or_default()
    }

    /// Selects the run's pods.
    pub fn selector(&self) -> String {
        selector(self.host_uid())
    }

    /// Pods that stay, whatever there is to do.
    pub fn warm_workers(&self) -> u32 {
        self.loan.as_ref().map_or(0, |loan| loan.workers)
    }

    /// Whether a worker of `revision` has another version's agent, which has to make way.
    pub fn is_outdated_agent(&self, revision: &str) -> bool {
        revision != self.revision && !is_of_this_agent_level(revision)
    }
}

/// The folder in ZooKeeper that holds the run's queues.
pub fn pool_of(resource: &BatchRun, link: &ScheduleLink) -> String {
    match &link.loan {
        // With the namespace, so that a forged annotation reaches no other namespace's pool.
        Some(loan) => {
            format!("{}.{}", resource.namespace().unwrap_or("default".into()), text::digest(&loan.schedule, 8))
        }
        None => resource.uid().unwrap_or_default(),
    }
}

pub fn is_of_this_agent_level(revision: &str) -> bool {
    revision.ends_with(&format!("-{AGENT_LEVEL}"))
}

fn selector(host_uid: &str) -> String {
    format!("{UID_LABEL}={host_uid}")
}

/// It differs between hosts, since a worker serves the queues that ask for its revision.
pub fn pod_digest(spec: &BatchRunSpec, location: &str, host_uid: &str) -> String {
    text::digest(serde_json::json!([spec.template, spec.task_container, spec.http, location, host_uid]).to_string(), 5)
}
