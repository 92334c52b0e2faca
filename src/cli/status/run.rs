//! A run, in a terminal.

use console::{StyledObject, style};
use kube::ResourceExt;

use super::page::{Page, plain};
use crate::api::names::WAITS_FOR_ANNOTATION;
use crate::api::{BatchRun, ConditionType, Phase, Status};
use crate::cli::invocation::Invocation;
use crate::clock::{self, Millis};
use crate::run::schedule_link::ScheduleLink;
use crate::run::{BlockReason, ValidRun};
use crate::shards::ShardId;
use crate::text::length;
use crate::text::one_line;
use crate::view::map::CellState;
use crate::view::number;
use crate::view::run::{RunView, counts, pace, took, what_failed_where};

const MAP_ROWS: usize = 8;
/// How many shards of each cause of failure are listed with their item or window.
const PIECES_LISTED: usize = 20;
const RUNNING_LISTED: usize = 5;

pub fn phase(phase: Phase) -> StyledObject<String> {
    let styled = style(phase.to_string()).bold();
    match phase {
        Phase::Succeeded => styled.green(),
        Phase::Failed => styled.red(),
        Phase::Running => styled.cyan(),
        Phase::Pending | Phase::Suspended => styled.yellow(),
    }
}

fn marks(state: CellState, count: usize) -> StyledObject<String> {
    let styled = style(state.mark().to_string().repeat(count));
    match state {
        CellState::Failed => styled.red().bold(),
        CellState::Running => styled.cyan().bold(),
        CellState::Completed | CellState::Partial => styled.green(),
        CellState::Skipped => styled.yellow(),
        CellState::Pending | CellState::Absent => styled.dim(),
    }
}

pub fn page(invocation: &Invocation, run: &BatchRun, columns: usize) -> Page {
    let view = RunView::new(run);
    let now = clock::wall();
    let mut page = Page::default();
    write_summary(&mut page, run, &view.status, now);
    page.warnings(&view.warnings());
    if let Some(mend) = view.mend() {
        page.line(mend);
    }
    draw_map(&mut page, &view, columns);
    list_failures(&mut page, &view);
    list_running(&mut page, &view, now);
    list_totals(&mut page, &view.status);
    page.next(&next_commands(invocation, run, &view));
    page
}

fn write_summary(page: &mut Page, run: &BatchRun, status: &Status, now: Millis) {
    let mut title = style(run.name_any()).bold().to_string();
    if let Some(date) = &run.spec.business_date {
        title += &format!(" for {}", plain(date.trim_end_matches("T00:00:00Z")));
    }
    page.line(format!("{title}: {}", phase(status.phase)));

    let mut progress = counts(status);
    if let Some(time) = took(status, now) {
        progress += &format!(" in {}", length(time));
    }
    if let Some(pace) = pace(status, now) {
        progress += &format!("; {pace}");
    }
    page.line(progress);
}

/// The shard's item or window, cut to fit a line.
fn short_piece(view: &RunView, shard: ShardId) -> Option<String> {
    view.piece(shard).map(|piece| one_line(&piece, 200))
}

fn list_failures(page: &mut Page, view: &RunView) {
    if !view.status.failures.is_empty() {
        page.heading("Failures");
    }
    for failure in view.status.failures.iter() {
        page.line(format!("  {}", style(plain(&failure.describe())).red()));
        page.line(format!("    {}", plain(&what_failed_where(failure))));
        let first_shards = failure.shards.iter().take(PIECES_LISTED);
        let pieces: Vec<_> = first_shards.filter_map(|shard| Some((shard, short_piece(view, shard)?))).collect();
        for (shard, piece) in &pieces {
            page.line(format!("    {shard:>4}  {piece}"));
        }
        if !pieces.is_empty() {
            page.more("          ", failure.shard_count(), pieces.len());
        }
    }
    if let Some(note) = view.unexplained_failures() {
        page.line(format!("  {note}"));
    }
}

fn list_running(page: &mut Page, view: &RunView, now: Millis) {
    let status = &view.status;
    if !status.running.is_empty() {
        page.heading("Running longest");
    }
    for attempt in status.running.iter().take(RUNNING_LISTED) {
        let time = length(now - attempt.start_time.0.as_millisecond());
        let worker = plain(&attempt.worker);
        let piece = short_piece(view, attempt.shard).unwrap_or_default();
        page.line(format!("  {:>6}  {time}, attempt {}, on {worker}  {piece}", attempt.shard, attempt.attempt));
    }
    page.more("  ", status.shards.running, status.running.len().min(RUNNING_LISTED));
}

