//! From the file with what `discover` printed to a list, in status or in the store.
//!
//! It is read twice, so that nothing is stored of a list with a bad row, and each chunk can name the whole list's hash.

use std::fs::File;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::shards::listing::{self, ListSettings, Listed, StoredList};
use crate::store::key::{Folder, Kind};
use crate::store::link::Link;
use crate::store::list::{CHUNK_BYTES, CHUNK_SHARDS, Chunk};
use crate::store::segment;

/// With a chunk before it, a batch still fits in a segment if each byte needs an escape.
const MAX_BATCH_BYTES: usize = 4 << 20;

/// Gives `take` each shard's item. A batch is its items, each with a newline.
fn for_each_shard(
    file: &Path,
    settings: ListSettings,
    mut take: impl FnMut(String) -> Result<(), String>,
) -> Result<(), String> {
    let file = File::open(file).map_err(|error| format!("cannot read the list: {error}"))?;
    let Some(size) = settings.batch_size else { return listing::read(file, settings.format, take) };
    let mut batch = String::new();
    let mut count = 0;
    listing::read(file, settings.format, |item| {
        batch.push_str(&item);
        batch.push('\n');
        count += 1;
        if batch.len() > MAX_BATCH_BYTES {
            return Err("its batch is over 4 MiB; lower shards.batchSize".into());
        }
        if count % size == 0 { take(std::mem::take(&mut batch)) } else { Ok(()) }
    })?;
    if batch.is_empty() { Ok(()) } else { take(batch) }
}

/// Checks every row. A list that comes back as `Stored` has yet to be stored.
pub async fn survey(file: PathBuf, settings: ListSettings) -> Result<Listed, String> {
    let survey = move || {
        let mut hash = Sha256::new();
        let mut small = settings.batch_size.is_none().then(Vec::new);
        let mut shards = 0;
        let mut bytes = 0;
        for_each_shard(&file, settings, |item| {
            hash.update(&item);
            hash.update([0]);
            shards += 1;
            if let Some(items) = &mut small {
                bytes += listing::bytes_in_status(&item);
                items.push(item);
            }
            small.take_if(|items| items.len() > listing::MAX_ITEMS || bytes > listing::MAX_BYTES);
            Ok(())
        })?;
        let hash = hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(small.map_or(Listed::Stored(StoredList { hash, shards }), Listed::Items))
    };
    tokio::task::spawn_blocking(survey).await.map_err(|error| error.to_string())?
}

/// Yields the list's chunks in order. They end early if the file can no longer be read.
pub fn chunks(file: PathBuf, settings: ListSettings, list: &StoredList) -> mpsc::Receiver<Chunk> {
    let (sender, chunks) = mpsc::channel(1);
    let StoredList { hash, shards } = list.clone();
    tokio::task::spawn_blocking(move || {
        let mut items = Vec::new();
        let mut next = 0;
        let mut bytes = 0;
        for_each_shard(&file, settings, |item| {
            next += 1;
            bytes += item.len();
            items.push(item);
            if items.len() < CHUNK_SHARDS && bytes < CHUNK_BYTES && next < shards {
                return Ok(());
            }
            bytes = 0;
            let chunk =
                Chunk { hash: hash.clone(), first: next - items.len() as u64, items: std::mem::take(&mut items) };
            sender.blocking_send(chunk).map_err(|_| "the attempt has ended".into())
        })
    });
    chunks
}

/// Stores a list that a person has given. `file` has one item a line, and `list` is what [`survey`] made of it.
pub async fn upload(link: &Link, folder: &Folder, file: &Path, list: &StoredList) -> anyhow::Result<()> {
    let mut chunks = chunks(file.into(), Default::default(), list);
    let mut stored = 0;
    while let Some(chunk) = chunks.recv().await {
        link.put(Kind::Lists, folder, chunk.span(), segment::encode(&[&chunk])).await?;
        stored += chunk.items.len() as u64;
    }
    anyhow::ensure!(stored == list.shards, "the list's temporary file could not be read to its end");
    Ok(())
}
