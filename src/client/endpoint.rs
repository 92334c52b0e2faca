//! An open queue's endpoint, as reached through the API server's proxy.

use std::time::Duration;

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::{Request, StatusCode, Uri};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::api::names::{TOKEN_HEADER, token_in};
use crate::client::Cluster;
use crate::shards::IdSet;
use crate::text::one_line;

/// The operator answers well within this, if only to say that ZooKeeper is away.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const FIREWALL_MEND: &str =
    "if they are ready, let the control plane reach their port 10250 through any firewall or NetworkPolicy";

pub struct Endpoint {
    /// It repeats no request by itself.
    cluster: Cluster,
    service: ServiceUrl,
    token: String,
}

pub struct ServiceUrl {
    name: String,
    namespace: String,
    /// Under which the API server proxies it.
    pub path: String,
}

/// Why items were not accepted, in a line for the user.
#[derive(Debug, thiserror::Error)]
pub enum PutError {
    #[error("{0}")]
    NoRoom(String),
    /// The items may have been accepted all the same.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Refused(String),
}

impl ServiceUrl {
    pub fn parse(url: &Uri) -> Option<Self> {
        let (name, namespace) = url.host()?.strip_suffix(".svc")?.split_once('.')?;
        let port = format!("{}:{name}:{}", url.scheme_str()?, url.port()?);
        let path = format!("/api/v1/namespaces/{namespace}/services/{port}/proxy{}", url.path());
        Some(Self { name: name.into(), namespace: namespace.into(), path })
    }
}

impl Endpoint {
    /// From a run's `status.queue.url` and its producer Secret.
    pub fn new(cluster: &Cluster, url: &str, secret: &Secret) -> anyhow::Result<Self> {
        let secret_name = secret.metadata.name.as_deref().unwrap_or_default();
        Ok(Self {
            cluster: cluster.without_retries()?,
            service: ServiceUrl::parse(&url.parse()?)
                .with_context(|| format!("status.queue.url names no Service: {url}"))?,
            token: token_in(secret).with_context(|| format!("the Secret {secret_name} has no key `token`"))?,
        })
    }

    /// One request. Those with the same `key` count once.
    pub async fn put(&self, items: &[String], key: &str) -> Result<IdSet, PutError> {
        let request = Request::post(&self.service.path)
            .header(TOKEN_HEADER, &self.token)
            .header("idempotency-key", key)
            .header("content-type", "application/json")
            .body(json!({"items": items}).to_string().into_bytes().into())
            .map_err(|_| {
                PutError::Refused("the producer Secret's token cannot go into a header; use printable ASCII".into())
            })?;
        let exchange = async {
            let (head, body) = self.cluster.client.send(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            kube::Result::Ok((head.status, serde_json::from_slice::<Value>(&body).unwrap_or_default()))
        };
        match tokio::time::timeout(ANSWER_TIMEOUT, exchange).await {
            Ok(Ok((status, answer))) => self.read_answer(status, &answer),
            Ok(Err(error)) => Err(PutError::Unavailable(self.cluster.explain(error).to_string())),
            Err(_) => Err(PutError::Unavailable(self.explain_silence().await)),
        }
    }

    fn read_answer(&self, status: StatusCode, answer: &Value) -> Result<IdSet, PutError> {
        if status.is_success() {
            let shards = serde_json::from_value(answer["shards"].clone());
            return shards.map_err(|error| PutError::Refused(format!("cannot read the operator's answer: {error}")));
        }
        let why = one_line(answer["message"].as_str().unwrap_or(status.as_str()), 500);
        let is_from_api_server = answer["kind"] == "Status";
        let ServiceUrl { name, namespace, .. } = &self.service;
        Err(match status {
            StatusCode::TOO_MANY_REQUESTS => PutError::NoRoom(why),
            StatusCode::FORBIDDEN if is_from_api_server => PutError::Refused(format!(
                "you may not reach the operator through the API server; set the chart's intake.proxyGroup to a group of yours, or have an admin bind the Role {name}-put in the namespace {namespace} to you"
            )),
            _ if status.is_server_error() && is_from_api_server => PutError::Unavailable(format!(
                "the API server cannot reach the operator's pods ({why}); {FIREWALL_MEND}"
            )),
            _ if status.is_server_error() => PutError::Unavailable(why),
            _ => PutError::Refused(why),
        })
    }

    /// A firewall drops packets in silence, which looks the same as an API server that is down. So that is asked too.
    async fn explain_silence(&self) -> String {
        match self.cluster.ask(self.cluster.client.apiserver_version()).await {
            Ok(_) => format!("the API server gets no answer from the operator's pods; {FIREWALL_MEND}"),
            Err(error) => error.to_string(),
        }
    }
}
