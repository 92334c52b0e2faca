//! Several runs under one limit: the product's `Member`, `Driver` and `Allocator`, taking turns at each request.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use batchrun::api::{BatchLimit, Failure, FailureReason, Status};
use batchrun::clock::Millis;
use batchrun::driver::{Driver, Publisher, StatusUpdate};
use batchrun::limit::{Allocator, Limits, RunView, Within};
use batchrun::queue::AgentStatus;
use batchrun::queue::member::{Member, StepError};
use batchrun::queue::settle::{Outcome, Report};
use batchrun::queue::znodes::{Access, Answer, Error, Op, Query, Znodes};
use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::support::znodes::{Caller, ZnodeModel};
use crate::support::{Subject, edit, manifest, yaml};

/// 2027-01-04T07:59:00Z.
pub const BEGINNING: Millis = 1_799_049_540_000;
const TIMEOUT: Millis = 6000;
const TICK: Millis = 20;
const TURNS_IN_A_TICK: usize = 10;
const WORKERS_OF_A_RUN: usize = 2;
const OPERATOR: Caller = Caller { session: 0, is_operator: true };

pub struct Task {
    pub run: usize,
    worker: usize,
    report: Report,
    pub start: Millis,
    pub end: Millis,
}

pub struct World {
    pub now: Millis,
    pub rng: fastrand::Rng,
    /// One in so many replies is lost, and one in so many attempts fails. None is with 0.
    pub odds: u32,
    pub is_operator_up: bool,
    pub statuses: Vec<Status>,
    /// When each run first asked for a pod.
    pub first_pods: Vec<Option<Millis>>,
    /// Every attempt that has started.
    pub tasks: Vec<Task>,
    subjects: Vec<Subject>,
    pub limit: BatchLimit,
    znodes: ZnodeModel,
    sessions: usize,
    /// Rises with each change that workers watch for.
    news: u64,
    /// The sessions of dead workers, and when they expire.
    expiring: Vec<(usize, Millis)>,
    worker_sessions: Vec<usize>,
    leases: Vec<Millis>,
}

impl World {
    pub fn set_limit(&mut self, spec: &str) {
        self.limit.spec = serde_json::from_value(yaml(&format!("{{{spec}}}"))).unwrap();
        *self.limit.metadata.generation.get_or_insert(0) += 1;
    }

    /// With `everything`, the ledger and the other runs' queues go too.
    pub fn lose_queue(&mut self, run: usize, everything: bool) {
        let mut ops = Vec::new();
        let pools = if everything { self.children("") } else { vec![pool_name(run)] };
        pools.iter().for_each(|pool| self.delete_below(pool, &mut ops));
        self.znodes = self.znodes.commit(&ops, OPERATOR).unwrap_or(self.znodes.clone());
        self.limit.status.get_or_insert_default().observed_generation = 1;
    }

    fn children(&self, path: &str) -> Vec<String> {
        self.znodes.read(&Query::Children(path.into()), OPERATOR).names("").map_or_default(<[_]>::to_vec)
    }

    fn delete_below(&self, path: &str, ops: &mut Vec<Op>) {
        self.children(path).iter().for_each(|child| self.delete_below(&format!("{path}/{child}"), ops));
        ops.push(Op::delete(path.to_owned()));
    }

    fn is_unlucky(&mut self) -> bool {
        self.odds > 0 && self.rng.u32(..self.odds) == 0
    }

    fn stop_tasks(&mut self, worker: usize) {
        let now = self.now;
        for task in self.tasks.iter_mut().filter(|task| task.worker == worker && task.end > now) {
            task.end = now;
            task.report.outcome = Some(Outcome::Interrupted);
        }
    }
}

fn pool_name(run: usize) -> String {
    format!("pool{run}")
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap()
    }

    async fn until(&self, condition: impl Fn(&World) -> bool) {
        pause().await;
        std::future::poll_fn(|_| if condition(&self.lock()) { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}

async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending })
        .await;
}

struct Client(Shared, Caller);

impl Znodes for Client {
    async fn read(&self, queries: &[Query]) -> Result<Vec<Answer>, Error> {
        pause().await;
        let world = self.0.lock();
        Ok(queries.iter().map(|query| world.znodes.read(query, self.1)).collect())
    }

