//! The gauges of runs and schedules, which are worked out from their status at each scrape.

use std::collections::BTreeMap;
use std::fmt;

use kube::ResourceExt;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::api::BatchLimit;
use crate::api::{BatchRun, BatchSchedule, ConditionType, Phase, Status, conditions};
use crate::clock::{Millis, SECOND};
use crate::run::schedule_link::ScheduleLink;
use crate::view::run::elapsed;

/// A run that has succeeded has series for this long. Thousands may be kept.
const SUCCESS_SHOWN: Millis = 3600 * SECOND;
/// A timer makes a run every few seconds. Only one that has failed, or lasted this long, gets series.
const TIMER_UNSHOWN: Millis = 60 * SECOND;

pub type Labels = Vec<(&'static str, String)>;

/// `labels` and one more. Its value keeps only letters and digits, because the library does not escape values.
pub fn with_label(labels: &Labels, name: &'static str, value: &str) -> Labels {
    let mut labels = labels.clone();
    labels.push((name, value.replace(|c: char| !c.is_ascii_alphanumeric(), "")));
    labels
}

/// Whether a run gets series. Leaving some out keeps their number bounded.
fn is_shown(run: &BatchRun, status: &Status, now: Millis) -> bool {
    let ended_long_ago =
        status.completion_time.as_ref().is_some_and(|end| now > end.0.as_millisecond() + SUCCESS_SHOWN);
    let is_timer_run = ScheduleLink::of(run).loan.is_some();
    let is_brief = elapsed(status, now).is_none_or(|time| time < TIMER_UNSHOWN);
    match status.phase {
        Phase::Failed => true,
        Phase::Succeeded if ended_long_ago => false,
        _ => !(is_timer_run && is_brief),
    }
}

/// The series of each gauge, by the gauge's name and help text.
#[derive(Default)]
pub struct Gauges(BTreeMap<(&'static str, &'static str), Vec<(Labels, i64)>>);

impl Gauges {
    pub fn set(&mut self, name: &'static str, help: &'static str, labels: Labels, value: i64) {
        self.0.entry((name, help)).or_default().push((labels, value));
    }

    pub fn add_run(&mut self, run: &BatchRun, now: Millis) {
        let Some(status) = &run.status else { return };
        if !is_shown(run, status, now) {
            return;
        }
        let labels = vec![("namespace", run.namespace().unwrap_or_default()), ("run", run.name_any())];
        self.set("run_phase", "1 for the run's phase", with_label(&labels, "phase", &status.phase.to_string()), 1);
        let shards = &status.shards;
        let states = [
            ("completed", shards.completed),
            ("failed", shards.failed),
            ("skipped", shards.skipped),
            ("running", shards.running),
            ("pending", shards.pending),
        ];
        for (state, count) in states {
            self.set("run_shards", "Shards by state", with_label(&labels, "state", state), count as i64);
        }
        for (state, count) in [("wanted", status.workers.replicas), ("ready", status.workers.ready)] {
            let labels = with_label(&labels, "state", state);
            self.set("run_workers", "Pods asked for, and workers in the queue", labels, count.into());
        }
        let seconds = elapsed(status, now).unwrap_or(0) / SECOND;
        self.set("run_duration_seconds", "From the run's start to its end, or to now", labels.clone(), seconds);
        for (name, help, kind) in [
            ("run_late", "1 while finishBy is expected to be missed, or was", ConditionType::Late),
            ("run_blocked", "1 while something keeps the run from working", ConditionType::Blocked),
            ("run_items_lost", "1 once ZooKeeper has lost items of the open queue", ConditionType::ItemsLost),
        ] {
            if let Some(condition) = status.holds(kind) {
                self.set(name, help, with_label(&labels, "reason", &condition.reason), 1);
            }
        }
    }

    pub fn add_limit(&mut self, limit: &BatchLimit) {
        let Some(status) = &limit.status else { return };
        let labels = vec![("namespace", limit.namespace().unwrap_or_default()), ("limit", limit.name_any())];
        self.set("limit_running", "Attempts running under the limit", labels.clone(), status.running as i64);
        self.set(
            "limit_waiting_runs",
            "Runs with work and no attempt running",
            labels.clone(),
            status.waiting_runs as i64,
        );
        self.set("limit_closed", "1 in the limit's closed hours", labels.clone(), status.closed_until.is_some().into());
        if let Some(most) = limit.spec.max_running {
            self.set("limit_max_running", "The limit's maxRunning", labels, most);
        }
    }

    pub fn add_schedule(&mut self, schedule: &BatchSchedule) {
        let Some(status) = &schedule.status else { return };
        let labels = vec![("namespace", schedule.namespace().unwrap_or_default()), ("schedule", schedule.name_any())];
        let is_ready = conditions::holding(&status.conditions, ConditionType::Ready).is_some();
        self.set("schedule_ready", "1 while the schedule can fire", labels.clone(), is_ready.into());
        if let Some(time) = &status.last_successful_time {
            let help = "When a run of the schedule last succeeded";
            self.set("schedule_last_success_timestamp_seconds", help, labels.clone(), time.0.as_second());
        }
        if let Some(time) = &status.next_schedule_time
            && !schedule.spec.suspend
        {
            let help = "The first firing that has not been made, unless it is suspended";
            self.set("schedule_next_timestamp_seconds", help, labels, time.0.as_second());
        }
    }

    pub fn encode(self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        for ((name, help), series) in self.0 {
            let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in &series {
                metric.encode_family(labels)?.encode_gauge(value)?;
            }
        }
        Ok(())
    }
}
