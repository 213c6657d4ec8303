//! Tests that apply only to a store on Postgres.

mod concurrency;
mod migrations;
mod outages;
mod pooler;
mod released;

use custody_e2e::{Postgres, psql};
use custody_evidence::receipt::Status;
use custody_store::{Claims, Counts, Records, Store};

use super::contract::samples::{denial, intent, logged, precommitted, receipt};
use super::contract::{begin, open};
use super::{new_location, schema_of};

#[tokio::test]
async fn an_owner_that_wakes_after_its_lease_forwards_nothing_and_adds_no_second_receipt() {
    let (location, server) = new_location();
    let (paused, successor, begun) = (open(&location).await, open(&location).await, precommitted());
    let (call, seq) = begin(&paused, begun.clone()).await;
    let schema = location.to_string().split(' ').nth(1).unwrap().to_owned();
    let expire = format!(
        "UPDATE \"{schema}\".owners SET expires = 0 WHERE id IN (SELECT owner FROM \"{schema}\".intents)"
    );
    psql(&server.url("postgres"), &expire);

    let claimed = successor.claim_orphans().await.unwrap().remove(0).call;
    assert!(!paused.authorize(&call, logged(0, &[seq.unwrap()]).remove(0).1).await.unwrap());
    let withheld = receipt(&begun.summary, Status::Withheld);
    assert!(successor.finish(&claimed, withheld.clone()).await.unwrap().is_some());
    assert_eq!(paused.finish(&call, withheld).await.unwrap(), None);
}

#[tokio::test]
async fn a_store_refuses_while_its_server_is_away_and_carries_on_after_a_crash() {
    let mut server = Postgres::start();
    let (store, begun) = (open(&schema_of(&server, "custody")).await, intent());
    let (call, _) = begin(&store, begun.clone()).await;
    server.crash();
    assert!(store.begin(intent(), Claims::default()).await.is_err());
    // The outcome of a call in flight waits for the server.
    let finishing = store.finish(&call, receipt(&begun.summary, Status::Executed));
    let resuming = async {
        assert!(store.record(denial()).await.is_err());
        server.resume();
    };
    let seq = tokio::join!(finishing, resuming).0.unwrap();
    assert_eq!(store.get(call.id()).await.unwrap().map(|entry| entry.seq), seq);

    // Connections that broke while idle cost no call.
    server.crash();
    server.resume();
    let last = store.record(denial()).await.unwrap();
    assert_eq!(store.counts().await.unwrap(), Counts { newest: last, in_flight: 0, unlogged: 2 });
}

#[tokio::test]
async fn stores_with_long_and_odd_schema_names_stay_apart() {
    let (_, server) = new_location();
    let named = |end| schema_of(&server, &format!("\"; {}{end}", "é".repeat(40)));
    let (first, second) = (open(&named(1)).await, open(&named(2)).await);
    first.record(denial()).await.unwrap();
    assert_eq!(second.counts().await.unwrap().newest, 0);
}
