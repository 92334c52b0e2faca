//! The schedules of the examples, in real pods.

use batchrun::api::{BatchRun, ConditionType, Phase, conditions};
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::gitops::{argo_health, kstatus};
use crate::space::{Space, kubectl};
use crate::support::rules::{ACCEPTED_SCHEDULES, REFUSED_SCHEDULES};
use crate::support::{assert_has, edit, holds_for, project, read, schedule, wait_for, wait_until, yaml};

pub fn example(file: &str) -> Value {
    yaml(&read(project(&format!("examples/{file}"))))
}

/// A daily cron for a few seconds from now, and that moment.
fn soon(zone: &str) -> (String, ZonedDateTime) {
    let time = (Timestamp::now() + 8.seconds()).in_tz(zone).unwrap();
    (time.strftime("cron: '%S %M %H * * ?'").to_string(), time)
}

#[test]
fn the_api_server_refuses_and_accepts_what_plan_does() {
    let space = Space::new();
    let try_out = |manifest: Value| kubectl(&space.name, "create --dry-run=server -f -", manifest.to_string());
    REFUSED_SCHEDULES.iter().for_each(|(spec, words)| assert_has(&try_out(schedule(spec, "true")).err, words));
    ACCEPTED_SCHEDULES.iter().for_each(|spec| drop(try_out(schedule(spec, "true")).ok()));

    let mut long = schedule("every: 1h", "true");
    long["metadata"]["name"] = "a".repeat(48).into();
    assert_has(&try_out(long.clone()).err, "shorten it to 47 characters");
    long["metadata"]["name"] = "a".repeat(47).into();
    space.apply(&long);
    space.await_schedule(&"a".repeat(47), "a success", |status| status.last_successful_time.is_some());
}

#[test]
fn an_end_of_day_waits_for_two_failed_buckets_until_a_rerun_mends_them() {
    let space = Space::new();
    let (cron, firing) = soon("Asia/Shanghai");
    let date = firing.date().yesterday().unwrap();
    let mut calendar = example("end-of-day/calendar.yaml");
    let holiday = date.yesterday().unwrap();
    calendar["data"] = json!({"weekend": "", "holidays": holiday.to_string()});
    let mut steps = ["accrue-interest", "mark-overdue", "statements"].map(|step| {
        crate::support::yaml(&crate::support::read(crate::support::project(&format!(
            "tests/cluster/chain/{step}.yaml"
        ))))
    });
    let due = (&firing + 2.seconds()).strftime("finishBy: '%T'").to_string();
    for step in &mut steps {
        crate::support::edit(step, &format!("{cron}, {due}"));
        space.apply_schedule_at_once(step);
    }
    // Last, since kubectl may be slow. A schedule waits for its calendar, and then catches up.
    space.apply(&calendar);

    let name = |step| format!("{step}-{}", firing.timestamp().strftime("%Y%m%d-%H%M%S"));
    space.await_schedule("accrue-interest", "the failure", |status| status.last_failure.is_some());
    assert_eq!(space.get(&name("accrue-interest")).status.unwrap().failed_shards.to_string(), "17,42");
    let held = space.await_run(&name("mark-overdue"), "lateness", |status| status.holds(ConditionType::Late).is_some());
    assert_has(
        &held.holds(ConditionType::Blocked).unwrap().message,
        &format!("waiting for accrue-interest to succeed for {date}"),
    );
    assert_eq!((held.phase, held.start_time), (Phase::Pending, None));
    space.await_schedule("statements", "lateness", |status| {
        conditions::holding(&status.conditions, ConditionType::Late).is_some()
    });

    let mend = "{image: 'zookeeper:3.9', env: [{name: RATES, value: USD XAU}]}";
    let rerun = format!("reruns: [{{id: gold-rate, businessDate: '{date}'}}]");
    space.edit(
        &mut steps[0],
        &format!("{rerun}, runTemplate: {{spec: {{template: {{spec: {{containers: [{mend}]}}}}}}}}"),
    );
    space.await_schedule("statements", "its success", |status| status.succeeded_dates.contains(date));
    let runs = ["accrue-interest", "mark-overdue", "statements"].map(|step| json!(space.get(&name(step))));
    assert_eq!(runs[0]["status"]["reruns"][0]["count"], 2);
    assert_eq!(runs[0]["spec"]["template"]["spec"]["containers"][0]["image"], "zookeeper:3.9");
    assert_eq!(runs[0]["spec"]["previousBusinessDate"], holiday.yesterday().unwrap().to_string());
    assert!(
        runs.windows(2)
            .all(|pair| pair[0]["status"]["completionTime"].as_str() <= pair[1]["status"]["startTime"].as_str())
    );
}

