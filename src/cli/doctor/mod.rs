//! `batchrun doctor`: tries each part of an install with the caller's rights, and names the mend for what fails.

mod trial;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::Serialize;

use super::invocation::Invocation;
use super::output::say;
use crate::api::names::{OPERATOR_IMAGE_ANNOTATION, OPERATOR_VERSION_ANNOTATION};
use crate::api::{Phase, Status};
use crate::client::Cluster;
use crate::client::endpoint::Endpoint;
use crate::clock::{self, Millis};
use crate::installed_crds;
use crate::view::inert;
use trial::Trial;

const OLDEST_KUBERNETES_MINOR: u32 = 30;
const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");
/// Long enough for a standby to take over from a dead leader.
const OPERATOR_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(
    after_help = "It creates two runs in the namespace, and deletes them.\n\nExample:\n  batchrun doctor -n payments"
)]
pub struct DoctorOptions {
    /// How long the trial run may take, as when a node must be added for it.
    #[arg(long, default_value = "2m", value_parser = clock::parse_duration)]
    timeout: Millis,
}

#[derive(Clone, Copy, Serialize, strum::Display)]
enum Check {
    Kubernetes,
    #[strum(to_string = "CRDs")]
    #[serde(rename = "CRDs")]
    Crds,
    Operator,
    ZooKeeper,
    Version,
    Put,
    Run,
}

#[derive(Serialize)]
struct Finding {
    check: Check,
    ok: bool,
    message: String,
}

struct Report {
    findings: Vec<Finding>,
    prints_as_it_goes: bool,
}

impl Report {
    /// Returns `None` for a failure, so that `?` skips the checks that rest on this one.
    fn note(&mut self, check: Check, outcome: anyhow::Result<String>) -> Option<()> {
        let ok = outcome.is_ok();
        let message = outcome.unwrap_or_else(|error| format!("{error:#}"));
        if self.prints_as_it_goes {
            let verdict = if ok { "ok" } else { "FAILED" };
            // The trial runs are deleted also if nobody reads on.
            say(format!("{verdict:<7}{check:<12}{}\n", inert(&message))).ok();
        }
        self.findings.push(Finding { check, ok, message });
        ok.then_some(())
    }

    /// Notes only a failure.
    fn require<T>(&mut self, check: Check, outcome: anyhow::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.note(check, Err(error))).ok()
    }
}

pub async fn run(invocation: &Invocation, options: DoctorOptions) -> anyhow::Result<ExitCode> {
    let mut report = Report { findings: Vec::new(), prints_as_it_goes: invocation.output.is_none() };
    let mut trial = Trial::new(&invocation.cluster);
    let interrupt = super::process::shutdown_signal()?;
    let checks = check_all(&invocation.cluster, &mut trial, clock::duration(options.timeout), &mut report);
    let has_ended = interrupt.run_until_cancelled(checks).await.is_some();
    trial.clean_up().await?;
    ensure!(has_ended, "interrupted");
    if let Some(format) = invocation.output {
        format.print(&report.findings)?;
    }
    let is_sound = report.findings.iter().all(|finding| finding.ok);
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn check_all(cluster: &Cluster, trial: &mut Trial, timeout: Duration, report: &mut Report) -> Option<()> {
    report.note(Check::Kubernetes, kubernetes(cluster).await)?;
    report.note(Check::Crds, crds(cluster).await)?;

    let queue = report.require(Check::Operator, trial.create_queue().await)?;
    report.note(Check::Operator, operator(trial, &queue, &cluster.namespace).await)?;
    let has_opened = |status: &Status| status.queue.url.is_some() && status.queue.accepted.is_some();
    let opened = report.require(Check::ZooKeeper, trial.wait(&queue, OPERATOR_TIMEOUT, has_opened).await)?;
    report.note(Check::ZooKeeper, Ok("the operator has made a queue in it".into()));

    let secret = cluster.ask(cluster.api::<Secret>().get(&format!("{queue}-producer"))).await;
    let secret = report.require(Check::Version, secret.context("cannot read the trial's Secret, as `put` would"))?;
    report.note(Check::Version, version(&secret));
    report.note(Check::Put, put(cluster, &opened, &secret).await);
    let image = secret.annotations().get(OPERATOR_IMAGE_ANNOTATION)?;
    report.note(Check::Run, one_shard(trial, image, timeout).await)
}

async fn kubernetes(cluster: &Cluster) -> anyhow::Result<String> {
    let version = cluster.ask(cluster.client.apiserver_version()).await?;
    // Providers write it as `33+`.
    let minor: u32 = version.minor.trim_end_matches('+').parse().context("cannot read the cluster's version")?;
    ensure!(
        minor >= OLDEST_KUBERNETES_MINOR,
        "{} is too old; upgrade to 1.{OLDEST_KUBERNETES_MINOR} or later",
        version.git_version
    );
    Ok(version.git_version)
}

async fn crds(cluster: &Cluster) -> anyhow::Result<String> {
    let checked = cluster.ask(async { Ok(installed_crds::check(&cluster.client).await) }).await?;
    checked.map_err(anyhow::Error::msg)?;
    Ok("they have every field of this version".into())
}

async fn operator(trial: &Trial, queue: &str, namespace: &str) -> anyhow::Result<String> {
    let answered = trial.wait(queue, OPERATOR_TIMEOUT, |status| status.observed_generation > 0).await;
    answered.map_err(|_| {
        anyhow!("none answers; see the logs of its pods, and that the chart's `namespaces` is empty or has {namespace}")
    })?;
    Ok(format!("it watches {namespace}"))
}

fn version(secret: &Secret) -> anyhow::Result<String> {
    let operator = secret.annotations().get(OPERATOR_VERSION_ANNOTATION).map_or("older", String::as_str);
    ensure!(
        operator == OWN_VERSION,
        "this program is {OWN_VERSION} and the operator is {operator}; upgrade the older one"
    );
    Ok(format!("the operator and this program are {OWN_VERSION}"))
}

async fn put(cluster: &Cluster, opened: &Status, secret: &Secret) -> anyhow::Result<String> {
    let endpoint = Endpoint::new(cluster, opened.queue.url.as_deref().unwrap_or_default(), secret)?;
    let items = ["trial".to_owned()];
    // A replica may not have heard of so new a queue yet.
    if endpoint.put(&items, "trial").await.is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
        endpoint.put(&items, "trial").await?;
    }
    Ok("an item went in through the API server".into())
}

async fn one_shard(trial: &mut Trial, image: &str, timeout: Duration) -> anyhow::Result<String> {
    let name = trial.create_run(image).await?;
    let status = trial.wait(&name, timeout, |status| status.phase == Phase::Succeeded).await?;
    Ok(format!("a pod completed a shard in {}", status.duration.unwrap_or_default()))
}
