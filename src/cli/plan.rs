//! `batchrun plan`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde::Serialize;
use serde_json::json;

use super::input::read_resource;
use super::output::Format;
use crate::api::manifest::{Manifests, Resource};
use crate::api::{BatchRun, BatchSchedule};
use crate::clock::{self, Millis};
use crate::run::ValidRun;
use crate::schedule::timetable::Recurrence;
use crate::schedule::{Surroundings, ValidSchedule, check_rerun};
use crate::shards::{Piece, ShardId};
use crate::text::count;

/// Rows in a table for reading, unless `--count` says otherwise.
const TABLE_ROWS: u64 = 50;
const MAX_ANNOTATION_BYTES: usize = 256 << 10;
const DEFAULT_FIRINGS: u64 = 10;
const MAX_FIRINGS: u64 = 1_000_000;

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  batchrun plan -f run.yaml -o json | jq '.shards[17]'\n  batchrun plan -f schedule.yaml -f calendar.yaml --count 30"
)]
pub struct PlanOptions {
    /// A YAML or JSON file, a folder of them, or - for standard input; may be repeated.
    #[arg(long = "filename", short, required = true)]
    files: Vec<PathBuf>,
    /// Which run or schedule, if the files hold several.
    #[arg(long)]
    name: Option<String>,
    /// How many to list. By default 10 firings, and 50 shards in a table or all in JSON and YAML.
    #[arg(long)]
    count: Option<u64>,
    /// Lists the firings after this RFC 3339 time, as if the schedule were created then.
    #[arg(long, value_parser = clock::parse_time)]
    now: Option<Millis>,
}

#[derive(Serialize)]
struct Row {
    shard: ShardId,
    #[serde(flatten)]
    piece: Piece,
}

pub fn run(options: &PlanOptions, output: Option<Format>) -> anyhow::Result<()> {
    let (resource, manifests) = read_resource(&options.files, options.name.as_deref())?;
    if json!(resource).to_string().len() > MAX_ANNOTATION_BYTES {
        eprintln!(
            "It is too large for `kubectl apply`, which keeps a copy in an annotation of at most 256 KiB; add --server-side."
        );
    }
    match (resource, manifests) {
        (Resource::Run(run), _) => print_shards(options, output, &run),
        (Resource::Schedule(schedule), manifests) => print_firings(options, output, &schedule, &manifests),
    }
}

