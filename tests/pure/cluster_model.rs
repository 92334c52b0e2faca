//! One schedule and its runs in a model of the API server, on a clock that the test sets.

use batchrun::api::names::HELD_ANNOTATION;
use batchrun::api::{BatchRun, BatchSchedule, ConditionType, Phase, RunFailure, ScheduleStatus, Status};
use batchrun::clock::{Millis, api_time, parse_time};
use batchrun::run::schedule_link::ScheduleLink;
use batchrun::schedule::{ScheduleAction, ScheduleFacts, Surroundings, Trigger, ValidSchedule, decide};
use kube::ResourceExt;
use serde_json::json;

use crate::support::{edit, schedule};

#[derive(Clone)]
pub struct Model {
    pub schedule: BatchSchedule,
    pub runs: Vec<BatchRun>,
    pub neighbours: Vec<BatchSchedule>,
    pub upstream_runs: Vec<BatchRun>,
    pub now: Millis,
    /// Each run as it was when its hold went.
    pub started: Vec<BatchRun>,
    pub events: Vec<String>,
    pub warnings: usize,
    pub writes: u64,
    pub refused: Vec<String>,
}

impl Model {
    /// Created at noon on Friday, 1 January 2027.
    pub fn new(spec: &str) -> Self {
        let (mut manifest, created) = (schedule(spec, "true"), "2027-01-01T12:00:00Z");
        manifest["metadata"] = json!({"name": "test", "uid": "uid", "generation": 1, "creationTimestamp": created});
        let mut model = Self::of(serde_json::from_value(manifest).unwrap(), vec![], parse_time(created).unwrap());
        model.settle();
        model
    }

    pub fn of(schedule: BatchSchedule, runs: Vec<BatchRun>, now: Millis) -> Self {
        let (neighbours, upstream_runs, started, events, refused) = Default::default();
        Self { schedule, runs, neighbours, upstream_runs, now, started, events, warnings: 0, writes: 0, refused }
    }

    /// Shows this schedule the other's status and runs, under the name `feed`.
    pub fn sees(&mut self, upstream: &Self) {
        let mut schedule = upstream.schedule.clone();
        schedule.metadata.name = Some("feed".into());
        self.neighbours = vec![schedule];
        self.upstream_runs.clone_from(&upstream.runs);
        self.now = upstream.now;
        self.settle();
    }

    /// As `batchrun trigger` does, with no pass of the operator. Returns the run's name.
    pub fn trigger(&mut self, date: &str, firing: Option<&str>) -> String {
        self.now += 1000;
        let scheduled_time = firing.map(|time| parse_time(&format!("{date}T{time}:00Z")).unwrap());
        let trigger = Trigger { business_date: date.parse().ok(), scheduled_time, ..Trigger::default() };
        let run = trigger.run(&self.checked(), &self.status(), self.now).unwrap();
        let name = run.name_any();
        self.apply(ScheduleAction::Create(Box::new(run)), &self.schedule.clone());
        name
    }

    /// Takes away what that version did not store, and lets the operator open the rest.
    pub fn as_of_version_0_1_0(&mut self, succeeded_dates: &str) {
        let status = self.schedule.status.as_mut().unwrap();
        status.dates = None;
        status.succeeded_dates = serde_json::from_value(succeeded_dates.into()).unwrap();
        self.runs.iter_mut().for_each(|run| run.spec.previous_scheduled_time = None);
        self.settle();
    }

    pub fn has_succeeded(&self, date: &str) -> bool {
        self.status().succeeded_dates.contains(date.parse().unwrap())
    }

    /// Why its first held run is held.
    pub fn hold(&self) -> Option<String> {
        self.runs.iter().find_map(|run| Some(ScheduleLink::of(run).held?.text().to_owned()))
    }

    pub fn status(&self) -> ScheduleStatus {
        self.schedule.status.clone().unwrap_or_default()
    }

    pub fn reason(&self) -> String {
        batchrun::api::conditions::find(&self.status().conditions, ConditionType::Ready).unwrap().reason.clone()
    }

    pub fn checked(&self) -> ValidSchedule {
        ValidSchedule::new(&self.schedule, &Surroundings::default(), self.now).unwrap()
    }

    pub fn edit(&mut self, spec: &str) {
        let mut manifest = json!(self.schedule);
        edit(&mut manifest, spec);
        manifest["metadata"]["generation"] = (self.schedule.metadata.generation.unwrap() + 1).into();
        self.schedule = serde_json::from_value(manifest).unwrap();
        self.schedule.metadata.resource_version = self.next_version();
        self.settle();
    }

