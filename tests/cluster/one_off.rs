//! `batchrun run`, `restart` and `local --from` against a cluster.

use batchrun::api::Phase;

use crate::space::Space;
use crate::support::{assert_has, batchrun, run};

#[test]
fn run_prints_every_shards_output_although_the_pods_are_quick_and_go() {
    let space = Space::new();
    let items: Vec<_> = (0..300).map(|number| format!("item '{number}'")).collect();
    let mut command = batchrun();
    command.args(["run", "-n", &space.name, "--image", "busybox:stable", "--name", "test", "-j", "3", "--"]);
    command.args(["sh", "-c", r#"printf '%s' {}; printf ' of %s\n' "$BATCHRUN_SHARD_COUNT"; [ {} != "item '7'" ]"#]);
    let ran = run(&mut command, items.join("\n"));
    assert_eq!(ran.code, Some(1), "{}", ran.err);
    let mut lines: Vec<_> = ran.out.lines().collect();
    lines.sort();
    let mut expected: Vec<_> = items.iter().map(|item| format!("{item} of 300")).collect();
    expected.sort();
    assert_eq!(lines, expected);
    assert_has(&ran.err, "batchrun status test");
    space.await_workers(0);
}

#[test]
fn restart_runs_a_hung_shard_again_and_local_runs_one_here_without_touching_the_cluster() {
    let space = Space::new();
    let spec = "shards: {items: [DE, FR]}, retry: {maxAttempts: 1}, hooks: {before: ['true']}";
    space.start(spec, "note item $BATCHRUN_ITEM; await go");
    space.journal.await_starts(2);
    assert_has(&space.cli("restart test --shards 5", "").err, "no unfinished shard among 5");
    space.cli("restart test --shards 1", "").ok();
    space.journal.await_starts(3);
    space.journal.touch("go");
    assert_eq!((space.finish().phase, space.journal.executions()), (Phase::Succeeded, "1: 0; 2: 1".into()));

    let before = space.get("test");
    space.cli("local --from test --shard 0", "").ok();
    assert_eq!((space.journal.executions(), &*space.journal.entries("item")[3].text), ("2: 0,1".into(), "DE"));
    assert_eq!(space.get("test").metadata, before.metadata);
}

#[test]
fn a_list_too_long_for_a_spec_is_uploaded() {
    let space = Space::new();
    let items: Vec<_> = (0..300).map(|number| format!("{number:01000}")).collect();
    for place in ["--image busybox:stable", "--local"] {
        let printed = space.cli(&format!("run {place} -j 2 -- echo"), &items.join("\r\n")).ok();
        let mut lines: Vec<_> = printed.lines().collect();
        lines.sort_unstable();
        assert!(lines == items, "{place}: {} lines", lines.len());
    }
    assert_eq!(space.runs()[0].spec.shards.uploaded.as_ref().unwrap().shards, 300);
}
