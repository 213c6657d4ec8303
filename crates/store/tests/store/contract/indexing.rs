//! Tests of what housekeeping does: the index of what receipts name, and the deletion of old counts.

use custody_evidence::grant::Limits;
use custody_evidence::receipt::Predicate;
use custody_evidence::{Digest, Envelope, Json, PrivateKey, Time, object};
use custody_store::maintenance::Pruner;
use custody_store::{
    Database, Filter, Guards, Mention, Order, Query, Quota, Receipt, Records, Seq, SharedTexts,
    Store,
};
use futures_util::future::try_join_all;

use super::samples::{denial, envelope, logged};
use super::{new_location, open};

/// The receipt of a call with these arguments, by caller and under grant number `n`.
fn receipt_with(args: Json, n: u64) -> Receipt {
    let predicate = object! {
        "caller": object! { "id": format!("caller-{n}") },
        "delegation": object! { "envelope": format!("grant {}", n % 3).repeat(50) },
        "request": object! { "args": args },
    };
    let shared = SharedTexts::of(Predicate(&predicate));
    let payload = object! { "predicate": predicate }.to_exact().into_bytes();
    Receipt {
        envelope: Envelope::join(payload, &envelope("").split().1).unwrap(),
        shared,
        ..denial()
    }
}

async fn candidates(store: &Database, mention: Mention, order: Order) -> Vec<Seq> {
    let filter = Filter { mention: Some(mention), ..Filter::receipts() };
    let (mut query, mut seqs) = (Query { filter, order, cursor: None, limit: 2 }, Vec::new());
    loop {
        let page = store.page(&query).await.unwrap();
        seqs.extend(page.entries.iter().map(|entry| entry.seq));
        query.cursor = Some(page.cursor);
        if !page.more {
            seqs.sort_unstable();
            return seqs;
        }
    }
}

#[tokio::test]
async fn the_index_gives_the_receipts_that_name_something_and_those_that_it_could_not_read() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let args = |seq: u64| match seq {
        5 => object! { "body": r#"{"customer": "\u0063-7"}"# },
        6 => object! { "body": r#"{"customer": "c-7", "customer": "twice"}"# },
        1500 => object! { "customer": "c-7", "large": "x".repeat(300_000) },
        _ => object! { "customer_id": format!("c-{}", seq % 1000) },
    };
    let receipts: Vec<_> = (1..=2049).map(|seq| receipt_with(args(seq).into(), seq)).collect();
    // Fewer bytes than a batch takes are written at a time, so they get their numbers in order.
    for some in receipts.chunks(200) {
        try_join_all(some.iter().map(|receipt| store.record(receipt.clone()))).await.unwrap();
    }
    store.maintain().await.unwrap();

    let unindexed = [2048, 2049];
    for order in [Order::NewestFirst, Order::OldestFirst] {
        for (mention, indexed) in [
            (Mention::Customer("c-7".into()), &[5, 6, 7, 1007, 1500, 2007][..]),
            (Mention::Customer("c-24".into()), &[6, 24, 1024, 1500, 2024]),
            (Mention::Caller("caller-2047".into()), &[6, 1500, 2047]),
            (Mention::Transaction("c-7".into()), &[6, 1500]),
        ] {
            assert_eq!(candidates(&store, mention, order).await, [indexed, &unindexed].concat());
        }
    }
    for receipt in [&receipts[0], &receipts[1499], &receipts[2048]] {
        assert_eq!(
            store.get(receipt.summary.id).await.unwrap().unwrap().envelope,
            receipt.envelope
        );
    }

    store.record_proofs(logged(0, &Vec::from_iter(1..=2049)));
    assert!(store.outbox(0, 1).await.unwrap().is_empty());
    let pruner = Pruner { store: &store, key: &PrivateKey::generate(), reason: "asked" };
    pruner.calls(&mut [receipts[1006].summary.id].into()).await.unwrap();
    let left = candidates(&store, Mention::Customer("c-7".into()), Order::NewestFirst).await;
    assert_eq!(left, [5, 6, 7, 1500, 2007, 2048, 2049]);
    for index in [1005, 1007] {
        let neighbour = store.get(receipts[index].summary.id).await.unwrap().unwrap();
        assert_eq!(neighbour.envelope, receipts[index].envelope);
        assert_eq!(neighbour.proof.unwrap().inclusion.hashes[0], Digest::of(index.to_string()));
    }
}

#[tokio::test]
async fn only_the_count_of_a_grant_that_has_expired_is_deleted() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let quota = |name: &str, expires: Option<i64>| {
        let limits = Limits { calls_per_minute: None, total_calls: Some(1) };
        vec![Quota { key: Digest::of(name), limits, expires: expires.map(Time::from_millis) }]
    };
    let quotas =
        [quota("past", Some(1)), quota("future", Some(i64::MAX >> 20)), quota("ever", None)];
    let count_all = async || {
        let counts = try_join_all(quotas.iter().map(|it| store.count_call(it.clone()))).await;
        counts.unwrap().iter().map(Option::is_none).collect::<Vec<_>>()
    };
    assert_eq!(count_all().await, [true; 3]);
    store.maintain().await.unwrap();
    assert_eq!(count_all().await, [true, false, false]);
}
