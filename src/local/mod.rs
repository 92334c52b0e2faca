//! A run on one machine: the same driver and queue, with processes for pods and memory for the API server.

mod limits;
mod shard;
mod store;
mod workers;
mod zookeeper;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail};
use futures::StreamExt;
use futures::stream::BoxStream;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use tokio_util::sync::CancellationToken;

use self::limits::LocalLimits;
use crate::api::BatchLimit;
use crate::api::{BatchRun, ConditionType, Phase, Stage, Status};
use crate::clock::{Clock, Millis, SECOND};
use crate::driver::{Driver, Pass, Publisher, StatusUpdate};
use crate::progress::ProgressDisplay;
use crate::queue::connection::{AdminCredentials, Ensemble};
use crate::queue::data::RESULTS_TOTAL;
use crate::queue::layout::Tree;
use crate::queue::znodes::Query;
use crate::queue::zookeeper::{Pool, Session};
use crate::queue::{admin, snapshot};
use crate::run::order::Longest;
use crate::run::scaling::Scale;
use crate::run::{Observed, Placement, RunInput, ValidRun, requests};
pub use shard::one_shard;
use store::LocalStore;
pub use store::NAMESPACE as STORE_NAMESPACE;
use workers::WorkerProcesses;
pub use zookeeper::PrivateZooKeeper;

/// A local run has nobody to mend things for it, so it gives up after being blocked for this long.
const LONGEST_BLOCK: Millis = 60 * SECOND;

/// Status is only written to memory, so it can be written often.
const WRITE_INTERVAL: Millis = 50;

/// Takes whole lines of what the workers print. It may block.
pub type OutputSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

pub struct LocalSetup {
    /// A server to use in place of a private one.
    pub zookeeper: Option<String>,
    /// The folder that keeps attempts, results and output.
    pub store: Option<PathBuf>,
    /// Those in the run's files.
    pub limits: Vec<BatchLimit>,
    /// The file with the items of `shards.uploaded`.
    pub list: Option<PathBuf>,
    pub progress: ProgressDisplay,
    pub worker_output: OutputSink,
}

/// Keeps status in memory and shows it on the terminal.
struct LocalPublisher {
    status: Status,
    progress: ProgressDisplay,
}

impl Publisher for LocalPublisher {
    async fn publish(&mut self, update: &StatusUpdate) -> anyhow::Result<()> {
        self.status = update.status.clone();
        // The summary at the end says the same as `Finished`, and more.
        for event in update.events.iter().filter(|event| !matches!(&*event.reason, "Finished" | "WorkerJoined")) {
            self.progress.say(&format!("{}: {}", event.reason, event.note));
        }
        self.progress.show(&update.status);
        Ok(())
    }
}

/// Leaves the last status in `run`, also after an error or an interrupt, so that the run can be resumed.
pub async fn run(run: &mut BatchRun, setup: LocalSetup, interrupt: CancellationToken) -> anyhow::Result<()> {
    // A resumed run keeps its UID, and so its record in the store.
    let earlier =
        run.uid().filter(|uid| setup.store.is_some() && run.status.is_some() && uuid::Uuid::parse_str(uid).is_ok());
    let uid = earlier.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    // Labels and annotations are dropped: what ties a run to a cluster, such as a hold, means nothing here.
    let metadata = ObjectMeta {
        name: run.metadata.name.clone(),
        namespace: run.namespace(),
        generation: run.metadata.generation,
        uid: Some(uid.clone()),
        ..ObjectMeta::default()
    };
    let mut resource = BatchRun { metadata, ..run.clone() };
    // A process here has no memory limit to raise.
    resource.spec.retry.on_out_of_memory = None;
    if resource.spec.depends_on.take().is_some() {
        setup.progress.say("spec.dependsOn needs the operator, so this waits for no other run.");
    }
    let limits = LocalLimits::new(&setup.limits, &mut resource.spec, &setup.progress)?;
    let valid = ValidRun::new(&resource)?;
    let placement = Placement::new(&resource, "");
    if valid.work.open_queue.is_some() {
        bail!("spec.shards.queue needs the operator, which takes the items; here, use items or discover");
    }
    if !valid.task.has_command() {
        bail!("spec.template.spec.containers[{}].command: no image runs here, so set it", valid.task.index);
    }
    let rests_on_store = run.status.as_ref().is_some_and(|status| {
        let awaits_results = status.totals.contains_key(RESULTS_TOTAL) && valid.hook(Stage::After).is_some();
        !status.is_final() && (status.stored_list.is_some() || awaits_results)
    });
    if rests_on_store && setup.store.is_none() {
        bail!(
            "its list or its results are in a store: give the same --store as before, or remove status to start again"
        );
    }
    if valid.policy.suspend || valid.policy.max_workers == 0 {
        bail!("nothing would run: remove spec.suspend, and set spec.workers.max above 0");
    }
    // It holds the credential, ZooKeeper's data and the tasks' files, so other users may not look inside.
    let folder = tempfile::Builder::new().prefix("batchrun-").permissions(Permissions::from_mode(0o700)).tempdir()?;
    let mut private = None;
    let address = match setup.zookeeper {
        Some(address) => address,
        None => {
            let server = PrivateZooKeeper::start(&folder.path().join("zookeeper")).await?;
            let address = server.address.clone();
            private = Some(server);
            address
        }
    };
    if setup.store.is_some() {
        run.metadata.uid = Some(uid);
    }
    let store = LocalStore::open(setup.store, &valid, folder.path())?;
    if let (Some(store), Some(list)) = (&store, valid.work.uploaded()) {
        let file =
            setup.list.context("spec.shards.uploaded is in the cluster's store; here, use batchrun run --local")?;
        store.upload(&file, list).await?;
    }
    let longest = match &store {
        Some(store) => Arc::new(store.longest(&valid).await?),
        None => Arc::default(),
    };
    let root = format!("/batchrun-local-{}", uuid::Uuid::new_v4());
    let ensemble = Ensemble { address, root, session_timeout: 30 * SECOND, ..Ensemble::default() };
    let operator = AdminCredentials { ensemble, password: uuid::Uuid::new_v4().to_string(), site_digest: None };
    let session = Session::for_operator(&operator).await.context("cannot use ZooKeeper")?;

    let mut status = run.status.clone().unwrap_or_default();
    // A resumed run needs a new queue, since the old one went with the process that printed this status.
    status.queue.tree = None;
    let progress = setup.progress;
    let workers = WorkerProcesses::new(
        &valid,
        &placement.revision,
        &operator.pool_access(&valid.uid),
        folder.path(),
        &progress,
        setup.worker_output,
    )?;
    let mut local = LocalRun {
        valid,
        placement,
        limits,
        longest,
        operator,
        session,
        workers,
        publisher: LocalPublisher { status, progress },
    };
    let outcome = local.drive(&interrupt).await;
    let valid = local.valid.clone();
    let status = run.status.insert(local.finish().await);
    if let Some(store) = store {
        store.record(&valid, status).await?;
    }
    if let Some(private) = private {
        private.stop().await;
    }
    outcome
}

