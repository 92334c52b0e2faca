//! Chains of schedules, which must wait until a business date has really succeeded.

use batchrun::api::{BatchRun, ConditionType, Phase, conditions};
use jiff::{Timestamp, ToSpan};
use kube::ResourceExt;

use serde_json::{Value, json};

use crate::space::{Space, kubectl};
use crate::support::{assert_has, edit, schedule, wait_for};

fn step(space: &Space, name: &str, spec: &str, run_spec: &str, body: &str) -> Value {
    let mut step = schedule(spec, "");
    step["metadata"]["name"] = name.into();
    step["spec"]["runTemplate"]["spec"] =
        space.manifest(&format!("retry: {{maxAttempts: 1}}, {run_spec}"), body)["spec"].take();
    space.apply_schedule_at_once(&step);
    step
}

/// Three instants that are two seconds apart, a few seconds from now and within one minute.
fn three_instants() -> [Timestamp; 3] {
    let earliest = Timestamp::now().as_second() + 6;
    let first = if earliest % 60 > 55 { earliest + 60 - earliest % 60 } else { earliest };
    [0, 2, 4].map(|offset| Timestamp::from_second(first + offset).unwrap())
}

/// As a task is told it.
fn shown(instant: Timestamp) -> String {
    instant.strftime("%FT%T+00:00").to_string()
}

fn cron_at(instants: &[Timestamp]) -> String {
    let seconds: Vec<_> = instants.iter().map(|instant| instant.strftime("%S").to_string()).collect();
    format!("cron: '{} {} * * ?'", seconds.join(","), instants[0].strftime("%M %H"))
}

fn await_hold(space: &Space, schedule: &str, words: &str) -> BatchRun {
    wait_for(words, || {
        let mut runs = space.runs().into_iter().filter(|run| run.name_any().starts_with(schedule));
        runs.find(|run| {
            run.status
                .as_ref()
                .and_then(|status| status.holds(ConditionType::Blocked))
                .is_some_and(|it| it.message.contains(words))
        })
    })
}

#[test]
fn a_daily_step_waits_for_every_firing_of_its_feed_and_a_backfill_runs_just_the_failed_one() {
    let space = Space::new();
    let instants = three_instants();
    let date = instants[0].in_tz("UTC").unwrap().date();
    let windows = "shards: {windows: {from: previousScheduledTime, until: scheduledTime, every: 1d}}";
    let body = format!(
        r#"note window "$BATCHRUN_FROM $BATCHRUN_UNTIL"; [ "$BATCHRUN_UNTIL" != {} ] || [ -e "$J/mended" ]"#,
        shown(instants[1])
    );
    let feed_spec = format!("{}, missedPolicy: All, history: {{succeeded: 0, failed: 0}}", cron_at(&instants));
    let mut feed = step(&space, "feed", &feed_spec, windows, &body);
    let rollup_spec = format!("{}, dependsOn: [{{schedule: feed}}]", cron_at(&instants[2..]));
    step(&space, "rollup", &rollup_spec, "", "note rollup");

    let status = space.await_schedule("feed", "three firings", |status| status.fired == 3 && status.active.is_empty());
    assert!(
        !status.succeeded_dates.contains(date)
            && conditions::holding(&status.conditions, ConditionType::RunFailed).is_some()
    );
    let failed_run = format!("feed-{}", instants[1].strftime("%Y%m%d-%H%M%S"));
    await_hold(&space, "rollup", &format!("({failed_run}) has failed"));
    assert!(space.journal.entries("rollup").is_empty());

    space.journal.touch("mended");
    let range = format!("from: '{date}', until: '{}'", date.tomorrow().unwrap());
    space.edit(&mut feed, &format!("backfills: [{{id: today, {range}, expiresAt: '2999-01-01T00:00:00Z'}}]"));
    space.await_schedule("rollup", "its success", |status| status.succeeded_dates.contains(date));
    let window = |from: Timestamp, until: Timestamp| format!("{} {}", shown(from), shown(until));
    let second = window(instants[0], instants[1]);
    let expected =
        [window(instants[2] - 24.hours(), instants[0]), second.clone(), window(instants[1], instants[2]), second];
    let ran: Vec<_> = space.journal.entries("window").into_iter().map(|entry| entry.text).collect();
    assert_eq!(ran, expected);
}

#[test]
fn an_earlier_trigger_does_not_pass_for_tonights_run() {
    let space = Space::new();
    let yearly = "cron: '@yearly'";
    let mut first = step(&space, "first", yearly, "", r#"[ ! -e "$J/broken" ] || { await fail; false; }"#);
    let mut second = step(&space, "second", &format!("{yearly}, dependsOn: [{{schedule: first}}]"), "", "note second");
    space.cli("trigger first", "").ok();
    space.await_schedule("first", "the trigger", |status| status.last_successful_time.is_some());

    space.journal.touch("broken");
    let tonight = cron_at(&three_instants()[..1]);
    for step in [&mut first, &mut second] {
        edit(step, &tonight);
        space.apply_schedule_at_once(step);
    }
    await_hold(&space, "second", "has not ended");
    space.journal.touch("fail");
    let held = await_hold(&space, "second", "has failed");
    assert_eq!((held.status.unwrap().phase, space.journal.entries("second").len()), (Phase::Pending, 0));
}

#[test]
fn a_holiday_file_in_shift_jis_holds() {
    let space = Space::new();
    let today = Timestamp::now().in_tz("UTC").unwrap().date();
    let mut file = b"\x8f\x6a\x93\xfa,\x96\xbc\x8f\xcc\r\n".to_vec();
    for days in 0..3 {
        file.extend((today + days.days()).strftime("%Y/%-m/%-d,").to_string().bytes());
        file.extend(b"\x8b\x78\x93\xfa\r\n");
    }
    kubectl(&space.name, "create configmap days --from-literal weekend= --from-file holidays=/dev/stdin", file).ok();
    assert_has(&space.kubectl("get configmap days -o json"), "binaryData");
    space.apply(&schedule("cron: '* * * * *', calendar: {configMapRef: {name: days}}", "true"));
    let status = space.await_schedule("test", "its next firing", |status| status.next_schedule_time.is_some());
    assert_eq!(json!(status.next_schedule_time), format!("{}T00:00:00Z", today + 3.days()));
}
