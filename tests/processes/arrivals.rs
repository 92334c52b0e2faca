//! Shards that are not known beforehand: discovered lists, and an open queue's items.

use batchrun::api::{ConditionType, Phase, Status};
use batchrun::queue::Znodes;
use batchrun::queue::budget::Budget;
use batchrun::queue::connection::AdminCredentials;
use batchrun::queue::items::{self, ExpectedItems};
use batchrun::queue::put::{Put, PutAnswer, PutRules, put};
use batchrun::queue::znodes::{Access, Answer, Op, Query, read};
use batchrun::queue::zookeeper::Session;

use crate::rig::Rig;
use crate::server::{self, Server};
use crate::support::journal::Journal;
use crate::support::{assert_has, block_on, edit, ids, manifest, wait_for, wait_until};

fn discovering(journal: &Journal, command: &str, body: &str) -> serde_json::Value {
    let mut run = manifest("retry: {maxAttempts: 2, backoff: 0s}", &journal.script(body));
    run["spec"]["shards"] = serde_json::json!({"discover": ["sh", "-c", journal.script(command)]});
    run
}

#[test]
fn a_list_is_fixed_once_even_if_its_worker_dies_half_way() {
    let journal = Journal::new();
    let command = r#"note list; if mkdir "$J/died" 2>/dev/null; then echo half; kill -KILL $PPID; sleep 9; fi
        printf '\357\273\277a b\r\n\r\n \n$x\nlast'; [ ! -e "$J/mended" ] || echo more"#;
    let run = discovering(
        &journal,
        command,
        r#"note item "$BATCHRUN_ITEM/$BATCHRUN_SHARD_COUNT"; [ $BATCHRUN_SHARD != 1 ] || [ -e "$J/mended" ]"#,
    );
    let (mut printed, _) = crate::local::finish(&run, 1);
    assert_eq!(printed["status"]["discoveredItems"], serde_json::json!(["a b", "$x", "last"]));
    journal.touch("mended");
    edit(&mut printed, "reruns: [{id: next-week}]");
    assert_eq!(crate::local::finish(&printed, 0).0["status"]["progress"], "3/3");
    assert_eq!((journal.entries("list").len(), &*journal.entries("item").pop().unwrap().text), (2, "$x/3"));
}

#[test]
fn no_items_is_a_success_and_too_many_a_clear_failure() {
    let journal = Journal::new();
    assert_eq!(crate::local::finish(&discovering(&journal, "echo", "false"), 0).0["status"]["progress"], "0/0");
    let mut largest = discovering(&journal, "seq 10000", "");
    edit(&mut largest, "shards: {only: '9998-9999'}, skips: [{id: early, shards: '9998'}]");
    assert_eq!(crate::local::finish(&largest, 0).0["status"]["completedShards"], "9999");
    for (command, words) in [("yes $(seq -s . 300)", "more than 1 GiB"), (r"printf 'a\0b'", "control character")] {
        let (printed, said) = crate::local::finish(&discovering(&journal, command, ""), 1);
        assert_has(&said, "shards.discover failed");
        assert_has(printed["status"]["failures"][0]["message"].as_str().unwrap(), words);
    }
}

#[test]
fn only_beyond_the_list_fails_the_listing() {
    let journal = Journal::new();
    let mut run = discovering(&journal, "seq 3", "");
    edit(&mut run, "shards: {only: '2,7'}");
    let (printed, said) = crate::local::finish(&run, 1);
    assert_has(&said, "spec.shards.only: the split has 3 shards counted from 0, so remove 7");
    assert_eq!(printed["status"]["shards"]["completed"], 0);
}

/// Repeats it with its key until there is a verdict.
fn offer(rig: &Rig, key: &str, items: &[&[u8]]) -> PutAnswer {
    let request = [Put::new(items.iter().map(|item| item.to_vec()).collect(), Some(key.as_bytes())).unwrap()];
    wait_for("a verdict", || {
        let budget = Budget::new(&rig.operator.ensemble.root, &rig.access().pool, server::HEAP_BYTES);
        let rules = PutRules { budget, max_backlog: 5000, refusal: None, accepted: rig.status().queue.accepted? };
        block_on(async {
            put(
                &Session::for_operator(&rig.operator).await?.pool(&rig.access()),
                &rules,
                &request,
                batchrun::clock::wall(),
            )
            .await
        })
        .ok()?
        .pop()
    })
}