#[test]
fn a_backfill_goes_in_order_and_does_not_hold_up_tonight() {
    let (space, mut archive) = (Space::new(), example("archive.yaml"));
    let body = r#"note day "$BATCHRUN_BUSINESS_DATE $BATCHRUN_FROM"; case $BATCHRUN_BUSINESS_DATE in 2026-11-01) await go;; esac"#;
    archive["spec"]["runTemplate"]["spec"]["template"] = space.manifest("", body)["spec"]["template"].take();
    let (cron, firing) = soon("Europe/Berlin");
    let backfill = "{id: november, from: '2026-11-01', until: '2026-11-04', expiresAt: '2999-01-01T00:00:00Z'}";
    crate::support::edit(&mut archive, &format!("{cron}, backfills: [{backfill}]"));
    space.apply_schedule_at_once(&archive);
    let status =
        space.await_schedule("archive", "tonight's run", |status| status.succeeded_dates.contains(firing.date()));
    assert_eq!(status.active[0].business_date, "2026-11-01");
    space.journal.touch("go");
    space.await_schedule("archive", "the backfill", |status| status.backfills[0].ended.is_some());

    let mut days: Vec<_> = space.journal.entries("day").into_iter().map(|entry| entry.text).collect();
    days.retain(|day| day.starts_with("2026-11"));
    assert!(days.len() == 72 && days.is_sorted_by_key(|day| &day[..10]));
    assert!(days.contains(&"2026-11-01 2026-08-03T23:00:00+02:00".into()));
}

