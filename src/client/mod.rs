//! The cluster, with the caller's own rights, for the command line and the dashboard. Each error is one line.

mod connection;
pub mod endpoint;
pub mod shelf;
mod trigger;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::manifest::Resource;
use crate::api::names::{self, OutputKey, SCHEDULE_LABEL};
use crate::api::{BatchRun, BatchSchedule, Kind};
use crate::clock;
use crate::run::SpecError;
use crate::schedule::backfill_has_work;
use crate::schedule::{Surroundings, ValidSchedule};
use crate::text::one_line;
use crate::view::edit::through_schedule;
use crate::view::edit::{Change, Edit, Related, change};
use connection::Connection;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How often an edit is tried when someone else writes the resource in between.
const EDIT_TRIES: usize = 10;
pub const FIELD_MANAGER: &str = "batchrun";

#[derive(Clone, clap::Args)]
#[group(id = "cluster")]
#[command(next_help_heading = "Cluster")]
pub struct ClusterOptions {
    /// The context's own by default.
    #[arg(long, short, global = true)]
    pub namespace: Option<String>,
    /// A context of the kubeconfig.
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// $KUBECONFIG or ~/.kube/config by default.
    #[arg(long, global = true)]
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    connection: Arc<Connection>,
}

/// Refuses what is not a Kubernetes name, because it would go into a URL's path.
fn checked(name: &str) -> anyhow::Result<&str> {
    if !crate::api::check::is_dns_name(name) {
        bail!("{:?} is not a name; those have lower-case letters, digits, - and .", one_line(name, 80));
    }
    Ok(name)
}

/// Takes the kind off a name such as `bs/archive` or `batchschedule.batchrun.dev/archive`.
fn split_kind(text: &str) -> (Option<Kind>, &str) {
    let Some((prefix, name)) = text.split_once('/') else { return (None, text) };
    match prefix.split('.').next() {
        Some("br" | "batchrun" | "batchruns") => (Some(Kind::Run), name),
        Some("bs" | "batchschedule" | "batchschedules") => (Some(Kind::Schedule), name),
        _ => (None, text),
    }
}

impl Cluster {
    pub async fn connect(options: &ClusterOptions) -> anyhow::Result<Self> {
        let connection = Connection::new(options).await?;
        let namespace = checked(options.namespace.as_ref().unwrap_or(connection.default_namespace()))?.into();
        Ok(Self { client: connection.client(true)?, namespace, connection: connection.into() })
    }

    /// A client that sends each request once, and so hides no answer.
    pub fn without_retries(&self) -> anyhow::Result<Self> {
        Ok(Self { client: self.connection.client(false)?, ..self.clone() })
    }

    pub fn within(&self, namespace: &str) -> anyhow::Result<Self> {
        Ok(Self { namespace: checked(namespace)?.into(), ..self.clone() })
    }