struct LocalRun {
    valid: ValidRun,
    limits: Option<LocalLimits>,
    longest: Arc<Longest>,
    placement: Placement,
    operator: AdminCredentials,
    session: Session,
    workers: WorkerProcesses,
    publisher: LocalPublisher,
}

impl LocalRun {
    fn pool(&self) -> Pool {
        self.session.pool(&self.operator.pool_access(&self.valid.uid))
    }

    async fn drive(&mut self, interrupt: &CancellationToken) -> anyhow::Result<()> {
        let clock = Clock::start();
        let mut driver = Driver::new(WRITE_INTERVAL, fastrand::Rng::new());
        // The queue whose board is being watched, and that watch.
        let mut board: Option<(Tree, BoxStream<()>)> = None;
        loop {
            let is_interrupted = interrupt.is_cancelled();
            let observed = Observed {
                fleet: self.workers.observe(),
                longest: self.longest.clone(),
                is_interrupted,
                ..Observed::default()
            };
            let input = RunInput { run: &self.valid, placement: &self.placement, observed: &observed };
            let pool = self.pool();
            let status = self.publisher.status.clone();
            let pass = driver.pass(Ok(&pool), &mut self.publisher, input, status, clock.now()).await;
            let pass = match pass {
                Ok(pass) => pass,
                Err(error) => {
                    self.publisher.progress.say(&format!("{error:#}"));
                    Pass::default()
                }
            };

            let status = &self.publisher.status;
            let is_unanswered = requests::next(&self.valid, status).is_some();
            if status.is_finished() && !is_unanswered {
                return Ok(());
            }
            if pass.is_published {
                check_can_go_on(status, is_interrupted, clock.now())?;
            }
            let mut wake = pass.wake.unwrap_or(clock.now() + SECOND);
            if let Some(limits) = &mut self.limits {
                let root = self.session.all_pools(&self.operator.pool_access(""));
                wake = wake.min(limits.share_out(&root, &self.valid, status, clock).await);
            }
            if let Some(scale) = &pass.scale {
                self.workers.apply(&self.valid, scale)?;
            }
            if board.as_ref().map(|(tree, _)| tree) != pass.tree.as_ref() {
                board = pass.tree.map(|tree| (tree.clone(), pool.changes(&Query::Data(tree.board()))));
            }
            tokio::select! {
                () = clock.sleep_until(wake) => {}
                Some(()) = async { board.as_mut()?.1.next().await } => {}
                () = self.workers.changed() => {}
                () = interrupt.cancelled(), if !is_interrupted => {}
            }
            if !self.session.is_connected() {
                self.session = Session::for_operator(&self.operator).await.unwrap_or(self.session.clone());
            }
        }
    }

    /// Removes the queue, stops the workers, and returns the last status.
    async fn finish(mut self) -> Status {
        let pool = self.pool();
        if let Ok(trees) = snapshot::trees(&pool).await {
            admin::remove_pool(&pool, &trees).await.ok();
            LocalLimits::remove_ledger(&self.session.all_pools(&self.operator.pool_access(""))).await;
            self.session.remove_root().await.ok();
        }
        self.workers.apply(&self.valid, &Scale::default()).ok();
        self.workers.wait_for_all().await;
        self.publisher.progress.finish(&self.publisher.status);
        self.publisher.status.workers = Default::default();
        self.publisher.status
    }
}

/// Fails once an interrupt has taken effect, once it has paused, or once nothing runs and it stays blocked.
fn check_can_go_on(status: &Status, is_interrupted: bool, now: Millis) -> anyhow::Result<()> {
    let blocked = status.holds(ConditionType::Blocked);
    if is_interrupted && (status.phase == Phase::Suspended || blocked.is_some()) {
        bail!("interrupted");
    }
    if let Some(paused) = status.holds(ConditionType::Suspended) {
        bail!("paused: {}", paused.message);
    }
    if let Some(blocked) = blocked
        && status.shards.running == 0
    {
        let is_overdue = now > blocked.last_transition_time.0.as_millisecond() + LONGEST_BLOCK;
        if is_overdue || status.holds(ConditionType::Stalled).is_some() {
            bail!("{}", blocked.message);
        }
    }
    Ok(())
}
