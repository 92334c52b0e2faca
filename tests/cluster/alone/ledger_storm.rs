//! `examples/overdue` on a real PostgreSQL, in a storm. `STORM_FAULTS` sets its length.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use batchrun::worker::process::kill_marked;
use k8s_openapi::api::core::v1::Pod;
use kube::api::EvictParams;
use kube::{Api, ResourceExt};

use super::install::{Reinstall, install, leader};
use crate::ledger::Ledger;
use crate::space::{CLIENT, Space, delete, kubectl, pools};
use crate::support::{assert_has, block_on, project, read, wait_until};

pub const FAULTS: [&str; 4] = ["container killed", "pod evicted", "operator killed", "ZooKeeper restarted"];

/// Returns false if there was nothing to strike.
pub fn strike(space: &Space, fault: &str, rng: &mut fastrand::Rng) -> bool {
    let mut running = space.workers();
    running.retain(|pod| {
        pod.metadata.deletion_timestamp.is_none()
            && serde_json::json!(pod.status)["containerStatuses"][0]["ready"] == true
    });
    match (fault, rng.choice(&running).map(ResourceExt::name_any)) {
        ("container killed", Some(pod)) => kill_marked("BATCHRUN_WORKER", &pod),
        ("pod evicted", Some(pod)) => {
            return block_on(Api::<Pod>::namespaced(CLIENT.clone(), &space.name).evict(&pod, &EvictParams::default()))
                .is_ok();
        }
        ("operator killed", _) => {
            // The pod is then replaced, or the kubelet's back-off would leave no operator to kill.
            let pod = leader();
            if pod.is_empty() || kubectl("batchrun", &format!("get pod {pod}"), "").code != Some(0) {
                return false;
            }
            kill_marked("POD_NAME", &pod);
            kubectl("batchrun", &format!("delete pod {pod} --wait=false"), "");
        }
        ("ZooKeeper restarted", _) if pools().is_some() => {
            delete("batchrun", "pod batchrun-zookeeper-0", "--grace-period 1");
        }
        _ => return false,
    }
    true
}

#[test]
fn every_account_gets_exactly_one_fee_through_a_storm() {
    let wanted: u32 = std::env::var("STORM_FAULTS").map_or(16, |count| count.parse().unwrap());
    let (space, _reinstall) = (Space::alone(), Reinstall);
    // A dead worker's shards move only once ZooKeeper has been up for a whole session, and it is restarted often.
    install("batchrun", "batchrun", ",zookeeper.sessionSeconds=8");
    let mut ledger = Ledger::start(&space);

    let (mut rng, mut struck, started) = (fastrand::Rng::with_seed(7), BTreeMap::<&str, u32>::new(), Instant::now());
    let kinds = [&FAULTS[..2].repeat(6), &FAULTS[..]].concat();
    space.apply(&serde_json::json!({"apiVersion": "batchrun.dev/v1alpha1", "kind": "BatchLimit", "metadata": {"name": "ledger"}, "spec": {"maxRunning": LIMIT}}));
    let (mut deck, mut faults) = (Vec::new(), 0);
    while faults < wanted {
        // A killed container is charged to its shard, and the storm may hit one shard often.
        let name = ledger.post("retry: {maxAttempts: 20, backoff: 1s}, limits: [ledger]");
        let mut progress = (0, Instant::now());
        while let Some(status) = space.get(&name).status.filter(|status| faults < wanted && !status.is_finished()) {
            assert!(status.shards.running <= LIMIT, "{} attempts under a limit of {LIMIT}", status.shards.running);
            if status.shards.completed > progress.0 {
                progress = (status.shards.completed, Instant::now());
            }
            assert!(progress.1.elapsed() < Duration::from_secs(600), "the run is stuck");
            if deck.is_empty() {
                deck.clone_from(&kinds);
                rng.shuffle(&mut deck);
            }
            let fault = deck[deck.len() - 1];
            // Faults on a run that stands still prove nothing, so the storm waits for it to move.
            if progress.1.elapsed() < Duration::from_secs(30) && strike(&space, fault, &mut rng) {
                deck.pop();
                *struck.entry(fault).or_default() += 1;
                faults += 1;
            }
            // The storm's rhythm; nothing is being waited for.
            std::thread::sleep(Duration::from_millis(rng.u64(200..1200)));
        }
        ledger.audit();
    }
    println!("{faults} faults {struck:?} over {} runs in {} s", ledger.days, started.elapsed().as_secs());
    assert_eq!(struck.len(), 4);

    let stale = " BATCHRUN_NAME=overdue-2027-01-04 BATCHRUN_SHARD=3 BATCHRUN_TOKEN=1 BATCHRUN_BUSINESS_DATE=2027-01-04";
    assert_has(
        &ledger.psql(stale, &read(project("examples/overdue/post-fees.sql"))).err,
        "a later attempt owns shard 3",
    );
    assert_has(&ledger.psql("", "ANALYZE; EXPLAIN SELECT * FROM accounts WHERE bucket = 3").ok(), "Index");
    wait_until("ZooKeeper to be empty", || pools().is_some_and(|pools| pools.is_empty()));
}

/// Below what the run's workers could do.
const LIMIT: u64 = 7;
