//! Whether a business date has succeeded, and what a backfill makes of that.

use batchrun::api::Phase::{Failed, Succeeded};
use batchrun::api::{BatchRun, ConditionType, Status, conditions};
use batchrun::clock::parse_time;
use batchrun::run::ValidRun;
use batchrun::schedule::Trigger;
use serde_json::{Value, json};

use crate::cluster_model::Model;
use crate::support::{assert_has, project, read};

/// At 06:00, 12:00 and 18:00. Its first whole date is 2 January.
pub const THRICE: &str = "cron: '0 6,12,18 * * *', startAt: '2027-01-02T00:00:00Z'";
pub const DAY: &str = "2027-01-02";

pub fn backfill(id: &str, from: &str, until: &str) -> String {
    format!("backfills: [{{id: {id}, from: '{from}', until: '{until}', expiresAt: '2099-01-01T00:00:00Z'}}]")
}

fn shows_failure(model: &Model) -> bool {
    conditions::holding(&model.status().conditions, ConditionType::RunFailed).is_some()
}

#[test]
fn a_date_succeeds_only_with_its_last_firing_and_a_backfill_runs_exactly_the_failed_one() {
    let mut model = Model::new(&format!("{THRICE}, history: {{succeeded: 0, failed: 0}}"));
    for (time, phase) in [("06", Succeeded), ("12", Failed), ("18", Succeeded)] {
        model.at(&format!("{DAY}T{time}:00:00"));
        model.finish(phase);
        assert!(!model.has_succeeded(DAY));
    }
    assert!(model.runs.is_empty() && shows_failure(&model));
    model.edit(&backfill("a", DAY, "2027-01-03"));
    model.finish_all();
    assert_eq!(model.instants(), "0102-060000 0102-120000 0102-180000 0102-120000");
    assert!(model.has_succeeded(DAY) && !shows_failure(&model) && model.status().date_records().is_empty());
}

#[test]
fn a_slow_backfill_of_today_does_not_run_what_the_schedule_has_run_meanwhile() {
    let mut model = Model::new("cron: '0 9-15 * * *', history: {succeeded: 0}");
    model.edit(&backfill("a", "2027-01-01", DAY));
    for hour in 13..=15 {
        model.at(&format!("2027-01-01T{hour}:00:00"));
        model.end_run(&format!("test-20270101-{hour}0000"), Succeeded);
        model.settle();
    }
    model.finish_all();
    assert_eq!(model.instants(), "0101-090000 0101-130000 0101-140000 0101-150000 0101-100000 0101-110000 0101-120000");
    assert!(model.has_succeeded("2027-01-01"));
}

#[test]
fn firings_from_before_the_schedule_count_only_when_a_backfill_asks_for_them() {
    let mut model = Model::new("cron: '0 6,12,18 * * *'");
    model.at("2027-01-01T18:00:00");
    model.finish(Succeeded);
    assert!(model.has_succeeded("2027-01-01"));
    model.edit(&backfill("mend", "2027-01-01", DAY));
    assert_has(model.events.last().unwrap(), "mend: Done after 0 runs");
    assert_eq!(model.warnings, 1, "a backfill that runs nothing is a warning");
    model.edit(&backfill("by-time", "2026-12-31T19:00:00+01:00", "2027-01-01T12:00:00Z"));
    model.finish_all();
    assert_eq!(model.instants(), "0101-180000 1231-180000 0101-060000");
    assert!(model.has_succeeded("2027-01-01") && !model.has_succeeded("2026-12-31"));
}

#[test]
fn a_date_follows_its_newest_run() {
    let mut model = Model::new("cron: '0 18 * * *', history: {succeeded: 0, failed: 0}");
    let today = "2027-01-01";
    model.trigger(today, None);
    model.settle();
    model.finish(Succeeded);
    assert!(!model.has_succeeded(today), "tonight's firing is yet to come");
    model.at("2027-01-01T18:00:00");
    model.finish(Failed);
    for phase in [Succeeded, Failed, Succeeded] {
        model.trigger(today, None);
        model.settle();
        assert!(!model.has_succeeded(today));
        assert_eq!(model.running()[0].spec.scheduled_time.as_deref(), Some("2027-01-01T18:00:00+00:00"));
        model.finish(phase);
        model.runs.clear();
        model.settle();
        assert_eq!((model.has_succeeded(today), shows_failure(&model)), (phase == Succeeded, phase == Failed));
    }
}

