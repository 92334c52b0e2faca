//! What verbs set up for their process.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::run::launch::LOG_FORMAT_VARIABLE;

pub fn prepare_network() {
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    pin_host_lookups();
}

/// Sets up the network and the log. The log is flushed when the guard is dropped.
pub fn prepare() -> WorkerGuard {
    prepare_network();
    // RUST_LOG is not read, because in a worker it belongs to the task.
    let filter = std::env::var("BATCHRUN_LOG").ok().and_then(|text| text.parse().ok());
    let filter = filter.unwrap_or_else(|| Targets::new().with_target("batchrun", LevelFilter::INFO));
    // Lines are dropped when the pipe is full, since waiting could stall the agent past its lease.
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(4096).finish(std::io::stderr());
    let log = tracing_subscriber::registry().with(filter);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_ansi(false).with_target(false);
    match std::env::var(LOG_FORMAT_VARIABLE).as_deref() {
        Ok("json") => log.with(lines.json().flatten_event(true).with_span_list(false)).init(),
        _ => log.with(lines).init(),
    }
    guard
}

/// A static glibc would load the NSS modules that the image's nsswitch.conf names, which belong to another glibc.
fn pin_host_lookups() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        // SAFETY: both are C strings, and no other thread has started.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}

/// Cancelled by SIGTERM or Ctrl-C.
pub fn shutdown_signal() -> std::io::Result<CancellationToken> {
    let token = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals = signal(kind)?;
        let token = token.clone();
        tokio::spawn(async move {
            if signals.recv().await.is_some() {
                token.cancel();
            }
        });
    }
    Ok(token)
}
