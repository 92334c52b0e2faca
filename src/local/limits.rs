//! The BatchLimits that a local run finds in its files. It has them to itself.

use anyhow::{Context, bail};

use super::STORE_NAMESPACE as NAMESPACE;
use crate::api::{BatchLimit, BatchRunSpec, Status};
use crate::clock::{Clock, Millis};
use crate::limit::{Allocator, Limits, RunView, ledger_path};
use crate::progress::ProgressDisplay;
use crate::queue::znodes::{Op, Znodes};
use crate::run::ValidRun;

const INTERVAL: Millis = 100;

pub struct LocalLimits {
    limits: Limits,
    allocator: Allocator,
}

impl LocalLimits {
    /// Takes out of `spec` the limits that are not among `found`. `None` if none is left.
    pub fn new(
        found: &[BatchLimit],
        spec: &mut BatchRunSpec,
        progress: &ProgressDisplay,
    ) -> anyhow::Result<Option<Self>> {
        let mut limits = Limits::new(found);
        // A manifest that was saved from a cluster has a status, which is not about this run.
        limits.0.values_mut().for_each(|limit| limit.has_status = false);
        let (known, unknown): (Vec<_>, Vec<_>) =
            spec.limits.take().into_iter().flatten().partition(|name| limits.0.contains_key(name));
        for name in unknown {
            progress.say(&format!("The BatchLimit {name} is not in the files given, so it does not hold here."));
        }
        for name in &known {
            let limit = limits.0[name].spec.clone().with_context(|| format!("BatchLimit {name}"))?;
            if limit.max_running == Some(0) {
                bail!("nothing would run: raise maxRunning of the BatchLimit {name}");
            }
            if let Some(until) = limit.hours.closed_until(crate::clock::wall()) {
                progress.say(&format!(
                    "The BatchLimit {name} is closed, so this waits until {}.",
                    crate::clock::timestamp(until)
                ));
            }
        }
        let is_limited = !known.is_empty();
        spec.limits = Some(known);
        Ok(is_limited.then(|| Self { limits, allocator: Allocator::default() }))
    }

    /// Returns when to do so again.
    pub async fn share_out(&mut self, root: &impl Znodes, run: &ValidRun, status: &Status, clock: Clock) -> Millis {
        let views = [RunView::new(&run.name, &run.uid, &run.uid, status)];
        // The driver reports an outage, and the next pass tries again.
        self.allocator.pass(root, NAMESPACE, &self.limits, &views, || clock.now()).await.ok();
        clock.now() + INTERVAL
    }

    pub async fn remove_ledger(root: &impl Znodes) {
        root.commit(&[Op::delete(ledger_path(NAMESPACE))]).await.ok();
    }
}
