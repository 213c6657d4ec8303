//! Tests of replicas that write side by side, and of what else goes on in their database.

use std::time::Duration;

use custody_e2e::{Postgres, WAIT_TIMEOUT, eventually, psql};
use custody_evidence::grant::Limits;
use custody_evidence::receipt::Status;
use custody_evidence::{Digest, Secret};
use custody_sql::{Connection, PostgresConfig};
use custody_store::{
    Claims, Database, Filter, Guards, Location, Order, Query, Quota, Records, Store,
};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::log::fault_proxy::{FaultProxy, Protocol, WriteFailure};
use crate::store::contract::samples::{denial, intent, logged, receipt};
use crate::store::contract::{begin, open};
use crate::store::schema_of;

const SCHEMA: &str = "evidence";

async fn open_through_proxy(server: &Postgres) -> (Database, FaultProxy) {
    let proxy = FaultProxy::to(&server.url("postgres"), Protocol::Postgres).await;
    let location =
        Location::Postgres { url: Secret::new(proxy.url.clone()), schema: SCHEMA.into() };
    (open(&location).await, proxy)
}

/// Another session, which has run `script` and stays open.
async fn session(server: &Postgres, script: &'static str) -> Box<dyn Connection> {
    let config = PostgresConfig::from_url(&(server.url("postgres") + "?application_name=other"));
    run(Box::new(spawn_blocking(|| config?.connect()).await.unwrap().unwrap()), script).await
}

async fn run(mut session: Box<dyn Connection>, script: &'static str) -> Box<dyn Connection> {
    spawn_blocking(move || session.execute_script(script).map(|()| session)).await.unwrap().unwrap()
}

fn quota() -> Vec<Quota> {
    let limits = Limits { calls_per_minute: Some(100_000), total_calls: None };
    vec![Quota { key: Digest::of("grant"), limits, expires: None }]
}

