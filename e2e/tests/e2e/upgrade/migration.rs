//! The migration of a store that the last release has written.

use custody_e2e::{Run, Server, eventually, psql, wait_until};
use custody_evidence::grant::{Claims, Limits};
use custody_sql::{Connection, PostgresConfig, SqliteConnection};
use custody_store::{Entry, Filter, Location, Order, Query, Reader, Records};
use serde_json::json;

use super::released_gateway;
use crate::store::payment_site::{PaymentSite, REFUND, assert_refused, params, refund};

const GATEWAY: &str = "gateway --config gateway.json --http --port 0";

async fn entries(site: &PaymentSite) -> Vec<Entry> {
    let query =
        Query { filter: Filter::default(), order: Order::OldestFirst, cursor: None, limit: 99 };
    Reader::open(&site.location()).await.unwrap().page(&query).await.unwrap().entries
}

/// Has the last release make two of a grant's three calls, and returns the entries that it stored.
async fn released_store(site: &mut PaymentSite) -> Vec<Entry> {
    let limits = Some(Limits { calls_per_minute: None, total_calls: Some(3) });
    site.grant_claims(Claims { limits, ..custody_e2e::Site::claims(&[REFUND]) });
    let (mut gateway, agent) = released_gateway(site);
    for amount in [1, 2] {
        assert!(!agent.call(REFUND, refund(amount)).await.is_error());
    }
    gateway.terminate();
    entries(site).await
}

async fn assert_carries_on(site: &PaymentSite, before: &[Entry]) {
    assert_eq!(entries(site).await, before);
    let (mut gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(3)).await.is_error());
    assert_refused(&agent.call(REFUND, refund(4)).await, "3 calls in all");
    gateway.terminate();
    let after = entries(site).await;
    assert_eq!((&after[..before.len()], after.len()), (before, before.len() + 2));
    site.assert_verifies();
}

#[tokio::test]
async fn a_migration_that_is_killed_on_postgres_is_made_by_the_next_gateway() {
    let mut site = PaymentSite::on_postgres();
    let (before, url) = (released_store(&mut site).await, site.database_url());
    let Location::Postgres { schema, .. } = site.location() else { unreachable!() };
    let (config, table) = (PostgresConfig::from_url(&url).unwrap(), format!("\"{schema}\".quotas"));
    let lock = format!("BEGIN; LOCK {table} IN ACCESS SHARE MODE");
    let locking = move || config.connect().and_then(|mut it| it.execute_script(&lock).map(|()| it));
    let obstacle = tokio::task::spawn_blocking(locking).await.unwrap().unwrap();

    let mut gateway = Server::spawn(&mut site.command(GATEWAY));
    let waiting =
        format!("SELECT 1 FROM pg_locks WHERE relation = '{table}'::regclass AND NOT granted");
    wait_until("the migration is near its end", || (psql(&url, &waiting) == "1").then_some(()));
    gateway.kill();
    drop(obstacle);
    assert_carries_on(&site, &before).await;
}

#[tokio::test]
async fn a_migration_that_stops_halfway_on_sqlite_is_made_by_the_next_gateway() {
    let mut site = PaymentSite::on_sqlite();
    let before = released_store(&mut site).await;
    let file = site.path("receipts/store/store.sqlite");
    let edit = |sql| SqliteConnection::open(&file).unwrap().execute_script(sql).unwrap();
    edit("CREATE TABLE old_quotas (obstacle)");
    assert!(site.command(GATEWAY).finish().stderr.contains("old_quotas"));
    edit("DROP TABLE old_quotas");
    assert_carries_on(&site, &before).await;
}

#[tokio::test]
async fn a_call_during_which_the_last_release_died_gets_its_receipt_after_the_migration() {
    for site in PaymentSite::on_both() {
        let ((mut released, agent), mut args) = (released_gateway(&site), refund(2));
        args["delay_ms"] = 600_000.into();
        tokio::spawn(async move { agent.request("tools/call", params(&args, json!({}))).await });
        let request =
            eventually("the shop has it", async || site.reached_shop(REFUND).await.pop()).await;
        released.kill();
        let _gateway = site.gateway();
        let receipt = site.receipt(request["receipt"].as_str().unwrap());
        assert_eq!(receipt["execution"]["outcome"], "unknown");
        site.assert_verifies();
    }
}
