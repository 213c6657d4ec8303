//! Tests that a call keeps its receipt when the gateway or the client stops during it.

use custody_e2e::{Agent, Site, eventually};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::REFUND;

/// Starts a refund that the shop answers after `delay_ms`, and gives its receipt's id once the shop has it.
async fn slow_refund(
    site: &Site,
    agent: Agent,
    delay_ms: u64,
) -> (String, JoinHandle<Option<Value>>) {
    let params = json!({"name": REFUND, "arguments": {"customer_id": "cust_123", "amount": 1, "delay_ms": delay_ms}});
    let call = tokio::spawn(async move { Some(agent.request("tools/call", params).await.ok()?.1) });
    let request =
        eventually("the shop has the call", async || site.reached_shop(REFUND).await.pop()).await;
    (request["receipt"].as_str().unwrap().to_owned(), call)
}

#[tokio::test]
async fn a_gateway_killed_in_mid_call_comes_back_with_its_receipt() {
    for precommit in [json!([]), json!([REFUND])] {
        let mut site = Site::default();
        site.config["precommit"] = precommit.clone();
        let (mut gateway, agent) = site.gateway();
        let (id, _call) = slow_refund(&site, agent, 600_000).await;
        gateway.kill();
        let _restarted = site.gateway();
        let receipt = site.receipt(&id);
        assert_eq!(
            [&receipt["execution"]["status"], &receipt["execution"]["outcome"]],
            ["error", "unknown"]
        );
        assert_eq!(receipt["authorization"].is_object(), precommit != json!([]));
        site.assert_receipts_verify(1);
    }
}

#[tokio::test]
async fn a_client_that_leaves_in_mid_call_leaves_a_receipt() {
    let site = Site::default();
    let (_gateway, agent) = site.gateway();
    let (id, call) = slow_refund(&site, agent, 600_000).await;
    call.abort();
    let path = site.path(&format!("receipts/{id}.json"));
    eventually("the receipt is written", async || path.exists().then_some(())).await;
    assert_eq!(site.receipt(&id)["execution"]["outcome"], "unknown");
}

#[tokio::test]
async fn a_gateway_that_is_asked_to_stop_finishes_its_calls() {
    let site = Site::default();
    let (mut gateway, agent) = site.gateway();
    let (id, call) = slow_refund(&site, agent, 1500).await;
    gateway.signal(rustix::process::Signal::TERM);
    assert_eq!(call.await.unwrap().unwrap()["result"]["_meta"]["agent-custody/receipt"], id);
    assert!(gateway.wait().success());
    assert_eq!(site.receipt(&id)["execution"]["status"], "executed");
}

#[tokio::test]
async fn large_calls_get_their_receipts_after_a_kill_and_leave_only_hashes_in_the_log_file() {
    let site = Site::default();
    let (mut gateway, agent) = site.gateway();
    let padding = vec!["x".repeat(1000); 1500];
    let args = json!({"customer_id": "cust_123", "amount": 1, "delay_ms": 600_000, "pad": padding});
    for count in 1..=3 {
        let (agent, params) = (agent.clone(), json!({"name": REFUND, "arguments": args}));
        tokio::spawn(async move { drop(agent.request("tools/call", params).await) });
        let has_it = async || (site.reached_shop(REFUND).await.len() == count).then_some(());
        eventually("the shop has the call", has_it).await;
    }
    gateway.kill();
    let _restarted = site.gateway();
    for request in site.reached_shop(REFUND).await {
        let receipt = site.receipt(request["receipt"].as_str().unwrap());
        assert!(receipt["request"]["args"] == args && receipt["execution"]["outcome"] == "unknown");
    }
    site.assert_receipts_verify(3);
    assert!(site.read("log.jsonl").len() < 100_000);
}
