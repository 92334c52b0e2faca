use super::*;
use crate::queue::layout::PendingRetry;
use crate::run::observed::Fleet;
use crate::run::schedule_link::Loan;
use crate::run::testing::TestRun;

fn with_three_pods(spec: &str) -> TestRun {
    let pods = ["a", "b", "c"].map(|name| Pod { name: name.into(), ready: true, marked: false, weight: 1 });
    let mut test = TestRun::new(spec);
    test.observed.fleet = Fleet { replicas: 3, pods: pods.into(), ..Fleet::default() };
    test
}

#[test]
fn there_are_never_more_pods_than_work() {
    let pods = |spec, pending| wanted(TestRun::new(spec).input(), &TestRun::new(spec).queue(pending));
    assert_eq!(pods("workers: {max: 10, slots: 4}", "1-8"), 3);
    assert_eq!(pods("workers: {max: 10, slots: auto}", "1-8"), 5);
    assert_eq!(pods("workers: {max: 10}", "1-99"), 10);
    assert_eq!(pods("workers: {max: 1000, slots: 128}", "1-999999"), 32);
    assert_eq!(pods("suspend: true", "1-99"), 0);

    let test = TestRun::new("workers: {max: 1000, slots: auto}");
    let mut uneven = test.queue("1-999999");
    uneven.claims[0].1.value.slots = 64;
    assert_eq!(wanted(test.input(), &uneven), 64, "any pod may be as large as the largest");
}

#[test]
fn a_pod_is_retired_then_marked_and_only_then_removed() {
    let mut test = with_three_pods("");
    let mut queue = test.queue("");

    let retiring = scale(test.input(), 1, &queue);
    assert_eq!((retiring.replicas, retiring.removable.len()), (3, 0));
    assert!(retiring.retired.iter().eq(["b", "c"]));

    queue.control.value.retired = retiring.retired.clone();
    let marking = scale(test.input(), 1, &queue);
    assert_eq!((marking.replicas, marking.removable), (3, retiring.retired));

    test.observed.fleet.pods[1..].iter_mut().for_each(|pod| pod.marked = true);
    assert_eq!(scale(test.input(), 1, &queue).replicas, 1);
    assert_eq!(scale(test.input(), 0, &queue).replicas, 1, "the busy pod stays");
    assert!(scale(test.input(), 3, &queue).retired.is_empty(), "new work brings them back");

    test.observed.fleet.pods[0].ready = false;
    assert_eq!(scale(test.input(), 1, &queue).replicas, 3, "the ReplicaSet would take the unready busy pod first");
}

#[test]
fn a_retry_that_has_failed_on_every_pod_gets_a_new_one() {
    let test = TestRun::new("");
    let mut queue = test.queue("");
    queue.claims.remove(0);
    let avoid = queue.claims.iter().map(|(id, _)| id.pod_hash()).collect();
    queue.pending_retries.push(PendingRetry {
        memory_step: 0,
        due: 0,
        shard: 0,
        nonce: 0,
        alone: false,
        last: true,
        avoid,
    });
    assert_eq!(wanted(test.input(), &queue), 3);
    let mut limited = queue.clone();
    for (running, pods) in [(1, 3), (0, 0)] {
        let outlook = Some(Outlook { running: Some(running), ..Outlook::default() });
        limited.control.value.allowance = Some(Allowance { outlook, ..Allowance::nothing(Default::default()) });
        assert_eq!(wanted(test.input(), &limited), pods, "with a share of {running}");
    }
    queue.pending_retries[0].avoid.pop();
    assert_eq!(wanted(test.input(), &queue), 1);
}

#[test]
fn weighted_turns_go_by_each_pods_own_weight() {
    let mut test = with_three_pods("workers: {assignment: Weighted}");
    for (pod, weight) in test.observed.fleet.pods.iter_mut().zip([1, 0, 9]) {
        pod.weight = weight;
    }
    let queue = test.queue("");
    let mut turns = BTreeMap::<String, u32>::new();
    for turn in 0..100 {
        test.placement.loan = Some(Loan { turn, ..Loan::default() });
        *turns.entry(scale(test.input(), 3, &queue).chosen.unwrap()).or_default() += 1;
    }
    assert_eq!(turns.keys().collect::<Vec<_>>(), ["a", "c"]);
    assert!(turns["c"].abs_diff(90) <= 1, "{turns:?}");
}

#[test]
fn only_busy_agents_of_another_version_count_as_outdated() {
    let test = TestRun::new("");
    let mut queue = test.queue("");
    queue.claims[0].1.value.revision = TestRun::new("http: {port: 80}").placement.revision;
    assert_eq!(outdated_workers(test.input(), &queue), 0, "an edit of the template is rolled out as usual");
    for (_, claim) in &mut queue.claims {
        claim.value.revision = "67aae31398".into();
    }
    assert_eq!(outdated_workers(test.input(), &queue), 1);
}

#[test]
fn large_workers_fit_within_the_maximum_and_leave_one_ordinary_worker() {
    let spec = "workers: {max: 3}, retry: {onOutOfMemory: {max: 1Gi}}";
    let mut test = TestRun::with_container(spec, "resources: {limits: {memory: 64Mi}}");
    test.observed.fleet = with_three_pods("").observed.fleet;
    let mut queue = test.queue("");
    let retry =
        |shard| PendingRetry { due: 0, shard, nonce: 0, alone: false, last: false, avoid: vec![], memory_step: 1 };
    queue.pending_retries = (5..10).map(retry).collect();
    assert_eq!(large::ordinary_part(&queue).unfinished(), 1);

    let wanted = large::wanted(test.input(), &queue, true);
    assert!(wanted.iter().map(|worker| worker.shard).eq([5, 6]));
    assert!(large::fitting(test.input(), wanted.clone(), true).is_empty(), "the ordinary pods must go first");
    test.observed.fleet.pods.truncate(1);
    test.observed.fleet.replicas = 1;
    assert_eq!(large::fitting(test.input(), wanted.clone(), true), wanted);
    assert_eq!(large::wanted(test.input(), &queue, false).len(), 3);
}
