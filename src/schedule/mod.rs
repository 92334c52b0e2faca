//! When a schedule fires, and what it does about its runs. Pure: no client, no I/O, and `now` is an argument.
//!
//! A run is created held, then named by its UID in the schedule's status, and only then released. Status is written
//! with its `resourceVersion`, so of all the runs that any operators make for one instant, one ever starts.
//!
//! Start with [`decide`], which lists the steps.

mod backfill;
mod bookmark;
mod child;
mod children;
mod dates;
mod decide;
mod firings;
mod holds;
mod outcomes;
mod redo;
mod reruns;
mod round;
mod summary;
pub mod timetable;
mod totals;
mod trigger;
mod valid;

pub use backfill::has_work as backfill_has_work;
pub use child::Child;
pub use decide::{ScheduleDecision, decide};
pub use redo::downstream_of;
pub use reruns::{check as check_rerun, still_counts};
pub use round::{ScheduleAction, ScheduleFacts};
pub use summary::set_blocked;
pub use totals::of_date as totals_of_date;
pub use trigger::Trigger;
pub use valid::{Bound, Surroundings, ValidSchedule};
