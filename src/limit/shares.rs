//! Each run's fair share of its limits. Pure.
//!
//! A share is worked out twice. The target goes by the workers that a run has, so no room waits for a pod. The plan
//! goes by the workers that it could have, and says how many pods to ask for.

use std::collections::BTreeMap;

use super::demand::Demand;
use super::divide::{Request, Room, top_up};
use super::valid::Limits;
use crate::clock::{Millis, SECOND};
use crate::queue::credit::Rate;

/// Until a run has shown its pace, a free slot is taken to be good for so many starts a second.
const STARTS_FOR_A_FREE_SLOT: u64 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub target: u64,
    pub plan: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Shares {
    /// Attempts at once.
    pub running: Share,
    /// Parts of each rate, by the limit's name.
    pub rates: BTreeMap<String, Share>,
    /// The one of its limits that has least to spare.
    pub tightest: Option<String>,
}

/// How much one run asks for in each of the divisions.
#[derive(Clone, Copy, Default)]
struct Wants {
    /// What it would use at once.
    usable: u64,
    /// What it would use once its pods have started, unless it is stalled.
    expected: u64,
    /// What it would use if all went well. A stalled run keeps asking for the pods of this share.
    potential: u64,
    /// The same a moment from now. The next in line starts its pods while a run ends, so that no room waits for them.
    upcoming: u64,
    /// What it takes of the room that nobody can use at once.
    spare: u64,
}

/// In the order of `demands`.
pub fn share_out(demands: &[Demand], limits: &Limits, now: Millis) -> Vec<Shares> {
    let room: Room = limits.0.keys().filter_map(|name| Some((name.as_str(), limits.max_running(name)?))).collect();
    let wants: Vec<_> = demands.iter().map(running_wants).collect();
    let (running, left) = divide(demands, &wants, &room);
    let mut shares: Vec<_> = demands
        .iter()
        .zip(running)
        .map(|(demand, running)| {
            let bounded = demand.limits().iter().filter_map(|name| Some((left.get(name.as_str())?, name)));
            Shares { running, rates: BTreeMap::new(), tightest: bounded.min().map(|(_, name)| name.clone()) }
        })
        .collect();

    for name in limits.0.keys() {
        let Some(rate) = limits.rate(name) else { continue };
        let wants = demands.iter().zip(&shares).map(|(demand, shares)| {
            if demand.limits().contains(name) {
                rate_wants(demand, shares.running, rate, limits, now)
            } else {
                Wants::default()
            }
        });
        let room = Room::from([(name.as_str(), rate.parts())]);
        let (parts, _) = divide(demands, &wants.collect::<Vec<_>>(), &room);
        for ((demand, shares), parts) in demands.iter().zip(&mut shares).zip(parts) {
            if demand.limits().contains(name) {
                shares.rates.insert(name.clone(), parts);
            }
        }
    }

    // Slots that a run's rates keep it from filling go to others. The rates stay as they were divided, or a run that
    // waits for its next start would lose that start along with its slots.
    let paced = demands.iter().zip(&shares).zip(wants).map(|((demand, shares), wants)| {
        let most = demand.running.saturating_add(starts_soon(demand, shares, now));
        Wants { usable: wants.usable.min(most), expected: wants.expected.min(most), ..wants }
    });
    let (running, _) = divide(demands, &paced.collect::<Vec<_>>(), &room);
    for (shares, running) in shares.iter_mut().zip(running) {
        shares.running = running;
    }
    shares
}

/// About how many attempts a run's rates let it start in the next half second.
fn starts_soon(demand: &Demand, shares: &Shares, now: Millis) -> u64 {
    let own_rate = &demand.queue.control.own_rate;
    let mut next_starts =
        demand.queue.control.credits().filter_map(|credit| demand.queue.counters.usage.next_start(credit, now));
    if next_starts.any(|next| next > now + SECOND) {
        return 0;
    }
    let each_second =
        shares.rates.values().map(|share| share.target).chain(own_rate.iter().map(|own| own.rate.parts()));
    each_second.min().map_or(u64::MAX, |starts| starts.div_ceil(2))
}

fn running_wants(demand: &Demand) -> Wants {
    // Spare room lets a new pod, or a new item, start without waiting for the next pass.
    let spare = demand.expected().max(demand.joined);
    let upcoming = if demand.ends_soon { 0 } else { demand.potential };
    Wants { usable: demand.usable(), expected: demand.expected(), potential: demand.potential, upcoming, spare }
}

fn rate_wants(demand: &Demand, running: Share, rate: Rate, limits: &Limits, now: Millis) -> Wants {
    if running.plan + running.target == 0 || waits_for_a_slower_rate(demand, rate, limits, now) {
        return Wants::default();
    }
    let free_slots = running.target.min(demand.joined).saturating_sub(demand.running);
    let to_fill = if demand.waiting > 0 { free_slots * STARTS_FOR_A_FREE_SLOT } else { 0 };
    let usable = if demand.joined > 0 { to_fill + 2 * demand.starts_a_second } else { 0 };
    let unstarted = demand.queue.unfinished() - demand.queue.held_back() - demand.running;
    let has_use = demand.waiting > 0 || demand.queue.item_state.is_some();
    Wants {
        usable,
        expected: if demand.is_stalled { usable } else { demand.waiting },
        potential: unstarted,
        upcoming: if demand.ends_soon { 0 } else { unstarted },
        spare: if has_use && (demand.joined > 0 || !demand.is_stalled) { rate.parts() } else { 0 },
    }
}

/// A run that cannot start for a while anyway leaves its faster rates to others.
fn waits_for_a_slower_rate(demand: &Demand, rate: Rate, limits: &Limits, now: Millis) -> bool {
    let usage = &demand.queue.counters.usage;
    let slower_limits =
        demand.allowance.credits.iter().filter(|(name, _)| limits.rate(name).is_some_and(|other| other < rate));
    let own = demand.queue.control.own_rate.iter().filter(|own| own.rate < rate);
    let mut slower = slower_limits.map(|(_, credit)| credit).chain(own);
    slower.any(|credit| usage.next_start(credit, now).is_none_or(|next| next > now + SECOND))
}

/// Also returns the room that the plans leave.
fn divide<'a>(demands: &[Demand], wants: &[Wants], room: &Room<'a>) -> (Vec<Share>, Room<'a>) {
    let requests = |want: fn(&Wants) -> u64| -> Vec<Request> {
        let each = demands.iter().zip(wants).map(|(demand, wants)| Request {
            priority: demand.allowance.terms.priority,
            limits: demand.limits(),
            want: want(wants),
        });
        each.collect()
    };
    let from_nothing = |want: fn(&Wants) -> u64| {
        let (mut shares, mut left) = (vec![0; demands.len()], room.clone());
        top_up(&requests(want), &mut shares, &mut left);
        (shares, left)
    };
    let (usable, mut unused) = from_nothing(|wants| wants.usable);
    let (expected, left) = from_nothing(|wants| wants.expected);
    let (potential, _) = from_nothing(|wants| wants.potential);
    let (upcoming, _) = from_nothing(|wants| wants.upcoming);
    let mut targets = usable.clone();
    top_up(&requests(|wants| wants.spare), &mut targets, &mut unused);
    let share = |index: usize| {
        let plan = usable[index].max(expected[index]).max(potential[index]).max(upcoming[index]);
        Share { target: targets[index], plan }
    };
    ((0..demands.len()).map(share).collect(), left)
}
