//! Tests of a call's way from intent to receipt to proof, with several owners.

use custody_evidence::receipt::Status;
use custody_store::{Counts, Database, Intent, Kind, Reader, Receipt, Records, Seq, Store};
use futures_util::future::{join_all, try_join_all};

use super::samples::{denial, intent, large_denial, logged, precommitted, receipt};
use super::{begin, new_location, open};

async fn outbox(store: &Database) -> Vec<Seq> {
    store.outbox(0, 1000).await.unwrap().iter().map(|unlogged| unlogged.entry.seq).collect()
}

#[tokio::test]
async fn a_call_is_in_flight_then_unlogged_then_logged() {
    let (location, _guard) = new_location();
    let (store, intent) = (open(&location).await, intent());
    let (call, authorization) = begin(&store, intent.clone()).await;
    assert_eq!(authorization, None);
    assert_eq!(store.in_flight().await.unwrap(), std::slice::from_ref(&intent.summary));
    assert_eq!(store.get(call.id()).await.unwrap(), None);

    let salts = Some("salts".to_owned());
    let signed = Receipt { salts: salts.clone(), ..receipt(&intent.summary, Status::Executed) };
    assert_eq!(store.finish(&call, signed.clone()).await.unwrap(), Some(1));
    assert_eq!(store.counts().await.unwrap(), Counts { newest: 1, in_flight: 0, unlogged: 1 });
    assert_eq!(store.get(call.id()).await.unwrap().unwrap().proof, None);

    let proofs = logged(7, &[1]);
    store.record_proofs(proofs.clone());
    store.record_proofs(logged(9, &[1]));
    store.close().await;
    assert!(store.record(denial()).await.is_err());

    let reader = Reader::open(&location).await.unwrap();
    let entry = reader.get(call.id()).await.unwrap().unwrap();
    assert_eq!((entry.summary, entry.envelope), (signed.summary, signed.envelope));
    assert_eq!(entry.proof.as_ref(), Some(&proofs[0].1));
    assert_eq!(reader.counts().await.unwrap().unlogged, 0);
    assert_eq!(reader.salts(call.id()).await.unwrap(), salts);
}

#[tokio::test]
async fn the_calls_of_an_owner_are_claimed_once_and_only_when_it_has_expired() {
    let (location, _guard) = new_location();
    let (first, second, third) = tokio::join!(open(&location), open(&location), open(&location));
    let intent = intent();
    let _call = begin(&first, intent.clone()).await;
    assert!(first.claim_orphans().await.unwrap().is_empty());
    assert!(second.claim_orphans().await.unwrap().is_empty());

    first.close().await;
    let claims = try_join_all([&second, &third, &second].map(Store::claim_orphans)).await.unwrap();
    let claimed: Vec<_> = claims.iter().flatten().map(|orphans| &orphans.intent).collect();
    assert_eq!(claimed, [&intent]);
}

#[tokio::test]
async fn a_call_that_is_dropped_is_claimed_and_gets_one_receipt() {
    let (location, _guard) = new_location();
    let (store, intent) = (open(&location).await, intent());
    drop(begin(&store, intent.clone()).await);
    let call = store.claim_orphans().await.unwrap().remove(0).call;
    let finish = |status| store.finish(&call, receipt(&intent.summary, status));
    let seqs = try_join_all([Status::Error, Status::Executed].map(finish)).await.unwrap();
    assert_eq!(seqs, [Some(1), None]);

    // The next call gets the same row number, and must not be mistaken for this one.
    let _next = begin(&store, super::samples::intent()).await;
    assert_eq!(finish(Status::Executed).await.unwrap(), None);
    assert_eq!(store.counts().await.unwrap(), Counts { newest: 1, in_flight: 1, unlogged: 1 });
}

#[tokio::test]
async fn a_claim_says_whether_a_precommitted_call_may_have_gone_out() {
    let (location, _guard) = new_location();
    let (first, second) = (open(&location).await, open(&location).await);
    let (sent, seq) = begin(&first, precommitted()).await;
    let (_, proof) = logged(0, &[seq.unwrap()]).remove(0);
    assert!(first.authorize(&sent, proof.clone()).await.unwrap());
    let (unsent, seq) = begin(&first, precommitted()).await;
    assert_eq!(first.outbox(0, 9).await.unwrap()[0].entry.kind, Kind::Authorization);
    first.record_proofs(logged(1, &[seq.unwrap()]));
    first.close().await;

    let orphans = second.claim_orphans().await.unwrap();
    assert_eq!(orphans[0].authorized.as_ref().unwrap().proof, proof);
    assert!(orphans[1].intent.authorization.is_some() && orphans[1].authorized.is_none());
    assert!(!open(&location).await.authorize(&unsent, proof).await.unwrap());
}

#[tokio::test]
async fn an_outbox_is_its_owners_until_that_expires() {
    let (location, _guard) = new_location();
    let (first, second) = (open(&location).await, open(&location).await);
    for store in [&first, &second, &first, &first] {
        store.record(denial()).await.unwrap();
    }
    first.record_proofs(logged(40, &[3]));
    assert_eq!(outbox(&first).await, [1, 4]);
    first.record(denial()).await.unwrap();
    assert_eq!((outbox(&first).await, outbox(&second).await), (vec![1, 4, 5], vec![2]));

    first.close().await;
    assert_eq!(outbox(&second).await, [1, 2, 4, 5]);
    let page = second.outbox(2, 2).await.unwrap();
    let sizes: Vec<_> = page.iter().map(|it| (it.entry.seq, it.log_size)).collect();
    assert_eq!(sizes, [(4, 0), (5, 41)]);
}

#[tokio::test]
async fn racing_owners_number_every_receipt_once() {
    let (location, _guard) = new_location();
    let stores = join_all([&location; 3].map(open)).await;
    let call = async |store: &Database| {
        let intent = intent();
        let signed = receipt(&intent.summary, Status::Executed);
        let (call, _) = begin(store, intent).await;
        let seq = store.finish(&call, signed).await.unwrap().unwrap();
        assert_eq!(store.get(call.id()).await.unwrap().unwrap().seq, seq);
        seq
    };
    let mut seqs = join_all(stores.iter().cycle().take(150).map(call)).await;
    seqs.sort_unstable();
    assert_eq!(seqs, (1..=150).collect::<Vec<_>>());
}

#[tokio::test]
async fn odd_names_fail_no_call() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let mut odd = denial();
    odd.summary.tool = format!("\0'; --\u{1f600}{}", "x".repeat(100_000));
    store.record(odd.clone()).await.unwrap();
    assert_eq!(store.get(odd.summary.id).await.unwrap().unwrap().envelope, odd.envelope);
}

#[tokio::test]
async fn large_calls_are_claimed_a_page_at_a_time() {
    let (location, _guard) = new_location();
    let (dead, successor) = (open(&location).await, open(&location).await);
    for _ in 0..3 {
        begin(&dead, Intent { predicate: "x".repeat(3 << 19), ..intent() }).await;
    }
    dead.close().await;
    let mut pages = Vec::new();
    for _ in 0..3 {
        pages.push(successor.claim_orphans().await.unwrap());
    }
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [2, 1, 0]);
}

#[tokio::test]
async fn a_small_write_overtakes_the_large_ones_that_came_before_it() {
    let (location, _guard) = new_location();
    let store = open(&location).await;
    let receipts: Vec<_> = (0..6).map(|_| large_denial(2 << 20)).chain([denial()]).collect();
    let seqs = try_join_all(receipts.into_iter().map(|it| store.record(it))).await.unwrap();
    assert_eq!(seqs, [2, 3, 4, 5, 6, 7, 1]);
}
