//! Prometheus metrics. They are read from the caches at each scrape, so a series goes when its run or schedule does.

mod gauges;

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::link::Link;
use crate::api::BatchLimit;
use crate::api::Kind;
use crate::cache::{GuardedRun, GuardedSchedule};
use crate::clock::{self, Millis};
use crate::operator::shared::Scope;
use crate::queue::{AttemptMetrics, Results};
use crate::run::ValidRun;
use gauges::{Gauges, Labels, with_label};

#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<MetricsState>>);

#[derive(Default)]
struct MetricsState {
    link: Option<Link>,
    /// Empty unless this replica leads.
    scopes: Vec<Caches>,
    work: BTreeMap<Workload, WorkloadCounters>,
    /// Failed passes, by the resource's kind.
    errors: BTreeMap<String, u64>,
}

/// A schedule with all its runs, or a run that has no schedule.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Workload {
    namespace: String,
    name: String,
}

impl Workload {
    fn of(object: &impl ResourceExt) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }

    fn labels(&self) -> Labels {
        vec![("namespace", self.namespace.clone()), ("workload", self.name.clone())]
    }
}

#[derive(Default)]
struct WorkloadCounters {
    attempts: AttemptMetrics,
    workers_lost: u64,
}

struct Caches {
    runs: Store<GuardedRun>,
    schedules: Store<GuardedSchedule>,
    limits: Store<BatchLimit>,
}

impl Metrics {
    fn state(&self) -> MutexGuard<'_, MetricsState> {
        self.0.lock().expect("nothing panics under this lock")
    }

    pub fn watch_link(&self, link: Link) {
        self.state().link = Some(link);
    }

    pub fn watch_caches(&self, scope: &Scope) {
        let caches =
            Caches { runs: scope.runs.clone(), schedules: scope.schedules.clone(), limits: scope.limits.clone() };
        self.state().scopes.push(caches);
    }

    pub fn count_error(&self, kind: &str) {
        *self.state().errors.entry(kind.into()).or_default() += 1;
    }

    pub fn count_results(&self, run: &ValidRun, results: &Results) {
        let mut state = self.state();
        let workload = Workload { namespace: run.namespace.clone(), name: run.workload.clone() };
        let counters = state.work.entry(workload).or_default();
        counters.attempts.add(&results.metrics);
        counters.workers_lost += results.lost.len() as u64;
    }

    /// Drops the counters of runs and schedules that are gone.
    pub fn forget_deleted(&self) {
        let mut state = self.state();
        let mut existing = HashSet::new();
        for scope in &state.scopes {
            existing.extend(scope.runs.state().iter().map(|run| Workload::of(&**run)));
            existing.extend(scope.schedules.state().iter().map(|schedule| Workload::of(&**schedule)));
        }
        state.work.retain(|workload, _| existing.contains(workload));
    }

    /// In the OpenMetrics text format.
    pub fn text(&self) -> String {
        self.forget_deleted();
        let mut text = String::new();
        let mut registry = Registry::with_prefix("batchrun");
        registry.register_collector(Box::new(self.clone()));
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a String takes any text");
        text
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let state = self.state();
        state.gauges(clock::wall()).encode(&mut encoder)?;
        state.encode_counters(&mut encoder)?;
        state.encode_durations(&mut encoder)
    }
}

impl MetricsState {
    fn gauges(&self, now: Millis) -> Gauges {
        let mut gauges = Gauges::default();
        let session = self.link.as_ref().and_then(|link| link.session().ok());
        let is_up = session.is_some_and(|session| session.is_connected());
        gauges.set("zookeeper_up", "1 while this replica has a session", Labels::new(), is_up.into());
        let is_leader = !self.scopes.is_empty();
        let help = "1 on the replica that leads, which alone reports runs and schedules";
        gauges.set("leader", help, Labels::new(), is_leader.into());
        for scope in &self.scopes {
            for run in scope.runs.state().iter().flat_map(|run| &run.0) {
                gauges.add_run(run, now);
            }
            for schedule in scope.schedules.state().iter().flat_map(|schedule| &schedule.0) {
                gauges.add_schedule(schedule);
            }
            for limit in scope.limits.state() {
                gauges.add_limit(&limit);
            }
        }
        gauges
    }

    fn encode_counters(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let mut errors = Vec::new();
        for kind in Kind::ALL {
            let count = self.errors.get(kind.name()).copied().unwrap_or(0);
            errors.push((vec![("kind", kind.name().into())], count));
        }
        let mut attempts = Vec::new();
        let mut workers_lost = Vec::new();
        for (workload, counters) in &self.work {
            let labels = workload.labels();
            attempts.push((with_label(&labels, "outcome", "completed"), counters.attempts.completions()));
            attempts.push((with_label(&labels, "outcome", "failed"), counters.attempts.failures));
            workers_lost.push((labels, counters.workers_lost));
        }
        encode_counter(encoder, "reconcile_errors", "Passes that failed, conflicts aside", &errors)?;
        encode_counter(encoder, "attempts", "Attempts that completed, or were charged as failures", &attempts)?;
        encode_counter(encoder, "workers_lost", "Workers that died while running shards", &workers_lost)
    }

    fn encode_durations(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "How long completed attempts took";
        let mut metric = encoder.encode_descriptor("attempt_duration_seconds", help, None, MetricType::Histogram)?;
        for (workload, WorkloadCounters { attempts, .. }) in &self.work {
            let bounds = AttemptMetrics::BOUNDS.iter().map(|bound| *bound as f64 / 1000.0).chain([f64::INFINITY]);
            // A worker may report any count. The cap keeps the library's sum of the buckets from overflowing.
            let counts = attempts.histogram.map(|count| count.min(1 << 53));
            let buckets: Vec<_> = bounds.zip(counts).collect();
            let seconds = attempts.milliseconds as f64 / 1000.0;
            let labels = workload.labels();
            metric.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                seconds,
                attempts.completions(),
                &buckets,
                None,
            )?;
        }
        Ok(())
    }
}

fn encode_counter(encoder: &mut DescriptorEncoder, name: &str, help: &str, series: &[(Labels, u64)]) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    for (labels, count) in series {
        metric.encode_family(labels)?.encode_counter::<NoLabelSet, _, u64>(count, None)?;
    }
    Ok(())
}
