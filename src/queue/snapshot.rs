//! Reading a pool and a queue. What workers wrote is untrusted: anything odd is [`Error::Damaged`].

use std::collections::BTreeSet;

use super::allowance::Wait;
use super::data::{Batch, Board, Claim, Control, FailureCounters};
use super::items::ItemState;
use super::layout::{PendingRetry, Tree, WorkerId};
use super::znodes::{Answer, Error, Query, Versioned, Znodes, read};

/// Twice the most pods, for a rollout, and as many again for claims that await release.
const MAX_CLAIMS: usize = 4000;
/// A read of a whole queue starts over when a worker has joined since the last one. It gives up after so many tries.
const READ_TRIES: usize = 8;

/// A whole queue at one instant.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub tree: Tree,
    pub control: Versioned<Control>,
    pub counters: Versioned<FailureCounters>,
    pub board: Versioned<Board>,
    pub batch: Versioned<Batch>,
    /// The workers whose ephemeral nodes exist.
    pub present: BTreeSet<WorkerId>,
    pub claims: Vec<(WorkerId, Versioned<Claim>)>,
    pub pending_retries: Vec<PendingRetry>,
    /// Only an open queue has this.
    pub item_state: Option<ItemState>,
}

impl Snapshot {
    pub fn live_claims(&self) -> impl Iterator<Item = (&WorkerId, &Claim)> {
        self.claims.iter().filter(|(id, _)| self.present.contains(id)).map(|(id, claim)| (id, &claim.value))
    }

    pub fn running(&self) -> u64 {
        self.claims.iter().map(|(_, claim)| claim.running.len() as u64).sum()
    }

    pub fn unfinished(&self) -> u64 {
        self.unstarted() + self.running() + self.pending_retries.len() as u64
    }

    /// The limit that it waits for.
    pub fn wait(&self) -> Option<&Wait> {
        self.control.allowance.as_ref()?.outlook.as_ref()?.wait.as_ref()
    }

    /// Unfinished shards that `pauseAfter` keeps from starting.
    pub fn held_back(&self) -> u64 {
        let settings = &self.control.settings;
        let retries = self.pending_retries.iter().filter(|retry| settings.is_held_back(retry.shard));
        self.unstarted() - self.released_unstarted() + retries.count() as u64
    }

    /// Shards that have had no attempt, and that `pauseAfter` lets start.
    pub fn released_unstarted(&self) -> u64 {
        let settings = &self.control.settings;
        if settings.pause_at.is_none() {
            return self.unstarted();
        }
        let unstarted = self.claims.iter().map(|(_, claim)| &claim.block).chain([&self.board.pending]);
        unstarted.map(|shards| settings.released(shards.clone()).len()).sum()
    }

    /// Shards that have had no attempt.
    pub fn unstarted(&self) -> u64 {
        self.board.pending.len() + self.claims.iter().map(|(_, claim)| claim.block.len()).sum::<u64>()
    }
}

/// The pool's queues, oldest first. Empty if the pool does not exist.
pub async fn trees(znodes: &impl Znodes) -> Result<Vec<Tree>, Error> {
    Ok(pool(znodes).await?.unwrap_or_default())
}

/// The pool's queues, oldest first, if the pool exists.
pub async fn pool(znodes: &impl Znodes) -> Result<Option<Vec<Tree>>, Error> {
    let [pool] = read(znodes, [Query::Children(String::new())]).await?;
    if pool == Answer::Missing {
        return Ok(None);
    }
    let mut trees: Vec<_> = pool.names("the pool")?.iter().filter_map(|name| Tree::parse(name)).collect();
    trees.sort();
    Ok(Some(trees))
}

pub fn worker_ids(folder: &Answer) -> Result<BTreeSet<WorkerId>, Error> {
    let names = folder.names("a folder of the queue")?;
    if names.len() > MAX_CLAIMS {
        return Err(Error::Damaged(format!("the queue lists {} workers", names.len())));
    }
    Ok(names.iter().cloned().map(WorkerId).collect())
}

/// Reads a whole queue in one request, so that it is of one instant. That request must name each claim.
/// `workers` is a guess at whose claims exist, and is corrected. A wrong guess costs another request.
pub async fn read_queue(
    znodes: &impl Znodes,
    tree: &Tree,
    workers: &mut BTreeSet<WorkerId>,
) -> Result<Snapshot, Error> {
    for _ in 0..READ_TRIES {
        let mut queries = Vec::from([tree.control(), tree.counters(), tree.board(), tree.batch()].map(Query::Data));
        queries.extend([tree.workers(), tree.claims(), tree.retries()].map(Query::Children));
        queries.extend(ItemState::queries());
        queries.extend(workers.iter().map(|id| Query::Data(tree.claim(id))));
        let answers = znodes.read(&queries).await?;
        let [control, counters, board, batch, present, listed, retries, producer_state, consumer_state, claims @ ..] =
            &answers[..]
        else {
            continue;
        };
        let control = control.decode("the queue")?;
        let asked = std::mem::take(workers);
        *workers = worker_ids(listed)?;
        if !workers.is_subset(&asked) {
            continue;
        }
        let claims = asked.into_iter().zip(claims).filter(|(id, _)| workers.contains(id));
        let retry_names = retries.names("retries")?;
        let mut board = board.decode::<Board>("the board")?;
        let is_open_queue = board.admitted.is_some();
        let item_state = if is_open_queue { Some(ItemState::decode(producer_state, consumer_state)?) } else { None };
        let next = item_state.as_ref().map(|item_state| item_state.producer_state.next);
        if board.admitted > next {
            return Err(Error::Damaged("the queue has items that were never put".into()));
        }
        board.value.admit(next.unwrap_or_default());
        return Ok(Snapshot {
            item_state,
            tree: tree.clone(),
            control,
            counters: counters.decode("the failure counters")?,
            board,
            batch: batch.decode("the batch")?,
            present: worker_ids(present)?,
            claims: claims.map(|(id, claim)| Ok((id, claim.decode("a claim")?))).collect::<Result<_, Error>>()?,
            pending_retries: parse_retries(retry_names)?,
        });
    }
    Err(Error::Refused)
}

fn parse_retries(names: &[String]) -> Result<Vec<PendingRetry>, Error> {
    let retries: Option<_> = names.iter().map(|name| PendingRetry::parse(name)).collect();
    retries.ok_or_else(|| Error::Damaged("a pending retry is unreadable".into()))
}
