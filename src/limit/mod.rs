//! Shares each BatchLimit out among the runs that name it.
//!
//! Workers never see a limit, only their own queue's [`Allowance`](crate::queue::allowance::Allowance). The
//! [`Allocator`] moves allowance between queues, and gives to one only what a ledger shows that no other can still use.

mod allocator;
mod decide;
mod demand;
mod divide;
mod hours;
mod ledger;
mod shares;
pub mod status;

mod valid;

pub use allocator::{Allocation, Allocator, Within, ledger_path};
pub use demand::RunView;

pub use valid::{KnownLimit, Limits, ValidLimit};
