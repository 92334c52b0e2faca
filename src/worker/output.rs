//! A task's output on its way to the pod's log.

use std::fs::File;
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tokio::net::unix::pipe;
use tokio_util::sync::CancellationToken;

use super::capture::Capture;
use super::frames::Source;
pub use super::label::Label;
use super::limits::LastActivity;
pub use super::lines::{Lines, MAX_LINE};
use crate::queue::Results;
use crate::shards::listing;

/// How much is read from a pipe at once.
const CHUNK: usize = 64 << 10;
/// The most that an unprivileged process can make a pipe hold on Linux.
const MAX_PIPE_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum OutputStream {
    Stdout,
    Stderr,
}

/// Where the standard output of `discover` goes.
struct Listing {
    file: File,
    bytes: u64,
    /// Why it is not all in the file.
    fault: Option<String>,
}

impl Listing {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        if self.bytes > listing::MAX_OUTPUT_BYTES {
            self.fault = Some("it listed more than 1 GiB; list coarser items".into());
        } else if let Err(error) = self.file.write_all(bytes) {
            self.fault = Some(format!("cannot keep the list on the pod's disk: {error}"));
        }
    }
}

/// Copies both of a process's pipes to the agent's own, and keeps the end of what passed.
pub struct Relay {
    label: Label,
    tail: Mutex<Vec<u8>>,
    listing: Option<Mutex<Listing>>,
    /// Set if there is a store.
    capture: Option<Mutex<Capture>>,
    /// Set if standard output is logged in frames.
    frames: Option<Source>,
    framed_bytes: AtomicU64,
    pub activity: LastActivity,
}

impl Relay {
    pub fn new(label: Label, frames: Option<Source>) -> Self {
        Self {
            label,
            tail: Mutex::default(),
            listing: None,
            capture: None,
            frames,
            framed_bytes: AtomicU64::new(0),
            activity: LastActivity::default(),
        }
    }

    pub fn listing_into(self, file: File) -> Self {
        Self { listing: Some(Mutex::new(Listing { file, bytes: 0, fault: None })), ..self }
    }

    pub fn listing_fault(&self) -> Option<String> {
        self.listing.as_ref()?.lock().expect("nothing panics under this lock").fault.clone()
    }

    pub fn capturing(self) -> Self {
        Self { capture: Some(Mutex::default()), ..self }
    }

    /// What `take` gets of the captured output.
    pub fn captured(&self, take: fn(&mut Capture) -> String) -> String {
        self.capture
            .as_ref()
            .map_or_default(|capture| take(&mut capture.lock().expect("nothing panics under this lock")))
    }

    /// Marks framed output as whole, once its attempt is known to count.
    pub async fn end_frames(&self) {
        if let Some(source) = self.frames {
            emit(source.end(self.framed_bytes.load(Relaxed)), OutputStream::Stdout).await;
        }
    }

    /// Copies one pipe to its end. Returns whether a stray process still holds the pipe after the task is `gone`.
    pub async fn copy(&self, pipe: pipe::Receiver, stream: OutputStream, gone: &CancellationToken) -> bool {
        let listing = self.listing.as_ref().filter(|_| stream == OutputStream::Stdout);
        // This is made on the first output, which saves a silent task the allocations.
        let mut lines = None;
        let mut chunk = Vec::with_capacity(CHUNK);
        // Once the task is gone, only what a pipe can hold is read, so a stray that keeps writing cannot keep us here.
        let mut reads_left = MAX_PIPE_BYTES / CHUNK + 1;
        let is_held = loop {
            chunk.clear();
            let read = tokio::select! {
                biased;
                () = gone.cancelled() => {
                    // Tokio may not have heard yet that the pipe is readable, so ask the kernel.
                    chunk.resize(CHUNK, 0);
                    reads_left -= 1;
                    rustix::io::read(&pipe, &mut chunk[..]).map_err(std::io::Error::from)
                }
                _ = pipe.readable() => pipe.try_read_buf(&mut chunk),
            };
            if matches!(read, Ok(1..)) {
                self.activity.note();
            }
            match read {
                Ok(0) => break false,
                Ok(length)
                    if reads_left > 0
                        && let Some(listing) = listing =>
                {
                    let mut listing = listing.lock().expect("nothing panics under this lock");
                    listing.add(&chunk[..length]);
                    // Closing the pipe ends a command that would list for ever.
                    if listing.fault.is_some() {
                        break false;
                    }
                }
                Ok(length) if reads_left > 0 => {
                    self.remember(&chunk[..length]);
                    let logged = match self.frames.filter(|_| stream == OutputStream::Stdout) {
                        Some(source) => {
                            self.framed_bytes.fetch_add(length as u64, Relaxed);
                            source.data(&chunk[..length])
                        }
                        None => lines.get_or_insert_with(|| Lines::new(self.label)).push(&chunk[..length]),
                    };
                    emit(logged, stream).await;
                }
                _ if gone.is_cancelled() => break true,
                _ => {}
            }
        };
        if let Some(lines) = &mut lines {
            emit(lines.finish(), stream).await;
        }
        is_held
    }

    fn remember(&self, bytes: &[u8]) {
        if let Some(capture) = &self.capture {
            capture.lock().expect("nothing panics under this lock").push(bytes);
        }
        let mut tail = self.tail.lock().expect("nothing panics under this lock");
        tail.extend_from_slice(&bytes[bytes.len().saturating_sub(Results::OUTPUT_BYTES)..]);
        let excess = tail.len().saturating_sub(Results::OUTPUT_BYTES);
        tail.drain(..excess);
    }

    /// The end of what was logged.
    pub fn take_tail(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut *self.tail.lock().expect("nothing panics under this lock"))).into()
    }
}

/// Writes on another thread, so that a slow log holds up the task that prints, but never the agent and its lease.
async fn emit(lines: Vec<u8>, stream: OutputStream) {
    if lines.is_empty() {
        return;
    }
    let write = move || match stream {
        OutputStream::Stdout => std::io::stdout().write_all(&lines),
        OutputStream::Stderr => std::io::stderr().write_all(&lines),
    };
    tokio::task::spawn_blocking(write).await.ok();
}
