//! What someone on call does in the dashboard, from start to end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use batchrun::api::{Phase, Status};
use kube::ResourceExt;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::browser::{Browser, ENTER};
use crate::callers::{Caller, api_server};
use crate::dashboard::{serve, serve_as};
use crate::space::Space;
use crate::support::http::curl;
use crate::support::{RUNTIME, assert_has, block_on, edit, schedule, wait_until};

#[test]
fn an_editor_finds_a_shard_and_skips_only_what_was_shown() {
    let space = Space::new();
    let items: Vec<_> = (0..12).map(|number| format!("branch-{number}x")).collect();
    let body = "seq 200; [ $BATCHRUN_SHARD -ge 10 ] || exit 3; echo result=fine >>$BATCHRUN_REPORT";
    space.start(
        &format!("shards: {{items: {}}}, workers: {{max: 2, slots: 2}}, retry: {{maxAttempts: 1}}", json!(items)),
        body,
    );
    space.finish();
    let ((_server, url), browser) = (serve_as(&space, &Caller::with_role(&space, "edit")), Browser::start());
    let run = format!("{url}br/{}/test", space.name);
    browser.open(&run);
    assert_has(&browser.await_text("Shard 9 branch-9x"), "one of them on");
    assert_eq!(browser.eval("(it => it.firstChild.getBoundingClientRect().top < it.getBoundingClientRect().top)(document.querySelector('.output'))"), true);
    assert_eq!(curl(&format!("{run}/failed.csv"), &[], None).body.matches(",Failed,").count(), 10);

    browser.fill("find", &format!("branch-11{ENTER}"));
    assert_has(&browser.await_text("Shard 11 of test"), "fine");
    browser.photograph("shard");
    browser.open(&format!("{run}/time"));
    browser.await_text("The slowest shards");
    assert_eq!(browser.eval("document.querySelectorAll('.lanes rect').length"), 12);
    browser.photograph("time");

    browser.open(&run);
    browser.activate("Skip…");
    assert_has(&browser.await_text("gives up on 10 shards"), "It is final");
    browser.press(ENTER);
    browser.fill("shards", &format!(" {ENTER}"));
    browser.await_text("name the shards");
    browser.fill("shards", "999");
    browser.await_text("has no failed or unfinished shard among 999");
    browser.fill("shards", "3, 4");
    assert_has(&browser.await_text("gives up on 2 shards"), r#"shards: "3, 4""#);
    browser.photograph("skip");
    assert_eq!(space.get("test").spec.skips, None);
    browser.activate("Skip now");
    browser.activate("Back to test");
    browser.await_text("skip of 2 shards: 3, 4");

    space.delete("batchrun test");
    assert!(!browser.await_text("no longer in the cluster").contains("Rerun"));
    browser.photograph("deleted");
}

#[test]
fn a_viewer_reads_why_a_run_is_blocked_and_is_refused_an_edit() {
    let space = Space::new();
    space.start("template: {spec: {nodeSelector: {disk: gold}}}", "");
    let ((_server, url), browser) = (serve_as(&space, &Caller::with_role(&space, "view")), Browser::start());
    browser.open(&format!("{url}br/{}/test", space.name));
    browser.await_text("add a node that fits it");
    browser.activate("Suspend…");
    browser.activate("Suspend now");
    browser.await_text("Not applied");
    assert!(!space.get("test").spec.suspend);
}

#[test]
fn a_templates_run_is_triggered_rerun_with_the_mend_and_redone() {
    let space = Space::new();
    let mut template = schedule("requiredParams: [customer]", "exit 3");
    template["metadata"]["name"] = "export".into();
    edit(&mut template, "runTemplate: {spec: {retry: {maxAttempts: 1}}}");
    space.apply(&template);
    let ((_server, url), browser) = (serve(&space), Browser::start());
    let page = format!("{url}bs/{}/export", space.name);
    browser.open(&page);
    browser.activate("Trigger…");
    browser.await_text("requires the param customer");
    browser.fill("params", "customer=4711");
    browser.await_text("This makes a run");
    browser.photograph("trigger");
    browser.activate("Trigger now");
    browser.await_text("ExitCode 3");
    let first = space.runs().remove(0);
    space.await_schedule("export", "the failure", |status| status.last_failure.is_some());
    browser.open(&page);
    browser.activate(&format!("Rerun {}…", first.spec.business_date.as_ref().unwrap()));
    browser.await_text("current template");

    // Another fails while the form is open, and the template is mended.
    assert_eq!(space.cli("trigger export --business-date 2099-01-01 --param customer=1 --wait", "").code, Some(1));
    space.edit(&mut template, "runTemplate: {spec: {template: {spec: {containers: [{command: ['true']}]}}}}");
    browser.activate("Rerun now");
    assert_has(&browser.await_text("Applied"), "# BatchSchedule export");
    space.await_run(&first.name_any(), "the mend", Status::is_final);

    assert_eq!(space.cli("trigger export --business-date 2099-01-01 --param customer=1 --wait", "").code, Some(0));
    browser.open(&url);
    browser.await_text("Superseded");
    browser.open(&format!("{url}night/{}/2099-01-01", space.name));
    browser.activate("Redo from here…");
    browser.activate("Redo now");
    browser.await_text("Applied");
    space.await_schedule("export", "the redo", |status| {
        status.redos.iter().any(|redo| redo.count == 1 && redo.ended.is_some())
    });
    browser.open(&format!("{url}br/{}/{}/time", space.name, first.name_any()));
    browser.await_text("earlier runs");
    browser.open(&format!("{page}/stored"));
    browser.await_text("The latest 4 of 4");
}

#[test]
fn a_live_page_keeps_its_buttons_and_its_selection_and_resumes_a_canary() {
    let space = Space::new();
    space.apply(&json!({"apiVersion": "batchrun.dev/v1alpha1", "kind": "BatchLimit", "metadata": {"name": "db"}, "spec": {"maxRunning": 1}}));
    space.start("shards: {buckets: 3}, pauseAfter: 1, limits: [db]", "await go");
    let ((_server, url), browser) = (serve(&space), Browser::start());
    browser.open(&url);
    browser.await_text("1 of 1 running");
    browser.activate("db");
    browser.await_text("Shards waiting");
    browser.photograph("limit");
    browser.activate("test");
    browser.await_text("Where the time went");
    browser.eval("(window.link = document.getElementById('time'), getSelection().selectAllChildren(link))");
    space.journal.touch("go");
    browser.await_text("PausedAfter");
    assert_eq!(browser.eval("[link.isConnected, getSelection().toString()]"), json!([true, "Where the time went"]));
    browser.activate("Resume…");
    browser.activate("Resume now");
    assert_eq!(space.finish().phase, Phase::Succeeded);

    browser.open(&format!("{url}?name={}&phase=Succeeded", space.name));
    browser.await_text("3/3 completed");
    browser.eval("document.getElementById('Failed').click()");
    browser.await_text("There are none");
}

/// A link to the API server. While the flag is set nothing passes, and a connection that has met that stays dead.
fn start_link(hangs: Arc<AtomicBool>) -> String {
    let (listener, server) = (block_on(TcpListener::bind("127.0.0.1:0")).unwrap(), api_server());
    let address = listener.local_addr().unwrap().to_string();
    RUNTIME.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (client, server) = (client.into_split(), TcpStream::connect(&server).await.unwrap().into_split());
            for (mut from, mut to) in [(client.0, server.1), (server.0, client.1)] {
                let hangs = hangs.clone();
                tokio::spawn(async move {
                    let (mut bytes, mut is_dead) = (vec![0; 16_384], false);
                    while let Ok(length @ 1..) = from.read(&mut bytes).await {
                        is_dead |= hangs.load(Ordering::Relaxed);
                        if !is_dead {
                            to.write_all(&bytes[..length]).await.ok();
                        }
                    }
                });
            }
        }
    });
    address
}

#[test]
fn a_link_that_hangs_is_told_until_it_is_back() {
    let (space, hangs) = (Space::new(), Arc::new(AtomicBool::new(false)));
    let (address, server) = (start_link(hangs.clone()), api_server());
    let name = server.rsplit_once(':').unwrap().0.trim_matches(['[', ']']);
    let caller = Caller::edited(|config| {
        crate::support::merge(
            &mut config["clusters"][0]["cluster"],
            &json!({"server": format!("https://{address}"), "tls-server-name": name}),
        )
    });
    let ((_server, url), browser) = (serve_as(&space, &caller), Browser::start());
    browser.open(&url);
    browser.await_text("There are none");
    hangs.store(true, Ordering::Relaxed);
    space.start("suspend: true", "");
    browser.await_text("Outdated");
    hangs.store(false, Ordering::Relaxed);
    wait_until("the notice to go", || !browser.await_text("0/1 completed").contains("Outdated"));
}