    pub fn api<K: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Gives a request a time limit, and its failure one line.
    pub async fn ask<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
            Ok(answer) => answer.map_err(|error| self.explain(error)),
            Err(_) => Err(self.unreachable("no answer")),
        }
    }

    /// A request's failure as one line for the user.
    pub fn explain(&self, error: kube::Error) -> anyhow::Error {
        match error {
            kube::Error::Api(status) => {
                // A 404 that names no object is about the kind itself.
                let names_an_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
                match status.code {
                    401 => anyhow!("the cluster does not accept your credentials; log in again"),
                    404 if !names_an_object => anyhow!("batchrun is not installed in this cluster"),
                    _ => anyhow!("{}", one_line(&status.message, 1000)),
                }
            }
            kube::Error::Service(error) if error.is::<kube::client::AuthError>() => {
                anyhow!("cannot renew your credentials; log in again")
            }
            kube::Error::SerdeError(error) => {
                anyhow!("cannot read what the cluster sent: {}", one_line(&error.to_string(), 300))
            }
            other => self.unreachable(&one_line(&anyhow::Error::from(other).root_cause().to_string(), 300)),
        }
    }

    fn unreachable(&self, why: &str) -> anyhow::Error {
        anyhow!("cannot reach the cluster at {}: {why}", self.connection.route())
    }

    /// `NAME`, which is a run if there is one, or `br/NAME` or `bs/NAME`.
    pub async fn find(&self, name: &str) -> anyhow::Result<Resource> {
        let (kind, name) = split_kind(name);
        if kind != Some(Kind::Schedule)
            && let Some(run) = self.ask(self.api::<BatchRun>().get_opt(checked(name)?)).await?
        {
            return Ok(Resource::Run(Box::new(run)));
        }
        if kind != Some(Kind::Run)
            && let Some(schedule) = self.ask(self.api::<BatchSchedule>().get_opt(checked(name)?)).await?
        {
            return Ok(Resource::Schedule(Box::new(schedule)));
        }
        let kind = kind.map_or("run or schedule", Kind::name);
        let hint = self.similar_run(name).await?.map_or_default(|known| format!("; did you mean {known}?"));
        bail!("no {kind} named {name} in the namespace {}{hint}", self.namespace)
    }

    /// The run whose name is nearest to `name`, if they differ by at most two characters.
    async fn similar_run(&self, name: &str) -> anyhow::Result<Option<String>> {
        let runs = self.ask(self.api::<BatchRun>().list_metadata(&ListParams::default().limit(500))).await?;
        let distance = |known: &String| strsim::levenshtein(known, name);
        let nearest = runs.iter().map(|run| run.name_any()).min_by_key(distance);
        Ok(nearest.filter(|known| distance(known) <= 2))
    }

    /// None for someone whose role covers only runs and schedules.
    pub async fn limits(&self) -> anyhow::Result<Vec<crate::api::BatchLimit>> {
        let list = async {
            match self.api().list(&ListParams::default()).await {
                Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(Vec::new()),
                listed => listed.map(|list| list.items),
            }
        };
        self.ask(list).await
    }

    pub async fn schedule(&self, name: &str) -> anyhow::Result<BatchSchedule> {
        match self.find(&format!("bs/{name}")).await? {
            Resource::Schedule(schedule) => Ok(*schedule),
            Resource::Run(_) => bail!("{name} is not a schedule"),
        }
    }

    pub async fn run(&self, name: &str) -> anyhow::Result<BatchRun> {
        match self.find(name).await? {
            Resource::Run(run) => Ok(*run),
            Resource::Schedule(_) => bail!("{name} is a schedule; name one of its runs, which its status lists"),
        }
    }

    pub async fn runs_of(&self, schedule: &BatchSchedule) -> anyhow::Result<Vec<BatchRun>> {
        let own = ListParams::default().labels(&format!("{SCHEDULE_LABEL}={}", schedule.name_any()));
        Ok(self.ask(self.api::<BatchRun>().list(&own)).await?.items)
    }

    /// Validates a schedule together with its calendar. The outer error is the cluster's, and the inner one the spec's.
    pub async fn checked_schedule(&self, resource: &BatchSchedule) -> anyhow::Result<Result<ValidSchedule, SpecError>> {
        let calendar = match resource.spec.calendar.as_ref().and_then(|calendar| calendar.config_map_ref.as_ref()) {
            Some(map) => self.ask(self.api::<ConfigMap>().get_opt(checked(&map.name)?)).await?,
            None => None,
        };
        let surroundings = Surroundings { calendar: calendar.as_ref(), ..Surroundings::default() };
        Ok(ValidSchedule::new(resource, &surroundings, clock::wall()))
    }

    /// The last output of failed shards and hooks.
    pub async fn kept_output(&self, run: &BatchRun) -> anyhow::Result<BTreeMap<OutputKey, String>> {
        let name = format!("{}-output", names::child_name(&kube::Resource::object_ref(run, &())));
        let secret = self.ask(self.api::<Secret>().get_opt(&name)).await?;
        let data = secret.and_then(|secret| secret.data).unwrap_or_default();
        let status = run.status.clone().unwrap_or_default();
        let is_failed = |key: &OutputKey| match key {
            OutputKey::Shard(shard) => status.failed_shards.contains(*shard),
            OutputKey::Hook(hook) => status.failures.iter().any(|failure| failure.hook.as_ref() == Some(hook)),
        };
        let mut outputs = BTreeMap::new();
        for (key, bytes) in data {
            if let Some(key) = OutputKey::parse(&key).filter(is_failed) {
                outputs.insert(key, String::from_utf8_lossy(&bytes.0).into());
            }
        }
        Ok(outputs)
    }

    /// Makes an edit, and returns the resource as it then is.
    ///
    /// Our field manager comes to own only the entry that is added, so a sync from Git leaves that entry alone.
    pub async fn edit(&self, name: &str, edit: &Edit, is_dry_run: bool) -> anyhow::Result<(Resource, Change)> {
        for _ in 0..EDIT_TRIES {
            let named = self.find(name).await?;
            let (target, mut change) = self.plan_edit(&named, edit).await?;
            if is_dry_run {
                return Ok((named, change));
            }
            if let Some(user) = self.user_name().await? {
                change.sign(&user);
            }
            let Some(fields) = &change.patch else { return Ok((named, change)) };
            let written = match &target {
                Resource::Run(run) => self.patch_spec(&**run, fields).await?.map(Resource::Run),
                Resource::Schedule(schedule) => self.patch_spec(&**schedule, fields).await?.map(Resource::Schedule),
            };
            if let Some(written) = written {
                return Ok((if written.kind() == named.kind() { written } else { named }, change));
            }
        }
        bail!("{name} keeps changing; try again")
    }

    /// What to change for an edit of `named`. That is its schedule, if the edit is a rerun.
    async fn plan_edit(&self, named: &Resource, edit: &Edit) -> anyhow::Result<(Resource, Change)> {
        let now = clock::wall();
        let mut related = Related::default();
        match (named, edit) {
            (Resource::Schedule(schedule), Edit::Rerun(_)) => related.runs = self.runs_of(schedule).await?,
            (Resource::Schedule(_), Edit::Redo(_)) => {
                related.schedules = self.ask(self.api().list(&ListParams::default())).await?.items
            }
            _ => {}
        }
        let direct = change(edit, named, &related, now).map_err(anyhow::Error::msg);
        if let Some((schedule, edit)) = through_schedule(edit, named) {
            let schedule = Resource::Schedule(Box::new(self.schedule(&schedule).await?));
            let change = change(&edit, &schedule, &related, now).map_err(anyhow::Error::msg)?;
            // The run tells whether a new entry would do anything.
            if change.patch.is_none() || direct?.patch.is_some() {
                return Ok((schedule, change));
            }
            bail!("{} has had a rerun with that id; choose a new id", named.name());
        }
        let direct = direct?;
        if direct.patch.is_none() {
            return Ok((named.clone(), direct));
        }
        if let (Edit::Backfill(entry), Resource::Schedule(resource)) = (edit, named)
            && let (Ok(schedule), Some(status)) = (self.checked_schedule(resource).await?, &resource.status)
            && !backfill_has_work(&schedule, status, entry, now)
        {
            bail!(
                "{} has no firing from {} until {} that is left to run; to repeat a date that has succeeded, use batchrun redo",
                schedule.name,
                entry.from,
                entry.until
            );
        }
        Ok((named.clone(), direct))
    }

    /// The caller, as the API server knows them.
    pub async fn user_name(&self) -> anyhow::Result<Option<String>> {
        let reviews = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = self.ask(reviews.create(&PostParams::default(), &SelfSubjectReview::default())).await?;
        Ok(review.status.and_then(|status| status.user_info?.username))
    }

    /// Sets or removes one annotation of a run.
    pub async fn annotate(&self, run: &str, key: &str, value: Option<&str>) -> anyhow::Result<BatchRun> {
        self.merge(run, json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Applies a merge patch to a run, whatever its state.
    pub async fn merge(&self, run: &str, patch: Value) -> anyhow::Result<BatchRun> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.ask(self.api::<BatchRun>().patch(checked(run)?, &params, &Patch::Merge(patch))).await
    }

    /// Returns `None` if the object has changed since it was read.
    async fn patch_spec<K>(&self, object: &K, fields: &Value) -> anyhow::Result<Option<Box<K>>>
    where
        K: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version()}, "spec": fields}));
        let write = async {
            match self.api::<K>().patch(&object.name_any(), &params, &patch).await {
                Ok(written) => Ok(Some(Box::new(written))),
                Err(kube::Error::Api(status)) if status.is_conflict() => Ok(None),
                Err(error) => Err(error),
            }
        };
        self.ask(write).await
    }
}
