//! The dashboard: pages made on the server, with the caller's own rights, for one browser on this machine.

mod actions;
mod caches;
mod frame;
mod guard;
mod limit;
mod night;
mod overview;
mod run;
mod schedule;
mod shard;
mod site;
mod stored;
mod timing;
mod trigger;

use std::io::Write;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Context;
use axum::http::header;
use axum::routing::get;
use axum::{Router, middleware};
use kube::api::ListParams;

use crate::api::{BatchRun, BatchSchedule};
use crate::cache::api;
use crate::client::Cluster;
use site::Site;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  batchrun ui --all-namespaces")]
pub struct UiOptions {
    /// A free one by default.
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Shows the runs and schedules of every namespace.
    #[arg(long, short = 'A')]
    all_namespaces: bool,
}

pub async fn serve(cluster: Cluster, options: UiOptions) -> anyhow::Result<()> {
    let client = &cluster.client;
    let namespace = (!options.all_namespaces).then_some(&*cluster.namespace);
    // A list reports missing rights or CRDs at once, where a watch would retry for ever.
    let one = ListParams::default().limit(1);
    cluster.ask(api::<BatchRun>(client, namespace).list_metadata(&one)).await?;
    cluster.ask(api::<BatchSchedule>(client, namespace).list_metadata(&one)).await?;
    let caches = caches::follow(cluster.clone(), namespace.map(String::from)).await?;

    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {}", options.port))?;
    let port = listener.local_addr()?.port();
    let base = format!("/{}/", uuid::Uuid::new_v4().simple());
    let site = Arc::new(Site { cluster, all_namespaces: options.all_namespaces, caches, port, base });
    writeln!(std::io::stdout(), "http://127.0.0.1:{port}{}", site.base)?;
    eprintln!("Open that address. Whoever has it can act with your rights until you press Ctrl-C.");
    Ok(axum::serve(listener, routes(site)).await?)
}

fn routes(site: Arc<Site>) -> Router {
    let asset = |kind: &'static str, text: &'static str| {
        get(move || std::future::ready(([(header::CONTENT_TYPE, kind)], text)))
    };
    let pages = Router::new()
        .route("/", get(overview::page))
        .route("/br/{namespace}/{name}", get(run::page))
        .route("/bs/{namespace}/{name}", get(schedule::page))
        .route("/br/{namespace}/{name}/shard/{shard}", get(shard::page))
        .route("/br/{namespace}/{name}/find", get(shard::find))
        .route("/br/{namespace}/{name}/failed.csv", get(shard::failed_inputs))
        .route("/br/{namespace}/{name}/time", get(timing::page))
        .route("/bs/{namespace}/{name}/trigger", get(trigger::form).post(trigger::apply))
        .route("/bs/{namespace}/{name}/stored", get(stored::list))
        .route("/bl/{namespace}/{name}", get(limit::page))
        .route("/night/{namespace}/{date}", get(night::page))
        .route("/{kind}/{namespace}/{name}/edit", get(actions::preview).post(actions::apply))
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .route("/live.js", asset("text/javascript", include_str!("live.js")));
    let guard = middleware::from_fn_with_state(site.clone(), guard::guard);
    Router::new().nest(&site.base, pages).layer(guard).with_state(site)
}
