//! `batchrun logs`, from the store.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::require_shard;
use crate::api::names::OutputKey;
use crate::api::{BatchRun, Stage};
use crate::cli::logs::LogsOptions;
use crate::cli::output::{Format, say};
use crate::client::shelf::{POLL, SETTLING, Shelf};
use crate::clock;
use crate::shards::{ShardId, Split};
use crate::store::key::Kind;
use crate::store::link::Seen;
use crate::store::records::{Group, OutputRecord, RunRecord};
use crate::store::rows;
use crate::text::count;
use crate::view::inert;
use crate::worker::output::{Label, Lines};

/// The token, the shard and the part, which tell one piece of output from all others.
type Place = (u64, ShardId, u32);

struct Printer<'a> {
    shelf: &'a Shelf,
    options: &'a LogsOptions,
    format: Option<Format>,
    seen: Seen,
    printed: BTreeSet<Place>,
    /// For `--failed`: the token of each failed shard's last attempt.
    last_tokens: BTreeMap<ShardId, u64>,
}

pub async fn run(shelf: &Shelf, options: &LogsOptions, format: Option<Format>) -> anyhow::Result<()> {
    let mut printer = Printer {
        shelf,
        options,
        format,
        seen: Seen::default(),
        printed: BTreeSet::new(),
        last_tokens: BTreeMap::new(),
    };
    let mut run = shelf.run().await?;
    while options.follows() && !run.is_finished {
        printer.print_new(&run).await?;
        tokio::time::sleep(2 * POLL).await;
        match shelf.live_run().await? {
            Some(now) if now.uid == run.uid => run = now,
            _ => break,
        }
    }
    require_shard(&run, options.shard)?;

    // This waits for what the agents are still sending.
    let (mut attempts, gaps) = shelf.attempts_of(&run, options.shard).await?;
    let by_shard = rows::by_shard(&run, attempts.sorted());
    let failed = by_shard.iter().filter(|(shard, _)| run.failed.contains(**shard));
    printer.last_tokens =
        failed.filter_map(|(shard, attempts)| Some((*shard, attempts.last()?.record.token))).collect();
    printer.print_new(&run).await?;
    // A hook's output, or that of a shard with a result, may be sent a little after the record of its end.
    if shelf.cluster.is_some() && run.is_finished && clock::wall() < run.recorded + SETTLING {
        tokio::time::sleep(6 * POLL).await;
        printer.print_new(&run).await?;
    }

    if options.failed && options.attempt.is_none() {
        printer.print_from_secret(&run).await?;
    }

    gaps.tell();
    if printer.printed.is_empty() {
        match by_shard.values().map(|attempts| attempts.len() as u64).sum() {
            0 => eprintln!("No attempt is recorded yet."),
            attempts => eprintln!(
                "No output in {}. They were silent, or their output's time in the store is over.",
                count(attempts, "attempt")
            ),
        }
    }
    Ok(())
}

impl Printer<'_> {
    /// The Secret with the last lines of failed shards has those of a pod that died before it had sent them. For an open
    /// queue it ends with the item.
    async fn print_from_secret(&mut self, run: &RunRecord) -> anyhow::Result<()> {
        let Some(cluster) = &self.shelf.cluster else { return Ok(()) };
        let Some(live) = cluster.ask(cluster.api::<BatchRun>().get_opt(&run.run)).await? else { return Ok(()) };
        let shown: BTreeSet<_> = self.printed.iter().map(|(_, shard, _)| *shard).collect();
        for (key, output) in cluster.kept_output(&live).await? {
            let OutputKey::Shard(shard) = key else { continue };
            let text = match (shown.contains(&shard), &run.split) {
                (false, _) => &output,
                (true, Some(Split::Open)) => output.lines().last().unwrap_or_default(),
                (true, _) => continue,
            };
            if self.options.wants(Some(shard)) {
                self.printed.insert((0, shard, 0));
                print(
                    Stage::Shards,
                    &OutputRecord { shard, text: text.into(), ..OutputRecord::default() },
                    self.format,
                )?;
            }
        }
        Ok(())
    }

    async fn print_new(&mut self, run: &RunRecord) -> anyhow::Result<()> {
        let options = self.options;
        let is_wanted = |stage: Stage, record: &OutputRecord| {
            let shard = (stage == Stage::Shards).then_some(record.shard);
            let has_failed = match shard {
                Some(shard) => self.last_tokens.get(&shard) == Some(&record.token),
                None => run.failures.iter().any(|failure| failure.hook.as_deref() == stage.hook()),
            };
            options.wants(shard)
                && options.attempt.is_none_or(|attempt| attempt == record.attempt)
                && (has_failed || !options.failed)
        };
        let mut outcome = Ok(());
        let take = |mut group: Group<OutputRecord>| {
            let stage = group.source.stage;
            group.rows.retain(|record| run.owns(&group.source) && is_wanted(stage, record));
            for record in group.rows {
                if outcome.is_ok() && self.printed.insert((record.token, record.shard, record.part)) {
                    outcome = print(stage, &record, self.format);
                }
            }
        };
        self.shelf.read(Kind::Output, options.shard, run.created, &mut self.seen, take).await?;
        outcome
    }
}

fn print(stage: Stage, record: &OutputRecord, format: Option<Format>) -> anyhow::Result<()> {
    let hook = stage.hook();
    if let Some(format) = format {
        let shard = hook.is_none().then_some(record.shard);
        let rows = record
            .text
            .lines()
            .map(|line| json!({"shard": shard, "hook": hook, "attempt": record.attempt, "line": line}));
        return super::table::print(&[], rows, Some(format));
    }
    let mut lines = Lines::new(hook.map_or(Label::Shard(record.shard), Label::Hook));
    let labelled = [lines.push(record.text.as_bytes()), lines.finish()].concat();
    say(inert(&String::from_utf8_lossy(&labelled)))
}
