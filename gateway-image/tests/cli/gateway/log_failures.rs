//! What ordinary and pre-committed calls do while the log is down, slow, out of quota or refusing.

use std::time::{Duration, Instant};

use axum::http::StatusCode;
use custody_e2e::{Agent, Server, Site, fetch};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{REFUND, refund};

fn site_with_remote_log() -> (Site, std::process::Command) {
    let mut site = Site::default();
    let log = site.use_remote_log();
    site.config["precommit"] = json!([REFUND]);
    site.config["log"]["timeoutMs"] = 1000.into();
    (site, log)
}

/// Makes an ordinary and a pre-committed call while the log fails, and returns their receipts' ids.
async fn calls_in_an_outage(site: &Site, agent: &Agent) -> [String; 2] {
    let ordinary = agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await;
    assert!(!ordinary.is_error() && ordinary.is_log_pending(), "{ordinary:?}");
    let consequential = agent.call(REFUND, refund(1)).await;
    assert!(
        consequential.text().starts_with("Not executed: the log did not commit"),
        "{consequential:?}"
    );
    assert!(consequential.is_log_pending() && site.reached_shop(REFUND).await.is_empty());
    assert!(site.receipt_files().is_empty(), "a receipt that was never logged is not handed out");
    [ordinary.receipt().to_owned(), consequential.receipt().to_owned()]
}

fn assert_caught_up(site: &Site, ids: &[String; 2]) {
    assert_eq!(
        ids.each_ref().map(|id| site.receipt(id)["execution"]["status"].take()),
        ["executed", "withheld"]
    );
    site.assert_receipts_verify(2);
}

#[tokio::test]
async fn an_authorization_is_logged_before_its_call() {
    let (site, mut log) = site_with_remote_log();
    let (_log, (_gateway, agent)) = (Server::start(&mut log), site.gateway());
    let answer = agent.call(REFUND, refund(1)).await;
    let saved: Value = serde_json::from_str(
        &site.read(&format!("receipts/{}.authorization.json", answer.receipt())),
    )
    .unwrap();
    assert_eq!(site.receipt(answer.receipt())["authorization"], saved);
    site.assert_receipts_verify(1);
}

#[tokio::test]
async fn receipts_wait_out_a_log_that_is_down_and_a_restart() {
    let (site, mut log) = site_with_remote_log();
    let (mut gateway, agent) = site.gateway();
    let ids = calls_in_an_outage(&site, &agent).await;
    let health: Value = serde_json::from_str(&fetch(&gateway.url("/health")).await).unwrap();
    assert!(health["pendingReceipts"].as_u64().unwrap() >= 2, "{health}");
    gateway.kill();
    let _running = (Server::start(&mut log), site.gateway());
    assert_caught_up(&site, &ids);
}

#[tokio::test]
async fn a_log_that_never_answers_counts_as_down_and_gets_each_leaf_once() {
    let (site, mut log) = site_with_remote_log();
    let log = Server::start(&mut log);
    log.signal(rustix::process::Signal::STOP);
    let (_gateway, agent) = site.gateway();
    let ids = calls_in_an_outage(&site, &agent).await;
    log.signal(rustix::process::Signal::CONT);
    assert_caught_up(&site, &ids);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_out_of_quota_withholds_what_is_precommitted() {
    let (mut site, _) = site_with_remote_log();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    site.config["log"]["url"] = format!("http://{}/", listener.local_addr().unwrap()).into();
    let over_quota = async || {
        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")], r#"{"error":"allowance used"}"#)
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(over_quota)).into_future());
    let (mut gateway, agent) = site.gateway();
    calls_in_an_outage(&site, &agent).await;
    gateway.wait_for_output("allowance used");
}

#[tokio::test]
async fn a_log_whose_answers_do_not_verify_is_refusing_until_the_pin_is_corrected() {
    let (mut site, mut log) = site_with_remote_log();
    let _log = Server::start(&mut log);
    site.config["log"]["keys"] = json!(["principal.pub"]);
    let (mut gateway, agent) = site.gateway();
    let ids = calls_in_an_outage(&site, &agent).await;
    gateway.wait_for_output("the log refuses");
    gateway.kill();
    site.config["log"]["keys"] = json!(["log.pub"]);
    let _gateway = site.gateway();
    assert_caught_up(&site, &ids);
    let leaves = site.read("remote/log.jsonl");
    assert_eq!(
        leaves.lines().count(),
        leaves.lines().collect::<std::collections::HashSet<_>>().len(),
        "a retry keeps its place"
    );
}

#[tokio::test]
async fn strict_precommits_every_call() {
    let (mut site, mut log) = site_with_remote_log();
    site.unset("precommit");
    site.config["strict"] = true.into();
    let (mut log, (_gateway, agent)) = (Server::start(&mut log), site.gateway());
    let lookup = async || agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await;
    let receipt = site.receipt(lookup().await.receipt());
    assert!(receipt["issuer"]["strict"] == true && receipt["authorization"].is_object());
    log.kill();
    assert!(lookup().await.text().starts_with("Not executed"));
    site.assert_receipts_verify(1);
}

#[tokio::test]
async fn a_call_waits_one_timeout_for_a_log_that_begins_to_hang_and_the_next_ones_do_not() {
    const TIMEOUT: Duration = Duration::from_secs(5);
    let (mut site, mut log) = site_with_remote_log();
    site.config["log"]["timeoutMs"] = (TIMEOUT.as_millis() as u64).into();
    let (log, (mut gateway, agent)) = (Server::start(&mut log), site.gateway());
    let lookup = async || {
        let start = Instant::now();
        (agent.call("customer.lookup", json!({"customer_id": "cust_123"})).await, start.elapsed())
    };
    site.receipt(lookup().await.0.receipt());
    log.signal(rustix::process::Signal::STOP);
    let (first, waited) = lookup().await;
    assert!(first.is_log_pending() && waited < 2 * TIMEOUT, "{waited:?}");
    gateway.wait_for_output("the log did not answer in time");
    let (second, waited) = lookup().await;
    assert!(second.is_log_pending() && waited < TIMEOUT, "{waited:?}");

    log.signal(rustix::process::Signal::CONT);
    [first, second].iter().for_each(|answer| drop(site.receipt(answer.receipt())));
    assert!(!lookup().await.0.is_log_pending());
    site.assert_receipts_verify(4);
}
