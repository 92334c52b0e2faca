//! From what a pass has read to the next ledger and the next allowances. Pure.
//!
//! A run gets its fair share only as far as the others have let go of it. So room moves in two passes: one lowers an
//! allowance, and a later one sees that the attempts have ended and raises another.

use std::collections::BTreeMap;

use super::demand::{Demand, RunView};
use super::hours::merged;
use super::ledger::{Hold, Ledger, LimitRecord, QueueId, uncounted};
use super::shares::Shares;
use super::valid::Limits;
use crate::clock::Millis;
use crate::queue::allowance::{Allowance, Outlook, Wait};
use crate::queue::credit::{Credit, Rate};
use crate::queue::data::Mode;
use crate::queue::snapshot::Snapshot;

const CLOSED_STRETCHES_KEPT: usize = 16;

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub limits: &'a Limits,
    pub views: &'a [RunView],
    /// Those that the views or the ledger name, and that can be read. They were read after the ledger.
    pub queues: &'a BTreeMap<QueueId, Snapshot>,
    pub session_timeout: Millis,
    /// The ledger has shown a later spec for so long that it must be the one that is wrong, as after a restore of etcd.
    pub overrules_ledger: bool,
    pub now: Millis,
}

/// The ledger as the queues now show it. `None` if another operator knows a later spec.
pub fn take_stock(facts: Facts, earlier: &Ledger) -> Option<Ledger> {
    let mut holds = BTreeMap::new();
    for hold in &earlier.holds {
        let current = match facts.queues.get(&hold.queue) {
            Some(queue) => Hold::of(&hold.queue, &hold.run, queue),
            None => hold_of_vanished(facts, hold),
        };
        holds.extend(current.map(|hold| (hold.queue.clone(), hold)));
    }
    for view in facts.views {
        let hold = view.queue.as_ref().and_then(|id| Hold::of(id, &view.uid, facts.queues.get(id)?));
        holds.extend(hold.map(|hold| (hold.queue.clone(), hold)));
    }
    let holds: Vec<_> = holds.into_values().collect();

    let mut limits = BTreeMap::new();
    for (name, known) in &facts.limits.0 {
        let mut record = earlier.limits.get(name).cloned().unwrap_or_else(|| first_record(facts, known.has_status));
        if record.version > known.version && !facts.overrules_ledger {
            return None;
        }
        record.version = known.version;
        let is_quiet = holds.iter().all(|hold| hold.rate(name).0 == 0);
        record.quiet_since = is_quiet.then(|| record.quiet_since.unwrap_or(facts.now));
        limits.insert(name.clone(), record);
    }
    Some(Ledger { holds, limits })
}

/// A limit that was in use and has no record has lost it, along with the queues whose tasks may still be running.
fn first_record(facts: Facts, was_in_use: bool) -> LimitRecord {
    if was_in_use {
        LimitRecord { shut_until: facts.now + facts.session_timeout, ..LimitRecord::default() }
    } else {
        LimitRecord { quiet_since: Some(0), ..LimitRecord::default() }
    }
}

/// The tasks of a queue that was lost or deleted run on until their leases end.
fn hold_of_vanished(facts: Facts, hold: &Hold) -> Option<Hold> {
    let has_ended = facts.views.iter().any(|view| view.uid == hold.run && view.has_ended(&hold.queue));
    let vanished = hold.vanished.unwrap_or(facts.now);
    let may_be_running = !has_ended && facts.now - vanished < facts.session_timeout;
    may_be_running.then(|| Hold { vanished: Some(vanished), ..hold.clone() })
}

/// Gives out allowances, and enters each in the ledger.
pub struct Granter<'a> {
    facts: Facts<'a>,
    pub ledger: Ledger,
    /// Limits under which no allowance may grow, since the ledger may not know of all that is running.
    frozen: Vec<String>,
    /// Since when each rate that nobody has been given yet has lain idle.
    idle_since: BTreeMap<String, Millis>,
}

