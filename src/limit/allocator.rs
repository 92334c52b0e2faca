//! One pass over the limits of one namespace: read, decide, and write the allowances that change.

use std::collections::{BTreeMap, BTreeSet};

use super::decide::{Facts, Granter, take_stock};
use super::demand::{Demand, Memory, RunView};
use super::ledger::{Ledger, QueueId};
use super::shares::share_out;
use super::valid::Limits;
use crate::api::LimitUser;
use crate::clock::Millis;
use crate::clock::SECOND;
use crate::queue::allowance::LEDGER_PREFIX;
use crate::queue::data::Control;
use crate::queue::layout::WorkerId;
use crate::queue::snapshot::{self, Snapshot};
use crate::queue::znodes::{Access, Answer, Error, Op, Query, Versioned, Znodes, read, try_commit};

/// An operator that is cut off from the API server, and so knows only old specs, has lost its Lease well before this.
const LONGEST_LAG: Millis = 60 * SECOND;

#[derive(Default)]
pub struct Allocator {
    /// Since when the ledger has shown a later spec than this operator knows.
    behind_since: Option<Millis>,
    memory: Memory,
    /// A guess at each queue's workers, which saves a read.
    workers: BTreeMap<QueueId, BTreeSet<WorkerId>>,
}

#[derive(Default)]
pub struct Allocation {
    /// Who uses or waits for each limit, by its name.
    pub users: BTreeMap<String, Vec<LimitUser>>,
    /// An allowance was lowered, so another pass may have room to give at once.
    pub has_lowered: bool,
    /// No queue is under a limit, so nothing changes until a run or a limit does.
    pub is_idle: bool,
}

impl Allocator {
    /// `root` is the znode that holds the pools. Returns `None` if another operator got there first.
    pub async fn pass(
        &mut self,
        root: &impl Znodes,
        namespace: &str,
        limits: &Limits,
        views: &[RunView],
        clock: impl Fn() -> Millis,
    ) -> Result<Option<Allocation>, Error> {
        let Some(earlier) = read_ledger(root, namespace).await? else { return Ok(None) };
        let named =
            views.iter().filter_map(|view| view.queue.as_ref()).chain(earlier.holds.iter().map(|hold| &hold.queue));
        let queues = self.read_queues(root, named.collect()).await?;
        // After the reads, so that no start that they show is later than this.
        let now = clock();

        let overrules_ledger = self.behind_since.is_some_and(|since| now - since >= LONGEST_LAG);
        let facts = Facts { limits, views, queues: &queues, session_timeout: root.timeout(), overrules_ledger, now };
        let Some(ledger) = take_stock(facts, &earlier) else {
            self.behind_since.get_or_insert(now);
            return Ok(None);
        };
        let demands = views.iter().filter_map(|view| Demand::new(view, queues.get(view.queue.as_ref()?)?, limits, now));
        let mut demands: Vec<_> = demands.collect();
        self.memory.complete(&mut demands, now);
        let shares = share_out(&demands, limits, now);
        let mut granter = Granter::new(facts, ledger, &demands);
        let granted = demands.iter().zip(&shares).map(|(demand, shares)| (demand, granter.grant(demand, shares)));
        let changes: Vec<_> = granted.filter(|(demand, allowance)| allowance != demand.allowance).collect();
        let mut ledger = granter.ledger;

        let path = ledger_path(namespace);
        let mut version = earlier.version;
        if ledger != earlier.value {
            if !try_commit(root, &[Op::set(path.clone(), &ledger, version)]).await? {
                return Ok(None);
            }
            version = version.wrapping_add(1);
        }
        self.behind_since = None;
        let mut allocation =
            Allocation { users: users(&demands), has_lowered: false, is_idle: ledger.holds.is_empty() };
        for (demand, allowance) in changes {
            let is_lowered = allowance.is_below(demand.allowance);
            let next_ledger = ledger.after_granting(&allowance);
            let control = Control { allowance: Some(allowance), ..demand.queue.control.value.clone() };
            let control_path = format!("{}/{}", demand.id.pool, demand.queue.tree.control());
            let ops = [
                Op::set(path.clone(), &next_ledger, version),
                Op::set(control_path, &control, demand.queue.control.version),
            ];
            // If the run's driver has just rewritten control, the next pass makes this change.
            if try_commit(root, &ops).await? {
                version = version.wrapping_add(1);
                ledger = next_ledger;
                allocation.has_lowered |= is_lowered;
            }
        }
        Ok(Some(allocation))
    }

