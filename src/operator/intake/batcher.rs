//! Commits the puts that reach this replica. Those that arrive for a queue during one transaction share the next.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use subtle::ConstantTimeEq;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, oneshot};

use super::queues::{QueueCache, QueueEntry, QueueIdentity};
use crate::api::names::token_in;
use crate::clock::{Millis, SECOND};
use crate::operator::shared::{SECRET_KEPT, Shared};
use crate::queue::put::{self, Put, PutAnswer};
use crate::queue::znodes::Error;

/// Memory for all the requests under way.
const TOTAL_MEMORY_BYTES: usize = 128 << 20;
/// The part of that which one queue may use, so that it cannot starve the others.
const QUEUE_MEMORY_BYTES: usize = 16 << 20;
const SECRET_READ_TIMEOUT: Duration = Duration::from_secs(1);

/// A batcher for each open queue that has had a request.
pub struct Batchers {
    shared: Arc<Shared>,
    queues: Arc<QueueCache>,
    memory: Arc<Semaphore>,
    by_uid: std::sync::Mutex<HashMap<String, Arc<PutBatcher>>>,
}

impl Batchers {
    pub fn new(shared: Arc<Shared>, queues: QueueCache) -> Self {
        let memory = Arc::new(Semaphore::new(TOTAL_MEMORY_BYTES));
        Self { shared, queues: Arc::new(queues), memory, by_uid: Default::default() }
    }

    pub fn is_starting(&self, namespace: &str) -> bool {
        self.queues.is_filling(namespace)
    }

    /// `None` if there is no such run, or it is not an open queue.
    pub fn of(&self, namespace: &str, name: &str) -> Option<Arc<PutBatcher>> {
        let identity = self.queues.get(namespace, name)?.identity()?;
        let mut batchers = self.by_uid.lock().expect("nothing panics under this lock");
        if let Some(batcher) = batchers.get(&identity.uid) {
            return Some(batcher.clone());
        }
        // The map grows only here, so this is where the batchers of deleted runs are dropped.
        batchers.retain(|_, batcher| batcher.queue().is_some());
        let batcher = Arc::new(PutBatcher {
            shared: self.shared.clone(),
            queues: self.queues.clone(),
            namespace: namespace.into(),
            name: name.into(),
            identity,
            token: Mutex::default(),
            queue_memory: Arc::new(Semaphore::new(QUEUE_MEMORY_BYTES)),
            total_memory: self.memory.clone(),
            accepted: AtomicU64::new(0),
            waiting: Mutex::default(),
            committing: Mutex::default(),
        });
        batchers.insert(batcher.identity.uid.clone(), batcher.clone());
        Some(batcher)
    }
}

/// A request's share of memory. It is held until the request's items have been dropped.
pub struct MemoryPermit {
    _of_queue: Option<OwnedSemaphorePermit>,
    _of_total: Option<OwnedSemaphorePermit>,
}

/// The request behind a waiting put.
struct Requester {
    /// An error says why it is unknown whether the put was applied.
    reply: oneshot::Sender<Result<PutAnswer, String>>,
    _memory: MemoryPermit,
}

#[derive(Default)]
struct CachedToken {
    /// `None` if the Secret or its key is missing, or has not been read yet.
    token: Option<String>,
    read_at: Millis,
}

impl CachedToken {
    fn matches(&self, offered: &str) -> bool {
        self.token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(offered.as_bytes()).into())
    }
}

pub struct PutBatcher {
    shared: Arc<Shared>,
    queues: Arc<QueueCache>,
    namespace: String,
    name: String,
    identity: QueueIdentity,
    token: Mutex<CachedToken>,
    queue_memory: Arc<Semaphore>,
    total_memory: Arc<Semaphore>,
    /// How many items this replica knows to have been accepted. Status may not have that many yet.
    accepted: AtomicU64,
    waiting: Mutex<VecDeque<(Put, Requester)>>,
    /// Held during a transaction, so that there is one at a time.
    committing: Mutex<()>,
}

impl PutBatcher {
    /// `None` once the run is gone, even if another has taken its name.
    fn queue(&self) -> Option<Arc<QueueEntry>> {
        let queue = self.queues.get(&self.namespace, &self.name)?;
        (queue.identity()?.uid == self.identity.uid).then_some(queue)
    }