/// The timer of the examples, whose task notes its instant and the time.
pub fn timer(space: &Space, spec: &str, body: &str) -> Value {
    let (mut timer, note) = (example("timer.yaml"), r#"note tick "$BATCHRUN_SCHEDULED_TIME""#);
    timer["spec"]["runTemplate"]["spec"]["template"] =
        space.manifest("", &format!("{note}; {body}"))["spec"]["template"].take();
    space.edit(&mut timer, spec);
    timer
}

/// The workers and instants of so many firings from now on.
pub fn next_ticks(space: &Space, count: usize) -> Vec<(String, Timestamp)> {
    // The next one may already have been given to a worker.
    let first = space.journal.entries("tick").len() + 1;
    let ticks = wait_for("ticks", || space.journal.entries("tick").get(first..first + count).map(<[_]>::to_vec));
    ticks.into_iter().map(|tick| (tick.worker, tick.text.parse().unwrap())).collect()
}

pub fn await_warm(space: &Space, count: usize) -> Vec<String> {
    wait_for("the warm workers", || {
        let pods = crate::space::pods(&space.name, "batchrun.dev/schedule");
        let is_ready = |pod: &&_| json!(pod)["status"]["containerStatuses"][0]["ready"] == true;
        (pods.len() == count && pods.iter().filter(is_ready).count() == count)
            .then(|| pods.iter().map(ResourceExt::name_any).collect())
    })
}

#[test]
fn a_delay_counts_from_the_end_and_a_warm_server_is_not_restarted() {
    let space = Space::new();
    let server = "note server; mkdir cgi-bin; cat >cgi-bin/task <<EOF\n#!/bin/sh\n\
        cat >/dev/null; sleep 1; echo 'Content-Type: text/plain'; echo\nEOF\nchmod +x cgi-bin/task; exec httpd -f -p 8080";
    let mut run = space.manifest("http: {port: 8080, path: /cgi-bin/task}", server);
    edit(
        &mut run,
        "template: {spec: {containers: [{workingDir: /tmp, env: [{name: BATCHRUN_ATTEMPT, value: '0'}, {name: BATCHRUN_TOKEN, value: '0'}]}]}}",
    );
    let mut timer = schedule("delay: 2s, history: {succeeded: 100}", "");
    timer["spec"]["runTemplate"]["spec"] = run["spec"].take();
    space.apply(&timer);
    let status = space.await_schedule("test", "five firings", |status| status.fired >= 5);
    assert_eq!((status.last_failure, space.journal.entries("server").len()), (None, 1));
    let runs: Vec<BatchRun> = space.runs();
    for pair in runs[..5].windows(2) {
        let end = pair[0].status.as_ref().unwrap().completion_time.as_ref().unwrap().0;
        let next: Timestamp = pair[1].spec.scheduled_time.as_ref().unwrap().parse().unwrap();
        assert!((2000..=3000).contains(&(next.as_millisecond() - end.as_millisecond())), "{end} and then {next}");
    }
}

#[test]
fn an_edit_reaches_a_run_that_a_bad_image_blocks_and_a_rerun_gets_pods_of_its_own() {
    let space = Space::new();
    let image = |name| {
        format!(
            "runTemplate: {{spec: {{retry: {{maxAttempts: 1}}, template: {{spec: {{containers: [{{image: '{name}'}}]}}}}}}}}"
        )
    };
    let mut timer =
        timer(&space, &format!("every: 1h, warmWorkers: 1, {}", image("localhost/absent:1")), r#"[ -e "$J/mended" ]"#);
    space.await_schedule("timer", "the cause", |status| {
        conditions::holding(&status.conditions, ConditionType::Stalled).is_some()
    });
    space.edit(&mut timer, &image("busybox:stable"));
    let failure =
        space.await_schedule("timer", "the run", |status| status.last_failure.is_some()).last_failure.unwrap();
    let warm = await_warm(&space, 1);
    assert_eq!(space.await_event("Started"), "1 shard", "only a frequent timer's runs are quiet");
    space.journal.touch("mended");
    space.edit(&mut timer, &format!("reruns: [{{id: a, run: {}}}]", failure.run));
    space.await_schedule("timer", "the rerun", |status| status.last_successful_time.is_some());
    let starts = space.journal.starts();
    assert!(starts.len() == 2 && starts[0].worker == warm[0] && starts[1].worker != warm[0]);
    assert_eq!(await_warm(&space, 1), warm);
}

#[test]
fn deleting_a_run_stops_its_task_and_keeps_the_warm_worker() {
    let space = Space::new();
    timer(&space, "warmWorkers: 1", r#"mkdir "$J/first" && await never; true"#);
    let first = space.journal.await_starts(1).remove(0);
    holds_for(3, "later firings wait", || space.journal.starts().len() == 1);
    space.delete("batchruns");
    assert_eq!(space.journal.await_starts(2)[1].worker, first.worker);
    space.delete("batchschedule timer");
    wait_until("all to go", || space.has_none("batchruns,deployments,secrets,pods"));
}

#[test]
fn a_warm_worker_comes_back_after_its_secret_and_then_its_pod_are_deleted() {
    let space = Space::new();
    timer(&space, "warmWorkers: 1", "true");
    let old = await_warm(&space, 1).remove(0);
    space.delete("secrets");
    space.delete(&format!("pod {old}"));
    assert_ne!(next_ticks(&space, 1)[0].0, old);
}

#[test]
fn replace_goes_on_replacing_after_missed_firings() {
    let space = Space::new();
    let spec = "every: 3s, concurrencyPolicy: Replace, missedPolicy: All, warmWorkers: 0";
    let mut replacing = schedule(spec, "exec sleep 1000");
    space.apply(&replacing);
    space.await_schedule("test", "a firing", |status| status.fired > 0);
    space.edit(&mut replacing, "suspend: true");
    let before = space.await_schedule("test", "the suspension", |_| true).fired;
    holds_for(7, "nothing fires", || space.await_schedule("test", "its status", |_| true).fired == before);
    space.edit(&mut replacing, "suspend: false");
    let status = space.await_schedule("test", "three more firings", |status| status.fired >= before + 3);
    assert_eq!(status.active.len(), 1);
}

#[test]
fn lowering_warm_workers_removes_pods_while_the_timer_fires() {
    let space = Space::new();
    let mut timer = timer(&space, "warmWorkers: 3", "true");
    await_warm(&space, 3);
    space.edit(&mut timer, "warmWorkers: 1");
    let left = await_warm(&space, 1);
    assert_eq!(next_ticks(&space, 1)[0].0, left[0]);
}

#[test]
fn argo_cd_and_flux_read_a_schedule() {
    let space = Space::new();
    let mut manifest = schedule("cron: '0 0 1 1 *'", "true");
    let created = kubectl(&space.name, "apply -o json -f -", manifest.to_string()).ok();
    assert_eq!(kstatus(&serde_json::from_str(&created).unwrap()), "InProgress");
    for (spec, reason, expected) in [
        ("", "Scheduled", "Current Healthy"),
        ("suspend: true", "Suspended", "Current Suspended"),
        ("suspend: false, timeZone: Mars/Olympus", "InvalidSpec", "Failed Degraded"),
        ("timeZone: UTC, cron: '0 0 30 2 *'", "NeverFires", "Failed Degraded"),
        ("cron: '0 0 1 1 *', dependsOn: [{schedule: test}]", "DependencyCycle", "Failed Degraded"),
        ("dependsOn: null, calendar: {configMapRef: {name: late}}", "CalendarMissing", "InProgress Progressing"),
    ] {
        space.edit(&mut manifest, spec);
        let status = space.await_schedule("test", reason, |_| true);
        let stored = serde_json::from_str(&space.kubectl("get bs test -o json")).unwrap();
        let reading = format!("{} {}", kstatus(&stored), argo_health(&stored));
        assert_eq!(
            (&*conditions::find(&status.conditions, ConditionType::Ready).unwrap().reason, &*reading),
            (reason, expected)
        );
    }
    space.kubectl("create configmap late");
    space.kubectl("wait bs test --for condition=Ready --timeout 60s");
}

#[test]
fn a_run_that_a_quota_refuses_shows_once_and_is_made_when_there_is_room() {
    let space = Space::new();
    space.kubectl("create quota runs --hard count/batchruns.batchrun.dev=0");
    space.apply(&schedule("every: 1h", "true"));
    space.await_schedule("test", "the cause", |status| {
        conditions::holding(&status.conditions, ConditionType::Reconciling).is_some_and(|it| it.reason == "RunRefused")
    });
    let version = || space.kubectl("get bs test -o jsonpath={.metadata.resourceVersion}");
    let before = version();
    holds_for(3, "status is quiet", || version() == before);
    space.delete("quota runs");
    space.await_schedule("test", "the run", |status| status.last_successful_time.is_some());
}