    fn next_version(&mut self) -> Option<String> {
        self.writes += 1;
        Some(self.writes.to_string())
    }

    pub fn decide(&self) -> Option<ScheduleAction> {
        let (runs, neighbours): (Vec<_>, Vec<_>) = (self.runs.iter().collect(), self.neighbours.iter().collect());
        let (schedule, status) = (&self.checked(), &self.status());
        decide(&ScheduleFacts {
            schedule,
            status,
            runs: &runs,
            neighbours: &neighbours,
            upstream_runs: &self.upstream_runs.iter().collect::<Vec<_>>(),
            are_warm_workers_outdated: false,
            refused: &self.refused,
            are_run_statuses_current: true,
            blocker: None,
            now: self.now,
        })
        .action
    }

    /// `read` is the schedule that the action was decided on. What is stale is refused.
    pub fn apply(&mut self, action: ScheduleAction, read: &BatchSchedule) {
        let place = |runs: &[BatchRun], run: &BatchRun| {
            runs.iter().position(|it| it.resource_version() == run.resource_version())
        };
        match action {
            ScheduleAction::Publish(status, events) if read.resource_version() == self.schedule.resource_version() => {
                self.schedule.status = serde_json::from_value(json!(status)).unwrap();
                self.schedule.metadata.resource_version = self.next_version();
                self.warnings += events.iter().filter(|event| event.is_warning).count();
                self.events.extend(events.into_iter().map(|event| format!("{}: {}", event.reason, event.note)));
            }
            ScheduleAction::Create(mut run) if self.runs.iter().all(|other| other.name_any() != run.name_any()) => {
                let (version, metadata) = (self.next_version(), &mut run.metadata);
                (metadata.uid, metadata.resource_version, metadata.generation) = (version.clone(), version, Some(1));
                metadata.creation_timestamp = Some(api_time(self.now));
                self.runs.push(*run);
            }
            ScheduleAction::Update(mut run) => {
                let Some(index) = place(&self.runs, &run) else { return };
                let old = &self.runs[index];
                if old.annotations().contains_key(HELD_ANNOTATION) && !run.annotations().contains_key(HELD_ANNOTATION) {
                    self.started.push(*run.clone());
                }
                run.metadata.generation =
                    old.metadata.generation.map(|old_number| old_number + i64::from(old.spec != run.spec));
                run.metadata.resource_version = self.next_version();
                self.runs[index] = *run;
            }
            ScheduleAction::Delete(run) => drop(place(&self.runs, &run).map(|index| self.runs.remove(index))),
            _ => {}
        }
    }

    pub fn settle(&mut self) {
        for _ in 0..1000 {
            let Some(action) = self.decide() else { return };
            self.apply(action, &self.schedule.clone());
        }
        panic!("it never comes to rest");
    }

    pub fn at(&mut self, time: &str) {
        self.now = parse_time(&format!("{time}Z")).unwrap();
        self.settle();
    }

    /// Ends a run that is under way, with no pass of the operator.
    pub fn end(&mut self, phase: Phase) -> bool {
        let Some(name) = self.running().first().map(|run| run.name_any()) else { return false };
        self.end_run(&name, phase);
        true
    }

    pub fn running(&self) -> Vec<&BatchRun> {
        let is_running = |run: &&BatchRun| {
            let has_ended = run
                .status
                .as_ref()
                .is_some_and(|it| it.is_finished() && Some(it.observed_generation) == run.metadata.generation);
            ScheduleLink::of(run).held.is_none() && !has_ended
        };
        self.runs.iter().filter(is_running).collect()
    }

    pub fn end_run(&mut self, name: &str, phase: Phase) {
        let (version, time) = (self.next_version(), api_time(self.now));
        let run = self.runs.iter_mut().find(|run| run.name_any() == name).unwrap();
        let observed_generation = run.metadata.generation.unwrap();
        let mut status = Status { phase, observed_generation, completion_time: Some(time), ..Status::default() };
        status.queue.failure = (phase == Phase::Failed).then_some(RunFailure::ShardsFailed);
        run.status = Some(status);
        run.metadata.resource_version = version;
    }

    pub fn finish(&mut self, phase: Phase) {
        assert!(self.end(phase));
        self.settle();
    }

    pub fn finish_all(&mut self) {
        while self.end(Phase::Succeeded) {
            self.settle();
        }
    }

    /// The instants of the runs that have started, as `0102-003000`.
    pub fn instants(&self) -> String {
        self.started.iter().map(|run| run.name_any().split_off("test-2027".len())).collect::<Vec<_>>().join(" ")
    }
}
