//! What the last release sealed opens after an upgrade, a key rotation and a restore.

use axum::Json;
use custody_e2e::Answer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

use super::released_gateway;
use crate::store::payment_site::{PaymentSite, REFUND, assert_refused, pay, refund};

#[track_caller]
fn request_id(answer: &Answer) -> String {
    assert_refused(answer, "approval is pending");
    answer.0["_meta"]["agent-custody/approval-request"].as_str().unwrap().to_owned()
}

fn rotate_key(site: &mut PaymentSite) {
    site.key("gateway");
    // The old key has signed the heads in the old log.
    site.config["logFile"] = format!("{}.jsonl", Uuid::new_v4()).into();
}

#[tokio::test]
async fn approval_requests_survive_an_upgrade_a_rotation_and_a_restore() {
    for mut site in PaymentSite::on_both() {
        site.require_approval(json!({}));
        let (mut gateway, agent) = released_gateway(&site);
        let old = request_id(&agent.call(REFUND, refund(1)).await);
        gateway.terminate();

        let (mut gateway, agent) = site.gateway();
        assert_eq!(request_id(&agent.call(REFUND, refund(1)).await), old);
        let new = request_id(&agent.call(REFUND, refund(2)).await);
        gateway.terminate();
        site.ok("backup --to store.backup");
        site.forget_store();
        site.ok("restore --from store.backup");
        rotate_key(&mut site);

        let (_gateway, agent) = site.gateway();
        for (id, amount) in [(old, 1), (new, 2)] {
            site.ok(&format!("approvals approve {id} --key alice.key"));
            let answer = agent.call(REFUND, refund(amount)).await;
            assert!(!answer.is_error(), "{}", answer.0);
        }
        assert_eq!(site.refunds_sent().await, 2);
    }
}

#[tokio::test]
async fn a_payment_that_the_last_release_began_is_not_sent_again_and_is_settled() {
    for mut site in PaymentSite::on_both() {
        site.set_budget(100);
        let (id, (mut gateway, agent)) = (Uuid::new_v4(), released_gateway(&site));
        let first = pay(&agent, id, &refund(60)).await;
        gateway.terminate();

        let (_gateway, agent) = site.gateway();
        let retry = pay(&agent, id, &refund(60)).await;
        assert_eq!((retry.text(), retry.receipt()), (first.text(), first.receipt()));
        assert_refused(&pay(&agent, id, &refund(40)).await, "differs from this call");
        assert!(site.ok(&format!("reconcile --operation {id}")).contains("confirmed"));
        assert_eq!(site.refunds_sent().await, 1);
        site.assert_verifies();
    }
}

/// An MCP server whose tool `recall` declares the fact ids in its argument `ids`.
async fn start_memory_server() -> String {
    let answer = async |Json(request): Json<Value>| {
        let facts = json!({"agent-custody/facts": request["params"]["arguments"]["ids"]});
        let tool = json!({"name": "recall", "inputSchema": {"type": "object"}});
        let result = match request["method"].as_str() {
            Some("tools/call") => json!({"content": [], "_meta": facts}),
            Some("tools/list") => json!({"tools": [tool]}),
            _ => json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}),
        };
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let router = axum::Router::new().route("/mcp", axum::routing::post(answer));
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_fact_that_both_versions_served_is_listed_once() {
    let mut site = PaymentSite::on_sqlite();
    site.config["upstream"] = json!({"url": start_memory_server().await});
    site.grant(&["recall"]);
    let (mut gateway, agent) = released_gateway(&site);
    agent.call("recall", json!({"ids": ["a", "b"]})).await;
    gateway.terminate();

    let (_gateway, agent) = site.gateway();
    agent.call("recall", json!({"ids": ["b", "c"]})).await;
    let last = agent.call("recall", json!({"ids": []})).await;
    assert_eq!(site.receipt(last.receipt())["consumed"]["factIds"], json!(["a", "b", "c"]));
}
