//! A BatchLimit whose spec has been checked. Pure.

use std::collections::BTreeMap;

use kube::ResourceExt;

use super::hours::Hours;
use crate::api::{BatchLimit, BatchLimitSpec};
use crate::clock::Millis;
use crate::queue::credit::Rate;
use crate::run::spec_error::{SpecError, optional};

#[derive(Clone, Debug)]
pub struct ValidLimit {
    pub max_running: Option<u64>,
    pub rate: Option<Rate>,
    pub hours: Hours,
}

impl ValidLimit {
    pub fn new(spec: &BatchLimitSpec) -> Result<Self, SpecError> {
        Ok(Self {
            max_running: spec.max_running.map(|most| most.max(0) as u64),
            rate: optional("rate", &spec.rate, str::parse)?,
            hours: Hours::new(spec)?,
        })
    }
}

/// When a limit was created, and its generation. A later spec compares higher.
pub type SpecVersion = (Millis, i64);

#[derive(Clone, Debug)]
pub struct KnownLimit {
    pub spec: Result<ValidLimit, SpecError>,
    pub version: SpecVersion,
    /// An operator has seen it before, so attempts may have started under it.
    pub has_status: bool,
}

impl KnownLimit {
    pub fn new(limit: &BatchLimit) -> Self {
        let created = limit.creation_timestamp().map_or(0, |time| time.0.as_millisecond());
        Self {
            spec: ValidLimit::new(&limit.spec),
            version: (created, limit.metadata.generation.unwrap_or_default()),
            has_status: limit.status.as_ref().is_some_and(|status| status.observed_generation > 0),
        }
    }
}

/// The limits of one namespace, by name.
#[derive(Clone, Debug, Default)]
pub struct Limits(pub BTreeMap<String, KnownLimit>);

impl Limits {
    pub fn new<'a>(limits: impl IntoIterator<Item = &'a BatchLimit>) -> Self {
        Self(limits.into_iter().map(|limit| (limit.name_any(), KnownLimit::new(limit))).collect())
    }

    pub fn valid(&self, name: &str) -> Option<&ValidLimit> {
        self.0.get(name)?.spec.as_ref().ok()
    }

    pub fn max_running(&self, name: &str) -> Option<u64> {
        self.valid(name)?.max_running
    }

    pub fn rate(&self, name: &str) -> Option<Rate> {
        self.valid(name)?.rate
    }
}