    async fn commit(&self, ops: &[Op]) -> Result<(), Error> {
        pause().await;
        let mut world = self.0.lock();
        let next = world.znodes.commit(ops, self.1);
        let is_applied = next.is_some();
        if let Some(next) = next {
            world.znodes = next;
            let is_watched = |op: &Op| matches!(op, Op::Set { path, .. } | Op::Create { path, .. } if path.ends_with("control") || path.ends_with("gate"));
            world.news += u64::from(ops.iter().any(is_watched));
        }
        match (world.is_unlucky(), is_applied) {
            (true, _) => Err(Error::Unknown("the reply was lost".into())),
            (_, true) => Ok(()),
            _ => Err(Error::Refused),
        }
    }

    fn timeout(&self) -> Millis {
        TIMEOUT
    }

    fn may_release_claims(&self) -> bool {
        true
    }
}

async fn worker(shared: Shared, me: usize) {
    let run = me / WORKERS_OF_A_RUN;
    let (mut member, session) = {
        let world = &mut *shared.lock();
        world.sessions += 1;
        world.worker_sessions[me] = world.sessions;
        let revision = world.subjects[run].placement.revision.clone();
        (Member::new(format!("pod-{}", world.sessions), revision, world.rng.fork()), world.sessions)
    };
    let client = Client(shared.clone(), Caller { session, is_operator: false });
    let pool = pool_name(run);
    let mut unreported = Vec::new();
    loop {
        let (now, news) = {
            let world = shared.lock();
            for index in unreported.extract_if(.., |index: &mut usize| world.tasks[*index].end <= world.now) {
                member.report(world.tasks[index].report.clone());
            }
            (world.now, world.news)
        };
        let stepped = member
            .step(&Within { root: &client, pool: &pool }, &AgentStatus { cpus: 1, ..AgentStatus::default() }, now)
            .await;
        let wake = {
            let world = &mut *shared.lock();
            match stepped {
                Ok(attempts) => {
                    world.leases[me] = member.lease_ends();
                    for attempt in attempts {
                        let end = world.now + world.rng.i64(900..1100);
                        let failure = Failure::new(FailureReason::ExitCode, String::new());
                        let outcome = if world.is_unlucky() {
                            Outcome::Failed { failure, fatal: false, output: String::new() }
                        } else {
                            Outcome::Completed(Default::default())
                        };
                        let report = Report {
                            shard: attempt.shard,
                            token: attempt.token,
                            at: end,
                            checkpoint: None,
                            outcome: Some(outcome),
                        };
                        unreported.push(world.tasks.len());
                        world.tasks.push(Task { run, worker: me, report, start: world.now, end });
                    }
                    member.next_step_at()
                }
                // Some of these waits are long enough to make a start late.
                Err(StepError::Unreachable(_)) => now + world.rng.i64(100..900),
                Err(_) => {
                    // A task takes a moment to stop, as after a lost queue.
                    let stopped = world.now + 500;
                    world.leases[me] = world.leases[me].min(stopped);
                    Millis::MIN
                }
            }
        };
        if wake == Millis::MIN {
            shared.until(|world| unreported.iter().all(|index| world.tasks[*index].end <= world.now)).await;
            for index in unreported.drain(..) {
                member.report(shared.lock().tasks[index].report.clone());
            }
            member.give_up_membership();
            shared.until(|world| world.now >= now + 100).await;
            continue;
        }
        shared
            .until(|world| {
                world.now >= wake
                    || world.news != news
                    || unreported.iter().any(|index| world.tasks[*index].end <= world.now)
            })
            .await;
        if shared.lock().news != news {
            member.note_change();
        }
    }
}

struct ApiServer {
    shared: Shared,
    run: usize,
    read: Status,
}

impl Publisher for ApiServer {
    async fn publish(&mut self, update: &StatusUpdate) -> anyhow::Result<()> {
        pause().await;
        let stored = &mut self.shared.lock().statuses[self.run];
        anyhow::ensure!(*stored == self.read, "conflict");
        *stored = update.status.clone();
        self.read = update.status.clone();
        Ok(())
    }
}

