//! One round for a schedule: from what has been read to the one write that comes next.

use super::redo;
use super::round::{Round, ScheduleAction, ScheduleFacts};
use super::{backfill, bookmark, children, firings, outcomes, reruns, summary};
use crate::clock::{self, Millis};

pub struct ScheduleDecision {
    /// Decide again after it.
    pub action: Option<ScheduleAction>,
    pub wake: Option<Millis>,
    /// While a run has the warm workers, it scales them.
    pub is_lent: bool,
}

pub fn decide(facts: &ScheduleFacts) -> ScheduleDecision {
    let round = Round::new(facts);
    let mut draft = bookmark::open(&round);
    outcomes::take_in(&round, &mut draft);
    redo::take_up(&round, &mut draft);

    // Each of these may ask for a write to a run. None relies on another's.
    let for_firing = firings::fire(&round, &mut draft);
    let for_rerun = reruns::pass_on(&round, &mut draft);
    let for_redo = redo::advance_all(&round, &mut draft);
    let for_backfill = backfill::advance_all(&round, &mut draft);

    let next = bookmark::owed(&round, &mut draft).map(|owed| owed.firing);
    draft.status.next_schedule_time = next.map(|firing| clock::api_time(firing.time));
    draft.status.bookmark.next_date = next.map(|firing| firing.business_date);
    draft.status.active.sort_by(|a, b| a.name.cmp(&b.name));
    round.dates(&draft).settle(&mut draft.status, next);
    summary::set_conditions(&round, &mut draft, next);

    let may_try = |action: &ScheduleAction| action.run_name().is_none_or(|name| !facts.refused.contains(&name));
    let wanted_write = [for_firing, for_rerun, for_redo, for_backfill].into_iter().flatten().find(may_try);
    // A run that is confirmed only in the draft cannot start, so that status goes out before anything else.
    let has_new_run = round.active(&draft.status).any(|child| !child.is_among(&facts.status.active));
    let is_lent = children::is_lent(&round, &draft.status);
    let action = if wanted_write.is_some() && !has_new_run {
        wanted_write
    } else if draft.status != *facts.status {
        Some(ScheduleAction::Publish(Box::new(draft.status), draft.events))
    } else {
        // Only now: a run must not start before the stored status names it, nor go before that has its outcome.
        children::upkeep(&round, facts.status).find(may_try)
    };
    ScheduleDecision { action, wake: next.map(|firing| firing.time).filter(|time| *time > facts.now), is_lent }
}
