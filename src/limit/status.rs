//! A limit's status. Pure.

use std::cmp::Reverse;

use super::valid::KnownLimit;
use crate::api::{ConditionType, LimitStatus, LimitUser, conditions};
use crate::clock::{self, Millis};

const RUNS_SHOWN: usize = 50;

pub fn next(earlier: &LimitStatus, limit: &KnownLimit, users: &[LimitUser], now: Millis) -> LimitStatus {
    let mut runs = users.to_vec();
    runs.sort_by_key(|run| (Reverse(run.priority), run.running == 0, run.name.clone()));
    runs.truncate(RUNS_SHOWN);
    let closed_until = limit.spec.as_ref().ok().and_then(|limit| limit.hours.closed_until(now));
    let (_, generation) = limit.version;
    let mut status = LimitStatus {
        observed_generation: generation,
        running: users.iter().map(|run| run.running).sum(),
        waiting_runs: users.iter().filter(|run| run.running == 0).count() as u64,
        runs,
        closed_until: closed_until.map(clock::api_time),
        conditions: earlier.conditions.clone(),
    };
    let (reason, message) = match (&limit.spec, closed_until) {
        (Err(error), _) => ("InvalidSpec", format!("{error}. Nothing starts under this limit until then")),
        (Ok(limit), _) if limit.max_running == Some(0) => ("Stopped", "maxRunning is 0, so nothing starts".into()),
        (Ok(_), Some(until)) => ("Closed", format!("nothing starts until {}", clock::timestamp(until))),
        (Ok(_), None) => ("Open", "attempts may start".into()),
    };
    let mut writer = conditions::Writer { conditions: &mut status.conditions, generation, now };
    writer.set(ConditionType::Ready, limit.spec.is_ok(), reason, &message);
    writer.set(ConditionType::Stalled, limit.spec.is_err(), reason, &message);
    status
}
