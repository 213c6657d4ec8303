//! Tests of a store that is rolled back while its gateways serve.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use custody_config::Config;
use custody_e2e::{Agent, Postgres, Run, Server, eventually, fetch};
use custody_evidence::Secret;
use custody_gateway::{Dependencies, Gateway};
use custody_log::LocalLog;
use custody_store::{Database, Location, LogUse};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::log::fault_proxy::{FaultProxy, Protocol, WriteFailure};
use crate::store::payment_site::{APPROVAL, PaymentSite, REFUND, assert_refused, params, refund};

const BEHIND: &str = "custody store recover";

fn approved(site: &PaymentSite) -> Value {
    params(&refund(5), json!({APPROVAL: site.sign("--key alice.key", &refund(5))}))
}

fn copy(from: &Path, to: &Path) {
    Command::new("cp").arg("-aT").args([from, to]).ok();
}

/// Stops `server`, and starts it again with the files of `standby`.
fn fail_over(server: &mut Postgres, standby: &Path) {
    server.crash();
    std::fs::remove_dir_all(server.dir()).unwrap();
    copy(standby, server.dir());
    server.resume();
}

/// A copy of `server` as it is now.
fn standby_of(server: &mut Postgres) -> TempDir {
    let standby = TempDir::new().unwrap();
    server.crash();
    copy(server.dir(), standby.path());
    server.resume();
    standby
}

async fn assert_serves_only_once_recovered(
    site: &PaymentSite,
    gateway: &Server,
    agent: &Agent,
    spent: Value,
) {
    assert_refused(&agent.call_with(spent.clone()).await, BEHIND);
    let health = async |words| fetch(&gateway.url("/health")).await.contains(words).then_some(());
    eventually("its health says why", async || health(BEHIND).await).await;
    assert!(site.run("gateway").stderr.contains(BEHIND), "a start is refused too");

    assert!(site.ok("store recover").contains("took back 1 entries"));
    eventually("it is healthy", async || health("\"ok\":true").await).await;
    assert_refused(&agent.call_with(spent).await, "already been used");
    assert!(!agent.call_with(approved(site)).await.is_error());
    assert_eq!(site.refunds_sent().await, 2);
    site.assert_verifies();
}

/// A failover to a standby that lacks the last commits. The replica that is asked next never saw them.
#[tokio::test(flavor = "multi_thread")]
async fn a_failover_that_lost_a_spent_approval_stops_every_replica() {
    let (mut server, mut site) = (Postgres::start(), PaymentSite::on_sqlite());
    site.use_database(server.url("postgres"), "custody");
    site.require_approval(json!({}));
    let ((spender, first), (other, second)) = (site.gateway(), site.gateway());
    assert!(!first.call("customer.lookup", json!({"customer_id": "cust_123"})).await.is_error());
    let standby = standby_of(&mut server);

    let spent = approved(&site);
    assert!(!first.call_with(spent.clone()).await.is_error());
    // The one replica that knows is the last to come back.
    spender.signal(rustix::process::Signal::STOP);
    fail_over(&mut server, standby.path());
    assert_refused(&second.call_with(spent.clone()).await, "Not executed");
    spender.signal(rustix::process::Signal::CONT);
    assert_serves_only_once_recovered(&site, &other, &second, spent).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_directory_that_is_replaced_under_its_gateway_is_noticed() {
    let mut site = PaymentSite::on_sqlite();
    site.require_approval(json!({}));
    site.gateway().0.terminate();
    copy(&site.path("receipts/store"), &site.path("snapshot"));
    let (gateway, agent) = site.gateway();
    let spent = approved(&site);
    assert!(!agent.call_with(spent.clone()).await.is_error());

    std::fs::rename(site.path("receipts/store"), site.path("damaged")).unwrap();
    assert_refused(&agent.call_with(approved(&site)).await, "removed while in use");
    std::fs::rename(site.path("snapshot"), site.path("receipts/store")).unwrap();
    assert_serves_only_once_recovered(&site, &gateway, &agent, spent).await;
}

/// A gateway in this process that has its log to itself, as a pod has, and reaches its store at `url`.
async fn gateway_with_its_own_log(site: &PaymentSite, url: &str) -> Arc<Gateway> {
    // This process has no token for the shop, and makes no calls.
    let mut config = site.config.clone();
    config["upstream"] = json!({"url": site.shop.url("/mcp")});
    site.write("pod.json", config.to_string());
    let config = Config::read(&site.path("pod.json")).unwrap();
    let (key, (snapshot, _)) =
        (config.key().unwrap(), custody_standalone::load(&config, None).unwrap());
    let location = Location::Postgres { url: Secret::new(url), schema: "custody".into() };
    let store = Arc::new(Database::open(&location).await.unwrap());
    let dependencies = Dependencies {
        sealing_secret: custody_standalone::sealing_secret(&config, &*store).await.unwrap(),
        store,
        log: Arc::new(LocalLog::open(&site.path("log.jsonl"), key.clone()).await.unwrap()),
        log_use: LogUse::Exclusive,
        receipts_dir: None,
        source: None,
        key,
    };
    dependencies.check_store().await.unwrap();
    Gateway::start(dependencies, snapshot).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_log_shows_a_loss_that_no_living_replica_saw() {
    let (mut server, mut site) = (Postgres::start(), PaymentSite::on_sqlite());
    site.use_database(server.url("postgres"), "custody");
    let proxy = FaultProxy::to(&server.url("postgres"), Protocol::Postgres).await;
    let survivor = gateway_with_its_own_log(&site, &proxy.url).await;
    let is_logged = async || (survivor.store().counts().await.unwrap().unlogged == 0).then_some(());
    eventually("its statements are logged", is_logged).await;
    proxy.disconnect_at("INSERT INTO owners", WriteFailure::Lost);
    eventually("it is cut off", async || proxy.has_failed().then_some(())).await;

    let standby = standby_of(&mut server);
    let (mut gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(5)).await.is_error());
    gateway.terminate();
    fail_over(&mut server, standby.path());
    proxy.reconnect();
    let problem = survivor.store_problem();
    assert!(eventually("it notices", async || problem.borrow().clone()).await.contains(BEHIND));
    assert_eq!(survivor.store().losses(), 0, "it saw nothing of what was lost");

    site.ok("store recover");
    eventually("it serves again", async || problem.borrow().is_none().then_some(())).await;
    survivor.close().await;
}
