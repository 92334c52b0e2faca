//! What a user asks for.

use crate::api::Redo;
use crate::api::{Backfill, ScheduleRerun, Skip};
use crate::clock::{self, Millis};

#[derive(Clone, Debug)]
pub enum Edit {
    Rerun(ScheduleRerun),
    Skip(Skip),
    Suspend(bool),
    Close,
    Backfill(Backfill),
    Redo(Redo),
}

/// An id for an entry that the user gave none.
pub fn default_id(verb: &str, now: Millis) -> String {
    format!("{verb}-{}", clock::timestamp(now).strftime("%Y%m%d-%H%M%S-%3f"))
}

/// How long a backfill or a redo may go on starting runs, unless its maker says otherwise.
pub const REQUEST_LIFE: Millis = 30 * 86_400 * clock::SECOND;
