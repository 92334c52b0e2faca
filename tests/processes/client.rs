//! What the protocol assumes of ZooKeeper and its client, held against a real server.

use std::sync::atomic::Ordering::SeqCst;

use batchrun::queue::Znodes;
use batchrun::queue::znodes::{Access, Answer, Error, Op, Query};
use batchrun::queue::zookeeper::{Pool, Session};
use futures::StreamExt;

use crate::proxy::Proxy;
use crate::rig::Rig;
use crate::server::{self, SHARED};
use crate::support::znodes::{Caller, ZnodeModel};
use crate::support::{block_on, wait_for, wait_until};

fn connect(address: &str) -> (Session, Pool) {
    let operator = server::operator(address);
    let session = block_on(Session::for_operator(&operator)).unwrap();
    let pool = session.pool(&operator.pool_access("pool"));
    block_on(pool.commit(&[Op::empty(String::new(), Access::Write)])).unwrap();
    (session, pool)
}

fn set(version: i32) -> [Op; 1] {
    [Op::set(String::new(), &version, version)]
}

#[test]
fn the_simulated_zookeeper_answers_as_a_real_server_does() {
    let operator = server::operator(&SHARED.address());
    let (as_operator, mut rng) = (block_on(Session::for_operator(&operator)).unwrap(), fastrand::Rng::with_seed(5));
    let mut applied = 0;
    for round in 0..20 {
        let access = operator.pool_access(&round.to_string());
        let stores = [as_operator.pool(&access), block_on(Session::for_worker(&access)).unwrap().pool(&access)];
        let (mut model, paths) = (ZnodeModel::default(), ["", "a", "b", "a/x", "a/y", "b/x"]);
        for _ in 0..150 {
            let session = usize::from(rng.u8(..3) == 0);
            let (znodes, caller) = (&stores[session], Caller { session, is_operator: session == 0 });
            let ops: Vec<_> = (0..rng.usize(1..3))
                .map(|_| {
                    let (path, version) = (rng.choice(paths).unwrap().to_owned(), rng.i32(0..2));
                    let access = [Access::None, Access::Read, Access::Write, Access::Folder, Access::Ephemeral];
                    let access = access[rng.usize(..if path.contains('/') { 5 } else { 4 })];
                    match rng.u8(..6) {
                        0 => Op::Check { path, version },
                        1 => Op::set(path, &rng.u8(..), version),
                        2 => Op::Delete { path, version: rng.bool().then_some(version) },
                        _ => Op::create(path, &rng.u8(..), access),
                    }
                })
                .collect();
            let expected = model.commit(&ops, caller);
            assert_eq!(block_on(znodes.commit(&ops)), expected.as_ref().map(drop).ok_or(Error::Refused), "{ops:?}");
            applied += usize::from(expected.is_some());
            model = expected.unwrap_or(model);

            let queries: Vec<_> = paths
                .iter()
                .flat_map(|path| [Query::Data(path.to_string()), Query::Children(path.to_string())])
                .collect();
            for (query, mut answer) in queries.iter().zip(block_on(znodes.read(&queries)).unwrap()) {
                if let Answer::Children(names) = &mut answer {
                    names.sort();
                }
                assert_eq!(answer, model.read(query, caller), "{query:?} after {ops:?}");
            }
        }
    }
    assert!(applied > 200, "only {applied} transactions were applied");
}

#[test]
fn a_lost_reply_is_unknown_and_the_same_write_is_then_refused() {
    let proxy = Proxy::start(&SHARED.address());
    let (_session, pool) = connect(&proxy.address);
    proxy.faults.drops_every.store(1, SeqCst);
    std::assert_matches!(block_on(pool.commit(&set(0))), Err(Error::Unknown(_)));
    proxy.faults.drops_every.store(0, SeqCst);
    let again = wait_for("an answer", || {
        Some(block_on(pool.commit(&set(0)))).filter(|answer| !matches!(answer, Err(Error::Unknown(_))))
    });
    assert_eq!(again, Err(Error::Refused));
}

#[test]
fn a_watch_outlives_a_reconnect() {
    let proxy = Proxy::start(&SHARED.address());
    let (session, pool) = connect(&proxy.address);
    let mut changes = pool.changes(&Query::Data(String::new()));
    let mut has_fired = |seconds| {
        block_on(async { tokio::time::timeout(std::time::Duration::from_secs(seconds), changes.next()).await.is_ok() })
    };
    assert!(has_fired(30));
    proxy.faults.drops_every.store(1, SeqCst);
    block_on(pool.commit(&[Op::Check { path: String::new(), version: 0 }])).unwrap_err();
    proxy.faults.drops_every.store(0, SeqCst);
    wait_until("the reconnect", || session.is_connected() && block_on(session.pools()).is_ok());
    while has_fired(1) {}
    block_on(pool.commit(&set(0))).unwrap();
    assert!(has_fired(30));
}

#[test]
fn an_oversized_write_is_refused_before_it_is_sent() {
    let (_session, pool) = connect(&SHARED.address());
    let write = |bytes| block_on(pool.commit(&[Op::Set { path: String::new(), data: vec![0; bytes], version: 0 }]));
    std::assert_matches!(write(1 << 20), Err(Error::Damaged(_)));
    assert_eq!(write(890 << 10), Ok(()));
}

#[test]
fn the_timeout_is_the_one_that_the_server_granted() {
    let mut operator = server::operator(&SHARED.address());
    operator.ensemble.session_timeout = 600_000;
    assert_eq!(
        block_on(Session::for_operator(&operator)).unwrap().pool(&operator.pool_access("pool")).timeout(),
        30_000
    );
}

#[test]
fn a_pools_credential_opens_nothing_of_another_pool_and_not_its_own_control() {
    let rig = Rig::start("", "true");
    let operators = rig.pool();
    let queue = wait_for("an open queue", || rig.snapshot(&operators).filter(|queue| queue.control.mode.is_live()));
    let tree = &queue.tree;

    let neighbour = block_on(Session::for_worker(&rig.operator.pool_access("another-uid"))).unwrap();
    let stranger = neighbour.pool(&rig.access());
    let queries = [
        Query::Children(String::new()),
        Query::Data(tree.control()),
        Query::Data(tree.board()),
        Query::Children(tree.claims()),
    ];
    assert_eq!(block_on(stranger.read(&queries)).unwrap(), vec![Answer::Forbidden; 4]);
    assert!(block_on(neighbour.pools()).is_err());
    for op in [
        Op::set(tree.board(), &0, 0),
        Op::empty(format!("{}/x", tree.claims()), Access::Read),
        Op::delete(tree.counters()),
    ] {
        assert_eq!(block_on(stranger.commit(&[op])), Err(Error::Refused));
    }

    let own = block_on(Session::for_worker(&rig.access())).unwrap().pool(&rig.access());
    for op in
        [Op::set(tree.control(), &0, queue.control.version), Op::set(tree.batch(), &0, 0), Op::delete(tree.board())]
    {
        assert_eq!(block_on(own.commit(&[op])), Err(Error::Refused));
    }
    assert_eq!(block_on(own.commit(&[Op::set(tree.board(), &queue.board.value, 0)])), Ok(()));
}

#[test]
fn a_root_that_was_deleted_is_made_again() {
    let operator = server::operator(&SHARED.address());
    let session = block_on(Session::for_operator(&operator)).unwrap();
    block_on(session.remove_root()).unwrap();
    let make_pool =
        || block_on(session.pool(&operator.pool_access("pool")).commit(&[Op::empty(String::new(), Access::Read)]));
    assert_eq!([make_pool(), make_pool()], [Err(Error::Refused), Ok(())]);
}
