//! What an attempt leaves in the store, and what `after` fetches from it.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::attempt::Launch;
use crate::api::Stage;
use crate::clock::Millis;
use crate::queue::data::Plan;
use crate::queue::settle::Outcome;
use crate::shards::ShardId;
use crate::shards::listing::StoredList;
use crate::store::key::{Kind, Selection};
use crate::store::link::Seen;
use crate::store::list::{Chunk, ListReader};
use crate::store::records::{AttemptRecord, Ending, Group, OutputRecord, Source};
use crate::store::rows::{self, Attempts};
use crate::store::segment;
use crate::store::writer::Writer;

/// A worker's part of the store.
pub struct Recorder {
    pub writer: Arc<Writer>,
    pub worker: String,
    pub node: String,
    pub image: String,
    pub list: tokio::sync::Mutex<ListReader>,
}

/// One attempt's part.
pub struct Recording<'a> {
    writer: &'a Writer,
    source: Arc<Source>,
    record: AttemptRecord,
    has_told_start: bool,
    parts: u32,
}

impl Recorder {
    pub fn begin(&self, launch: &Launch, item: Option<String>, now: Millis) -> Recording<'_> {
        let Launch { plan, control, attempt, .. } = launch;
        let source = Source {
            run: plan.name.clone(),
            uid: plan.uid.clone(),
            business_date: plan.business_date.clone(),
            stage: plan.stage,
            worker: self.worker.clone(),
            node: self.node.clone(),
            image: self.image.clone(),
            params: control.settings.params.clone(),
        };
        let record = AttemptRecord {
            shard: attempt.shard,
            attempt: attempt.number,
            token: attempt.token,
            start: now,
            item,
            ..AttemptRecord::default()
        };
        Recording { writer: &self.writer, source: source.into(), record, has_told_start: false, parts: 0 }
    }

    pub async fn fetch_item(&self, plan: &Plan, list: &StoredList, shard: ShardId) -> anyhow::Result<String> {
        self.list.lock().await.item(&self.writer.link, &self.writer.folder.namespace, &plan.name, list, shard).await
    }

    pub async fn store_chunk(&self, chunk: &Chunk) -> anyhow::Result<()> {
        self.writer.link.put(Kind::Lists, &self.writer.folder, chunk.span(), segment::encode(&[chunk])).await
    }

    /// Writes a line of JSON for each shard that has a result, in order.
    pub async fn fetch_results(&self, plan: &Plan, file: &Path) -> anyhow::Result<()> {
        // A run with no results does not wait for the store.
        if plan.result_count() == 0 {
            return Ok(std::fs::write(file, "")?);
        }
        let selection = Selection { kind: Kind::Attempts, name: plan.name.clone(), shard: None, since: 0 };
        let mut attempts = Attempts::default();
        let mut seen = Seen::default();
        let take = |group: Group<AttemptRecord>| {
            if group.source.uid == plan.uid && group.source.run == plan.name && group.source.stage == Stage::Shards {
                attempts.add(group, None);
            }
        };
        self.writer.link.read(&self.writer.folder.namespace, &selection, &mut seen, take).await?;
        let mut lines = Vec::new();
        for same in attempts.sorted().chunk_by(|a, b| a.record.shard == b.record.shard) {
            let Some(record) = rows::counted(same).filter(|record| record.result.is_some()) else { continue };
            if !plan.skipped_shards.contains(record.shard) && !plan.failed_shards.contains(record.shard) {
                lines.push(record);
            }
        }
        // A reduce step must never see a part of the results, or one that a later attempt has withdrawn.
        let (found, expected) = (lines.len() as u64, plan.result_count());
        anyhow::ensure!(
            found == expected,
            "it has {found} results and the run has {expected}; if that lasts, create the run anew"
        );
        let mut file = std::io::BufWriter::new(std::fs::File::create(file)?);
        for record in lines {
            writeln!(file, "{}", json!({"shard": record.shard, "item": record.item, "result": record.result}))?;
        }
        Ok(file.flush()?)
    }
}

impl Recording<'_> {
    /// Call this now and then while the attempt runs.
    pub fn go_on(&mut self, new_output: String) {
        if !std::mem::replace(&mut self.has_told_start, true) {
            self.writer.add_attempt(&self.source, self.record.clone());
        }
        self.add_output(new_output);
    }

    pub fn add_output(&mut self, text: String) {
        if text.is_empty() {
            return;
        }
        let AttemptRecord { shard, attempt, token, .. } = self.record;
        self.writer.add_output(&self.source, OutputRecord { shard, attempt, token, part: self.parts, text });
        self.parts += 1;
    }

    pub fn end(&self, outcome: &Outcome, now: Millis) {
        self.writer.add_attempt(&self.source, self.ended(outcome, now));
    }

    /// Returns once the store has it, so that the completion may be committed.
    pub async fn end_with_result(&self, outcome: &Outcome, result: &str, now: Millis) -> anyhow::Result<()> {
        let record = AttemptRecord { result: Some(result.into()), ..self.ended(outcome, now) };
        self.writer.store_result(self.source.clone(), record).await.map_err(anyhow::Error::msg)
    }

    fn ended(&self, outcome: &Outcome, now: Millis) -> AttemptRecord {
        let mut record = AttemptRecord { end: Some(now), ..self.record.clone() };
        match outcome {
            Outcome::Completed(totals) => {
                record.ending = Ending::Completed;
                record.totals = totals.clone();
            }
            Outcome::Listed(_) => record.ending = Ending::Completed,
            Outcome::Failed { failure, .. } | Outcome::Crashed { failure, .. } => {
                record.ending = Ending::Failed;
                record.failure = Some(failure.clone().bounded().into());
            }
            Outcome::Interrupted | Outcome::Suspected => record.ending = Ending::Interrupted,
        }
        record
    }
}
