//! One HTTP request to put items: its token, its body and its answer.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Bytes, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Limited};
use serde::Deserialize;
use serde_json::json;

use super::batcher::{Batchers, MemoryPermit, PutBatcher};
use crate::api::names::TOKEN_HEADER;
use crate::queue::put::{self, Put, PutAnswer};
use crate::shards::IdSet;

/// Twice what the items may take, to allow for JSON's escapes. A client whose escapes need more must split its request.
const MAX_BODY_BYTES: usize = 2 * put::MAX_BYTES;
/// The memory that a request takes beside its body and its items.
const REQUEST_OVERHEAD_BYTES: u32 = 64 << 10;
pub const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// How much of a refused body is read and thrown away, and for how long.
const MAX_DISCARDED_BYTES: usize = 64 << 20;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn put_items(
    State(batchers): State<Arc<Batchers>>,
    Path((namespace, name)): Path<(String, String)>,
    request: Request,
) -> Result<Response, Rejection> {
    let (head, mut body) = request.into_parts();
    let received = async {
        let batcher = authorize(&batchers, &namespace, &name, &head.headers).await?;
        let (bytes, memory) = read_body(&batcher, &mut body).await?;
        Ok((batcher, bytes, memory))
    };
    let (batcher, bytes, memory) = match received.await {
        Ok(received) => received,
        Err(rejection) => {
            discard(body).await;
            return Err(rejection);
        }
    };
    let put = parse_put(&bytes, &head.headers)?;
    let count = put.count();
    let answer = batcher.put(put, memory).await.map_err(Rejection::unavailable)?;
    respond(answer, count)
}

/// Most clients read no answer until they have sent everything, and would see only a broken pipe.
async fn discard(body: axum::body::Body) {
    if body.size_hint().lower() > MAX_DISCARDED_BYTES as u64 {
        return;
    }
    let mut rest = Limited::new(body, MAX_DISCARDED_BYTES);
    let read_to_end = async { while let Some(Ok(_)) = rest.frame().await {} };
    tokio::time::timeout(DISCARD_TIMEOUT, read_to_end).await.ok();
}

/// The rejection is the same whether or not the run exists, so that a stranger learns nothing.
async fn authorize(
    batchers: &Batchers,
    namespace: &str,
    name: &str,
    headers: &HeaderMap,
) -> Result<Arc<PutBatcher>, Rejection> {
    let token = token(headers).ok_or_else(Rejection::unauthorized)?;
    if batchers.is_starting(namespace) {
        return Err(Rejection::unavailable("the operator has not read the runs yet"));
    }
    let batcher = batchers.of(namespace, name).ok_or_else(Rejection::unauthorized)?;
    match batcher.admits(token).await {
        Ok(true) => Ok(batcher),
        Ok(false) => Err(Rejection::unauthorized()),
        Err(_) => Err(Rejection::unavailable("the token cannot be checked now")),
    }
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let bearer = || {
        let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
    };
    headers.get(TOKEN_HEADER).and_then(|token| token.to_str().ok()).or_else(bearer)
}

/// Waits until there is memory for the body before it reads any.
async fn read_body(batcher: &PutBatcher, body: &mut axum::body::Body) -> Result<(Bytes, MemoryPermit), Rejection> {
    let too_large = || Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 1 MiB; split it");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let length = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES as u64) as u32;
    // The body and the items parsed from it are in memory at the same time.
    let memory = batcher.reserve_memory(2 * length + REQUEST_OVERHEAD_BYTES).await;
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => Ok((body.to_bytes(), memory)),
        Ok(Err(_)) => Err(too_large()),
        Err(_) => Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive")),
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    items: Vec<String>,
}

fn parse_put(body: &[u8], headers: &HeaderMap) -> Result<Put, Rejection> {
    let without_bom = body.trim_prefix("\u{feff}".as_bytes());
    let Body { items } = serde_json::from_slice(without_bom).map_err(Rejection::malformed)?;
    if items.is_empty() {
        return Err(Rejection::malformed("items is empty"));
    }
    let items = items.into_iter().map(String::into_bytes).collect();
    let key = headers.get("idempotency-key").map(|key| key.as_bytes()).filter(|key| !key.is_empty());
    Put::new(items, key).map_err(|why| Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, why))
}

fn respond(answer: PutAnswer, count: u64) -> Result<Response, Rejection> {
    match answer {
        PutAnswer::Accepted(first) => Ok(Json(json!({"shards": IdSet::from(first..first + count)})).into_response()),
        PutAnswer::Full => {
            Err(Rejection::new(StatusCode::TOO_MANY_REQUESTS, "the backlog is full, or too many items have failed"))
        }
        PutAnswer::OverBudget => Err(Rejection::new(
            StatusCode::TOO_MANY_REQUESTS,
            "open queues hold all the items that ZooKeeper has room for; let them drain, or raise zookeeper.heap",
        )),
        PutAnswer::Closed => Err(Rejection::new(StatusCode::CONFLICT, "the queue is closed")),
        PutAnswer::KeyReused => {
            Err(Rejection::new(StatusCode::UNPROCESSABLE_ENTITY, "this Idempotency-Key came before, with other items"))
        }
    }
}

/// An answer other than success.
pub struct Rejection {
    status: StatusCode,
    message: String,
}

impl Rejection {
    fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    fn unauthorized() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "send the token of the run's producer Secret as `Authorization: Bearer`")
    }

    fn unavailable(why: impl Display) -> Self {
        let message = format!("{why}; the items may have been accepted, so try again with the same Idempotency-Key");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    fn malformed(why: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, format!("{why}; send {{\"items\": [\"…\"]}}, with each item a string"))
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (self.status, advice, Json(json!({"message": self.message}))).into_response()
    }
}
