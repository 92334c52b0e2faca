//! The resources: their types, their rules, and the CRDs made from both. Pure.

pub mod check;
pub mod conditions;
pub mod crd;
mod date_record;
mod dates;
mod lenient;
mod limit;
pub mod manifest;
pub mod names;
pub mod quantity;
pub mod reference;
mod rules;
mod schedule;
mod schedule_status;
mod spec;
mod status;
mod tally;

pub use conditions::ConditionType;
pub use date_record::*;
pub use dates::DateSet;
pub use lenient::Lenient;
pub use limit::*;
pub use schedule::*;
pub use schedule_status::*;
pub use spec::*;
pub use status::*;
pub use tally::{Failure, FailureReason, Failures, SIDECAR_MEND, Totals};

pub const API_VERSION: &str = "batchrun.dev/v1alpha1";

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Kind {
    #[value(name = "batchruns")]
    Run,
    #[value(name = "batchschedules")]
    Schedule,
    #[value(name = "batchlimits")]
    Limit,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Run, Self::Schedule, Self::Limit];

    pub fn name(self) -> &'static str {
        match self {
            Self::Run => "BatchRun",
            Self::Schedule => "BatchSchedule",
            Self::Limit => "BatchLimit",
        }
    }
}

/// For leaving a field out of JSON.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
