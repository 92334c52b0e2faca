//! `batchrun ui`, in a real browser.

use crate::browser::Browser;
use crate::callers::Caller;
use crate::on_call::failing_run;
use crate::schedules::example;
use crate::space::Space;
use crate::support::http::curl;
use crate::support::{Background, assert_has, batchrun, yaml};

pub fn serve(space: &Space) -> (Background, String) {
    serve_as(space, &Caller::new(serde_json::json!({})))
}

pub fn serve_as(space: &Space, caller: &Caller) -> (Background, String) {
    let mut server = Background::start(batchrun().env("KUBECONFIG", caller.file()).args(["ui", "-n", &space.name]));
    let url = format!("http://127.0.0.1:{}", server.await_line("http://127.0.0.1:"));
    (server, url)
}

#[test]
fn a_failure_is_read_and_rerun_by_keyboard_and_its_markup_stays_text() {
    let space = Space::new();
    failing_run(&space);
    let ((_server, url), browser) = (serve(&space), Browser::start());
    browser.open(&url);
    browser.activate("test");
    let text = browser.await_text("ExitCode 3: <b>no rate");
    ["Shard 1 XAU", "<script>document.title", "2,000", "Progress over time"]
        .iter()
        .for_each(|part| assert_has(&text, part));
    assert!(!text.contains("[2J"));
    assert_eq!(
        browser.eval("[document.title, document.querySelectorAll('main b, main script').length]"),
        yaml("[test · batchrun, 0]")
    );
    assert_eq!(browser.eval("getComputedStyle(document.querySelector('.map .failed'), '::before').content"), "\"✕\"");
    assert_eq!(
        browser.eval("performance.getEntriesByType('resource').every(it => it.name.startsWith(location.origin))"),
        true
    );
    let [dark, light] = browser.photograph("failed");
    assert_ne!(dark, light);

    space.journal.touch("mended");
    browser.activate("Rerun failures…");
    browser.await_text("Or commit these lines");
    browser.photograph("rerun");
    assert_eq!(space.get("test").spec.reruns, None);
    browser.activate("Rerun now");
    browser.await_text("Applied");
    let lines = yaml(browser.eval("document.getElementById('lines').textContent").as_str().unwrap());
    let applied = space.get("test").spec.reruns.unwrap().remove(0);
    assert_eq!(
        (&lines["spec"]["reruns"], applied.by.as_deref()),
        (&serde_json::json!([{"id": applied.id}]), Some("admin"))
    );
    browser.back();
    browser.await_text("Applied");
    browser.press(crate::browser::ENTER);
    assert_eq!(space.get("test").spec.reruns.unwrap().len(), 1);
    browser.activate("Back to test");
    browser.await_text("Succeeded");
}

#[test]
fn a_page_follows_its_run_and_a_schedule_has_a_calendar() {
    let space = Space::new();
    let body = r#"echo "pricing bucket $BATCHRUN_SHARD"; echo totals.accounts=2500 >>"$BATCHRUN_REPORT"; sleep 0.1
        case $BATCHRUN_SHARD in 17|142) echo "rates.csv has no line for XAU"; echo 'message=no rate for XAU' >>"$BATCHRUN_REPORT"; exit 3;; 3??) await go;; esac"#;
    let mut run = space.manifest(
        "shards: {buckets: 400}, businessDate: '2027-01-04', workers: {max: 2, slots: 2}, retry: {maxAttempts: 1}",
        body,
    );
    run["metadata"]["name"] = "interest-2027-01-04".into();
    space.apply(&run);
    let mut archive = example("archive.yaml");
    let today = jiff::ZonedDateTime::now().date();
    let (from, expiry) = (today - jiff::Span::new().days(3), "expiresAt: '2999-01-01T00:00:00Z'");
    space.edit(&mut archive, &format!("backfills: [{{id: a, from: '{from}', until: '{today}', {expiry}}}]"));

    let ((_server, url), browser) = (serve(&space), Browser::start());
    browser.open(&format!("{url}br/{}/interest-2027-01-04", space.name));
    let running = space.await_run("interest-2027-01-04", "the last hundred", |status| {
        status.shards.completed == 298 && status.shards.running == 4
    });
    browser.await_text("745,000");
    browser.await_text(&running.running[0].worker);
    browser.photograph("running");
    for (button, confirm) in [("Suspend…", "Suspend now"), ("Skip…", "Skip now")] {
        browser.activate(button);
        browser.activate(confirm);
        browser.activate("Back to interest-2027-01-04");
    }
    space.journal.touch("go");
    assert_has(&browser.await_text("Suspended"), "skip of 2 shards: 17, 142");

    space.await_schedule("archive", "the backfill", |status| status.backfills.iter().any(|it| it.ended.is_some()));
    browser.open(&url);
    browser.photograph("overview");
    browser.activate("archive");
    browser.await_text("Next firings");
    let label = |date| browser.eval(&format!("document.getElementById('{date}').ariaLabel"));
    let later = today + jiff::Span::new().days(2);
    assert_eq!([label(from), label(later)], [format!("{from}: Succeeded"), format!("{later}: Scheduled")]);
    browser.photograph("schedule");
}

#[test]
fn another_site_or_local_user_cannot_drive_it() {
    let space = Space::new();
    space.start("suspend: true", "");
    let (_server, url) = serve(&space);
    let edit = format!("{url}br/{}/test/edit", space.name);
    let secret = url.split('/').nth(3).unwrap();
    for (url, header) in [
        (edit.replace(secret, &"0".repeat(32)), "Accept: */*"),
        (edit.replace(&format!("/{secret}"), ""), "Accept: */*"),
        (edit.clone(), "Origin: http://example.com"),
        (edit.clone(), "Host: example.com"),
    ] {
        let answer = curl(&url, &["--header", header], Some("action=resume"));
        assert!(answer.code == 403 && !answer.body.contains(secret), "{url} with {header}");
    }
    assert_has(&curl(&format!("{edit}?action=resume&id=a"), &[], None).head, "frame-ancestors 'none'");
    assert!(space.get("test").spec.suspend);
    let port: u16 = url.split([':', '/']).nth(4).unwrap().parse().unwrap();
    assert_has(&crate::support::read("/proc/net/tcp"), &format!("0100007F:{port:04X} 00000000:0000 0A"));
    curl(&edit, &[], Some("action=resume&id=a"));
    assert!(!space.get("test").spec.suspend);
}