impl<'a> Granter<'a> {
    pub fn new(facts: Facts<'a>, ledger: Ledger, demands: &[Demand]) -> Self {
        let shut = ledger.limits.iter().filter(|(_, record)| facts.now < record.shut_until).map(|(name, _)| name);
        // A queue is also rebuilt when ZooKeeper is rolled back, which takes the ledger back too.
        let rebuilding =
            demands.iter().filter(|demand| demand.view.is_rebuilt && demand.queue.control.mode == Mode::Unopened);
        let frozen = shut.chain(rebuilding.flat_map(Demand::limits)).cloned().collect();
        let idle = ledger.limits.iter().filter_map(|(name, record)| Some((name.clone(), record.quiet_since?)));
        Self { facts, frozen, idle_since: idle.collect(), ledger }
    }

    pub fn grant(&mut self, demand: &Demand, shares: &Shares) -> Allowance {
        let Facts { limits, now, .. } = self.facts;
        let running = self.grant_running(demand, shares.running.target);
        let credits = shares
            .rates
            .iter()
            .map(|(name, share)| (name.clone(), self.grant_rate(demand, name, share.target)))
            .collect();
        let closed =
            demand.limits().iter().filter_map(|name| limits.valid(name)).flat_map(|limit| limit.hours.closed(now));
        let allowance = Allowance {
            terms: demand.allowance.terms.clone(),
            running,
            credits,
            closed: merged(closed).into_iter().take(CLOSED_STRETCHES_KEPT).collect(),
            outlook: Some(outlook(demand, shares, running)),
        };
        if let Some(hold) = self.ledger.holds.iter_mut().find(|hold| hold.queue == *demand.id) {
            hold.cover(&allowance, demand.queue);
        }
        allowance
    }

    fn grant_running(&self, demand: &Demand, target: u64) -> Option<u64> {
        if demand.barred.is_some() || demand.has_outdated_agent() {
            return Some(0);
        }
        let left_by_others = demand.limits().iter().filter_map(|name| {
            Some(self.facts.limits.max_running(name)?.saturating_sub(self.ledger.running_of_others(name, demand.id)))
        });
        let granted = target.min(left_by_others.min()?).saturating_sub(uncounted(demand.queue));
        let is_frozen = demand.limits().iter().any(|name| self.frozen.contains(name));
        let ceiling = demand.allowance.running.filter(|_| is_frozen);
        Some(granted.min(ceiling.unwrap_or(u64::MAX)))
    }

    fn grant_rate(&mut self, demand: &Demand, name: &String, target: u64) -> Credit {
        let now = self.facts.now;
        let whole = self.facts.limits.rate(name).unwrap_or_default();
        let credit = demand.allowance.credits.get(name).cloned().unwrap_or_else(|| Credit::open(name, now));
        let left = Rate(whole.0.saturating_sub(self.ledger.rate_of_others(name, demand.id).0));
        let ceiling = if self.frozen.contains(name) { left.min(credit.rate) } else { left };
        let rate = whole.of_parts(target.min(whole.parts_within(ceiling)));
        // The first to use a rate that has lain idle starts with what it has saved.
        let since = if rate.0 > 0 { self.idle_since.remove(name) } else { None };
        credit.at_rate(rate, since.map_or(now, |since| since.max(now - rate.time_for(rate.parts()) - 1)))
    }
}

fn outlook(demand: &Demand, shares: &Shares, granted: Option<u64>) -> Outlook {
    let slowest = shares.rates.iter().min_by_key(|(_, share)| share.plan);
    let has_no_room = granted == Some(0) && (shares.running.plan == 0 || demand.joined > 0);
    let taken = match slowest {
        _ if demand.running > 0 || demand.waiting == 0 || demand.potential == 0 => None,
        _ if has_no_room => shares.tightest.clone(),
        Some((name, share)) if share.plan == 0 => Some(name.clone()),
        _ => None,
    };
    let has_more_to_start = demand.queue.unfinished() > demand.running;
    Outlook {
        running: granted.map(|_| shares.running.plan),
        // Rounded, so that control is not rewritten whenever the pace moves.
        starts_a_second: slowest.map(|(_, share)| if share.plan == 0 { 0 } else { share.plan.next_power_of_two() }),
        wait: demand.barred.clone().filter(|_| has_more_to_start).or(taken.map(Wait::Taken)),
    }
}
