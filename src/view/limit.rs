//! What is shown of a BatchLimit. Pure.

use crate::api::{BatchLimit, ConditionType, conditions};
use crate::text::count;

/// `4 of 6 running, starts at most 5/s; 1 run waiting`.
pub fn summary(limit: &BatchLimit) -> String {
    let status = limit.status.clone().unwrap_or_default();
    let of_most = limit.spec.max_running.map_or_default(|most| format!(" of {most}"));
    let rate = limit.spec.rate.as_ref().map_or_default(|rate| format!(", starts at most {rate}"));
    let mut summary = format!("{}{of_most} running{rate}", status.running);
    if status.waiting_runs > 0 {
        summary += &format!("; {} waiting", count(status.waiting_runs, "run"));
    }
    if let Some(ready) =
        conditions::find(&status.conditions, ConditionType::Ready).filter(|ready| ready.reason != "Open")
    {
        summary += &format!("; {}", ready.message);
    }
    summary
}