fn list_totals(page: &mut Page, status: &Status) {
    let totals = crate::view::run::totals(status);
    if !totals.is_empty() {
        page.heading("Totals");
    }
    for (name, sum) in totals {
        page.line(format!("  {}: {sum}", plain(name)));
    }
}

fn draw_map(page: &mut Page, view: &RunView, columns: usize) {
    // Each row starts with its first shard's ID and a space. A map of one cell tells how high the IDs go.
    let id_limit = view.map(1).shards(0).end;
    let margin = id_limit.to_string().len() + 1;
    // A round number of cells makes the rows' first IDs round too.
    let width = match columns.saturating_sub(margin).min(120) {
        room @ 0..10 => room.max(1),
        room => room / 10 * 10,
    };
    let map = view.map((width * MAP_ROWS) as u64);
    if map.cells.is_empty() {
        return;
    }
    page.line("");
    for (row, cells) in map.cells.chunks(width).enumerate() {
        let drawn: String =
            cells.chunk_by(|a, b| a == b).map(|alike| marks(alike[0], alike.len()).to_string()).collect();
        page.line(format!("{:>1$} {drawn}", style(map.shards(row * width).start).dim(), margin - 1));
    }
    let legend: Vec<_> =
        map.legend().into_iter().map(|state| format!("{} {}", marks(state, 1), state.name())).collect();
    page.line(legend.join("  "));
    if map.shards_per_cell > 1 {
        page.line(format!("Each mark is {} shards.", number(map.shards_per_cell)));
    }
}

/// The commands to suggest. The last of them is the one that moves the run on.
fn next_commands(invocation: &Invocation, run: &BatchRun, view: &RunView) -> Vec<String> {
    let name = run.name_any();
    let status = &view.status;
    let command = |verb: &str| invocation.command(&format!("{verb} {name}"));
    if let Some(blocked) = status.holds(ConditionType::Blocked) {
        return unblocking_command(invocation, run, &blocked.reason).into_iter().collect();
    }
    if status.has_failed_to_list() && !view.is_behind {
        let anew = match (ScheduleLink::of(run).schedule_name(), &run.spec.business_date) {
            (Some(schedule), Some(date)) => {
                invocation.command(&format!("trigger {} --business-date {}", plain(schedule), plain(date)))
            }
            _ => format!("kubectl replace --force -f MENDED.yaml{}", invocation.flags),
        };
        vec![invocation.command(&format!("logs {name} --failed")), anew]
    } else if view.can_rerun() && !view.is_behind {
        vec![invocation.command(&format!("logs {name} --failed")), command("rerun")]
    } else if (run.spec.suspend || view.is_paused()) && !status.is_finished() {
        vec![command("resume")]
    } else if run.spec.shards.queue.is_some() && !run.spec.closed {
        vec![invocation.command(&format!("put {name} ITEM"))]
    } else if view.is_behind || !status.is_finished() {
        vec![command("wait")]
    } else {
        Vec::new()
    }
}

/// `reason` is that of the condition `Blocked`.
fn unblocking_command(invocation: &Invocation, run: &BatchRun, reason: &str) -> Option<String> {
    let flags = &invocation.flags;
    if reason == BlockReason::Held.name() {
        let subject = run.annotations().get(WAITS_FOR_ANNOTATION)?;
        return Some(invocation.command(&format!("status {}", shlex::try_quote(&plain(subject)).ok()?)));
    }
    if reason == BlockReason::LimitMissing.name() || reason == BlockReason::InvalidLimit.name() {
        return Some(format!("kubectl get batchlimits{flags}"));
    }
    if reason == BlockReason::OperatorCutOff.name() {
        return Some(format!("kubectl get pods --all-namespaces -l app.kubernetes.io/name=batchrun{flags}"));
    }
    // No edit mends these, and their messages say what does.
    if reason == BlockReason::RestoredWithoutStatus.name() || ValidRun::despite_bad_edit(run).is_err() {
        return None;
    }
    let has_ended_a_shard =
        run.status.as_ref().is_some_and(|status| status.shards.completed + status.shards.failed > 0);
    // A run follows its schedule's template until it has started a shard, so an early fault is mended there.
    Some(match ScheduleLink::of(run).schedule_name() {
        Some(schedule) if !has_ended_a_shard => format!("kubectl edit batchschedule {}{flags}", plain(schedule)),
        _ => format!("kubectl edit batchrun {}{flags}", run.name_any()),
    })
}
