//! The agent: the first process of the task container, which claims shards and runs the user's command.
//!
//! `agent` is the loop that steps the queue. It hands each claimed attempt to `attempt`, which runs it as a `process`
//! or as an `http` request. The other files serve those three.

mod agent;
mod attempt;
mod capture;
pub mod context;
mod failures;
pub mod frames;
mod http;
mod label;
mod limits;
mod lines;
pub mod lister;
mod memory;
pub mod output;
mod probe;
pub mod process;
mod recorder;
pub mod report;
mod report_reader;
mod shutdown;
mod slot;
mod stop;
mod stored;
pub mod variables;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use serde::de::DeserializeOwned;

use crate::api::ImageCommand;
use crate::clock::{Clock, Millis, SECOND};
use crate::queue::data::LargeWorker;
use crate::run::HttpSettings;
use crate::run::launch::{
    EnvTemplate, FRAMED_OUTPUT_VARIABLE, IMAGE_VARIABLE, INDEX_FILE, NODE_VARIABLE, POD_IP_VARIABLE,
};
use crate::run::valid::Probes;
use crate::store::access::{ACCESS_FILE, WorkerAccess};
use crate::store::writer::Writer;
use agent::Agent;
use attempt::Runner;
use probe::Prober;
use recorder::Recorder;
use shutdown::{stop_on_signal, stop_signals, stop_when_orphaned};
use stop::{SHORT_GRACE, Stop};

/// How long an agent that is done tries to send what the store still lacks.
const LAST_FLUSH: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct WorkerOptions {
    /// The worker's name, which is its pod's.
    #[arg(long, env = crate::run::launch::WORKER_VARIABLE)]
    name: String,
    /// A file with the pool's address and credential.
    #[arg(long)]
    access: PathBuf,
    /// Where to keep scratch folders.
    #[arg(long)]
    folder: PathBuf,
    /// Where to keep each attempt's TMPDIR, if not beside its scratch folder. A TMPDIR that is set already stays.
    #[arg(long)]
    temp_folder: Option<PathBuf>,
    /// A variable whose value is expanded for each attempt, as NAME=VALUE; may be repeated.
    #[arg(long = "env")]
    env: Vec<EnvTemplate>,
    /// The revision of the template that this worker was made from.
    #[arg(long)]
    revision: String,
    /// How long it has after SIGTERM.
    #[arg(long)]
    grace_seconds: u32,
    /// How long a task has from SIGTERM to SIGKILL, as after a timeout.
    #[arg(long)]
    kill_after_seconds: Option<u64>,
    /// The startup and liveness probes of each attempt, as JSON.
    #[arg(long, value_parser = from_json::<Probes>)]
    probes: Option<Probes>,
    /// Where probes go that name no host.
    #[arg(long, env = POD_IP_VARIABLE, default_value = "127.0.0.1")]
    pod_ip: String,
    /// The node and the image, for the record of each attempt.
    #[arg(long, env = NODE_VARIABLE, default_value = "")]
    node: String,
    #[arg(long, env = IMAGE_VARIABLE, default_value = "")]
    image: String,
    /// Writes the running shard's ID to a file in the folder.
    #[arg(long)]
    index_file: bool,
    /// The image's ENTRYPOINT and CMD by architecture, as JSON. What follows `--` is then only the arguments.
    #[arg(long, value_parser = from_json::<BTreeMap<String, ImageCommand>>)]
    image_commands: Option<BTreeMap<String, ImageCommand>>,
    /// Runs only the retry of one shard that has been given more memory, as SHARD-STEP.
    #[arg(long)]
    large: Option<LargeWorker>,
    /// Logs each shard's standard output in frames, for `batchrun run`.
    #[arg(long, env = FRAMED_OUTPUT_VARIABLE)]
    framed_output: bool,
    /// Makes the command a server: its port and paths, as JSON.
    #[arg(long, value_parser = from_json::<HttpSettings>)]
    http: Option<HttpSettings>,
    /// Kills the tasks and exits when standard input closes.
    #[arg(long)]
    until_stdin_closes: bool,
    #[arg(last = true)]
    command: Vec<String>,
}

