//! Reading the store, as the command line and the dashboard do.

use super::Cluster;
use super::endpoint::ServiceUrl;
use crate::api::BatchRun;
use crate::api::check::is_dns_name;
use crate::api::names::token_in;
use crate::clock::{self, Millis, SECOND};
use crate::local::STORE_NAMESPACE;
use crate::run::ValidRun;
use crate::shards::Split;
use crate::shards::{IdSet, ShardId};
use crate::store::access::{Place, READER_SECRET};
use crate::store::key::{Kind, Selection};
use crate::store::link::{Link, Seen};
use crate::store::list::ListReader;
use crate::store::records::{AttemptRecord, Group, RunRecord, Source};
use crate::store::rows::ResultRow;
use crate::store::rows::{self, Attempts};
use crate::text::count;
use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// Agents send their records about a second after the queue has had them, so a fresh gap is given so long to close.
pub const SETTLING: Millis = 5 * SECOND;
pub const POLL: Duration = Duration::from_millis(250);
/// The store's clock may be so far behind the API server's.
const CLOCK_SLACK: Millis = 600 * SECOND;

/// What is stored of one run or schedule.
pub struct Shelf {
    pub link: Link,
    pub namespace: String,
    pub name: String,
    pub cluster: Option<Cluster>,
}

impl Shelf {
    pub fn in_directory(directory: &Path, name: &str) -> anyhow::Result<Self> {
        Self::new(Link::to(&Place::Directory(directory.into()), None)?, STORE_NAMESPACE, name, None)
    }

    pub async fn require(cluster: &Cluster, name: &str) -> anyhow::Result<Self> {
        let why = "no run has started there, or the chart's store.enabled is false";
        let shelf = Self::in_cluster(cluster, name).await?;
        shelf.with_context(|| format!("nothing is stored for the namespace {}: {why}", cluster.namespace))
    }

    /// `None` if the namespace has no key to a store.
    pub async fn in_cluster(cluster: &Cluster, name: &str) -> anyhow::Result<Option<Self>> {
        let Some(secret) = cluster.ask(cluster.api::<Secret>().get_opt(READER_SECRET)).await? else { return Ok(None) };
        let url = secret.data.as_ref().and_then(|data| str::from_utf8(&data.get("url")?.0).ok()?.parse().ok());
        let service = url.as_ref().and_then(ServiceUrl::parse);
        let (service, token) = service
            .zip(token_in(&secret))
            .with_context(|| format!("the Secret {READER_SECRET} is damaged; delete it, and start any run"))?;
        let link = Link::through_api_server(
            cluster.without_retries()?.client,
            service.path.trim_end_matches('/').into(),
            token,
        );
        Self::new(link, &cluster.namespace, name, Some(cluster.clone())).map(Some)
    }

    fn new(link: Link, namespace: &str, name: &str, cluster: Option<Cluster>) -> anyhow::Result<Self> {
        let name = name.rsplit('/').next().unwrap_or_default();
        ensure!(is_dns_name(name), "that is not a name; those have lower-case letters, digits, - and .");
        Ok(Self { link, namespace: namespace.into(), name: name.into(), cluster })
    }

    /// Fails if the store cannot be asked.
    pub async fn check(&self) -> anyhow::Result<()> {
        self.read(Kind::Runs, None, Millis::MAX, &mut Seen::default(), |_: RunRecord| {}).await
    }

    pub async fn read<T: DeserializeOwned>(
        &self,
        kind: Kind,
        shard: Option<ShardId>,
        since: Millis,
        seen: &mut Seen,
        take: impl FnMut(T),
    ) -> anyhow::Result<()> {
        let selection = Selection { kind, name: self.name.clone(), shard, since: since - CLOCK_SLACK };
        self.link.read(&self.namespace, &selection, seen, take).await?;
        if seen.unreadable > 0 {
            eprintln!("{} of the store cannot be read.", count(std::mem::take(&mut seen.unreadable), "segment"));
        }
        Ok(())
    }

    /// The run in the cluster, as its status is now.
    pub async fn live_run(&self) -> anyhow::Result<Option<RunRecord>> {
        let Some(cluster) = &self.cluster else { return Ok(None) };
        let Some(run) = cluster.ask(cluster.api::<BatchRun>().get_opt(&self.name)).await? else { return Ok(None) };
        let (valid, _) = ValidRun::despite_bad_edit(&run)?;
        let status = run.status.clone().unwrap_or_default();
        let created = run.creation_timestamp().map_or(0, |time| time.0.as_millisecond());
        let changed = status.completion_time.as_ref().map_or(clock::wall(), |time| time.0.as_millisecond());
        let is_finished = crate::view::run::is_over(&run);
        Ok(Some(RunRecord { is_finished, ..RunRecord::new(&valid, created, &status, changed) }))
    }

