//! What a run does next, and what its status says. Pure: no client, no I/O, and `now` is an argument.

pub mod audit;
pub mod batches;
mod blocker;
pub mod conditions;
pub mod control;
pub mod dependencies;
pub mod events;
pub mod expiry;
pub mod fold;
pub mod launch;
pub mod observed;
pub mod order;
pub mod placement;
mod remark;
pub mod repeat;
pub mod requests;
pub mod restarts;
pub mod scaling;
pub mod schedule_link;
pub mod spec_error;
pub mod stages;
pub mod summary;
#[cfg(test)]
pub(crate) mod testing;
pub mod timeline;
pub mod valid;

pub use blocker::{BlockReason, Blocker};
pub use observed::{IntakeState, Observed, RunInput};
pub use placement::Placement;
pub use remark::Remark;
pub use spec_error::SpecError;
pub use valid::{HttpSettings, ValidRun};
