//! `batchrun run --local` and `batchrun local --shard`, as a user runs them.

use crate::server::SHARED;
use crate::support::journal::Journal;
use crate::support::{Ran, assert_has, batchrun, manifest, run, yaml};

fn run_local(flags: &str, command: &[&str], items: &str) -> Ran {
    run(batchrun().args(["run", "--local"]).args(flags.split_whitespace()).arg("--").args(command), items)
}

#[test]
fn an_item_is_text_wherever_its_placeholder_stands() {
    let journal = Journal::new();
    let injected = journal.path("injected");
    let item =
        format!("a  *'\"; touch {0} $(touch {0}) `touch {0}` $(BATCHRUN_SHARD) $$ {{}} 上海", injected.display());
    let script = r#"printf '%s\n' "$@" {} "<{}>" '<{}>' "$(printf %s {})""#;
    let command = ["sh", "-c", script, "sh", "{}", "{}.png", "say $HOME {} twice: {}", "$(HOME)"];
    let out = run_local("", &command, &format!("\u{feff}{item}\r\n\r\n")).ok();
    let expected = ["{}", "{}.png", "say $HOME {} twice: {}", "$(HOME)", "{}", "<{}>", "<{}>", "{}"];
    assert_eq!(out.lines().collect::<Vec<_>>(), expected.map(|line| line.replace("{}", &item)));
    assert!(!injected.exists());
}

#[test]
fn each_shards_output_comes_whole_and_exact_and_a_failure_sets_the_exit_status() {
    let script = r#"echo warning >&2; for i in 1 2 3; do yes $0 | head -c 200000; sleep 0.1; done; printf '\0{"json": 1}'; [ $0 != c ]"#;
    let ran = run_local("-j 4", &["sh", "-c", script], "a\nb\nc\nd\n");
    assert_eq!(ran.code, Some(1));
    let mut outputs: Vec<_> = ran.out.split_inclusive('}').collect();
    outputs.sort();
    assert!(outputs == ["a", "b", "c", "d"].map(|item| format!("{item}\n").repeat(300_000) + "\0{\"json\": 1}"));
    assert_has(&ran.err, "[shard 3] warning\n");
    assert_has(&ran.err, "1 shard failed (2)");
}

#[test]
fn a_dry_run_prints_a_valid_manifest_and_a_list_that_is_too_long_is_refused() {
    let dry_run =
        |items: &str| run(batchrun().args("run --image tools -j 9 --name sums --dry-run -- md5sum".split(' ')), items);
    let printed = dry_run("017\nNO\n").ok();
    assert_eq!(yaml(&printed)["spec"]["workers"]["max"], 9);
    assert_has(&run(batchrun().args(["plan", "-f", "-"]), printed).ok(), "0  \"017\"\n       1  \"NO\"");
    assert_has(&dry_run(&"x\n".repeat(10_001)).err, "10,000 items");
}

#[test]
fn one_shard_runs_once_with_its_item_and_no_hook() {
    let journal = Journal::new();
    let hook = format!("[touch, {}]", journal.path("hook").display());
    let spec =
        format!("shards: {{discover: {hook}}}, params: {{rate: '5'}}, hooks: {{before: {hook}, onFailure: {hook}}}");
    let mut failed = manifest(
        &spec,
        &journal.script(r#"note got "$BATCHRUN_ITEM $BATCHRUN_PARAM_rate $BATCHRUN_SHARD_COUNT"; exit 3"#),
    );
    failed["status"] = yaml("{discoveredItems: [DE, FR, IT], completedShards: '0-2'}");
    let local = |shard| {
        run(
            batchrun().args(["local", "-f", "-", "--shard", shard, "--zookeeper", &SHARED.address()]),
            failed.to_string(),
        )
    };
    assert_eq!(local("1").code, Some(1));
    assert_eq!((journal.executions(), &*journal.entries("got")[0].text), ("1: 1".into(), "FR 5 3"));
    assert!(!journal.path("hook").exists());
    assert_has(&local("3").err, "has no shard 3");
}
