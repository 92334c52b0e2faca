//! A schedule that has been checked and parsed, and the runs that it makes.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::{Date, Time};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::timetable::calendar::Calendar;
use super::timetable::{Firing, Recurrence, Timetable};
use crate::api::Redo;
use crate::api::names::{BUSINESS_DATE_LABEL, OWN_PARAMS_ANNOTATION};
use crate::api::names::{HELD_ANNOTATION, LOAN_ANNOTATION, ORIGIN_LABEL, SCHEDULE_LABEL, TEMPLATE_ANNOTATION};
use crate::api::{Backfill, BatchRun, BatchRunSpec, BatchSchedule, BatchScheduleSpec, MissedPolicy, Origin};
use crate::clock::{self, Millis};
use crate::run::placement::pod_digest;
use crate::run::scaling::MAX_IN_FLIGHT;
use crate::run::schedule_link::{Hold, Loan};
use crate::run::spec_error::{optional, required};
use crate::run::{BlockReason, Blocker, Placement, SpecError, ValidRun};
use crate::shards::windows;
use crate::text;

/// What a schedule depends on outside its own resource.
#[derive(Clone, Default)]
pub struct Surroundings<'a> {
    /// The ConfigMap that the calendar names, if it exists.
    pub calendar: Option<&'a ConfigMap>,
    /// Where ZooKeeper is.
    pub location: &'a str,
}

pub struct ValidSchedule {
    pub resource: BatchSchedule,
    pub name: String,
    pub uid: String,
    pub created: Millis,
    pub timetable: Timetable,
    /// Why the calendar decides nothing.
    pub calendar_fault: Option<Blocker>,
    pub missed_policy: MissedPolicy,
    pub backfills: Vec<ValidBackfill>,
    pub redos: Vec<ValidRedo>,
    pub warm_workers: u32,
    /// A run such as the schedule makes, on its warm workers. Their pods are made from these two.
    pub sample_run: ValidRun,
    pub warm_placement: Placement,
    finish_by: Option<Time>,
    /// The digest of the part of the template that is in the pods.
    pod_digest: String,
    /// Changes with anything in `runTemplate.spec`.
    pub spec_digest: String,
}

pub struct ValidBackfill {
    pub id: String,
    pub from: Bound,
    pub until: Bound,
    pub expires: Millis,
}

pub struct ValidRedo {
    pub spec: Redo,
    pub date: Date,
    pub expires: Millis,
}

/// An end of a backfill.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Date(Date),
    Time(Millis),
}

impl Bound {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = windows::date(text).map(Self::Date).or_else(|_| clock::parse_time(text).map(Self::Time));
        parsed.map_err(|_| {
            format!("{text:?} is neither a date like 2027-01-04 nor a time like 2027-01-04T06:00:00+08:00")
        })
    }

    pub fn is_reached_by(self, firing: &Firing) -> bool {
        match self {
            Self::Date(date) => firing.business_date >= date,
            Self::Time(time) => firing.time >= time,
        }
    }

    pub fn instant(self, timetable: &Timetable) -> Option<Millis> {
        match self {
            Self::Date(date) => timetable.day_start(date),
            Self::Time(time) => Some(time),
        }
    }
}

/// A run that is to be made.
pub struct NewRun {
    pub name: String,
    pub firing: Firing,
    /// Its `previousScheduledTime`. The timetable's is taken if there is none.
    pub previous: Option<Millis>,
    pub origin: Origin,
}

impl ValidSchedule {
    pub fn new(resource: &BatchSchedule, surroundings: &Surroundings, now: Millis) -> Result<Self, SpecError> {
        let spec = &resource.spec;
        let uid = resource.uid().unwrap_or_default();
        let created = resource.creation_timestamp().map_or(now, |time| time.0.as_millisecond());
        let (calendar, calendar_fault) = match calendar(spec, surroundings.calendar) {
            Ok(calendar) => (calendar, None),
            Err(fault) => (Calendar::unknown(), Some(fault)),
        };
        let timetable = Timetable::new(&spec.timing, created, Arc::new(calendar))?;
        check_windows(spec, &timetable)?;

        let pod_digest = pod_digest(&spec.run_template.spec, surroundings.location, &uid);
        let mut sample = sample_run(resource, &timetable, now);
        let loan = Loan { schedule: uid.clone(), revision: pod_digest.clone(), ..Loan::default() };
        sample.annotations_mut().insert(LOAN_ANNOTATION.into(), json!(loan).to_string());
        let sample_run = ValidRun::new(&sample).map_err(|error| error.within("runTemplate.spec"))?;
        let local_time = |text: &str| text.parse().map_err(|_| "write it like \"06:00\"".into());
        Ok(Self {
            resource: BatchSchedule { status: None, ..resource.clone() },
            name: resource.name_any(),
            missed_policy: spec.missed_policy.unwrap_or(default_missed_policy(&timetable)),
            backfills: spec.backfills.iter().flatten().map(backfill).collect::<Result<_, _>>()?,
            redos: spec.redos.iter().flatten().map(redo).collect::<Result<_, _>>()?,
            warm_workers: warm_workers(spec, &timetable, &sample_run),
            warm_placement: Placement::new(&sample, surroundings.location),
            finish_by: optional("finishBy", &spec.finish_by, local_time)?,
            spec_digest: text::digest(json!(spec.run_template.spec).to_string(), 5),
            uid,
            created,
            timetable,
            calendar_fault,
            sample_run,
            pod_digest,
        })
    }