    /// Leaves out a queue that is gone or damaged.
    async fn read_queues(
        &mut self,
        root: &impl Znodes,
        ids: BTreeSet<&QueueId>,
    ) -> Result<BTreeMap<QueueId, Snapshot>, Error> {
        self.workers.retain(|id, _| ids.contains(id));
        for id in ids {
            self.workers.entry(id.clone()).or_default();
        }
        let reads = self.workers.iter_mut().map(|(id, workers)| read_queue(root, id, workers));
        let queues = futures::future::try_join_all(reads).await?;
        Ok(queues.into_iter().flatten().collect())
    }
}

async fn read_queue(
    root: &impl Znodes,
    id: &QueueId,
    workers: &mut BTreeSet<WorkerId>,
) -> Result<Option<(QueueId, Snapshot)>, Error> {
    let Some(tree) = id.tree() else { return Ok(None) };
    match snapshot::read_queue(&Within { root, pool: &id.pool }, &tree, workers).await {
        Ok(queue) => Ok(Some((id.clone(), queue))),
        Err(Error::Damaged(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn ledger_path(namespace: &str) -> String {
    format!("{LEDGER_PREFIX}{namespace}")
}

/// Makes an empty one if there is none. `None` if another operator has just done so.
async fn read_ledger(root: &impl Znodes, namespace: &str) -> Result<Option<Versioned<Ledger>>, Error> {
    let path = ledger_path(namespace);
    let [answer] = read(root, [Query::Data(path.clone())]).await?;
    if answer != Answer::Missing {
        return answer.decode("the ledger of limits").map(Some);
    }
    let is_created = try_commit(root, &[Op::create(path, &Ledger::default(), Access::None)]).await?;
    Ok(is_created.then(Versioned::default))
}

fn users(demands: &[Demand]) -> BTreeMap<String, Vec<LimitUser>> {
    let mut users = BTreeMap::<String, Vec<LimitUser>>::new();
    for demand in demands.iter().filter(|demand| demand.running + demand.waiting > 0) {
        let user = LimitUser {
            name: demand.view.name.clone(),
            priority: demand.allowance.terms.priority,
            running: demand.running,
            waiting: demand.waiting,
        };
        for limit in demand.limits() {
            users.entry(limit.clone()).or_default().push(user.clone());
        }
    }
    users
}

/// One pool's znodes, reached through the znode that holds all pools.
pub struct Within<'a, Z> {
    pub root: &'a Z,
    pub pool: &'a str,
}

impl<Z> Within<'_, Z> {
    fn prefix(&self, path: &mut String) {
        if path.is_empty() {
            path.push_str(self.pool);
        } else if !path.starts_with('/') {
            *path = format!("{}/{path}", self.pool);
        }
    }
}

impl<Z: Znodes> Znodes for Within<'_, Z> {
    async fn read(&self, queries: &[Query]) -> Result<Vec<Answer>, Error> {
        let mut queries = queries.to_vec();
        for Query::Data(path) | Query::Children(path) in &mut queries {
            self.prefix(path);
        }
        self.root.read(&queries).await
    }

    async fn commit(&self, ops: &[Op]) -> Result<(), Error> {
        let mut ops = ops.to_vec();
        for Op::Check { path, .. } | Op::Create { path, .. } | Op::Set { path, .. } | Op::Delete { path, .. } in
            &mut ops
        {
            self.prefix(path);
        }
        self.root.commit(&ops).await
    }

    fn timeout(&self) -> Millis {
        self.root.timeout()
    }

    fn may_release_claims(&self) -> bool {
        self.root.may_release_claims()
    }
}
