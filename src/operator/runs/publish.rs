//! Writing a run's status, and then its events and metrics.

use std::collections::BTreeSet;

use kube::api::Patch;
use kube::{Api, ResourceExt};
use serde_json::json;
use tracing::warn;

use super::outputs;
use crate::api::names::STARTED_ANNOTATION;
use crate::api::names::{BUSINESS_DATE_LABEL, UPSTREAM_TOTALS_ANNOTATION};
use crate::api::{BatchRun, Status};
use crate::driver::{Publisher, StatusUpdate};
use crate::operator::report::events;
use crate::operator::shared::{Shared, patch_params, post_params};
use crate::run::RunInput;
use crate::run::{Placement, ValidRun};
use crate::store::records::RunRecord;

pub struct StatusWriter<'a> {
    shared: &'a Shared,
    run: &'a ValidRun,
    placement: &'a Placement,
    upstream_totals: Option<&'a str>,
    cached: &'a BatchRun,
    /// The run as this pass last wrote it, which is newer than `cached`.
    written: Option<BatchRun>,
    /// The resourceVersions that our writes have replaced. A cache that still has one of them is behind.
    superseded: &'a mut Vec<String>,
    lost_pods: BTreeSet<String>,
}

impl<'a> StatusWriter<'a> {
    pub fn new(shared: &'a Shared, input: RunInput<'a>, cached: &'a BatchRun, superseded: &'a mut Vec<String>) -> Self {
        let RunInput { run, placement, observed } = input;
        let upstream_totals = observed.upstream_totals.as_deref();
        Self { shared, run, placement, upstream_totals, cached, written: None, superseded, lost_pods: BTreeSet::new() }
    }

    /// The pods that, by what was published, died while running shards.
    pub fn into_lost_pods(self) -> BTreeSet<String> {
        self.lost_pods
    }

    /// Records the end of a run, and each rerun and skip.
    fn record(&self, before: &Status, status: &Status) {
        let Some(store) = &self.shared.store else { return };
        let has_new_request = before.reruns != status.reruns || before.skips != status.skips;
        if has_new_request || (status.is_finished() && before.completion_time != status.completion_time) {
            let created = self.cached.creation_timestamp().map_or(0, |time| time.0.as_millisecond());
            store.record(self.run, self.placement, &RunRecord::new(self.run, created, status, self.shared.clock.now()));
        }
    }

    fn note_superseded(&mut self, before: &BatchRun, after: &BatchRun) {
        // A write that changes nothing keeps the version.
        if before.resource_version() != after.resource_version() {
            self.superseded.extend(before.resource_version());
        }
    }
}

impl Publisher for StatusWriter<'_> {
    async fn publish(&mut self, update: &StatusUpdate) -> anyhow::Result<()> {
        let ValidRun { name, namespace, uid, reference, .. } = self.run;
        // The output is kept first, because once status is written the batch that holds the output is replaced.
        if let Err(error) = outputs::keep(self.shared, self.run, update).await {
            warn!("cannot keep the output of failed shards: {error}");
        }
        let runs = Api::<BatchRun>::namespaced(self.shared.client.clone(), namespace);
        let mut resource = self.written.take().unwrap_or_else(|| self.cached.clone());
        let date = self.run.work.business_date.map(|date| date.to_string());
        let has_started = update.status.start_time.is_some();
        let lacks_mark = has_started && resource.annotations().get(STARTED_ANNOTATION) != Some(uid);
        let lacks_label = date.is_some() && resource.labels().get(BUSINESS_DATE_LABEL) != date.as_ref();
        if lacks_mark || lacks_label {
            let mut metadata = json!({"resourceVersion": resource.resource_version()});
            if lacks_mark {
                // A null adds nothing.
                metadata["annotations"] =
                    json!({STARTED_ANNOTATION: uid, UPSTREAM_TOTALS_ANNOTATION: self.upstream_totals});
            }
            if lacks_label {
                metadata["labels"] = json!({BUSINESS_DATE_LABEL: date});
            }
            let annotated = runs.patch(name, &patch_params(), &Patch::Merge(json!({"metadata": metadata}))).await?;
            self.note_superseded(&resource, &annotated);
            resource = annotated;
        }
        // A replace carries the resourceVersion, so a status made from a stale one is refused.
        let before = resource.status.replace(update.status.clone()).unwrap_or_default();
        resource.metadata.managed_fields = None;
        let replaced = runs.replace_status(name, &post_params(), &resource).await?;
        self.note_superseded(&resource, &replaced);
        self.written = Some(replaced);
        self.record(&before, &update.status);
        self.shared.metrics.count_results(self.run, &update.results);
        self.lost_pods.extend(update.results.lost.iter().cloned());
        events::emit(self.shared, reference, update.events.clone());
        Ok(())
    }
}