    pub fn spec(&self) -> &BatchScheduleSpec {
        &self.resource.spec
    }

    /// The first of `requiredParams` that is not among `given`.
    pub fn missing_param(&self, given: &BTreeMap<String, String>) -> Option<&String> {
        self.spec().required_params.iter().flatten().find(|key| !given.contains_key(*key))
    }

    /// Earlier firings are not the schedule's own. Only a backfill runs them.
    pub fn own_start(&self) -> Millis {
        // `every` and `delay` fire at once. A cron's instant in the second of creation came before it.
        let first = if self.spec().timing.cron.is_some() { self.created + 1 } else { self.created };
        first.max(self.timetable.start)
    }

    pub fn loan(&self, turn: u64) -> Loan {
        Loan {
            schedule: self.uid.clone(),
            revision: self.pod_digest.clone(),
            workers: self.warm_workers,
            turn,
            is_frequent: self.timetable.is_frequent(),
            inputs: self.warm_placement.inputs.clone(),
        }
    }

    /// The name of a firing's run.
    pub fn run_name(&self, time: Millis) -> String {
        self.marked_run_name(time, '-')
    }

    /// With a letter between the date and the time, a run never takes a firing's name.
    pub fn marked_run_name(&self, time: Millis, mark: char) -> String {
        let time = clock::timestamp(time);
        format!("{}-{}{mark}{}", self.name, time.strftime("%Y%m%d"), time.strftime("%H%M%S"))
    }

    /// The run is held until the schedule has confirmed it.
    pub fn run(&self, new: &NewRun) -> BatchRun {
        let mut run = bare_run(&self.resource, &self.timetable, new);
        run.labels_mut().insert(ORIGIN_LABEL.into(), new.origin.to_string());
        run.annotations_mut().insert(HELD_ANNOTATION.into(), Hold::Unconfirmed.text().into());
        run.annotations_mut().insert(TEMPLATE_ANNOTATION.into(), self.spec_digest.clone());
        let previous_date = self.timetable.previous_date(new.firing.business_date);
        run.spec.previous_business_date = previous_date.map(|date| date.to_string());
        if new.origin == Origin::Firing {
            run.spec.finish_by = self.next_finish_by(new.firing.time).map(|due| self.timetable.show(due));
        }
        run
    }

    fn next_finish_by(&self, after: Millis) -> Option<Millis> {
        let zone = &self.timetable.zone;
        let time = self.finish_by?;
        let today = zone.to_datetime(clock::timestamp(after)).date();
        let times = [today, today.tomorrow().ok()?].map(|date| zone.to_timestamp(date.to_datetime(time)).ok());
        times.into_iter().flatten().map(|due| due.as_millisecond()).find(|due| *due > after)
    }

    /// Gives `run` every editable field of the template but `params`: all its shards must be worked with the same.
    pub fn refresh(&self, run: &mut BatchRun) {
        let old = run.spec.clone();
        let has_started = run.status.as_ref().is_some_and(|status| status.start_time.is_some());
        run.spec = BatchRunSpec {
            shards: old.shards,
            business_date: old.business_date,
            previous_business_date: old.previous_business_date,
            scheduled_time: old.scheduled_time,
            previous_scheduled_time: old.previous_scheduled_time,
            params: old.params,
            finish_by: old.finish_by,
            reruns: old.reruns,
            skips: old.skips,
            suspend: old.suspend,
            // A canary that has been resumed stays so.
            pause_after: if has_started { old.pause_after } else { self.spec().run_template.spec.pause_after },
            ..self.spec().run_template.spec.clone()
        };
        run.annotations_mut().insert(TEMPLATE_ANNOTATION.into(), self.spec_digest.clone());
    }
}

fn default_missed_policy(timetable: &Timetable) -> MissedPolicy {
    match &timetable.recurrence {
        Recurrence::Cron(cron) if cron.fires_within_an_hour() => MissedPolicy::EachDate,
        Recurrence::Cron(_) => MissedPolicy::All,
        Recurrence::Every(_) | Recurrence::Delay(_) | Recurrence::Never => MissedPolicy::Latest,
    }
}

fn warm_workers(spec: &BatchScheduleSpec, timetable: &Timetable, sample: &ValidRun) -> u32 {
    let asked = spec.warm_workers.unwrap_or(timetable.is_frequent().into());
    let slots = u64::from(sample.policy.settings.slots.unwrap_or(1));
    let most = u64::from(sample.policy.max_workers).min(MAX_IN_FLIGHT / slots);
    asked.clamp(0, most as i64) as u32
}

