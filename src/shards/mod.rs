//! Shard IDs, how work is split into them, and who may take which. Pure.

pub mod assignment;
mod ids;
mod items;
pub mod listing;
mod split;
pub mod windows;

pub use ids::{IdSet, ShardId};
pub use items::Items;
pub use split::{MAX_SHARDS, Piece, Split};