fn print_firings(
    options: &PlanOptions,
    output: Option<Format>,
    resource: &BatchSchedule,
    manifests: &Manifests,
) -> anyhow::Result<()> {
    let now = options.now.unwrap_or_else(|| jiff::Timestamp::now().as_second() * clock::SECOND);
    let schedule = check_schedule(resource, manifests, now)?;
    for remark in &schedule.sample_run.remarks {
        eprintln!("{}", remark.clone().within("spec.runTemplate"));
    }
    let timetable = &schedule.timetable;
    let wanted = options.count.unwrap_or(DEFAULT_FIRINGS);
    anyhow::ensure!(wanted <= MAX_FIRINGS, "--count: list at most 1,000,000 firings");
    // `every` and `delay` fire at the schedule's creation itself, and a cron rule only after it.
    let after = if resource.spec.timing.cron.is_some() { now } else { now - 1 };
    let first =
        timetable.next(after).context("spec: the rule and the calendar leave no date to fire on, so it never fires")?;
    // A delay is listed as if each run took no time. The 1 ms is taken off because `next` looks strictly later.
    let pause = if let Recurrence::Delay(delay) = timetable.recurrence { delay - 1 } else { 0 };
    let all = std::iter::successors(Some(first), |firing| timetable.next(firing.time + pause)).take(wanted as usize);
    let known = all.take_while(|firing| firing.is_certain);
    let rows: Vec<_> = known.map(|firing| (timetable.show(firing.time), firing.business_date)).collect();
    if let Some(last) = timetable.calendar.valid_until
        && (rows.len() as u64) < wanted
    {
        eprintln!("The calendar ends on {last}. Later firings wait until it is extended.");
    }
    if let Some(format) = output {
        let firings: Vec<_> = rows.iter().map(|(time, date)| json!({"time": time, "businessDate": date})).collect();
        return format.print(&json!({"firings": firings}));
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    writeln!(out, "{} is valid. Its next firings:", schedule.name)?;
    for (time, date) in &rows {
        writeln!(out, "  {time}  for {}", date.strftime("%a %F"))?;
    }
    Ok(out.flush()?)
}

/// Makes every check of a schedule that needs no cluster. A shared calendar must be among the manifests.
fn check_schedule(resource: &BatchSchedule, manifests: &Manifests, now: Millis) -> anyhow::Result<ValidSchedule> {
    let reference = resource.spec.calendar.as_ref().and_then(|calendar| calendar.config_map_ref.as_ref());
    let calendar = reference.and_then(|reference| manifests.config_map(&reference.name));
    let calendar = calendar.transpose().map_err(anyhow::Error::msg)?;
    let surroundings = Surroundings { calendar: calendar.as_ref(), ..Surroundings::default() };
    let schedule = ValidSchedule::new(resource, &surroundings, now)?;
    for rerun in resource.spec.reruns.iter().flatten() {
        check_rerun(rerun)?;
    }
    if let Some(fault) = &schedule.calendar_fault {
        let hint = if fault.reason.needs_a_person() { "" } else { " here; add its file with another -f" };
        bail!("{}{hint}", fault.message);
    }
    if resource.spec.depends_on.iter().flatten().any(|needed| needed.schedule == schedule.name) {
        bail!("spec.dependsOn: it depends on itself, which is a cycle; remove that");
    }
    Ok(schedule)
}

/// Writes row by row, so that ten million shards take no more memory than ten.
fn print_shards(options: &PlanOptions, output: Option<Format>, run: &BatchRun) -> anyhow::Result<()> {
    let valid = ValidRun::new(run)?;
    if let Some(fault) = valid.requests.iter().find_map(|request| request.target.fault()) {
        bail!("{fault}");
    }
    for remark in &valid.remarks {
        eprintln!("{remark}");
    }
    let status = run.status.clone().unwrap_or_default();
    let split = valid.work.split(&status);
    let selected = valid.work.selected(&status);
    let default_count = if output.is_some() { u64::MAX } else { TABLE_ROWS };
    let listed = selected.lowest(options.count.unwrap_or(default_count));
    let rows = listed.iter().map(|shard| Row { shard, piece: split.piece(shard) });
    let mut out = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    let is_listed_later = valid.work.discover.is_some() || valid.work.open_queue.is_some();
    match output {
        None if selected.is_empty() && is_listed_later => {
            writeln!(out, "{} is valid. Its shards are known only when it runs.", valid.name)?
        }
        None => write_table(&valid.name, selected.len(), rows, listed.len(), &mut out)?,
        Some(Format::Csv) => anyhow::bail!(super::output::ONLY_TABLES),
        Some(Format::Json) => write_json(rows, &mut out)?,
        Some(Format::Yaml) if listed.is_empty() => writeln!(out, "shards: []")?,
        Some(Format::Yaml) => write_yaml(rows, &mut out)?,
    }
    Ok(out.flush()?)
}

fn write_json(rows: impl Iterator<Item = Row>, out: &mut impl Write) -> std::io::Result<()> {
    out.write_all(b"{\"shards\": [")?;
    for (index, row) in rows.enumerate() {
        let separator = if index == 0 { "\n  " } else { ",\n  " };
        out.write_all(separator.as_bytes())?;
        serde_json::to_writer(&mut *out, &row)?;
    }
    out.write_all(b"\n]}\n")
}

/// Each row is written as JSON, which is also YAML.
fn write_yaml(rows: impl Iterator<Item = Row>, out: &mut impl Write) -> std::io::Result<()> {
    out.write_all(b"shards:")?;
    for row in rows {
        out.write_all(b"\n- ")?;
        serde_json::to_writer(&mut *out, &row)?;
    }
    out.write_all(b"\n")
}

fn write_table(
    name: &str,
    total: u64,
    rows: impl Iterator<Item = Row>,
    listed: u64,
    out: &mut impl Write,
) -> std::io::Result<()> {
    writeln!(out, "{name} is valid and has {}.", count(total, "shard"))?;
    for Row { shard, piece } in rows {
        match piece {
            Piece { item: Some(item), .. } => writeln!(out, "{shard:>8}  {item:?}")?,
            Piece { from: Some(from), until: Some(until), .. } => {
                writeln!(out, "{shard:>8}  from {from} until {until}")?
            }
            _ => writeln!(out, "{shard:>8}")?,
        }
    }
    match total - listed {
        0 => Ok(()),
        more => writeln!(out, "and {more} more; list them with --count"),
    }
}
