//! Dividing what is scarce: a higher priority first, and evenly among equals. Pure.

use std::collections::{BTreeMap, BTreeSet};

/// What is left of each limit, by name. One that is absent has no bound.
pub type Room<'a> = BTreeMap<&'a str, u64>;

pub struct Request<'a> {
    pub priority: i32,
    /// What it gets, it takes from each of these.
    pub limits: &'a [String],
    pub want: u64,
}

/// Raises each of `shares` towards its request. What cannot be divided evenly goes to those that come first.
pub fn top_up(requests: &[Request], shares: &mut [u64], room: &mut Room) {
    let priorities: BTreeSet<i32> = requests.iter().map(|request| request.priority).collect();
    for priority in priorities.into_iter().rev() {
        let mut hungry: Vec<usize> =
            (0..requests.len()).filter(|index| requests[*index].priority == priority).collect();
        loop {
            hungry.retain(|index| more_for(&requests[*index], shares[*index], room) > 0);
            if hungry.is_empty() {
                break;
            }
            let helping = even_helping(hungry.iter().map(|index| &requests[*index]), room);
            for index in &hungry {
                let request = &requests[*index];
                let given = helping.min(more_for(request, shares[*index], room));
                shares[*index] += given;
                for limit in request.limits {
                    if let Some(left) = room.get_mut(limit.as_str()) {
                        *left -= given;
                    }
                }
            }
        }
    }
}

/// The most that a request can use, and still be given.
fn more_for(request: &Request, share: u64, room: &Room) -> u64 {
    let left = request.limits.iter().filter_map(|limit| room.get(limit.as_str()).copied());
    left.fold(request.want.saturating_sub(share), u64::min)
}

/// What each can be given at once with no limit overdrawn, but at least 1.
fn even_helping<'a>(requests: impl Iterator<Item = &'a Request<'a>>, room: &Room) -> u64 {
    let mut users = BTreeMap::<&str, u64>::new();
    for limit in requests.flat_map(|request| request.limits) {
        *users.entry(limit).or_default() += 1;
    }
    let even = users.iter().filter_map(|(limit, users)| Some(room.get(limit)? / users));
    even.min().unwrap_or(u64::MAX).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn divide(requests: &[(i32, &str, u64)], room: &[(&str, u64)]) -> Vec<u64> {
        let limits: Vec<Vec<String>> = requests.iter().map(|it| it.1.split(' ').map(String::from).collect()).collect();
        let requests: Vec<_> =
            requests.iter().zip(&limits).map(|(it, limits)| Request { priority: it.0, limits, want: it.2 }).collect();
        let mut shares = vec![0; requests.len()];
        top_up(&requests, &mut shares, &mut room.iter().copied().collect());
        shares
    }

    #[test]
    fn equals_share_evenly_and_pass_on_what_they_cannot_use() {
        assert_eq!(divide(&[(0, "a", 99), (0, "a", 1), (0, "a", 99)], &[("a", 10)]), [5, 1, 4]);
    }

    #[test]
    fn a_higher_priority_is_served_in_full_first() {
        assert_eq!(divide(&[(0, "a", 99), (5, "a", 7), (-1, "a", 99)], &[("a", 10)]), [3, 7, 0]);
    }

    #[test]
    fn a_run_that_one_limit_holds_back_leaves_the_other_to_the_rest() {
        assert_eq!(divide(&[(0, "a b", 99), (0, "a", 99), (0, "free", 42)], &[("a", 10), ("b", 2)]), [2, 8, 42]);
    }
}
