//! A checked split. Any shard's piece is computed from its ID, so nothing is stored per shard.

use serde::{Deserialize, Serialize};

use super::Items;
use super::ShardId;
use super::listing::StoredList;
use super::windows::TimeWindows;

pub const MAX_SHARDS: u64 = 10_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Split {
    Buckets(u64),
    Range {
        from: i64,
        until: i64,
        step: u64,
    },
    Windows(TimeWindows),
    Items(Items),
    /// Its items are fetched from the store.
    Stored(StoredList),
    /// An open queue, whose items are not known beforehand.
    Open,
}

/// What a task is told about its shard. Bounds are text, since many JSON readers round 64-bit numbers.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Piece {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

impl Split {
    pub fn count(&self) -> u64 {
        match self {
            Self::Buckets(count) => *count,
            Self::Range { from, until, step } => until.abs_diff(*from).div_ceil(*step),
            Self::Windows(windows) => windows.count(),
            Self::Items(items) => items.count(),
            Self::Stored(list) => list.shards,
            Self::Open => 0,
        }
    }

    pub fn piece(&self, shard: ShardId) -> Piece {
        let between = |bound: &dyn Fn(u64) -> String| Piece {
            item: None,
            from: Some(bound(shard)),
            until: Some(bound(shard + 1)),
        };
        match self {
            Self::Buckets(_) | Self::Stored(_) | Self::Open => Piece::default(),
            Self::Range { from, until, step } => {
                between(&|k| from.saturating_add_unsigned(k.saturating_mul(*step)).min(*until).to_string())
            }
            Self::Windows(windows) => between(&|k| windows.bound(k)),
            Self::Items(items) => Piece { item: items.get(shard as usize).map(String::from), ..Piece::default() },
        }
    }
}
