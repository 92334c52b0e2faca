use std::collections::BTreeSet;

use batchrun::shards::IdSet;

use crate::support::{assert_has, ids};

#[test]
fn sets_are_written_as_job_writes_them() {
    assert_eq!(ids(" 7, 3 - 5,1 ,4,").to_string(), "1,3-5,7");
    assert_eq!(ids("1-2").to_string(), "1,2");
    assert_eq!(ids("").to_string(), "");
    assert_eq!(ids("1,3,5,7,9,11,13").abridged(), "1, 3, 5, 7, 9, 11, …");
}

#[test]
fn bad_sets_say_how_to_write_them() {
    for bad in ["5-3", "-1", "1-", "a", "1 2", "1-2-3", "18446744073709551615"] {
        assert_has(&bad.parse::<IdSet>().unwrap_err(), "1,3-5,7");
    }
}

#[test]
fn sets_behave_like_plain_ones() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let [a, b] = [(); 2].map(|()| (0..rng.u8(..40)).map(|_| rng.u64(..40)).collect::<BTreeSet<_>>());
        let [x, y] = [&a, &b].map(|plain| plain.iter().copied().collect::<IdSet>());
        assert_eq!(ids(&x.to_string()), x);
        assert_eq!(x.len(), a.len() as u64);
        assert!(x.without(&y).iter().eq(a.difference(&b).copied()));
        assert!(x.intersection(&y).iter().eq(a.intersection(&b).copied()));
        assert!(x.lowest(7).iter().eq(a.iter().copied().take(7)));
    }
}