const OPEN: &str = "shards: {queue: {}}, retry: {maxAttempts: 1}";

#[test]
fn a_failed_item_keeps_its_payload_until_it_is_rerun_and_any_bytes_arrive_whole() {
    let body = r#"note item "${BATCHRUN_ITEM-none}"; cp "$BATCHRUN_ITEM_FILE" "$J/item.$BATCHRUN_SHARD"; [ $BATCHRUN_SHARD != 1 ] || [ -e "$J/mended" ]"#;
    let mut rig = Rig::start(OPEN, body);
    let (_worker, largest) = (rig.worker("a"), vec![b'x'; 16 << 10]);
    let items: [&[u8]; 4] = [&largest, b"$(x) '", b"\xff\0\n", b""];
    assert_eq!(offer(&rig, "k", &items), PutAnswer::Accepted(0));
    assert_eq!(
        (offer(&rig, "k", &items), offer(&rig, "k", &items[1..])),
        (PutAnswer::Accepted(0), PutAnswer::KeyReused)
    );
    rig.edit("closed: true");
    assert_eq!(rig.finish().failed_shards, ids("1"));
    assert_eq!((offer(&rig, "late", &[b"x"]), offer(&rig, "k", &items)), (PutAnswer::Closed, PutAnswer::Accepted(0)));
    let stored = || block_on(read(&rig.pool(), [Query::Children("items".into())])).unwrap();
    wait_until("the others to go", || stored() == [Answer::Children(vec!["1".into()])]);

    rig.journal.touch("mended");
    rig.edit("reruns: [{id: a}]");
    assert_eq!(rig.finish().phase, Phase::Succeeded);
    let texts: Vec<_> = rig.journal.entries("item").into_iter().skip(1).map(|entry| entry.text).collect();
    assert_eq!(texts, ["$(x) '", "none", "", "$(x) '"]);
    (0..)
        .zip(items)
        .for_each(|(shard, item)| assert_eq!(std::fs::read(rig.journal.path(&format!("item.{shard}"))).unwrap(), item));
    wait_until("the pool to go", || {
        block_on(read(&rig.pool(), [Query::Data(String::new())])).unwrap() == [Answer::Missing]
    });
}

#[test]
fn items_survive_the_death_of_zookeepers_leader() {
    let mut servers = Server::start_three();
    let address = servers.iter().map(Server::address).collect::<Vec<_>>().join(",");
    let mut rig = Rig::on(server::operator(&address), OPEN, r#"note item "$BATCHRUN_ITEM""#);
    let _worker = rig.worker_with("a", &rig.access(), None);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            rig.journal.await_starts(10);
            servers.iter_mut().find(|server| server.mode().as_deref() == Some("leader")).unwrap().kill();
        });
        for number in 0..60 {
            assert_eq!(offer(&rig, &number.to_string(), &[number.to_string().as_bytes()]), PutAnswer::Accepted(number));
        }
    });
    rig.edit("closed: true");
    assert_eq!(rig.finish().completed_shards, ids("0-59"));
    assert!(rig.journal.entries("item").iter().all(|entry| entry.text == entry.shard.to_string()));
}