/// A bare `-1h` counts from the start of the business date, so every firing of that date would get the same window.
fn check_windows(spec: &BatchScheduleSpec, timetable: &Timetable) -> Result<(), SpecError> {
    let Some(bounds) = &spec.run_template.spec.shards.windows else { return Ok(()) };
    for (field, bound) in [("from", &bounds.from), ("until", &bounds.until)] {
        if windows::is_bare_clock_length(bound) && timetable.fires_several_times_a_date() {
            let problem = format!(
                "{bound:?} is ambiguous in a schedule that fires more than once a date; write scheduledTime{bound} or \
                 businessDate{bound}, or go from previousScheduledTime until scheduledTime"
            );
            return Err(SpecError::new(format!("runTemplate.spec.shards.windows.{field}"), problem));
        }
    }
    Ok(())
}

/// As for the next firing.
fn sample_run(schedule: &BatchSchedule, timetable: &Timetable, now: Millis) -> BatchRun {
    let time = now.max(timetable.start);
    let firing = timetable.next(time).unwrap_or(timetable.firing_at(time));
    // Should the calendar be missing, no firing is known to have come before.
    let previous = timetable.previous(firing.time).or(Some(time));
    bare_run(schedule, timetable, &NewRun { name: "sample".into(), firing, previous, origin: Origin::Firing })
}

/// It takes none of the schedule's own labels or annotations, by which GitOps tools track that.
fn bare_run(schedule: &BatchSchedule, timetable: &Timetable, new: &NewRun) -> BatchRun {
    let template = schedule.spec.run_template.clone();
    let mut spec = template.spec;
    let previous = new.previous.or_else(|| timetable.previous(new.firing.time));
    spec.business_date = Some(new.firing.business_date.to_string());
    spec.scheduled_time = Some(timetable.show(new.firing.time));
    spec.previous_scheduled_time = previous.map(|time| timetable.show(time));
    if let Some(windows) = &mut spec.shards.windows {
        windows.time_zone.get_or_insert(schedule.spec.timing.time_zone.clone().unwrap_or("UTC".into()));
    }
    let given = template.metadata.unwrap_or_default();
    let mut labels = given.labels.unwrap_or_default();
    labels.insert(SCHEDULE_LABEL.into(), schedule.name_any());
    labels.insert(BUSINESS_DATE_LABEL.into(), new.firing.business_date.to_string());
    let metadata = ObjectMeta {
        name: Some(new.name.clone()),
        namespace: schedule.namespace(),
        labels: Some(labels),
        annotations: given.annotations,
        owner_references: schedule.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    BatchRun { metadata, spec, status: None }
}

fn calendar(schedule: &BatchScheduleSpec, shared: Option<&ConfigMap>) -> Result<Calendar, Blocker> {
    let Some(spec) = &schedule.calendar else { return Ok(Calendar::default()) };
    if let (Some(reference), None) = (&spec.config_map_ref, shared) {
        let message = format!("spec.calendar.configMapRef: there is no ConfigMap {}", reference.name);
        return Err(Blocker::new(BlockReason::CalendarMissing, message));
    }
    Calendar::new(spec, shared).map_err(|why| Blocker::new(BlockReason::InvalidCalendar, why))
}

pub(super) fn backfill(entry: &Backfill) -> Result<ValidBackfill, SpecError> {
    let field = |name| format!("backfills[id={}].{name}", entry.id);
    Ok(ValidBackfill {
        id: entry.id.clone(),
        from: required(&field("from"), &entry.from, Bound::parse)?,
        until: required(&field("until"), &entry.until, Bound::parse)?,
        expires: required(&field("expiresAt"), &entry.expires_at, clock::parse_time)?,
    })
}

fn redo(entry: &Redo) -> Result<ValidRedo, SpecError> {
    let field = |name| format!("redos[id={}].{name}", entry.id);
    Ok(ValidRedo {
        spec: entry.clone(),
        date: required(&field("businessDate"), &entry.business_date, windows::date)?,
        expires: required(&field("expiresAt"), &entry.expires_at, clock::parse_time)?,
    })
}

/// The params that the run's trigger gave.
pub fn own_params(run: &BatchRun) -> BTreeMap<String, String> {
    let keys = run.annotations().get(OWN_PARAMS_ANNOTATION).into_iter().flat_map(|keys| keys.split(','));
    keys.filter_map(|key| Some((key.to_owned(), run.spec.params.as_ref()?.get(key)?.clone()))).collect()
}

pub fn set_own_params(run: &mut BatchRun, params: BTreeMap<String, String>) {
    if params.is_empty() {
        return;
    }
    let keys: Vec<_> = params.keys().map(String::as_str).collect();
    run.annotations_mut().insert(OWN_PARAMS_ANNOTATION.into(), keys.join(","));
    run.spec.params.get_or_insert_default().extend(params);
}
