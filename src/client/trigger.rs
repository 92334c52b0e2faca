//! Making a run of a schedule by hand.

use anyhow::bail;
use kube::api::PostParams;

use super::{Cluster, FIELD_MANAGER};
use crate::api::BatchRun;

use crate::clock::{self, SECOND};
use crate::schedule::{Trigger, ValidSchedule};

impl Cluster {
    /// Returns the schedule and its new run. A dry run is checked by the API server, and not stored.
    pub async fn trigger(
        &self,
        name: &str,
        trigger: &Trigger,
        is_dry_run: bool,
    ) -> anyhow::Result<(ValidSchedule, BatchRun)> {
        let resource = self.schedule(name).await?;
        let schedule = self.checked_schedule(&resource).await??;
        if let Some(fault) = schedule.calendar_fault {
            bail!(fault.message);
        }
        let status = resource.status.clone().unwrap_or_default();
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: is_dry_run };
        // If kube repeated a create that had been applied, our own run would pass for another trigger's.
        let runs = self.without_retries()?.api::<BatchRun>();
        loop {
            let now = clock::wall();
            let run = trigger.clone().run(&schedule, &status, now).map_err(|why| anyhow::anyhow!("{name}: {why}"))?;
            let create = async {
                match runs.create(&params, &run).await {
                    Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(None),
                    created => created.map(Some),
                }
            };
            match self.ask(create).await? {
                Some(_) if is_dry_run => return Ok((schedule, run)),
                Some(created) => return Ok((schedule, created)),
                // A run is named after its second, and another trigger has taken this one.
                None => tokio::time::sleep(clock::duration(SECOND - now % SECOND)).await,
            }
        }
    }
}