async fn operator(shared: Shared) {
    let client = Client(shared.clone(), OPERATOR);
    let subjects = shared.lock().subjects.clone();
    let mut drivers: Vec<_> = subjects.iter().map(|_| Driver::new(1000, shared.lock().rng.fork())).collect();
    let mut allocator = Allocator::default();
    loop {
        shared.until(|world| world.is_operator_up).await;
        // Read before the drivers' passes, so that they are as stale as a cache.
        let (limits, views) = {
            let world = shared.lock();
            let view = |(run, status)| RunView::new(&pool_name(run), &pool_name(run), &pool_name(run), status);
            (Limits::new([&world.limit]), world.statuses.iter().enumerate().map(view).collect::<Vec<_>>())
        };
        for (run, (driver, subject)) in drivers.iter_mut().zip(&subjects).enumerate() {
            let (status, now) = {
                let world = shared.lock();
                (world.statuses[run].clone(), world.now)
            };
            let mut api = ApiServer { shared: shared.clone(), run, read: status.clone() };
            let pool = Within { root: &client, pool: &pool_name(run) };
            let pass = driver.pass(Ok(&pool), &mut api, subject.input(), status, now).await;
            if pass.ok().and_then(|pass| pass.scale).is_some_and(|scale| scale.replicas > 0) {
                shared.lock().first_pods[run].get_or_insert(now);
            }
        }
        allocator.pass(&client, "bank", &limits, &views, || shared.lock().now).await.ok();
        let wake = shared.lock().now + 200;
        shared.until(|world| world.now >= wake).await;
    }
}

pub struct Simulation {
    pub world: Shared,
    /// The workers, and then two operators.
    actors: Vec<LocalBoxFuture<'static, ()>>,
    workers: usize,
}

impl Simulation {
    pub fn new(seed: u64, limit: &str, runs: &[&str]) -> Self {
        let subject = |spec: &&str| {
            let mut run = manifest(
                "limits: [db], retry: {maxAttempts: 100, backoff: 1s, maxBackoff: 1s}, workers: {slots: 4}",
                "",
            );
            edit(&mut run, spec);
            Subject::of(&run)
        };
        let workers = runs.len() * WORKERS_OF_A_RUN;
        let root = Op::Create { path: String::new(), data: Vec::new(), access: Access::Read };
        let mut world = World {
            now: BEGINNING,
            rng: fastrand::Rng::with_seed(seed),
            odds: 0,
            is_operator_up: true,
            statuses: vec![Status::default(); runs.len()],
            first_pods: vec![None; runs.len()],
            tasks: Vec::new(),
            subjects: runs.iter().map(subject).collect(),
            limit: BatchLimit::new("db", Default::default()),
            znodes: ZnodeModel::default().commit(&[root], OPERATOR).unwrap(),
            sessions: 0,
            news: 0,
            expiring: Vec::new(),
            worker_sessions: vec![0; workers],
            leases: vec![0; workers],
        };
        world.set_limit(limit);
        let world = Shared(Arc::new(Mutex::new(world)));
        let mut actors: Vec<_> = (0..workers).map(|me| worker(world.clone(), me).boxed_local()).collect();
        actors.extend([operator(world.clone()).boxed_local(), operator(world.clone()).boxed_local()]);
        Self { world, actors, workers }
    }

    pub fn run_for(&mut self, length: Millis) {
        for _ in 0..length / TICK {
            for _ in 0..TURNS_IN_A_TICK * self.actors.len() {
                let actor = self.world.lock().rng.usize(..self.actors.len());
                assert!(self.actors[actor].poll_unpin(&mut Context::from_waker(Waker::noop())).is_pending());
            }
            let world = &mut *self.world.lock();
            world.now += TICK;
            for worker in 0..self.workers {
                if world.leases[worker] <= world.now {
                    world.stop_tasks(worker);
                }
            }
            for (session, _) in world.expiring.extract_if(.., |(_, expiry)| *expiry <= world.now) {
                world.znodes = world.znodes.without_session(session);
            }
        }
    }

    /// Kills a worker or an operator, and starts another.
    pub fn crash_one(&mut self) {
        let actor = self.world.lock().rng.usize(..self.actors.len());
        if actor >= self.workers {
            return self.actors[actor] = operator(self.world.clone()).boxed_local();
        }
        let world = &mut *self.world.lock();
        world.stop_tasks(actor);
        world.expiring.push((world.worker_sessions[actor], world.now + TIMEOUT));
        self.actors[actor] = worker(self.world.clone(), actor).boxed_local();
    }
}
