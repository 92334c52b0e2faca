//! Taking what became of a schedule's runs into its status.

use super::child::Child;
use super::dates::RunEnd;
use super::round::{Draft, Round};
use crate::api::{ActiveRun, Origin};
use crate::clock::{self, SECOND};

pub fn take_in(round: &Round, draft: &mut Draft) {
    let dates = round.dates(draft);
    if draft.status.dates.is_none() {
        let kept = oldest_first(round, |child| child.is_confirmed(&round.facts.status.active));
        dates.migrate(&mut draft.status, &kept);
    }
    for child in round.children.iter().filter(|child| child.has_succeeded()) {
        super::totals::note(round, draft, child);
    }
    for was_active in draft.status.active.clone() {
        take_in_end(round, draft, &was_active);
    }
    // A skip can make a failed run succeed without its being seen unfinished.
    for child in round.children.iter().filter(|child| child.has_succeeded()) {
        let ended = child.ended().map(clock::api_time);
        draft.status.last_successful_time = draft.status.last_successful_time.take().max(ended);
        dates.note_end(&mut draft.status, &child.entry(), RunEnd::Succeeded);
    }
    let unfinished = oldest_first(round, |child| child.ended().is_none() && child.is_confirmed(&draft.status.active));
    for child in &unfinished {
        // It was triggered, or has been rerun.
        if !child.is_among(&draft.status.active) {
            dates.note_start(&mut draft.status, child);
        }
    }
    draft.status.active = unfinished.into_iter().map(Child::entry).collect();
}

fn take_in_end(round: &Round, draft: &mut Draft, was_active: &ActiveRun) {
    let child = round.children.iter().find(|child| child.uid == was_active.uid);
    let end = match child.map(Child::ended) {
        Some(None) => return,
        // A completion time has whole seconds. The end was no later than now, nor than the end of that second.
        Some(Some(ended)) => round.now.min(ended + SECOND),
        None => round.now,
    };
    round.dates(draft).note_end(&mut draft.status, was_active, RunEnd::of(child));
    if was_active.origin == Origin::Firing {
        let bookmark = &mut draft.status.bookmark;
        bookmark.last_end = bookmark.last_end.take().max(Some(clock::micro_time(end)));
    }
}

fn oldest_first<'a>(round: &'a Round, is_wanted: impl Fn(&Child) -> bool) -> Vec<&'a Child<'a>> {
    let mut children: Vec<_> = round.children.iter().filter(|child| is_wanted(child)).collect();
    children.sort_by_key(|child| child.created());
    children
}