    /// Whether `offered` is the producers' token.
    pub async fn admits(&self, offered: &str) -> anyhow::Result<bool> {
        let mut cached = self.token.lock().await;
        let now = self.shared.clock.now();
        // A token that looks wrong may be new, so the Secret is read again soon. However many wrong tokens come, they
        // cost the API server one read a second.
        let max_age = if cached.matches(offered) { SECRET_KEPT } else { SECOND };
        if now >= cached.read_at + max_age {
            cached.read_at = now;
            match self.read_token().await {
                Ok(token) => cached.token = token,
                // Producers go on while the API server is down.
                Err(_) if cached.token.is_some() => {}
                Err(error) => {
                    // The next request reads again, since it must not be told that its token is wrong.
                    cached.read_at = 0;
                    return Err(error);
                }
            }
        }
        Ok(cached.matches(offered))
    }

    async fn read_token(&self) -> anyhow::Result<Option<String>> {
        let secrets = self.shared.api::<Secret>(&self.namespace);
        let secret = tokio::time::timeout(SECRET_READ_TIMEOUT, secrets.get_opt(&self.identity.secret_name)).await??;
        Ok(secret.as_ref().and_then(token_in))
    }

    /// Waits until both this queue and the whole endpoint have `bytes` to spare.
    pub async fn reserve_memory(&self, bytes: u32) -> MemoryPermit {
        MemoryPermit {
            _of_queue: self.queue_memory.clone().acquire_many_owned(bytes).await.ok(),
            _of_total: self.total_memory.clone().acquire_many_owned(bytes).await.ok(),
        }
    }

    pub async fn put(self: &Arc<Self>, put: Put, memory: MemoryPermit) -> Result<PutAnswer, String> {
        let (reply, answer) = oneshot::channel();
        self.waiting.lock().await.push_back((put, Requester { reply, _memory: memory }));
        // The commit has a task of its own, so that a client who hangs up does not cancel the others' puts.
        tokio::spawn(self.clone().commit_waiting());
        answer.await.map_err(|closed| closed.to_string())?
    }

    /// Commits one batch. It is called once for each put, so no put is left waiting.
    async fn commit_waiting(self: Arc<Self>) {
        let _turn = self.committing.lock().await;
        let (puts, requesters) = self.take_batch().await;
        if puts.is_empty() {
            return;
        }
        let answers = self.commit(&puts).await;
        for (index, requester) in requesters.into_iter().enumerate() {
            let answer = match &answers {
                Ok(answers) => Ok(answers[index]),
                Err(why) => Err(why.clone()),
            };
            requester.reply.send(answer).ok();
        }
    }

    /// The oldest puts that fit in one transaction. Those whose clients have hung up are dropped.
    async fn take_batch(&self) -> (Vec<Put>, Vec<Requester>) {
        let mut waiting = self.waiting.lock().await;
        waiting.retain(|(_, requester)| !requester.reply.is_closed());
        let count = Put::fitting(waiting.iter().map(|(put, _)| put));
        waiting.drain(..count).unzip()
    }

    async fn commit(&self, puts: &[Put]) -> Result<Vec<PutAnswer>, String> {
        let uid = &self.identity.uid;
        let rules = self.queue().and_then(|queue| queue.put_rules(self.shared.budget(uid)));
        let mut rules = rules.ok_or("the queue is not open yet")?;
        let znodes = self.shared.pool(uid)?;
        rules.accepted = rules.accepted.max(self.accepted.load(Ordering::Relaxed));
        let answers = match put::put(&znodes, &rules, puts, self.shared.clock.now()).await {
            Ok(answers) => answers,
            // A closed queue's znodes are removed once it has succeeded.
            Err(Error::Damaged(_)) if rules.refusal == Some(PutAnswer::Closed) => vec![PutAnswer::Closed; puts.len()],
            Err(error) => return Err(error.to_string()),
        };
        for (answer, put) in answers.iter().zip(puts) {
            if let PutAnswer::Accepted(first) = answer {
                self.accepted.fetch_max(first + put.count(), Ordering::Relaxed);
            }
        }
        Ok(answers)
    }
}
