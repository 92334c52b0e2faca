//! Reading which shards took longest in an earlier run.

use super::key::{Kind, Selection, may_belong_to};
use super::link::{Link, Seen};
use super::records::{AttemptRecord, Ending, Group, RunRecord};
use crate::clock::{self, Millis, SECOND};
use crate::run::ValidRun;
use crate::run::order::{Longest, Timed};

/// The store's clock may be so far behind the operator's.
const CLOCK_SLACK: Millis = 600 * SECOND;

/// Those of the latest finished run that `run` takes its order from. None if there is no such run.
pub async fn read(link: &Link, namespace: &str, run: &ValidRun) -> anyhow::Result<Longest> {
    let mut longest = Longest::default();
    let Some(name) = &run.policy.order_from else { return Ok(longest) };
    let select = |kind, since: Millis| Selection { kind, name: name.clone(), shard: None, since: since - CLOCK_SLACK };

    // A schedule's previous run cannot have ended before its firing, which spares reading a year's records.
    let previous_firing = run.work.previous_scheduled_time.as_ref().filter(|_| *name == run.workload);
    let since = previous_firing.and_then(|time| clock::parse_time(time).ok()).unwrap_or(0);
    let mut latest: Option<RunRecord> = None;
    let take = |other: RunRecord| {
        let is_earlier_run = other.uid != run.uid && may_belong_to(&other.run, name) && !other.completed.is_empty();
        if is_earlier_run && latest.as_ref().is_none_or(|known| known.created <= other.created) {
            latest = Some(other);
        }
    };
    link.read(namespace, &select(Kind::Runs, since), &mut Seen::default(), take).await?;
    let Some(earlier) = latest else { return Ok(longest) };

    let take = |group: Group<AttemptRecord>| {
        let completed =
            group.rows.into_iter().filter(|row| row.ending == Ending::Completed && earlier.owns(&group.source));
        for AttemptRecord { shard, start, end, item, .. } in completed {
            longest.add(Timed { length: end.unwrap_or(start).saturating_sub(start), shard, item });
        }
    };
    link.read(namespace, &select(Kind::Attempts, earlier.created), &mut Seen::default(), take).await?;
    Ok(longest)
}
