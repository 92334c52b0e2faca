//! What is shown of a BatchLimit. Pure.

use crate::api::{BatchLimit, ConditionType, conditions};
use crate::text::count;

/// `4 of 6 running, starts at most 5/s; 1 run waiting`.
pub fn summary(limit: &BatchLimit) -> String {
    let status = limit.status.clone().unwrap_or_default();
    let of_most = limit.spec.max_running.map(|most| format!(" of {most}")).unwrap_or_default();
    let rate = limit.spec.rate.as_ref().map(|rate| format!(", starts at most {rate}")).unwrap_or_default();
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
