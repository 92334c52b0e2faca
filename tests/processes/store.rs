//! `results`, `history` and `logs` on what `batchrun local --store` keeps.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::SHARED;
use crate::support::journal::Journal;
use crate::support::{Ran, assert_has, batchrun, edit, manifest, project, run, yaml};

struct Store(TempDir);

impl Store {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn run(&self, manifest: &Value) -> Ran {
        let arguments = ["local", "-o", "yaml", "-f", "-", "--zookeeper", &SHARED.address(), "--store"];
        run(batchrun().args(arguments).arg(self.0.path()), manifest.to_string())
    }

    fn cli(&self, arguments: &str) -> Ran {
        run(batchrun().args(arguments.split(' ')).arg("--store").arg(self.0.path()), "")
    }

    /// The named fields of each row.
    fn rows(&self, arguments: &str, fields: &str) -> Value {
        let lines = self.cli(&format!("{arguments} -o json")).ok();
        let pick = |row: Value| fields.split(' ').map(|field| row[field].clone()).collect::<Value>();
        lines.lines().map(|line| pick(serde_json::from_str(line).unwrap())).collect()
    }
}

#[test]
fn a_rerun_and_a_skip_erase_no_evidence() {
    let store = Store::new();
    let script = r#"echo "try $BATCHRUN_ATTEMPT at $BATCHRUN_PARAM_RATE"; echo "result=$BATCHRUN_ITEM at $BATCHRUN_PARAM_RATE" >>$BATCHRUN_REPORT
        echo totals.rows=7 >>$BATCHRUN_REPORT
        case $BATCHRUN_ITEM$BATCHRUN_PARAM_RATE in b1|c?) echo 'message=no rate' >>$BATCHRUN_REPORT; exit 3;; esac"#;
    let spec = "shards: {items: [a, b, c]}, params: {RATE: '1'}, businessDate: '2027-01-04', retry: {maxAttempts: 2, backoff: 10ms}";
    let mut printed = yaml(&store.run(&manifest(spec, script)).out);
    assert_eq!(
        store.rows("results test --failed", "item reason message result"),
        json!([["b", "ExitCode 3", "no rate", null], ["c", "ExitCode 3", "no rate", null]])
    );
    assert_eq!(store.cli("logs test --failed --shard 1").ok(), "[shard 1] try 2 at 1\n");

    edit(&mut printed, "params: {RATE: '2'}, skips: [{id: gone, shards: '2', reason: closed}], reruns: [{id: mended}]");
    store.run(&printed).ok();
    assert_eq!(
        store.rows("results test", "shard state attempts result"),
        json!([[0, "Completed", 1, "a at 1"], [1, "Completed", 3, "b at 2"], [2, "Skipped", 2, null]])
    );
    let mut history =
        store.rows("history test --shard 1 --business-date 2027-01-04", "outcome attempt params totals reason");
    let rows = history.as_array_mut().unwrap();
    assert_eq!(rows.iter().filter(|row| row[0] == "Skip" && row[4] == "closed" || row[0] == "Rerun").count(), 2);
    rows.retain(|row| !row[1].is_null());
    let failed = |attempt| json!(["Failed", attempt, {"RATE": "1"}, {}, "ExitCode 3"]);
    assert_eq!(history, json!([failed(1), failed(2), ["Completed", 1, {"RATE": "2"}, {"rows": 7}, null]]));
    assert_eq!(store.rows("history test --business-date 2027-01-05", "run"), json!([]));
    assert_eq!(store.rows("logs test --shard 1 --attempt 1", "line"), json!([["try 1 at 1"], ["try 1 at 2"]]));
    assert_has(&store.cli("logs test --shard 3").err, "test has no shard 3; it has 0-2");
}

#[test]
fn after_gets_every_result_in_order_also_with_no_folder_given() {
    let after = r#"hooks: {after: [sh, -c, 'cat "$BATCHRUN_RESULTS"']}"#;
    let script = r#"[ $BATCHRUN_SHARD = 1 ] || echo "result=$((BATCHRUN_SHARD * 2))" >>$BATCHRUN_REPORT"#;
    let (printed, err) = crate::local::finish(&manifest(&format!("shards: {{buckets: 100}}, {after}"), script), 0);
    let lines = err.lines().filter(|line| line.contains("\"result\""));
    let results: Vec<Value> = lines.map(|line| serde_json::from_str::<Value>(line).unwrap()["result"].take()).collect();
    assert_eq!(
        results,
        (0..100).filter(|shard| *shard != 1).map(|shard| json!((shard * 2).to_string())).collect::<Vec<_>>()
    );
    assert_eq!(printed["status"]["totals"]["storedResults"], 99);
}

#[test]
fn a_result_is_whole_or_fails_its_shard_and_output_keeps_both_ends() {
    let store = Store::new();
    let script = r#"{ printf result=; head -c $((65536 + BATCHRUN_SHARD * BATCHRUN_SHARD * 1000)) /dev/zero | tr '\0' x; } >>$BATCHRUN_REPORT
        [ $BATCHRUN_SHARD != 0 ] || seq 400000"#;
    store.run(&manifest("shards: {buckets: 3}", script));
    let too_large = json!(["ResultTooLarge", null]);
    assert_eq!(store.rows("results test", "reason result"), json!([[null, "x".repeat(65_536)], too_large, too_large]));
    let log = store.cli("logs test --shard 0").ok();
    assert!(log.starts_with("[shard 0] 1\n") && log.ends_with("[shard 0] 400000\n"));
    assert_has(&log, "[batchrun: 1640319 bytes of output are left out here]");
    assert_has(&store.cli("logs test --shard 1").err, "No output in 1 attempt");
}

