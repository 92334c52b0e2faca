//! `batchrun put`. It reaches the operator's endpoint through the API server's proxy.

use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::invocation::Invocation;
use super::items::lines;
use super::output::say;
use crate::client::Cluster;
use crate::client::endpoint::{Endpoint, PutError};
use crate::clock::{self, Millis};
use crate::queue::items::MAX_ITEM_BYTES;
use crate::queue::put::{MAX_BYTES, MAX_ITEMS};
use crate::shards::IdSet;
use crate::text::count;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  batchrun put thumbnails a.jpg b.jpg\n  find uploads -type f | batchrun put thumbnails"
)]
pub struct PutOptions {
    run: String,
    /// With none, each line of standard input that is not blank is one.
    items: Vec<String>,
    /// How long to keep trying. By default a minute if the queue is out of reach, and for ever while it has no room.
    #[arg(long, value_parser = clock::parse_duration)]
    timeout: Option<Millis>,
}

/// How long a queue may be out of reach, unless `--timeout` says otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// An outage is mentioned once it has lasted this long.
const QUIET_RETRIES: Duration = Duration::from_secs(5);

struct Queue {
    endpoint: Endpoint,
    /// The most items in one request. More than the backlog holds would never be accepted.
    most_items: usize,
}

pub async fn run(invocation: &Invocation, options: PutOptions) -> anyhow::Result<()> {
    let cluster = &invocation.cluster;
    let timeout = options.timeout.map(clock::duration);
    if let Some(index) = options.items.iter().position(|item| item.len() > MAX_ITEM_BYTES) {
        bail!("item {} is over 16 KiB; store it elsewhere and put a reference", index + 1);
    }
    let queue = find_queue(cluster, &options.run, timeout.unwrap_or(DEFAULT_TIMEOUT)).await?;
    let input = read_items(options.items);
    let mut accepted = IdSet::default();
    let outcome = put_all(&queue, input, timeout, &mut accepted).await;
    let summary = format!("{} accepted", count(accepted.len(), "item"));
    outcome.map_err(|error| anyhow!("{error:#} (after the first {summary})"))?;
    match invocation.output {
        Some(format) => format.print(&json!({"shards": accepted})),
        None if accepted.is_empty() => say(format!("{summary}.\n")),
        None => say(format!("{summary}, with the shard IDs {}.\n", accepted.abridged())),
    }
}

/// The arguments, or with none the lines of standard input. A thread reads them, so that a slow pipe blocks no request.
fn read_items(arguments: Vec<String>) -> mpsc::Receiver<anyhow::Result<String>> {
    let (sender, receiver) = mpsc::channel(MAX_ITEMS);
    std::thread::spawn(move || {
        let items: Box<dyn Iterator<Item = _>> = if arguments.is_empty() {
            Box::new(lines(std::io::stdin().lock()))
        } else {
            Box::new(arguments.into_iter().map(Ok))
        };
        for item in items {
            if sender.blocking_send(item).is_err() {
                break;
            }
        }
    });
    receiver
}

/// Sends the items in order, as they come. After an error, `accepted` has the IDs of those that went before it.
async fn put_all(
    queue: &Queue,
    mut input: mpsc::Receiver<anyhow::Result<String>>,
    timeout: Option<Duration>,
    accepted: &mut IdSet,
) -> anyhow::Result<()> {
    let mut waiting = Vec::new();
    loop {
        if waiting.is_empty() {
            let received = input.recv_many(&mut waiting, queue.most_items).await;
            if received == 0 {
                return Ok(());
            }
        }
        // At least one is taken, so that an unreadable line is reported when its turn comes.
        let count = count_fitting(&waiting).max(1);
        let items = waiting.drain(..count).collect::<anyhow::Result<Vec<_>>>()?;
        let shards = post(&queue.endpoint, &items, timeout).await?;
        accepted.add(&shards);
    }
}

/// How many of the first items fit in one request. It stops before one that could not be read.
fn count_fitting(items: &[anyhow::Result<String>]) -> usize {
    let mut bytes = 0;
    for (index, item) in items.iter().enumerate() {
        let Ok(item) = item else { return index };
        bytes += json!(item).to_string().len();
        if bytes > MAX_BYTES {
            return index;
        }
    }
    items.len()
}

/// Finds where the queue takes items. If the run has only just been applied, this waits for it to open.
async fn find_queue(cluster: &Cluster, name: &str, timeout: Duration) -> anyhow::Result<Queue> {
    let deadline = Instant::now() + timeout;
    loop {
        let run = cluster.run(name).await?;
        let queue = run.spec.shards.queue.as_ref().with_context(|| format!("{name} is not an open queue"))?;
        anyhow::ensure!(!run.spec.closed, "{name} is closed");
        if let Some(url) = run.status.as_ref().and_then(|status| status.queue.url.as_ref()) {
            let secret = cluster.ask(cluster.api::<Secret>().get(&queue.secret_name(&run.name_any()))).await?;
            return Ok(Queue {
                endpoint: Endpoint::new(cluster, url, &secret)?,
                most_items: MAX_ITEMS.min(queue.max_backlog.max(1) as usize),
            });
        }
        anyhow::ensure!(Instant::now() < deadline, "{name} has not opened; see its status");
        sleep(Duration::from_millis(200)).await;
    }
}

/// Sends one request until it is answered for good. Every try has the same idempotency key, so the items count once.
async fn post(endpoint: &Endpoint, items: &[String], timeout: Option<Duration>) -> anyhow::Result<IdSet> {
    let key = uuid::Uuid::new_v4().to_string();
    let started = Instant::now();
    let mut deadline = started + timeout.unwrap_or(DEFAULT_TIMEOUT);
    loop {
        let why = match endpoint.put(items, &key).await {
            Ok(shards) => return Ok(shards),
            Err(PutError::Refused(why)) => bail!(why),
            Err(PutError::NoRoom(why)) => {
                // Giving up half way would leave a list that cannot be piped in again without doubling its start.
                if timeout.is_none() {
                    static NOTICE: Once = Once::new();
                    NOTICE.call_once(|| eprintln!("Waiting for room: {why}"));
                    deadline = Instant::now() + DEFAULT_TIMEOUT;
                }
                why
            }
            Err(PutError::Unavailable(why)) => {
                if started.elapsed() > QUIET_RETRIES && Instant::now() < deadline {
                    static NOTICE: Once = Once::new();
                    NOTICE.call_once(|| eprintln!("Trying again: {why}"));
                }
                format!("{why}; the last {} may have been accepted", count(items.len() as u64, "item"))
            }
        };
        anyhow::ensure!(Instant::now() < deadline, why);
        sleep(Duration::from_millis(250)).await;
    }
}
