//! `examples/end-of-day`, on PostgreSQL.

use batchrun::api::Phase;
use serde_json::{Value, json};

use crate::space::{Space, kubectl};
use crate::support::{assert_has, project, read, wait_for};

const STEPS: [&str; 5] = ["close-books", "accrue-interest", "mark-overdue", "statements", "reconcile"];
const DATE: &str = "2026-12-01";

/// Each statement that writes notes how many of the steps' connections are at work, and then lasts a moment.
const WITNESS: &str = "CREATE TABLE seen (connections bigint);
    CREATE FUNCTION witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO seen SELECT count(*) FROM pg_stat_activity WHERE application_name = 'end-of-day' AND state = 'active';
      PERFORM pg_sleep(0.6); RETURN NULL; END $$;
    CREATE TRIGGER witness AFTER INSERT ON interest EXECUTE FUNCTION witness();
    CREATE TRIGGER witness AFTER INSERT ON standing EXECUTE FUNCTION witness();";

fn psql(space: &Space, sql: &str) -> String {
    kubectl(&space.name, "exec -i ledger -- psql -qAt -v ON_ERROR_STOP=1 -h /data -U postgres", sql).ok().trim().into()
}

fn night(space: &Space) -> Vec<Value> {
    let night: Value =
        serde_json::from_str(&space.cli(&format!("status --business-date {DATE} -o json"), "").ok()).unwrap();
    night["steps"].as_array().unwrap().clone()
}

fn await_reconciled(space: &Space, interest: i64) -> Vec<Value> {
    wait_for("the night's end", || {
        Some(night(space)).filter(|steps| {
            steps[4]["totals"]["interest"] == interest && steps.iter().all(|step| step["state"] == "Succeeded")
        })
    })
}

#[test]
fn a_night_stays_under_its_limit_and_is_rerun_and_redone_as_one() {
    let space = Space::new();
    space.kubectl("apply -k examples/end-of-day");
    space.kubectl("wait pod ledger --for condition=Ready --timeout 150s");
    psql(&space, &read(project("examples/end-of-day/sql/schema.sql")));
    psql(&space, WITNESS);
    for step in STEPS {
        space.cli(&format!("trigger {step} --business-date {DATE}"), "").ok();
    }

    let failure = space.await_schedule("accrue-interest", "the failure", |status| status.last_failure.is_some());
    let failed_run = failure.last_failure.unwrap().run;
    assert_eq!(space.get(&failed_run).status.unwrap().failed_shards.to_string(), "3,17");
    assert_eq!(space.get(&failed_run).metadata.labels.unwrap()["batchrun.dev/business-date"], DATE);
    let steps = night(&space);
    assert_eq!(steps.iter().map(|step| &step["name"]).collect::<Vec<_>>(), STEPS);
    assert_eq!((&steps[1]["state"], &steps[3]["state"]), (&json!("Failed"), &json!("Waiting")));
    assert_has(
        &space.cli(&format!("status --business-date {DATE}"), "").ok(),
        "waiting for accrue-interest to succeed",
    );

    let ((_server, url), browser) = (crate::dashboard::serve(&space), crate::browser::Browser::start());
    browser.open(&format!("{url}night/{}/{DATE}", space.name));
    browser.await_text("waiting for accrue-interest to succeed");
    assert_eq!(browser.eval("document.querySelectorAll('.graph path').length"), 6);
    assert_eq!(browser.eval("document.querySelectorAll('.graph .critical').length"), 3);
    browser.photograph("night");
    drop(browser);

    psql(&space, "INSERT INTO rates VALUES ('XAU', 0.05)");
    space.cli(&format!("rerun {failed_run}"), "").ok();
    await_reconciled(&space, 18_000 * 500);
    assert_eq!(psql(&space, "SELECT max(connections) FROM seen"), "6");
    let pointless = space.cli(&format!("backfill close-books --from {DATE} --until 2026-12-02"), "");
    assert_eq!(pointless.code, Some(2));
    assert_has(&pointless.err, "use batchrun redo");

    psql(&space, "UPDATE rates SET yearly = 0.03");
    space.cli(&format!("redo accrue-interest --business-date {DATE} --downstream --reason wrong-rate"), "").ok();
    let steps = await_reconciled(&space, 18_000 * 300);
    assert_eq!(psql(&space, "SELECT sum(interest) FROM statements"), (18_000 * 300).to_string());
    assert_eq!(psql(&space, "SELECT max(connections) FROM seen"), "6");
    for (earlier, later) in [(1, 3), (3, 4)] {
        assert!(steps[earlier]["end"].as_str() <= steps[later]["start"].as_str(), "{steps:?}");
    }
    let redone: Vec<_> = space
        .runs()
        .into_iter()
        .filter(|run| run.metadata.labels.as_ref().unwrap()["batchrun.dev/origin"] == "Redo")
        .collect();
    assert_eq!(redone.iter().map(|run| run.status.as_ref().unwrap().phase).collect::<Vec<_>>(), [Phase::Succeeded; 3]);

    let history = wait_for("the record", || {
        Some(space.cli(&format!("history bs/accrue-interest --business-date {DATE} -o csv"), "").out)
            .filter(|rows| rows.matches(",Completed,").count() >= 2 * 20 && rows.contains(",Redo,"))
    });
    for part in [",Rerun,", ",Failed,", "wrong-rate"] {
        assert_has(&history, part);
    }
}