#[test]
fn lost_items_are_told_loudly_and_their_ids_are_not_used_again() {
    for has_backup in [false, true] {
        let mut server = Server::start("");
        let rig = Rig::on(server::operator(&server.address()), OPEN, r#"note item "$BATCHRUN_ITEM""#);
        rig.await_status("the queue", |status| status.queue.accepted.is_some());
        if has_backup {
            server.back_up();
        }
        offer(&rig, "first", &[b"a", b"b"]);
        rig.await_status("the items", |status| status.shards.total == 2);
        server.restore();
        assert_eq!(offer(&rig, "second", &[b"c"]), PutAnswer::Accepted(2));
        let _worker = rig.worker("a");
        let status =
            rig.await_status("all three", |status: &Status| status.shards.completed == 1 && status.shards.failed == 2);
        assert_eq!(
            (status.failures[0].reason.into(), status.holds(ConditionType::ItemsLost).is_some()),
            ("ItemLost", true)
        );
        assert_eq!((rig.events("ItemsLost").len(), &*rig.journal.entries("item")[0].text), (1, "c"));
    }
}

#[test]
fn a_worker_can_read_items_but_neither_forge_nor_remove_them() {
    let rig = Rig::start(OPEN, "");
    offer(&rig, "k", &[b"a"]);
    let pool = block_on(Session::for_worker(&rig.access())).unwrap().pool(&rig.access());
    std::assert_matches!(block_on(read(&pool, [Query::Data("items/0".into())])).unwrap(), [Answer::Data { .. }]);
    for op in [
        Op::delete("items/0".into()),
        Op::empty("items/1".into(), Access::Read),
        Op::set("items/0".into(), &1, 0),
        Op::set("inlet".into(), &1, 1),
    ] {
        assert!(block_on(pool.commit(&[op])).is_err());
    }
}

#[test]
fn large_items_fill_the_queue_long_before_they_fill_zookeeper() {
    let rig = Rig::start(OPEN, "");
    let item = vec![b'x'; 1025];
    let put_answers: Vec<_> = (0..9).map(|key| offer(&rig, &key.to_string(), &[&item[..]; 500])).collect();
    assert_eq!(put_answers[7..], [PutAnswer::Accepted(3500), PutAnswer::Full]);
    assert_eq!(offer(&rig, "small", &[&b"x"[..]; 1000]), PutAnswer::Accepted(4000));
    assert_eq!(offer(&rig, "past the backlog", &[b"x"]), PutAnswer::Full);
}

/// Puts of the largest size, until the queue takes no more. Returns how many MiB it took.
fn fill(session: &Session, operator: &AdminCredentials, pool: &str) -> (u64, PutAnswer) {
    let znodes = session.pool(&operator.pool_access(pool));
    block_on(items::sync(&znodes, &expecting(0), 0)).unwrap();
    let budget = Budget::new(&operator.ensemble.root, pool, server::HEAP_BYTES);
    let rules = PutRules { budget, max_backlog: 50_000, refusal: None, accepted: 0 };
    let request = [Put::new(vec![vec![b'x'; 16 << 10]; 32], None).unwrap()];
    let mut accepted = 0;
    loop {
        match block_on(put(&znodes, &rules, &request, 0)).unwrap()[0] {
            PutAnswer::Accepted(_) => accepted += 1,
            refusal => return (accepted / 2, refusal),
        }
    }
}

fn expecting(done: u64) -> ExpectedItems {
    let (namespace, accepted) = ("default".into(), (done > 0).then_some(done));
    ExpectedItems { namespace, accepted, is_closed: false, is_final: false, ended: done, done: (0..done).into() }
}

#[test]
fn all_queues_together_stay_within_zookeepers_heap_however_much_passes_through() {
    let server = Server::start("forceSync=no");
    let mut operator = server::operator(&server.address());
    operator.ensemble.session_timeout = 30_000;
    let session = block_on(Session::for_operator(&operator)).unwrap();
    let filled = ["a", "b", "c"].map(|pool| fill(&session, &operator, pool));
    assert_eq!(filled, [(64, PutAnswer::Full), (60, PutAnswer::OverBudget), (0, PutAnswer::OverBudget)]);

    // The server remembers its latest transactions, also after their items are gone.
    let first = session.pool(&operator.pool_access("a"));
    for round in 1..=4 {
        block_on(items::sync(&first, &expecting(round * 4096), 0)).unwrap();
        assert_eq!(fill(&session, &operator, "a").0, 64);
    }
    block_on(items::remove(&first)).unwrap();
    block_on(Budget::new(&operator.ensemble.root, "a", server::HEAP_BYTES).recount(&first)).unwrap();
    assert_eq!(fill(&session, &operator, "c").0, 64);
}