#[test]
fn text_stays_text_in_a_spreadsheet_and_a_gap_is_told() {
    let store = Store::new();
    let spec = r#"shards: {items: ['=1+1', '-5', 'a,"b"']}"#;
    store.run(&manifest(spec, "true")).ok();
    let whole = store.cli("results test");
    let items: Vec<_> = whole.out.lines().map(|line| line.split(",Completed").next().unwrap()).collect();
    assert_eq!(items, ["shard,item,state,attempts,seconds,reason,message,result", "0,'=1+1", "1,-5", r#"2,"a,""b""""#]);
    assert_eq!(whole.err, "");

    std::fs::remove_dir_all(store.0.path().join("attempts")).unwrap();
    for verb in ["results test", "history test"] {
        assert_has(&store.cli(verb).err, "lacks the last attempt of 3 shards: 0-2");
    }
    assert_eq!(store.rows("results test", "item")[0], json!(["=1+1"]));
    assert_has(&store.cli("history other").err, "nothing of a run or a schedule named other");
}

#[test]
fn a_long_list_is_in_the_store_and_a_rerun_finds_it_there() {
    let store = Store::new();
    let spec = "shards: {discover: [seq, '100000'], only: '0,8191,8192,99999'}, retry: {maxAttempts: 1}, params: {bad: '8193'}";
    let script = r#"echo "result=$BATCHRUN_ITEM of $BATCHRUN_SHARD_COUNT" >$BATCHRUN_REPORT; [ $BATCHRUN_ITEM != $BATCHRUN_PARAM_bad ]"#;
    let mut printed = yaml(&store.run(&manifest(spec, script)).out);
    assert_eq!(
        json!([printed["status"]["storedList"]["shards"], printed["status"]["discoveredItems"]]),
        json!([100_000, null])
    );
    assert_eq!(store.rows("results test --failed", "shard item"), json!([[8192, "8193"]]));
    edit(&mut printed, "params: {bad: '0'}, reruns: [{id: a}]");
    assert_has(&crate::local::finish(&printed, 2).1, "give the same --store");
    store.run(&printed).ok();
    assert_eq!(
        store.rows("results test", "result"),
        json!([1, 8192, 8193, 100_000].map(|item| [format!("{item} of 100000")]))
    );
}

#[test]
fn rows_come_as_fields_or_in_batches_and_a_bad_one_is_named() {
    let store = Store::new();
    let run = |shards: &str, list: &str, script: &str| {
        let mut run =
            manifest(&format!("shards: {{{shards}}}"), &format!(r#"echo "result={script}" >$BATCHRUN_REPORT"#));
        run["spec"]["shards"]["discover"] = json!(["printf", list]);
        store.run(&run)
    };
    run("format: Csv", "first name;n\r\n\"a;$(id)\";1\r\n", "$BATCHRUN_FIELD_first_name $BATCHRUN_FIELD_n").ok();
    assert_eq!(store.rows("results test", "result"), json!([["a;$(id) 1"]]));
    run(
        "format: JsonLines",
        r#"{"id": 12345678901234567890123, "price": 1.10}"#,
        "$BATCHRUN_FIELD_id $BATCHRUN_FIELD_price",
    )
    .ok();
    assert_eq!(store.rows("results test", "result"), json!([["12345678901234567890123 1.10"]]));
    run("batchSize: 2", "a\nb\nc", "$(wc -l <$BATCHRUN_ITEM_FILE)$BATCHRUN_ITEM").ok();
    assert_eq!(store.rows("results test", "item result"), json!([["a\nb\n", "2"], ["c\n", "1"]]));
    assert_has(
        &run("format: Csv", "a,b\n1,2\n\n3\n", "").err,
        "line 4 of the list: it has 1 fields and the header has 2",
    );
}

#[test]
fn an_http_answer_gives_a_result() {
    let (store, journal) = (Store::new(), Journal::new());
    let server = project("tests/processes/task_server.py");
    let task = format!("{{command: [python3, {server:?}], env: [{{name: J, value: {:?}}}]}}", journal.folder());
    let spec =
        format!("shards: {{items: [kept-a, b]}}, http: {{port: 1}}, template: {{spec: {{containers: [{task}]}}}}");
    store.run(&manifest(&spec, "")).ok();
    assert_eq!(store.rows("results test", "item result"), json!([["kept-a", "KEPT-A"], ["b", null]]));
}

#[test]
fn the_items_that_took_longest_last_time_start_first() {
    let (store, journal) = (Store::new(), Journal::new());
    let script = journal.script(r#"note item "$BATCHRUN_ITEM"; sleep "$BATCHRUN_ITEM""#);
    for items in ["'0', '2', '1'", "'1', '0', '2'"] {
        store
            .run(&manifest(&format!("shards: {{items: [{items}]}}, order: LongestFirst, workers: {{max: 1}}"), &script))
            .ok();
    }
    let started: Vec<_> = journal.entries("item").into_iter().map(|entry| entry.text).collect();
    assert_eq!(started, ["0", "2", "1", "2", "1", "0"]);
}
