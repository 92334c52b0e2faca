//! What every pass has in common: a time limit, a reconciler that is kept for the next, and when to pass again.

use std::collections::HashMap;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use kube::core::DeserializeGuard;
use kube::runtime::controller::Action;
use kube::{Resource, ResourceExt};
use tracing::{Instrument, debug, warn};

use super::shared::Scope;
use crate::clock::{self, Millis};

/// A pass needs a limit, because the Kubernetes client would wait for an answer for ever.
const LONGEST_PASS: Duration = Duration::from_secs(60);

/// The wait after a failed pass. It starts at 200 ms, and doubles with each further failure up to 12.8 s.
fn backoff(earlier_failures: u32) -> Millis {
    200 << earlier_failures.min(6)
}

/// What is kept of one resource between passes. None of it is needed for correctness.
pub trait Reconciler: Default + Send {
    type Kind: Resource<DynamicType = ()> + Send + Sync;

    /// Returns when to pass again. With `None` the reconciler is dropped.
    fn pass(
        &mut self,
        resource: &DeserializeGuard<Self::Kind>,
        scope: &Scope,
    ) -> impl Future<Output = anyhow::Result<Option<Millis>>> + Send;
}

#[derive(Default)]
struct KeptReconciler<R> {
    reconciler: R,
    /// How many passes in a row have failed.
    failures: u32,
}

/// By the resource's UID.
#[derive(Default)]
pub struct Reconcilers<R>(Mutex<HashMap<String, KeptReconciler<R>>>);

impl<R: Reconciler> Reconcilers<R> {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, KeptReconciler<R>>> {
        self.0.lock().expect("nothing panics under this lock")
    }

    pub fn retain(&self, exists: impl Fn(&String) -> bool) {
        self.lock().retain(|uid, _| exists(uid));
    }

    pub async fn reconcile(&self, resource: Arc<DeserializeGuard<R::Kind>>, scope: &Scope) -> Result<Action, !> {
        if resource.meta().deletion_timestamp.is_some() {
            return Ok(Action::await_change());
        }
        if !scope.is_synced().await {
            return Ok(Action::requeue(Duration::ZERO));
        }
        let uid = resource.uid().unwrap_or_default();
        let clock = scope.shared.clock;
        let kind = R::Kind::kind(&());
        let namespace = resource.namespace();
        let name = resource.name_any();
        let span = match &*kind {
            "BatchRun" => tracing::info_span!("pass", namespace, run = name),
            "Job" => tracing::info_span!("pass", namespace, job = name),
            _ => tracing::info_span!("pass", namespace, schedule = name),
        };
        // It is taken out for the pass, so that the lock is not held meanwhile.
        let mut kept = self.lock().remove(&uid).unwrap_or_default();
        let pass = tokio::time::timeout(LONGEST_PASS, kept.reconciler.pass(&resource, scope));
        let outcome = pass.instrument(span.clone()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let wake = match outcome {
            Ok(None) => return Ok(Action::await_change()),
            Ok(Some(wake)) => {
                kept.failures = 0;
                wake
            }
            Err(error) => {
                span.in_scope(|| report_failure(&error, &kind, scope));
                let wake = clock.now() + backoff(kept.failures);
                kept.failures += 1;
                wake
            }
        };
        self.lock().insert(uid, kept);
        Ok(Action::requeue(clock::duration(wake - clock.now())))
    }
}

fn report_failure(error: &anyhow::Error, kind: &str, scope: &Scope) {
    match error.downcast_ref() {
        // These only mean that the cache was behind.
        Some(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => debug!("{error:#}"),
        _ => {
            warn!("{error:#}");
            scope.shared.metrics.count_error(kind);
        }
    }
}