#[test]
fn among_several_firings_a_trigger_stands_in_only_for_the_one_that_it_names() {
    let mut model = Model::new(THRICE);
    model.at("2027-01-02T19:00:00");
    [Failed, Failed, Succeeded].into_iter().for_each(|phase| model.finish(phase));
    for (firing, mends_the_date) in [(None, false), (Some("06:00"), false), (Some("12:00"), true)] {
        model.trigger(DAY, firing);
        model.settle();
        model.finish(Succeeded);
        assert_eq!(model.has_succeeded(DAY), mends_the_date);
    }
    model.edit(&format!("reruns: [{{id: a, businessDate: '{DAY}'}}]"));
    assert!(model.running().is_empty(), "the runs that were stood in for stay as they are");
    model.trigger(DAY, None);
    model.settle();
    model.finish(Failed);
    assert!(!model.has_succeeded(DAY) && shows_failure(&model));

    for (time, words) in
        [("2027-01-02T07:00:00Z", "the one before is 2027-01-02T06:00"), ("2027-01-03T06:00:00Z", "yet to come")]
    {
        let trigger = Trigger { business_date: None, scheduled_time: parse_time(time).ok(), ..Trigger::default() };
        assert_has(&trigger.run(&model.checked(), &model.status(), model.now).unwrap_err(), words);
    }
}

#[test]
fn a_holiday_follows_its_newest_trigger() {
    let mut model = Model::new("cron: '0 18 * * *', calendar: {}");
    for phase in [Succeeded, Failed, Succeeded] {
        model.trigger("2026-12-26", None);
        model.settle();
        model.finish(phase);
        assert_eq!(model.has_succeeded("2026-12-26"), phase == Succeeded);
    }
}

#[test]
fn a_skipped_firing_is_covered_by_the_next_success_but_a_date_with_no_run_is_not() {
    let mut model = Model::new(&format!("{THRICE}, missedPolicy: Latest"));
    model.at("2027-01-02T06:00:00");
    model.finish(Succeeded);
    model.at("2027-01-05T06:00:00");
    assert!(!model.has_succeeded(DAY));
    model.finish(Succeeded);
    assert_eq!(model.status().succeeded_dates.to_string(), DAY);
    model.edit(&backfill("a", DAY, "2027-01-06"));
    model.finish_all();
    assert_eq!((model.status().succeeded_dates.to_string(), model.started.len()), ("2027-01-02..2027-01-04".into(), 8));
}

#[test]
fn an_edit_of_the_time_neither_hides_a_failure_nor_invents_a_firing() {
    let mut model = Model::new("cron: '30 0 * * *'");
    model.at("2027-01-02T12:00:00");
    model.finish(Failed);
    model.edit("cron: '10 0 * * *'");
    assert!(!model.has_succeeded(DAY));
    model.edit(&backfill("a", DAY, "2027-01-03"));
    model.finish_all();
    assert_eq!((&*model.instants(), model.has_succeeded(DAY)), ("0102-003000", true));
    model.edit("cron: '10 0,20 * * *'");
    assert!(!model.has_succeeded(DAY), "it has another firing now");
}

#[test]
fn status_stays_small_when_every_other_firing_of_a_timer_fails() {
    let mut model = Model::new("cron: '* * * * * ?', history: {succeeded: 0, failed: 0}, warmWorkers: 0");
    for second in 0..540 {
        model.now += 1000;
        model.settle();
        model.finish(if second % 2 == 0 { Failed } else { Succeeded });
    }
    let status = model.status();
    assert_eq!(status.date_records()[0].firings.len(), 500);
    assert!(json!(status).to_string().len() < 100_000 && shows_failure(&model));
}

#[test]
fn a_schedule_of_version_0_1_0_goes_on_and_its_false_success_is_put_right() {
    let fixture: Value = serde_json::from_str(&read(project("tests/fixtures/0.1.0/schedule.json"))).unwrap();
    let resources = fixture["resources"].as_array().unwrap();
    let runs: Vec<BatchRun> = serde_json::from_value(json!(resources[1..])).unwrap();
    let now = parse_time("2027-01-04T17:59:56Z").unwrap();
    let mut model = Model::of(serde_json::from_value(resources[0].clone()).unwrap(), runs, now);
    assert!(model.has_succeeded("2027-01-04"));
    model.settle();
    assert!(!model.has_succeeded("2027-01-04"));
    assert_eq!(model.status().last_failure.unwrap().run, "schedule-20270104-175910");

    model.edit(&backfill("a", "2027-01-04", "2027-01-05"));
    model.finish_all();
    let started: Vec<_> = model.started.iter().map(|run| run.metadata.name.as_deref().unwrap()).collect();
    assert_eq!(started, ["schedule-20270104-175940", "schedule-20270104-175950"]);
    assert_eq!(model.started[0].spec.previous_scheduled_time.as_deref(), Some("2027-01-04T17:59:30+00:00"));
    assert_eq!((model.status().fired, model.status().backfills[0].count), (6, 1));
    model.edit("cron: '0 0 * * *'");
    assert!(model.has_succeeded("2027-01-04"));
}

