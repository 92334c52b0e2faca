//! The operator: fires schedules, makes runs for Jobs, drives the queues of runs, and keeps Deployments of workers for them.

mod controllers;
mod intake;
mod jobs;
mod limits;
mod reconcile;
mod report;
mod runs;
mod schedules;
mod service;
mod shared;
mod sweep;
mod workers;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use kube::Client;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::clock::{Clock, SECOND};

use crate::network::for_families;
use crate::queue::connection::{AdminCredentials, Ensemble};
use controllers::Controllers;
use service::images::{ImageOptions, Images};
use service::leader::Leader;
use service::link::Link;
use service::metrics::Metrics;
use service::{health, startup};
pub use shared::AgentImage;
use shared::Shared;
pub use workers::objects::{self, WorkerTemplate};

#[derive(clap::Args)]
pub struct OperatorOptions {
    /// ZooKeeper's servers, as host:port,host:port with an optional /chroot. Workers use the same address.
    #[arg(long)]
    zookeeper: String,
    /// The servers behind that address, if it is a Service. Clients then connect to them directly.
    #[arg(long)]
    zookeeper_members: Option<String>,
    /// The znode under which this install keeps everything. It sweeps nothing outside it.
    #[arg(long, default_value = "/batchrun")]
    zookeeper_root: String,
    /// How long a dead worker's shards wait before others take them.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(i64).range(2..=600))]
    session_seconds: i64,
    /// The servers' Java heap, such as 512m or 2g. The items of all open queues may take a quarter of it.
    #[arg(long, default_value = "512m", value_parser = parse_heap)]
    zookeeper_heap: u64,
    /// A folder with any of digest, sasl, ca.crt, tls.crt and tls.key.
    #[arg(long)]
    zookeeper_credentials: Option<PathBuf>,
    #[command(flatten)]
    agent: AgentImage,
    #[command(flatten)]
    images: ImageOptions,
    /// Where workers reach the store. Without it, nothing is recorded.
    #[arg(long)]
    store_url: Option<String>,
    /// Watches only this namespace; may be repeated. All by default.
    #[arg(long = "watch-namespace")]
    namespaces: Vec<String>,
    /// Names this install's Lease and Secret, in the operator's own namespace.
    #[arg(long, default_value = "batchrun")]
    install_name: String,
    /// This replica's name.
    #[arg(long, env = "POD_NAME")]
    identity: String,
    /// Where /healthz, /readyz and /metrics are served.
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// The pod's addresses. If one is IPv6, listening on 0.0.0.0 takes both families.
    #[arg(long, env = "POD_IPS", value_delimiter = ',')]
    pod_addresses: Vec<IpAddr>,
    #[command(flatten)]
    intake: intake::IntakeOptions,
}

/// Bytes, from a size as Java's `-Xmx` takes it.
fn parse_heap(text: &str) -> Result<u64, String> {
    let sizes = [(['m', 'M'], 1 << 20), (['g', 'G'], 1 << 30)];
    let bytes =
        sizes.into_iter().find_map(|(unit, factor)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(factor));
    bytes.ok_or("write it like 512m or 2g".into())
}

pub async fn run(mut options: OperatorOptions, shutdown: CancellationToken) -> anyhow::Result<()> {
    options.listen = for_families(options.listen, &options.pod_addresses);
    options.intake.listen = for_families(options.intake.listen, &options.pod_addresses);
    let metrics = Metrics::default();
    let readiness = health::serve(options.listen, metrics.clone())
        .await
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    let Some(shared) = shutdown.run_until_cancelled(connect(&options, &readiness, metrics)).await.transpose()? else {
        return Ok(());
    };
    // `None` stands for all namespaces.
    let namespaces = match &options.namespaces[..] {
        [] => vec![None],
        named => named.iter().cloned().map(Some).collect(),
    };
    let serve = async {
        let serving = intake::serve(&options.intake, shared.clone(), &namespaces, shutdown.clone()).await?;
        readiness.send_modify(|state| *state = Ok(()));
        anyhow::Ok(serving.await??)
    };
    tokio::try_join!(serve, lead(&shared, &options.install_name, &namespaces, &shutdown)).map(drop)
}

async fn connect(
    options: &OperatorOptions,
    readiness: &health::Readiness,
    metrics: Metrics,
) -> anyhow::Result<Arc<Shared>> {
    let client = Client::try_default().await.context("cannot find a cluster")?;
    startup::await_current_crd(&client, readiness).await;
    let ensemble = Ensemble {
        address: options.zookeeper.clone(),
        members: options.zookeeper_members.clone(),
        root: options.zookeeper_root.clone(),
        session_timeout: options.session_seconds * SECOND,
        ..Ensemble::default()
    };
    let password = startup::password(&client, &options.install_name).await?;
    let store = options.store_url.as_ref().map(|url| service::store::Store::new(url, &password)).transpose()?;
    let mut zookeeper = AdminCredentials { ensemble, password, site_digest: None };
    if let Some(folder) = &options.zookeeper_credentials {
        zookeeper =
            zookeeper.with_site_credentials(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    }
    let link = Link::open(zookeeper.clone()).await;
    metrics.watch_link(link.clone());
    let clock = Clock::start();
    Ok(Arc::new(Shared {
        images: Images::new(&options.images, client.clone(), clock).context("cannot use images.ca")?,
        client,
        store,
        identity: options.identity.clone(),
        agent: options.agent.clone(),
        intake_url: options.intake.url.clone(),
        link,
        metrics,
        zookeeper,
        zookeeper_heap: options.zookeeper_heap,
        clock,
        sweep: Notify::new(),
        weights: Default::default(),
    }))
}

async fn lead(
    shared: &Arc<Shared>,
    lease: &str,
    namespaces: &[Option<String>],
    shutdown: &CancellationToken,
) -> anyhow::Result<()> {
    let mut leader = Leader::new(&shared.client, lease, &shared.identity);
    let Some(()) = shutdown.run_until_cancelled(leader.acquire()).await else { return Ok(()) };
    info!("leading");
    let start = |namespace: &Option<String>| controllers::start(shared.clone(), namespace.clone(), shutdown.clone());
    let (controllers, work): (Vec<_>, Vec<_>) = namespaces.iter().map(start).unzip();
    for Controllers { scope, .. } in controllers.iter().map(Arc::as_ref) {
        shared.metrics.watch_caches(scope);
    }
    tokio::select! {
        _ = futures::future::join_all(work) => {}
        () = sweep::keep_sweeping(shared, &controllers) => {}
        () = leader.keep_renewing() => anyhow::bail!("could not renew the Lease, so another replica may be leading"),
    }
    leader.release().await;
    Ok(())
}
