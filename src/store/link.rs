//! One way to the archive for all who use it: directly, over HTTP, or through the API server's proxy.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::access::Place;
use super::archive::{Archive, Entry};
use super::key::{Folder, Key, Kind, Selection, Span};
use super::segment;
use super::server::{MAX_KEYS, Reading};
use crate::api::names::TOKEN_HEADER;
use crate::clock;
use crate::text::one_line;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// About so much is fetched in one request.
const BYTES_PER_READ: u64 = 4 << 20;
/// A busy API server now and then cuts an answer that it proxies, so a read is tried so often.
const READ_TRIES: usize = 4;

#[derive(Debug, thiserror::Error)]
#[error("the store's answer broke off; try again")]
struct CutAnswer;

#[derive(Clone)]
pub enum Link {
    Direct(Archive),
    Remote(Box<Remote>),
}

#[derive(Clone)]
pub struct Remote {
    transport: Transport,
    /// What goes before the path of a request.
    base: String,
    token: String,
    /// Set for a worker, which reads with its own token.
    as_worker: Option<Folder>,
}

#[derive(Clone)]
enum Transport {
    Http(Box<Client<HttpConnector, Full<Bytes>>>),
    ApiServer(kube::Client),
}

/// The segments that a reader has had, so that it can ask for what is new.
#[derive(Default)]
pub struct Seen {
    keys: BTreeSet<Key>,
    /// How many were not what their writer should have sent.
    pub unreadable: u64,
}

impl Link {
    pub fn to(place: &Place, as_worker: Option<&Folder>) -> anyhow::Result<Self> {
        let (url, token) = match place {
            Place::Directory(directory) => return Archive::in_directory(directory).map(Self::Direct),
            Place::Server { url, token } => (url, token),
        };
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let transport = Transport::Http(Box::new(Client::builder(TokioExecutor::new()).build(connector)));
        Ok(Self::Remote(Box::new(Remote {
            transport,
            base: url.clone(),
            token: token.clone(),
            as_worker: as_worker.cloned(),
        })))
    }

    pub fn through_api_server(client: kube::Client, proxy_path: String, token: String) -> Self {
        Self::Remote(Box::new(Remote {
            transport: Transport::ApiServer(client),
            base: proxy_path,
            token,
            as_worker: None,
        }))
    }

    pub async fn put(&self, kind: Kind, folder: &Folder, span: Span, segment: Vec<u8>) -> anyhow::Result<()> {
        match self {
            Self::Direct(archive) => archive.put(&Key::new(kind, folder.clone(), span, clock::wall()), segment).await,
            Self::Remote(remote) => {
                let Folder { namespace, workload, host, uid } = folder;
                let Span { first, last } = span;
                let path = format!(
                    "/write/{namespace}?kind={kind}&workload={workload}&host={host}&uid={uid}&first={first}&last={last}"
                );
                remote.post(&path, segment).await.map(drop)
            }
        }
    }

    /// Gives `take` each line of the selected segments that are not yet `seen`. A line may come twice.
    pub async fn read<T: DeserializeOwned>(
        &self,
        namespace: &str,
        selection: &Selection,
        seen: &mut Seen,
        mut take: impl FnMut(T),
    ) -> anyhow::Result<()> {
        // A segment that has gone was merged into one that the list did not have yet, so the list is read again.
        let mut must_list = true;
        while std::mem::take(&mut must_list) {
            let mut entries = self.list(namespace, selection).await?;
            entries.retain(|entry| seen.keys.insert(entry.key.clone()));
            for keys in in_requests(entries) {
                for segment in self.get(namespace, keys).await? {
                    must_list |= segment.is_empty();
                    match segment::decode(&segment) {
                        Ok(lines) => lines.into_iter().for_each(&mut take),
                        Err(_) if segment.is_empty() => {}
                        Err(_) => seen.unreadable += 1,
                    }
                }
            }
        }
        Ok(())
    }

    async fn list(&self, namespace: &str, selection: &Selection) -> anyhow::Result<Vec<Entry>> {
        match self {
            Self::Direct(archive) => archive.select(namespace, selection).await,
            Self::Remote(remote) => Ok(serde_json::from_slice(&remote.ask("list", namespace, selection).await?)?),
        }
    }

    async fn get(&self, namespace: &str, keys: Vec<Key>) -> anyhow::Result<Vec<Vec<u8>>> {
        match self {
            Self::Direct(archive) => archive.get(keys).await,
            Self::Remote(remote) => Ok(segment::unpack(&remote.ask("read", namespace, keys).await?)?),
        }
    }
}

fn in_requests(entries: Vec<Entry>) -> Vec<Vec<Key>> {
    let mut requests: Vec<Vec<Key>> = Vec::new();
    let mut bytes = 0;
    for entry in entries {
        match requests.last_mut().filter(|keys| keys.len() < MAX_KEYS && bytes < BYTES_PER_READ) {
            Some(keys) => keys.push(entry.key),
            None => {
                requests.push(vec![entry.key]);
                bytes = 0;
            }
        }
        bytes += entry.bytes;
    }
    requests
}

impl Remote {
    async fn ask(&self, verb: &str, namespace: &str, wanted: impl Serialize) -> anyhow::Result<Bytes> {
        let reading = Reading { as_worker: self.as_worker.clone(), wanted };
        let (path, body) = (format!("/{verb}/{namespace}"), serde_json::to_vec(&reading)?);
        for _ in 1..READ_TRIES {
            match self.post(&path, body.clone()).await {
                Err(error) if error.is::<CutAnswer>() => {}
                answer => return answer,
            }
        }
        self.post(&path, body).await
    }

    async fn post(&self, path: &str, body: Vec<u8>) -> anyhow::Result<Bytes> {
        let request = Request::post(format!("{}{path}", self.base))
            .header(TOKEN_HEADER, &self.token)
            .header("content-type", "application/json");
        let exchange = async {
            anyhow::Ok(match &self.transport {
                Transport::Http(client) => {
                    let (head, body) = client.request(request.body(body.into())?).await?.into_parts();
                    (head.status, body.collect().await.map_err(|_| CutAnswer)?.to_bytes())
                }
                Transport::ApiServer(client) => {
                    let (head, body) = client.send(request.body(body.into())?).await?.into_parts();
                    (head.status, body.collect().await.map_err(|_| CutAnswer)?.to_bytes())
                }
            })
        };
        let answered = tokio::time::timeout(REQUEST_TIMEOUT, exchange).await.context("the store does not answer")?;
        let (status, answer) = match answered {
            Err(error) if !error.is::<CutAnswer>() => bail!("cannot reach the store: {}", error.root_cause()),
            answered => answered?,
        };
        if status.is_success() {
            return Ok(answer);
        }
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let why = one_line(answer["message"].as_str().unwrap_or(status.as_str()), 300);
        match status {
            _ if answer["kind"] != "Status" => bail!(why),
            StatusCode::FORBIDDEN => bail!(
                "you may not reach the store through the API server; set the chart's intake.proxyGroup to a group of yours"
            ),
            _ => bail!("the API server cannot reach the store: {why}"),
        }
    }
}