#[test]
fn a_backfill_of_version_0_1_0_goes_on_in_the_middle_of_its_date() {
    let mut model = Model::new("cron: '0 6,12,18 * * *', history: {succeeded: 0}");
    model.edit(&backfill("a", "2026-12-01", "2026-12-02"));
    model.finish(Succeeded);
    model.as_of_version_0_1_0("2026-12-01");
    model.finish_all();
    assert_eq!(model.instants(), "1201-060000 1201-120000 1201-180000");
    assert!(model.has_succeeded("2026-12-01"));
}

#[test]
fn an_upgrade_keeps_a_success_that_came_after_a_failed_trigger_and_shows_no_old_failure() {
    let mut model = Model::new("cron: '0 18 * * *', history: {succeeded: 0}");
    model.trigger("2027-01-01", None);
    model.settle();
    model.finish(Failed);
    model.at("2027-01-01T18:00:00");
    model.finish(Succeeded);
    model.as_of_version_0_1_0("2027-01-01");
    assert!(model.has_succeeded("2027-01-01"));

    let mut model = Model::new("cron: '0 18,19 * * *'");
    for (time, phase) in [("01T18", Failed), ("01T19", Succeeded), ("02T18", Succeeded)] {
        model.at(&format!("2027-01-{time}:00:00"));
        model.finish(phase);
    }
    model.as_of_version_0_1_0("2027-01-01..2027-01-02");
    assert!(!model.has_succeeded("2027-01-01") && !shows_failure(&model));
}

#[test]
fn a_backfill_leaves_a_skipped_firing_to_the_run_after_midnight_that_reaches_back_over_it() {
    let mut model = Model::new("cron: '0 0,22,23 * * *', concurrencyPolicy: Forbid");
    model.at("2027-01-01T22:00:00");
    model.at("2027-01-01T23:00:00");
    model.finish(Succeeded);
    model.at("2027-01-02T00:00:00");
    model.edit(&backfill("a", "2027-01-01", DAY));
    model.finish_all();
    assert_eq!(model.instants(), "0101-220000 0102-000000");
    assert!(model.has_succeeded("2027-01-01"));
}

#[test]
fn a_backfilled_date_needs_one_run_whatever_the_time_of_day_becomes() {
    let mut model = Model::new("cron: '0 6 * * *'");
    model.edit(&backfill("a", "2026-12-01", "2026-12-02"));
    model.finish(Failed);
    model.edit(&format!("cron: '0 7 * * *', {}", backfill("b", "2026-12-01", "2026-12-02")));
    model.finish_all();
    assert_eq!(model.instants(), "1201-060000");
    assert!(model.has_succeeded("2026-12-01"));
}

#[test]
fn a_malformed_rerun_of_an_old_run_leaves_a_mended_date_alone() {
    let mut model = Model::new("cron: '0 18 * * *'");
    model.at("2027-01-01T18:00:00");
    model.finish(Failed);
    model.trigger("2027-01-01", None);
    model.settle();
    model.finish(Succeeded);
    model.runs[0].spec.reruns = serde_json::from_value(json!([{"id": "a", "shards": "9-3"}])).unwrap();
    model.runs[0].metadata.generation = Some(9);
    model.settle();
    assert!(model.has_succeeded("2027-01-01"));
}

#[test]
fn a_window_that_grows_with_each_firing_is_empty_at_midnight() {
    let windows = "windows: {from: businessDate, until: scheduledTime-1h, every: 1h}";
    let mut model = Model::new(&format!("cron: '0 0,3 * * *', runTemplate: {{spec: {{shards: {{{windows}}}}}}}"));
    model.at("2027-01-02T03:00:00");
    model.finish_all();
    let counts = model.started.iter().map(|run| ValidRun::new(run).unwrap().work.selected(&Status::default()).len());
    assert_eq!(counts.collect::<Vec<_>>(), [0, 2]);
}
