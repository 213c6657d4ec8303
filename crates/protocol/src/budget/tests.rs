//! Tests of waiting for and releasing the memory budget.

use std::pin::pin;

use futures_util::{FutureExt, poll};

use super::*;
use crate::RpcError;

const MIB: usize = 1 << 20;

fn budget() -> Budget {
    let budget = Budget::new(|| ());
    budget.resize(64 * MIB);
    budget
}

async fn admitted(budget: &Budget, account: &str, bytes: usize) -> Reservation {
    let reservation = budget.reservation(Digest::of(account));
    reservation.admit(bytes).now_or_never().unwrap().unwrap();
    reservation.keep(bytes).await.unwrap();
    reservation
}

fn status(overload: Overload) -> u64 {
    RpcError::from(overload).data.unwrap()["httpStatus"].as_u64().unwrap()
}

#[tokio::test]
async fn a_request_waits_for_its_own_account_while_another_passes() {
    let budget = budget();
    let first = admitted(&budget, "a", 15 * MIB).await;
    let second = budget.reservation(Digest::of("a"));
    let mut waiting = pin!(second.admit(15 * MIB));
    assert!(poll!(&mut waiting).is_pending());
    admitted(&budget, "b", MIB).await;
    assert!(poll!(&mut waiting).is_pending());
    drop(first);
    waiting.await.unwrap();
}

#[tokio::test]
async fn the_overflow_goes_to_the_account_that_holds_least() {
    let budget = budget();
    let [first, second] =
        [admitted(&budget, "a", MIB).await, admitted(&budget, "a", 9 * MIB).await];
    let other = admitted(&budget, "b", MIB).await;
    first.cover(30 * MIB).await.unwrap();
    let (mut second, mut other) = (pin!(second.cover(20 * MIB)), pin!(other.cover(20 * MIB)));
    assert!(poll!(&mut second).is_pending() && poll!(&mut other).is_pending());
    drop(first);
    assert!(poll!(&mut second).is_pending() && poll!(&mut other).is_ready());
}

#[tokio::test]
async fn the_status_distinguishes_the_callers_overload_from_the_servers() {
    let budget = budget();
    let _full = admitted(&budget, "a", 15 * MIB).await;
    let ask = |account, bytes| budget.reservation(Digest::of(account)).try_keep(bytes).unwrap_err();
    assert_eq!((status(ask("a", 9 * MIB)), status(ask("b", 9 * MIB))), (429, 503));
    let never = budget.reservation(Digest::of("b")).admit(50 * MIB).await.unwrap_err();
    assert!(never.to_string().contains("one call may take 48 MiB"), "{never}");
    assert_eq!(status(never), 413);
}

#[tokio::test]
async fn one_account_cannot_fill_the_queue() {
    let budget = budget();
    let _full = [admitted(&budget, "a", 15 * MIB).await, admitted(&budget, "b", 8 * MIB).await];
    let queue = |account| {
        let reservation = budget.reservation(Digest::of(account));
        let mut waiting = Box::pin(async move { reservation.admit(MIB).await });
        (&mut waiting).now_or_never().is_none().then_some(waiting)
    };
    let queued: Vec<_> = std::iter::from_fn(|| queue("a")).collect();
    assert_eq!(queued.len(), (budget.most_requests() / 4).div_ceil(2));
    assert!(queue("b").is_some());
}

#[tokio::test]
async fn everything_is_given_back_when_requests_end_or_give_up() {
    let budget = budget();
    let (first, second) = (admitted(&budget, "a", MIB).await, admitted(&budget, "b", MIB).await);
    first.cover(30 * MIB).await.unwrap();
    assert!(second.cover(30 * MIB).now_or_never().is_none());
    first.shrink(MIB);
    assert!(budget.usage().0 < 3 * MIB);
    drop((first, second));
    assert_eq!(budget.usage(), (0, 64 * MIB));
}
