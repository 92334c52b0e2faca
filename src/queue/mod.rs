//! The queue protocol. `docs/architecture.md` describes it, and `docs/guarantees.md` what it promises.
//!
//! At every instant each unfinished shard is in exactly one place: the board, a worker's claim, or a pending retry.
//! Every move is one transaction that checks the version of all it depends on.
//!
//! Start with `layout` and `data`, which say what is stored. `step`, `settle` and `release` are a worker's transitions:
//! they are pure and return operations. `member` carries them out on any [`Znodes`]. `snapshot` and `admin` are the
//! operator's side. `items`, `put`, `budget` and `curator` serve open queues. Only `zookeeper` speaks ZooKeeper.

pub mod admin;
pub mod allowance;
pub mod budget;
pub mod connection;
pub mod credit;
pub mod curator;
pub mod data;
#[cfg(test)]
mod fixtures;
mod health;
pub mod items;
pub mod layout;
pub mod member;
mod membership;
mod pace;
pub mod put;
mod release;
mod results;
mod retries;
pub mod settle;
mod shares;
pub mod snapshot;
mod step;
pub mod znodes;
pub mod zookeeper;

pub use membership::AgentStatus;
pub use results::{AttemptMetrics, Results};
pub use znodes::Znodes;