/// Needs a runtime with one thread: see [`process::Reaper`].
pub async fn run(options: WorkerOptions) -> anyhow::Result<()> {
    let stop_signals = stop_signals()?;
    let stop = Stop::new(options.kill_after_seconds.map_or(SHORT_GRACE, Duration::from_secs));
    let command = command(&options)?;
    let recorder = recorder(&options).context("cannot use the store")?;
    let clock = Clock::start();
    let reaper = process::Reaper::start(&options.name)?;
    let temp = match std::env::var_os("TMPDIR") {
        Some(_) => None,
        // The volume may be shared with other pods.
        None => Some(options.temp_folder.map_or(options.folder.join("tmp"), |shared| shared.join(&options.name))),
    };
    let slots = slot::Slots::new(&options.folder, temp).context("cannot make the attempts' folders")?;
    let server = options.http.map(|settings| {
        http::Server::start(settings, command.clone(), options.env.clone(), reaper.clone(), stop.clone())
    });
    let runner = Arc::new(Runner {
        command,
        env: options.env,
        prober: options.probes.map(|probes| Prober::new(probes, options.pod_ip, reaper.clone())),
        index_file: options.index_file.then(|| options.folder.join(INDEX_FILE)),
        frames_output: options.framed_output,
        reaper,
        slots,
        server,
        recorder,
        memory: memory::MemoryWatch::open(Path::new(memory::CGROUP)),
        stop: stop.clone(),
        clock,
    });

    let grace = Millis::from(options.grace_seconds) * SECOND;
    let mut agent = Agent::new(options.name, options.revision, options.access, options.large, runner.clone());
    let work = async {
        agent.run().await;
        if let Some(recorder) = &runner.recorder {
            let flushed = async {
                while recorder.writer.flush().await.is_err() {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
            };
            tokio::time::timeout(LAST_FLUSH, flushed).await.ok();
        }
        if let Some(server) = &runner.server {
            server.shut_down().await;
        }
    };
    tokio::select! {
        () = work => {}
        () = stop_on_signal(stop_signals, &stop, grace, clock) => {}
        () = stop_when_orphaned(&stop), if options.until_stdin_closes => {}
    }
    runner.slots.remove_temp();
    Ok(())
}

/// `None` if the install has no store.
fn recorder(options: &WorkerOptions) -> anyhow::Result<Option<Recorder>> {
    let file = options.access.with_file_name(ACCESS_FILE);
    if !file.exists() {
        return Ok(None);
    }
    let access: WorkerAccess = serde_json::from_slice(&fs::read(file)?)?;
    let writer = Writer::start(access, options.folder.join("spool"))?;
    Ok(Some(Recorder {
        writer,
        worker: options.name.clone(),
        node: options.node.clone(),
        image: options.image.clone(),
        list: Default::default(),
    }))
}

fn from_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}

/// The template's command, or else the image's own with the template's arguments.
fn command(options: &WorkerOptions) -> anyhow::Result<Vec<String>> {
    let command = match options.image_commands.as_ref().and_then(ImageCommand::for_this_machine) {
        Some(own) => own.with_args(&options.command),
        None => options.command.clone(),
    };
    anyhow::ensure!(!command.is_empty(), "there is no command to run");
    Ok(command)
}

/// Copies this program into a worker pod's folder, and makes the file that a task may mount as its index.
pub fn install(folder: &Path) -> std::io::Result<()> {
    // It is renamed into place, since an init container may run again while the old copy is executing.
    fs::copy(std::env::current_exe()?, folder.join("batchrun.new"))?;
    fs::rename(folder.join("batchrun.new"), folder.join("batchrun"))?;
    // The task's container may run as another user.
    fs::File::create(folder.join(INDEX_FILE))?.set_permissions(fs::Permissions::from_mode(0o666))
}
