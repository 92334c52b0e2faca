//! The edits that the command line and the dashboard offer: rerun, skip, suspend, resume, close, backfill and redo.

mod change;
mod checks;
mod request;

pub use change::{Change, Related, change, through_schedule};
pub use request::{Edit, REQUEST_LIFE, default_id};