/// Makes the writes of a call under a grant with a limit.
async fn call(store: &Database) {
    let intent = intent();
    assert_eq!(store.count_call(quota()).await.unwrap(), None);
    let (call, _) = begin(store, intent.clone()).await;
    let seq =
        store.finish(&call, receipt(&intent.summary, Status::Executed)).await.unwrap().unwrap();
    store.record_proofs(logged(seq, &[seq]));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_write_of_a_call_takes_one_round_trip() {
    let server = Postgres::start();
    let (store, proxy) = open_through_proxy(&server).await;
    proxy.answer_only_commits();
    for _ in 0..3 {
        timeout(Duration::from_secs(20), call(&store)).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_vanishes_in_a_commit_holds_up_only_those_that_need_its_rows() {
    let server = Postgres::start();
    let (healthy, url) = (open(&schema_of(&server, SCHEMA)).await, server.url("postgres"));
    let (vanishing, proxy) = open_through_proxy(&server).await;
    proxy.fail_at("UPDATE quotas", WriteFailure::Unfinished);
    tokio::spawn(async move { vanishing.count_call(quota()).await });
    eventually("it has vanished", async || proxy.has_failed().then_some(())).await;
    call(&healthy).await;
    let idle = "SELECT COUNT(*) FROM pg_stat_activity WHERE state = 'idle in transaction'";
    eventually("the server has ended it", async || (psql(&url, idle) == "0").then_some(())).await;
    assert_eq!(psql(&url, "SELECT total FROM evidence.quotas"), "1");

    // This session has the locks of a commit that never ends.
    let _writing = session(&server, ADD_ENTRY_WITHOUT_COMMIT).await;
    timeout(WAIT_TIMEOUT, call(&healthy)).await.unwrap();
}

const ADD_ENTRY_WITHOUT_COMMIT: &str = "
    BEGIN; SET LOCAL search_path = evidence;
    SELECT pg_advisory_xact_lock_shared(hashtextextended('custody store evidence', 0));
    INSERT INTO entries SELECT nextval('entry_numbers'), kind, id, time, agent, principal, tool, status
        FROM entries WHERE seq = 1;
    INSERT INTO body_batches SELECT lastval(), packed FROM body_batches WHERE first = 1;
    INSERT INTO bodies SELECT lastval(), salts, '', int8send(lastval()) || substring(payload FROM 9)
        FROM bodies WHERE seq = 1";

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_waits_for_an_entry_that_is_committed_after_a_later_one() {
    let server = Postgres::start();
    let (store, url) = (open(&schema_of(&server, SCHEMA)).await, server.url("postgres"));
    store.record(denial()).await.unwrap();
    let slow = session(&server, ADD_ENTRY_WITHOUT_COMMIT).await;
    assert_eq!(store.record(denial()).await.unwrap(), 3);

    let query =
        Query { filter: Filter::receipts(), order: Order::OldestFirst, cursor: None, limit: 9 };
    let following = tokio::spawn(async move { store.page(&query).await.unwrap() });
    let looking =
        "SELECT COUNT(*) FROM pg_stat_activity WHERE query LIKE 'SELECT virtualtransaction%'";
    eventually("it waits", async || (psql(&url, looking) == "1").then_some(())).await;
    run(slow, "COMMIT").await;
    let seqs: Vec<_> = following.await.unwrap().entries.iter().map(|entry| entry.seq).collect();
    assert_eq!(seqs, [1, 2, 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_arrives_after_it_was_made_again_has_no_effect() {
    let server = Postgres::start();
    let (store, proxy) = open_through_proxy(&server).await;
    proxy.fail_at("INSERT INTO intents", WriteFailure::Late);
    let _call = begin(&store, intent()).await;
    proxy.deliver().await;
    proxy.fail_at("INSERT INTO bodies", WriteFailure::Late);
    store.record(denial()).await.unwrap();
    proxy.deliver().await;
    let counts = store.counts().await.unwrap();
    assert_eq!((counts.in_flight, counts.unlogged), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_was_closed_while_the_reply_to_its_intent_was_lost_does_not_begin_again() {
    let server = Postgres::start();
    let (successor, url) = (open(&schema_of(&server, SCHEMA)).await, server.url("postgres"));
    let ((cut_off, proxy), begun) = (open_through_proxy(&server).await, intent());
    // This keeps its next connection from doing anything.
    let obstacle = session(&server, "BEGIN; LOCK evidence.fences IN SHARE MODE").await;
    proxy.fail_at("INSERT INTO intents", WriteFailure::Stored);
    let closing = async {
        let expire = "UPDATE evidence.owners SET expires = 0
                      WHERE id IN (SELECT owner FROM evidence.intents)";
        eventually("it is stored", async || (psql(&url, expire) == "UPDATE 1").then_some(())).await;
        let call = successor.claim_orphans().await.unwrap().remove(0).call;
        successor.finish(&call, receipt(&begun.summary, Status::Error)).await.unwrap().unwrap();
        run(obstacle, "COMMIT").await;
    };
    let (outcome, ()) = tokio::join!(cut_off.begin(begun.clone(), Claims::default()), closing);
    assert!(outcome.unwrap_err().to_string().contains("another replica has closed the call"));
    assert_eq!(successor.counts().await.unwrap().in_flight, 0);
}

/// How many rows and index entries Postgres reads for `calls` calls and a gateway's regular polls.
async fn rows_read(server: &Postgres, calls: usize) -> u64 {
    let url = server.url("postgres");
    let total = async || {
        // A backend reports its counts when it ends.
        let open = "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = 'custody'";
        eventually("the store is closed", async || (psql(&url, open) == "0").then_some(())).await;
        let read = "SELECT COALESCE((SELECT SUM(idx_tup_read) FROM pg_stat_user_indexes), 0)
                         + COALESCE((SELECT SUM(seq_tup_read) FROM pg_stat_user_tables), 0)";
        psql(&url, read).parse::<u64>().unwrap()
    };
    let before = total().await;
    let store = open(&schema_of(server, SCHEMA)).await;
    for _ in 0..calls {
        call(&store).await;
    }
    assert!(store.outbox(0, 9).await.unwrap().is_empty());
    assert!(store.claim_orphans().await.unwrap().is_empty());
    let counts = store.counts().await.unwrap();
    assert_eq!((counts.in_flight, counts.unlogged), (1, 1));
    assert!(store.oldest_unlogged().await.unwrap().is_some());
    store.close().await;
    total().await - before
}

#[tokio::test(flavor = "multi_thread")]
async fn the_rows_that_an_open_snapshot_keeps_are_not_read() {
    let server = Postgres::start();
    // One call and one entry stay open throughout, and must not keep the watermarks down.
    let url = Secret::new(server.url("postgres") + "?application_name=other");
    let holder = open(&Location::Postgres { url, schema: SCHEMA.into() }).await;
    let (_call, _) = (begin(&holder, intent()).await, holder.record(denial()).await.unwrap());
    let usual = rows_read(&server, 20).await;
    let _dump = session(&server, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").await;
    rows_read(&server, 600).await;
    let late = rows_read(&server, 20).await;
    assert!(usual > 0 && late < usual + 400, "{usual} rows usually, and {late} after 600 calls");
}
