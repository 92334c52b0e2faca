//! HTTP tasks: one long-lived server, and a request for each attempt.
//!
//! A request that gets no answer may still be at work inside the server. So its claim is kept until the other
//! requests have ended and the server is dead; then a new server starts.

use std::path::Path;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::{Request, StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::context::Context;
use super::failures::not_found;
use super::label::Label;
use super::limits::Cutoff;
use super::memory::{CGROUP, MemoryWatch};
use super::output::Relay;
use super::process::{Ended, Reaper};
use super::stop::Stop;
use super::variables::Variables;
use crate::api::{Failure, FailureReason, Totals};
use crate::clock;
use crate::queue::data::WorkerFault;
use crate::queue::settle::Outcome;
use crate::run::HttpSettings;
use crate::run::launch::EnvTemplate;

/// The rest of a longer answer is read and dropped.
const MAX_BODY: usize = 256 << 10;
/// This is shorter than servers' keep-alive, so that none closes a connection just as we send on it.
const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_millis(500);

/// The pause before a server that had been ready is started again.
const RESTART_PAUSE: Duration = Duration::from_millis(100);
/// The pause after a server that never became ready doubles from the first of these to the second.
const MIN_TROUBLE_PAUSE: Duration = Duration::from_secs(1);
const MAX_TROUBLE_PAUSE: Duration = Duration::from_secs(30);
/// A server that broke a connection may be dying by itself. It gets this long to do so, since its exit tells why.
const TIME_TO_DIE: Duration = Duration::from_millis(100);

/// The pause between readiness probes grows by half each time, from the first of these to the second.
const MIN_PROBE_PAUSE: Duration = Duration::from_millis(5);
const MAX_PROBE_PAUSE: Duration = Duration::from_millis(200);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Server {
    settings: HttpSettings,
    target: Uri,
    client: Client<HttpConnector, Full<Bytes>>,
    state: watch::Sender<ServerState>,
    stop: Stop,
    /// The agent cancels this to shut the server down for good.
    closing: CancellationToken,
    /// This is cancelled once the last server process has ended.
    closed: CancellationToken,
}

/// Whether the server can be given shards.
pub struct ServerCondition {
    pub is_ready: bool,
    pub trouble: Option<WorkerFault>,
}

#[derive(Default)]
pub struct ServerState {
    /// The server takes requests. Once this is false again, the process is stopped as soon as none is in flight.
    is_ready: bool,
    in_flight: u32,
    /// Requests whose connection broke.
    broken: u32,
    trouble: Option<WorkerFault>,
    /// How many server processes have ended, and what the last one left.
    deaths: u64,
    last_death: Death,
}

#[derive(Clone, Default)]
struct Death {
    /// How many requests lost their connection to that process.
    broken: u32,
    /// `None` if we stopped it.
    cause: Option<Failure>,
    output: String,
}

/// Why a request got no answer.
enum Unanswered {
    CutOff(Box<Cutoff>),
    NotSent,
    Broken(String),
}

impl Server {
    pub fn start(
        settings: HttpSettings,
        command: Vec<String>,
        env: Vec<EnvTemplate>,
        reaper: Reaper,
        stop: Stop,
    ) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_CONNECTION_TIMEOUT);
        let server = Self {
            target: url(&settings, &settings.path),
            settings,
            client: client.build(connector),
            state: watch::Sender::default(),
            stop,
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
        };
        tokio::spawn(server.clone().keep_running(command, env, reaper));
        server
    }

    pub fn condition(&self) -> ServerCondition {
        let state = self.state.borrow();
        ServerCondition { is_ready: state.is_ready, trouble: state.trouble.clone() }
    }

    pub fn changes(&self) -> watch::Receiver<ServerState> {
        self.state.subscribe()
    }

    pub async fn shut_down(&self) {
        self.closing.cancel();
        self.closed.cancelled().await;
    }

    async fn until(&self, condition: impl FnMut(&ServerState) -> bool) {
        self.state.subscribe().wait_for(condition).await.ok();
    }

    async fn keep_running(self, command: Vec<String>, env: Vec<EnvTemplate>, reaper: Reaper) {
        let mut variables = Variables::default();
        variables.set_trusted("BATCHRUN_HTTP_PORT", self.settings.port.to_string());
        for template in &env {
            variables.define(template);
        }
        let command = variables.expand(&command).expect("a server's variables hold no free text");
        let mut pause = Duration::ZERO;
        loop {
            let is_closing = self.closing.run_until_cancelled(sleep(pause)).await.is_none();
            if is_closing || self.stop.is_draining() {
                break;
            }
            let trouble = self.run_once(&command, &variables, &reaper).await;
            pause = match &trouble {
                Some(trouble) => {
                    warn!("{trouble}");
                    (pause * 2).clamp(MIN_TROUBLE_PAUSE, MAX_TROUBLE_PAUSE)
                }
                None => RESTART_PAUSE,
            };
            self.state.send_modify(|state| state.trouble = trouble);
        }
        self.closed.cancel();
    }

    /// Runs one server process to its end. Returns the trouble if it never became ready.
    async fn run_once(&self, command: &[String], variables: &Variables, reaper: &Reaper) -> Option<WorkerFault> {
        let process = match reaper.spawn(command, variables) {
            Ok(process) => process,
            Err(error) => {
                return not_found(&command[0], &error).or(Some(WorkerFault::ServerNotReady(error.to_string())));
            }
        };
        let memory = MemoryWatch::open(Path::new(CGROUP));
        let kills_before = memory.as_ref().map(MemoryWatch::kills);
        let mut was_ready = false;
        let service = self.closing.run_until_cancelled(async {
            let startup = timeout(clock::duration(self.settings.startup_timeout), self.readiness()).await;
            was_ready = startup.is_ok();
            if was_ready {
                self.take_requests().await;
            }
        });
        let stop_request = async { service.await.unwrap_or_default() };
        let Ended { exit, was_signalled, output, .. } =
            process.supervise(&Relay::new(Label::Server, None), stop_request, self.stop.kill_due()).await;

        self.state.send_modify(|state| state.is_ready = false);
        self.until(|state| state.in_flight == 0).await;
        let cause = match memory {
            _ if was_signalled => None,
            Some(memory) if Some(memory.kills()) > kills_before => Some(memory.failure()),
            _ => Some(Failure { message: Some("the server died".into()), ..exit.failure() }),
        };
        self.state.send_modify(|state| {
            state.last_death = Death { broken: state.broken, cause, output };
            state.broken = 0;
            state.deaths += 1;
        });
        if was_ready || self.closing.is_cancelled() {
            return None;
        }
        let why = if was_signalled {
            format!("the server was not ready on 127.0.0.1:{} within http.startupTimeout", self.settings.port)
        } else {
            format!("the server exited with {} before it was ready; see the pod's log", exit.code())
        };
        Some(WorkerFault::ServerNotReady(why))
    }

    /// Lets requests in. Returns once one has gone unanswered and all the others have ended.
    async fn take_requests(&self) {
        self.state.send_modify(|state| {
            state.is_ready = true;
            state.trouble = None;
        });
        self.until(|state| !state.is_ready && state.in_flight == 0).await;
        sleep(TIME_TO_DIE).await;
    }

    /// Returns once the server passes its readiness probe.
    async fn readiness(&self) {
        let mut pause = MIN_PROBE_PAUSE;
        loop {
            let is_ready = match &self.settings.readiness_path {
                None => tokio::net::TcpStream::connect(("127.0.0.1", self.settings.port)).await.is_ok(),
                Some(path) => {
                    let answer = timeout(PROBE_TIMEOUT, self.client.get(url(&self.settings, path))).await;
                    matches!(answer, Ok(Ok(response)) if response.status().is_success())
                }
            };
            if is_ready {
                return;
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(MAX_PROBE_PAUSE);
        }
    }

    /// It sets `result` if the answer has one.
    pub async fn request(
        &self,
        context: &Context,
        cutoff: impl Future<Output = Cutoff>,
        result: &mut Option<String>,
    ) -> Outcome {
        let Some(deaths) = self.begin_request() else { return Outcome::Interrupted };
        let answer = tokio::select! {
            biased;
            answer = self.post(context) => answer,
            cutoff = cutoff => Err(Unanswered::CutOff(Box::new(cutoff))),
        };
        self.end_request(answer.as_ref().err());
        let unanswered = match answer {
            Ok((status, body)) => return outcome(status, &body, result),
            Err(unanswered) => unanswered,
        };
        // The server may still be working on the request, so the attempt ends only when the server has.
        self.until(|state| state.deaths > deaths).await;
        let Death { broken, cause, output } = self.state.borrow().last_death.clone();
        match unanswered {
            Unanswered::NotSent => Outcome::Interrupted,
            Unanswered::CutOff(cutoff) => match *cutoff {
                Cutoff::Stopped => Outcome::Interrupted,
                Cutoff::Failed(failure) => Outcome::Failed { failure, fatal: false, output },
            },
            Unanswered::Broken(_) if broken > 1 => Outcome::Suspected,
            Unanswered::Broken(why) => {
                Outcome::Crashed { failure: cause.unwrap_or(Failure::new(FailureReason::HttpError, why)), output }
            }
        }
    }

    /// Counts a request as in flight, and returns how many servers have died before this one. `None` if it is unready.
    fn begin_request(&self) -> Option<u64> {
        let mut deaths = None;
        self.state.send_if_modified(|state| {
            if state.is_ready {
                state.in_flight += 1;
                deaths = Some(state.deaths);
            }
            // Nobody waits on this count while the server is ready, so nobody is woken.
            false
        });
        deaths
    }

    /// A request with no answer makes the server unready, which leads to its restart.
    fn end_request(&self, unanswered: Option<&Unanswered>) {
        self.state.send_if_modified(|state| {
            state.in_flight -= 1;
            if unanswered.is_some() {
                state.is_ready = false;
            }
            if let Some(Unanswered::Broken(_)) = unanswered {
                state.broken += 1;
            }
            // The restart waits for the last request, so it must be woken.
            !state.is_ready
        });
    }

    async fn post(&self, context: &Context) -> Result<(StatusCode, Vec<u8>), Unanswered> {
        let mut request = Request::post(self.target.clone()).header("content-type", "application/json");
        if let Some(elastic_job) = context.elastic_job() {
            request = request.header("shardingContext", elastic_job);
        }
        let request = request.body(context.json().into()).expect("the header is ASCII");
        let response = self.client.request(request).await.map_err(|error| match error.is_connect() {
            true => Unanswered::NotSent,
            false => Unanswered::Broken("the server closed the connection without an answer".into()),
        })?;
        let status = response.status();
        let mut frames = response.into_body();
        let mut body = Vec::new();
        while let Some(frame) = frames.frame().await {
            let frame = frame.map_err(|_| Unanswered::Broken("the server's answer broke off".into()))?;
            let data = frame.data_ref().map_or(&[][..], |data| data);
            body.extend_from_slice(&data[..data.len().min(MAX_BODY - body.len())]);
        }
        Ok((status, body))
    }
}

