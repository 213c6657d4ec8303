//! Tests of pruning, and of a store that is behind its log.

use custody_evidence::receipt::Status;
use custody_evidence::{PrivateKey, Time};
use custody_store::maintenance::{Budgets, Pruner};
use custody_store::{Claims, Error, Filter, Kind, LogUse, Order, Query, Receipt, Records, Store};
use futures_util::future::try_join_all;

use super::samples::{denial, intent, logged, precommitted, receipt, summary};
use super::{begin, new_location, open};

#[tokio::test]
async fn a_store_found_behind_its_own_log_admits_nothing_until_it_is_recovered() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    try_join_all((0..3).map(|_| store.record(denial()))).await.unwrap();
    store.record_proofs(logged(0, &[1, 2]));
    let check = |size| store.check_against_log(Some((size, LogUse::Exclusive)));
    check(3).await.unwrap();
    store.check_against_log(Some((9, LogUse::Shared))).await.unwrap();

    assert!(matches!(check(9).await, Err(Error::Behind { leaves: 6 })));
    assert!(store.check_against_log(None).await.is_err());
    assert!(open(&location).await.begin(intent(), Claims::default()).await.is_err());

    store.recover(Budgets::Close).await.unwrap();
    for _ in 0..2 {
        check(9).await.unwrap();
    }
    begin(&store, intent()).await;
    assert!(check(20).await.is_err());
}

#[tokio::test]
async fn pruning_spares_open_calls_and_leaves_the_rest_to_be_found() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let old = Receipt { summary: summary(), ..denial() };
    let seqs = try_join_all((0..2100).map(|_| store.record(old.clone()))).await.unwrap();
    let (in_flight, authorization) = begin(&store, precommitted()).await;
    let unlogged = denial();
    store.record(unlogged.clone()).await.unwrap();
    let mut recent = receipt(&summary(), Status::Denied);
    recent.summary.time = Time::from_millis(4_000_000_000_000);
    let last = [authorization.unwrap(), store.record(recent.clone()).await.unwrap()];
    store.record_proofs(logged(0, &[&seqs[..], &last].concat()));
    assert_eq!(store.outbox(0, 9).await.unwrap().len(), 1);

    let pruner = Pruner { store: &store, key: &PrivateKey::generate(), reason: "old" };
    let pruned = pruner.before(recent.summary.time).await.unwrap();
    assert_eq!(pruned.leaves, 2100);
    assert_eq!(pruned.kept, [in_flight.id(), unlogged.summary.id].into());
    assert!(store.get(recent.summary.id).await.unwrap().unwrap().proof.is_some());
    let query =
        Query { filter: Filter::default(), order: Order::OldestFirst, cursor: None, limit: 99 };
    let kinds: Vec<_> =
        store.page(&query).await.unwrap().entries.iter().map(|it| it.kind).collect();
    assert_eq!(kinds[..3], [Kind::Authorization, Kind::Receipt, Kind::Receipt]);
    assert_eq!(kinds[3..], [Kind::Pruning; 3]);
}

#[tokio::test]
async fn a_store_that_started_without_its_log_is_compared_when_that_answers() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    store.check_against_log(None).await.unwrap();
    try_join_all((0..3).map(|_| store.record(denial()))).await.unwrap();
    assert!(!store.is_compared());
    let check = || store.check_against_log(Some((2, LogUse::Exclusive)));
    assert!(matches!(check().await, Err(Error::Behind { leaves: 2 })));

    // Its later receipts are logged, and that does not make up for the earlier ones.
    store.record_proofs(logged(2, &[1, 2, 3]));
    assert!(check().await.is_err() && store.begin(intent(), Claims::default()).await.is_err());
}
