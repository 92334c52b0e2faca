//! A run, as its schedule sees it.

use jiff::civil::Date;
use kube::ResourceExt;

use crate::api::names::ORIGIN_LABEL;
use crate::api::{ActiveRun, BatchRun, Origin, Phase, RequestRecord, Status};
use crate::clock::{self, Millis};
use crate::run::requests::Target;
use crate::run::schedule_link::ScheduleLink;
use crate::shards::windows::date;

pub struct Child<'a> {
    pub run: &'a BatchRun,
    pub name: String,
    pub uid: String,
    pub origin: Origin,
    /// Its `scheduledTime`.
    pub time: Millis,
    pub business_date: Date,
    pub link: ScheduleLink,
}

impl<'a> Child<'a> {
    /// `None` if the run is not this schedule's, or is being deleted.
    pub fn of(run: &'a BatchRun, schedule_uid: &str) -> Option<Self> {
        let is_ours = run.owner_references().iter().any(|owner| owner.uid == schedule_uid);
        if !is_ours || run.metadata.deletion_timestamp.is_some() {
            return None;
        }
        Some(Self {
            run,
            name: run.name_any(),
            uid: run.uid()?,
            origin: run.labels().get(ORIGIN_LABEL)?.parse().ok()?,
            time: clock::parse_time(run.spec.scheduled_time.as_ref()?).ok()?,
            business_date: date(run.spec.business_date.as_ref()?).ok()?,
            link: ScheduleLink::of(run),
        })
    }

    pub fn created(&self) -> Millis {
        self.run.creation_timestamp().map_or(0, |time| time.0.as_millisecond())
    }

    pub fn previous_time(&self) -> Option<Millis> {
        clock::parse_time(self.run.spec.previous_scheduled_time.as_ref()?).ok()
    }

    pub fn status(&self) -> Option<&'a Status> {
        self.run.status.as_ref()
    }

    /// When it finished, to the second, unless it has failures and is about to take up a rerun or a skip.
    pub fn ended(&self) -> Option<Millis> {
        let status = self.status()?;
        let is_edited = Some(status.observed_generation) != self.run.metadata.generation;
        if is_edited && !status.is_final() && self.has_new_request(status) {
            return None;
        }
        status.completion_time.as_ref().map(|time| time.0.as_millisecond())
    }

    fn has_new_request(&self, status: &Status) -> bool {
        let is_new = |id: &str, records: &[RequestRecord]| records.iter().all(|it| it.id != id || it.rejected);
        let is_well_formed = |shards: Option<&str>| Target::parse("", shards).fault().is_none();
        let mut reruns = self.run.spec.reruns.iter().flatten().filter(|rerun| is_well_formed(rerun.shards.as_deref()));
        let mut skips = self.run.spec.skips.iter().flatten().filter(|skip| is_well_formed(Some(&skip.shards)));
        reruns.any(|rerun| is_new(&rerun.id, &status.reruns)) || skips.any(|skip| is_new(&skip.id, &status.skips))
    }

    pub fn has_succeeded(&self) -> bool {
        self.status().is_some_and(Status::has_succeeded) && self.ended().is_some()
    }

    /// It has succeeded, and has no tolerated failure that could be rerun.
    pub fn is_final(&self) -> bool {
        self.status().is_some_and(Status::is_final)
    }

    pub fn has_failed(&self) -> bool {
        self.ended().is_some() && !self.has_succeeded()
    }

    pub fn has_started_a_shard(&self) -> bool {
        self.status().is_some_and(|status| status.shards.completed + status.shards.failed + status.shards.running > 0)
    }

    /// Whether a shard or a hook may have done something with its params.
    pub fn has_made_an_attempt(&self) -> bool {
        let shows_attempts = |status: &Status| status.phase != Phase::Pending || !status.hooks.is_empty();
        self.has_started_a_shard() || self.link.has_requests || self.status().is_some_and(shows_attempts)
    }

    pub fn has_rerun(&self, id: &str) -> bool {
        self.run.spec.reruns.iter().flatten().any(|rerun| rerun.id == id)
            || self.status().is_some_and(|status| status.reruns.iter().any(|record| record.id == id))
    }

    /// Whether it may ever start. A triggered run needs no confirming, since it is the only one of its name.
    pub fn is_confirmed(&self, active: &[ActiveRun]) -> bool {
        !self.link.is_unconfirmed() || self.origin == Origin::Trigger || self.is_among(active)
    }

    pub fn is_among(&self, active: &[ActiveRun]) -> bool {
        active.iter().any(|run| run.uid == self.uid)
    }

    pub fn entry(&self) -> ActiveRun {
        let business_date = self.business_date.to_string();
        ActiveRun { name: self.name.clone(), uid: self.uid.clone(), business_date, origin: self.origin }
    }
}
