//! The store: what outlives a run's pods, and is too much for its status.
//!
//! Agents and the operator send `records` in compressed `segment`s through a `writer`. The `server` puts them into the
//! `archive` under a `key`, and does the `upkeep`. A reader fetches segments, and `rows` makes tables of them.

pub mod access;
pub mod archive;
pub mod key;
pub mod link;
pub mod list;
pub mod longest;
pub mod records;
pub mod rows;
pub mod segment;
pub mod server;
mod spool;
pub mod upkeep;
pub mod writer;