    /// The latest record of each run that has had the name, or that belongs to the schedule of that name. Oldest first.
    pub async fn recorded_runs(&self) -> anyhow::Result<Vec<RunRecord>> {
        let mut latest = BTreeMap::<String, RunRecord>::new();
        let take = |run: RunRecord| {
            if self.covers(&run.run) && latest.get(&run.uid).is_none_or(|known| known.recorded < run.recorded) {
                latest.insert(run.uid.clone(), run);
            }
        };
        self.read(Kind::Runs, None, 0, &mut Seen::default(), take).await?;
        let mut runs: Vec<_> = latest.into_values().collect();
        runs.sort_by_key(|run| (run.created, run.recorded));
        Ok(runs)
    }

    /// A folder of warm workers also holds the schedule's other runs.
    pub fn covers(&self, run: &str) -> bool {
        crate::store::key::may_belong_to(run, &self.name)
    }

    /// The run in the cluster, or else the latest that had the name.
    pub async fn run(&self) -> anyhow::Result<RunRecord> {
        if let Some(run) = self.live_run().await? {
            return Ok(run);
        }
        let recorded = self.recorded_runs().await?.into_iter().rfind(|run| run.run == self.name);
        recorded.with_context(|| format!("no run named {} is here, and none has ended here", self.name))
    }

    /// Hands `take` a row for each of `shards`, in order.
    pub async fn results(
        &self,
        run: &RunRecord,
        shards: &IdSet,
        mut take: impl FnMut(&ResultRow) -> anyhow::Result<()>,
    ) -> anyhow::Result<Gaps> {
        let (mut attempts, gaps) = self.attempts_of(run, None).await?;
        let attempts = rows::by_shard(run, attempts.sorted());
        let mut list = ListReader::default();
        for shard in shards.iter() {
            let mut row = rows::result_row(run, shard, attempts.get(&shard).copied().unwrap_or_default());
            // A batch is in no attempt's record, and a shard may have had no attempt.
            if let (None, Some(Split::Stored(stored))) = (&row.item, &run.split) {
                row.item = Some(list.item(&self.link, &self.namespace, &run.run, stored, shard).await?);
            }
            take(&row)?;
        }
        Ok(gaps)
    }

    pub async fn attempts_of(&self, run: &RunRecord, shard: Option<ShardId>) -> anyhow::Result<(Attempts, Gaps)> {
        self.attempts(std::slice::from_ref(run), run.created, shard, |source| run.owns(source)).await
    }

    /// The attempts whose source is wanted, and the shards of `runs` whose record is missing.
    pub async fn attempts(
        &self,
        runs: &[RunRecord],
        since: Millis,
        shard: Option<ShardId>,
        is_wanted: impl Fn(&Source) -> bool,
    ) -> anyhow::Result<(Attempts, Gaps)> {
        let mut attempts = Attempts::default();
        let mut seen = Seen::default();
        let asked = clock::wall();
        loop {
            let take = |group: Group<AttemptRecord>| {
                if is_wanted(&group.source) {
                    attempts.add(group, shard);
                }
            };
            self.read(Kind::Attempts, shard, since, &mut seen, take).await?;
            let mut gaps = Vec::new();
            let mut settled_by = 0;
            let sorted = attempts.sorted();
            for run in runs {
                let first = sorted.partition_point(|attempt| attempt.source.run < run.run);
                let length = sorted[first..].partition_point(|attempt| attempt.source.run == run.run);
                let mut missing = rows::gaps(run, &rows::by_shard(run, &sorted[first..first + length]));
                if let Some(shard) = shard {
                    missing = missing.intersection(&(shard..shard + 1).into());
                }
                if !missing.is_empty() {
                    settled_by = settled_by.max(run.recorded.min(asked) + SETTLING);
                    gaps.push((run.run.clone(), missing));
                }
            }
            if self.cluster.is_none() || clock::wall() >= settled_by {
                return Ok((attempts, Gaps(gaps)));
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

/// By run, the shards that have ended and have no record of it.
pub struct Gaps(pub Vec<(String, IdSet)>);
