//! A run's progress on standard error: a bar on a terminal, plain lines elsewhere.

use std::io::Write;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::api::{ConditionType, Status};
use crate::clock;
use crate::text::count;
use crate::view::inert;
use crate::view::run::{counts, pace, what_failed};

/// How often progress is printed as a line when there is no terminal.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct ProgressDisplay {
    bar: ProgressBar,
    /// When the next plain line may be printed, by the bar's clock.
    next_line: Duration,
}

impl ProgressDisplay {
    pub fn new(name: &str) -> Self {
        let style = ProgressStyle::with_template("{prefix:.bold} {wide_bar:.green/dim} {msg}");
        let bar = ProgressBar::new(1).with_prefix(name.to_owned()).with_style(style.expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(500));
        Self { bar, next_line: Duration::ZERO }
    }

    /// Prints whole lines above the bar.
    pub fn print(&self, lines: &[u8]) {
        self.aside(|| std::io::stderr().write_all(lines).ok());
    }

    /// Takes the bar away while `write` prints.
    pub fn aside<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.suspend(write)
    }

    pub fn say(&self, line: &str) {
        self.print(format!("{}\n", inert(line)).as_bytes());
    }

    pub fn show(&mut self, status: &Status) {
        let pace = pace(status, clock::wall()).map_or_default(|pace| format!("; {pace}"));
        let activity = counts(status) + &pace;
        if self.bar.is_hidden() && !status.is_finished() && self.bar.elapsed() >= self.next_line {
            self.next_line = self.bar.elapsed() + LINE_INTERVAL;
            self.say(&activity);
        }
        self.bar.set_length(status.shards.total.max(1));
        self.bar.set_position(status.shards.completed);
        self.bar.set_message(activity);
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    /// Replaces the bar with a summary of how the run ended.
    pub fn finish(&self, status: &Status) {
        self.clear();
        let name = self.bar.prefix();
        if let Some(finished) = status.holds(ConditionType::Finished) {
            self.say(&format!("{name} {}: {}", status.phase, finished.message));
        } else {
            self.say(&format!(
                "{name} stopped with {} left",
                count(status.shards.pending + status.shards.running, "shard")
            ));
        }
        for loss in
            [ConditionType::ItemsLost, ConditionType::InvalidNodes].into_iter().filter_map(|kind| status.holds(kind))
        {
            self.say(&format!("  {}: {}", loss.reason, loss.message));
        }
        for failure in status.failures.iter() {
            self.say(&format!("  {}: {}", what_failed(failure), failure.describe()));
        }
        for (name, sum) in &status.totals {
            self.say(&format!("  total {name}: {sum}"));
        }
    }
}
