//! The command line: one file for each verb that does more than call a module.

pub mod agent;
mod convert;
mod doctor;
mod edit;
mod input;
mod invocation;
mod items;
mod local;
mod logs;
mod output;
mod plan;
mod pod_logs;
mod process;
mod put;
mod records;
mod redo;
mod restart;
mod run;
mod status;
mod trigger;
mod wait;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Builder;

use crate::api::{Kind, crd, reference};
use crate::{client, operator, store, ui, worker};
use invocation::{Invocation, program};
use output::{Format, is_broken_pipe, say};

/// Sharded batch jobs on Kubernetes.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  batchrun status                 what needs attention
  batchrun status rates           what failed, and why
  batchrun rerun rates && batchrun wait rates

Exit status: 0 succeeded, 1 the run or a check failed (from wait, run, local and doctor), 2 bad input or no answer."
)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
    /// Prints the result for programs to read.
    #[arg(long, short, global = true)]
    output: Option<Format>,
    #[command(flatten)]
    cluster: client::ClusterOptions,
}

#[derive(Subcommand)]
enum Verb {
    #[command(flatten)]
    Remote(Remote),
    #[command(flatten)]
    Records(Records),
    /// Runs a command for each line of a list, in the cluster or on this machine.
    Run(run::RunOptions),
    /// Prints a BatchRun for each Job, a BatchSchedule for each CronJob, and a calendar for an iCalendar file.
    Convert(convert::ConvertOptions),
    /// Runs a BatchRun on this machine, with processes in place of pods.
    Local(local::LocalOptions),
    /// Checks a manifest with no cluster, and lists a run's shards or a schedule's next firings.
    Plan(plan::PlanOptions),
    /// Prints the CustomResourceDefinitions.
    #[command(after_help = "Example:\n  batchrun crds | kubectl apply -f -")]
    Crds {
        /// Prints just this one.
        kind: Option<Kind>,
        /// Prints the reference page of their fields instead.
        #[arg(long)]
        markdown: bool,
    },
    /// Prints a script that completes these commands in a shell.
    #[command(after_help = "Example:\n  source <(batchrun completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Runs the operator. The Helm chart does this.
    Operator(Box<operator::OperatorOptions>),
    /// Runs the store. The Helm chart does this.
    Store(Box<store::server::StoreOptions>),
    /// Runs the agent. The operator puts this in each worker pod.
    Worker(Box<worker::WorkerOptions>),
}

/// The verbs that talk to a cluster.
#[derive(Subcommand)]
enum Remote {
    /// Shows a run's shards and failures, a schedule's firings, or with no name what needs attention.
    Status(status::StatusOptions),
    /// Shows a run's progress until it ends, and exits with 1 if it failed.
    Wait(wait::WaitOptions),

    #[command(flatten)]
    Edit(edit::EditVerb),
    /// Runs a date or some shards again as new runs, though they have succeeded.
    Redo(redo::RedoOptions),
    /// Stops the running attempts of some shards, and queues them again with no attempt charged.
    Restart(restart::RestartOptions),
    /// Makes one run of a schedule now. It counts for its business date.
    Trigger(trigger::TriggerOptions),
    /// Puts items into an open queue.
    Put(put::PutOptions),
    /// Checks an install from the CRDs to a one-shard run, and names the mend for what fails.
    Doctor(doctor::DoctorOptions),
    /// Serves a dashboard on loopback, with your own rights.
    Ui(ui::UiOptions),
}

/// The verbs that read the store, in a cluster or in a folder.
#[derive(Subcommand)]
enum Records {
    /// Follows a run's output, or prints that of any attempt.
    Logs(logs::LogsOptions),
    /// Prints a row for each shard: its item, its state, its failure and its result.
    Results(records::results::ResultsOptions),
    /// Prints a row for each attempt, rerun and skip of a run or a schedule.
    History(records::history::HistoryOptions),
}

pub fn main() -> ExitCode {
    let matches = Arguments::command().bin_name(program()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match dispatch(arguments) {
        Ok(code) => code,
        // The reader has what it wanted, as with `| head`.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => report(&error),
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {}", crate::view::inert(&format!("{error:#}")));
    ExitCode::from(2)
}

fn dispatch(Arguments { verb, output, cluster }: Arguments) -> anyhow::Result<ExitCode> {
    let one_thread = || Builder::new_current_thread().enable_all().build();
    // Before the verb has done anything.
    let prints_table = matches!(verb, Verb::Records(Records::Results(_) | Records::History(_)));
    anyhow::ensure!(prints_table || !matches!(output, Some(Format::Csv)), output::ONLY_TABLES);
    match verb {
        Verb::Records(verb) => {
            process::prepare_network();
            let runtime = one_thread()?;
            let outcome = runtime.block_on(async {
                match verb {
                    Records::Logs(options) => logs::run(options, &cluster, output).await,
                    Records::Results(options) => records::results::run(options, &cluster, output).await,
                    Records::History(options) => records::history::run(options, &cluster, output).await,
                }
            });
            runtime.shutdown_background();
            outcome?;
        }
        Verb::Store(options) => {
            let _log = process::prepare();
            let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
            runtime.block_on(async { store::server::run(*options, process::shutdown_signal()?).await })?;
        }
        Verb::Remote(verb) => {
            process::prepare_network();
            let runtime = one_thread()?;
            let outcome = runtime.block_on(remote(verb, &cluster, output));
            // A name lookup or a read of standard input may never return.
            runtime.shutdown_background();
            return outcome;
        }
        Verb::Local(options) => {
            let _log = process::prepare();
            return one_thread()?.block_on(local::run(options, &cluster, output));
        }
        Verb::Run(options) => {
            let _log = process::prepare();
            return one_thread()?.block_on(run::run(options, &cluster, output));
        }
        Verb::Convert(options) => convert::run(&options, output)?,
        Verb::Plan(options) => plan::run(&options, output)?,
        Verb::Crds { kind, markdown: false } => print_crds(kind, output.unwrap_or(Format::Yaml))?,
        Verb::Crds { markdown: true, .. } => say(reference::markdown())?,
        Verb::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "batchrun", &mut script);
            say(script)?;
        }
        Verb::Operator(options) => {
            let _log = process::prepare();
            let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
            runtime.block_on(async { operator::run(*options, process::shutdown_signal()?).await })?;
        }
        Verb::Worker(options) => agent::work(*options)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn print_crds(only: Option<Kind>, format: Format) -> anyhow::Result<()> {
    for kind in Kind::ALL {
        if only.is_some_and(|only| only != kind) {
            continue;
        }
        if matches!(format, Format::Yaml) {
            say("---\n")?;
        }
        format.print(crd::definition(kind))?;
    }
    Ok(())
}

async fn remote(verb: Remote, options: &client::ClusterOptions, output: Option<Format>) -> anyhow::Result<ExitCode> {
    let invocation = Invocation::connect(options, output).await?;
    match verb {
        Remote::Wait(options) => return wait::run(&invocation, options).await,
        Remote::Doctor(options) => return doctor::run(&invocation, options).await,
        Remote::Status(options) => status::run(&invocation, options).await?,

        Remote::Edit(verb) => edit::run(&invocation, verb).await?,
        Remote::Restart(options) => restart::run(&invocation, options).await?,
        Remote::Redo(options) => redo::run(&invocation, options).await?,
        Remote::Trigger(options) => return trigger::run(&invocation, options).await,
        Remote::Put(options) => put::run(&invocation, options).await?,
        Remote::Ui(options) => ui::serve(invocation.cluster, options).await?,
    }
    Ok(ExitCode::SUCCESS)
}
