//! Sharded batch jobs on Kubernetes. `docs/architecture.md` is the map.
//!
//! Imports point one way, towards the pure modules.

pub mod api;
pub mod cache;
pub mod cli;
pub mod client;
pub mod clock;
pub mod driver;
mod installed_crds;
pub mod jobs;
pub mod limit;
pub mod local;
mod network;
pub mod operator;
pub mod progress;
pub mod queue;
pub mod registry;
pub mod run;
pub mod schedule;
pub mod shards;
pub mod store;
pub mod text;
pub mod ui;
pub mod view;
pub mod worker;
