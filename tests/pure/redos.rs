//! Redoing a date, and the totals that a dependant is told.

use batchrun::api::{Phase, RedoEnd};
use batchrun::schedule::totals_of_date;
use kube::ResourceExt;

use crate::cluster_model::Model;

const DATE: &str = "2027-01-02";
const REDO: &str = "redos: [{id: a, businessDate: '2027-01-02', expiresAt: '2027-02-01T00:00:00Z'}]";

/// A schedule that has fired twice on the date, with 10 rows each time.
fn twice_a_day() -> Model {
    let mut model = Model::new("cron: '0 3,9 * * *'");
    for time in ["2027-01-02T03:00:00", "2027-01-02T09:00:00"] {
        model.at(time);
        succeed(&mut model, 10);
    }
    model
}

fn succeed(model: &mut Model, rows: i64) {
    let name = model.running()[0].name_any();
    model.end(Phase::Succeeded);
    let run = model.runs.iter_mut().find(|run| run.name_any() == name).unwrap();
    run.status.as_mut().unwrap().totals.insert("rows".into(), rows);
    model.settle();
}

fn rows(model: &Model) -> Option<i64> {
    totals_of_date(&model.status(), DATE.parse().unwrap()).map(|totals| totals["rows"])
}

#[test]
fn each_firing_of_the_date_is_redone_once_and_in_turn() {
    let mut model = twice_a_day();
    assert_eq!(rows(&model), Some(20));
    model.edit(REDO);
    for hour in ["03", "09"] {
        assert!(!model.has_succeeded(DATE));
        let times: Vec<_> = model.running().iter().map(|run| run.spec.scheduled_time.clone().unwrap()).collect();
        assert!(times.len() == 1 && times[0].starts_with(&format!("{DATE}T{hour}:00")), "{times:?}");
        succeed(&mut model, 7);
    }
    assert!(model.has_succeeded(DATE));
    assert_eq!((rows(&model), model.status().redos[0].ended), (Some(14), Some(RedoEnd::Done)));
    model.edit("redos: []");
    model.edit(REDO);
    assert!(model.running().is_empty());
}

#[test]
fn a_redo_waits_for_the_run_that_it_makes_outdated() {
    let mut model = Model::new("cron: '0 3 * * *'");
    model.at("2027-01-02T03:00:00");
    model.edit(REDO);
    assert_eq!(model.running().len(), 1);
    succeed(&mut model, 10);
    assert!(!model.has_succeeded(DATE));
    succeed(&mut model, 7);
    assert_eq!((model.has_succeeded(DATE), rows(&model)), (true, Some(7)));
}

#[test]
fn a_backfill_runs_what_a_removed_redo_has_left() {
    let mut model = twice_a_day();
    model.edit(REDO);
    model.edit("redos: []");
    succeed(&mut model, 7);
    assert!(model.running().is_empty() && !model.has_succeeded(DATE));
    model.edit("backfills: [{id: b, from: '2027-01-02', until: '2027-01-03', expiresAt: '2027-02-01T00:00:00Z'}]");
    succeed(&mut model, 7);
    assert_eq!((model.has_succeeded(DATE), rows(&model)), (true, Some(14)));
}

#[test]
fn an_expired_redo_changes_nothing() {
    let mut model = twice_a_day();
    model.edit(&REDO.replace("2027-02-01", "2027-01-01"));
    assert!(model.running().is_empty() && model.has_succeeded(DATE));
    assert_eq!(model.status().redos[0].ended, Some(RedoEnd::Expired));
}

#[test]
fn a_date_is_not_counted_twice_after_its_time_of_day_was_edited() {
    let mut model = Model::new("cron: '0 3 * * *'");
    model.at("2027-01-02T03:00:00");
    succeed(&mut model, 10);
    model.at("2027-01-02T12:00:00");
    model.edit("cron: '0 4 * * *'");
    model.trigger(DATE, None);
    model.settle();
    succeed(&mut model, 7);
    assert_eq!(rows(&model), Some(7));
}

#[test]
fn removing_a_redo_stops_it_downstream_too() {
    let mut feed = Model::new("cron: '0 3 * * *'");
    let mut model = Model::new("cron: '0 3,9 * * *', dependsOn: [{schedule: feed}]");
    feed.at("2027-01-02T03:00:00");
    succeed(&mut feed, 1);
    model.sees(&feed);
    succeed(&mut model, 10);
    model.at("2027-01-02T09:00:00");
    succeed(&mut model, 10);

    feed.at("2027-01-02T10:00:00");
    feed.edit(REDO);
    succeed(&mut feed, 1);
    let record = &mut feed.schedule.status.as_mut().unwrap().redos[0];
    // Both models are named test, and `sees` shows the other as feed.
    (record.schedule, record.downstream) = ("feed".into(), vec!["test".into()]);
    model.sees(&feed);
    assert_eq!(model.running().len(), 1);

    feed.schedule.spec.redos = None;
    model.sees(&feed);
    succeed(&mut model, 7);
    assert!(model.running().is_empty() && !model.has_succeeded(DATE));
    assert_eq!(model.status().redos[0].ended, Some(RedoEnd::Removed));
}