fn url(settings: &HttpSettings, path: &str) -> Uri {
    format!("http://127.0.0.1:{}{path}", settings.port).parse().expect("the CRD admits only valid paths")
}

fn outcome(status: StatusCode, body: &[u8], result: &mut Option<String>) -> Outcome {
    let json = serde_json::from_slice::<Value>(body).unwrap_or_default();
    if status.is_success() {
        let mut totals = Totals::default();
        for (name, value) in json["totals"].as_object().into_iter().flatten() {
            totals.set(name, value.as_i64());
        }
        if json.is_null() && body.trim_ascii_start().starts_with(b"{") {
            // Broken or oversized JSON may have held any total, so the totals are marked as incomplete.
            totals.set("", None);
        }
        *result = match &json["result"] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        // The answer was cut, and a result that it began must not vanish in silence.
        if body.len() == MAX_BODY && memchr::memmem::find(body, b"\"result\"").is_some() {
            *result = Some(String::from_utf8_lossy(body).into());
        }
        return Outcome::Completed(totals);
    }
    let message = json["message"].as_str().map_or_default(|message| format!(": {message}"));
    Outcome::Failed {
        failure: Failure::new(FailureReason::HttpStatus, format!("{}{message}", status.as_u16())),
        fatal: status == StatusCode::UNPROCESSABLE_ENTITY,
        output: String::from_utf8_lossy(body).into(),
    }
}
