//! What a gateway guards against with no setting that asks for it.

use std::process::Command;

use custody_e2e::{LOG_TOKEN, Run, SHOP_TOKEN, Site, free_port};
use custody_evidence::grant::Credential;
use serde_json::json;

use super::mock::Mock;
use super::recorder::Recorder;
use super::{REFUND, refund};

#[tokio::test(flavor = "multi_thread")]
async fn an_upstream_hands_no_credential_of_the_gateway_to_the_agent_or_the_receipt() {
    let mut site = Site::default();
    let key = site.read("gateway.key");
    let secrets = [key.lines().nth(1).unwrap().to_owned(), LOG_TOKEN.into(), SHOP_TOKEN.into()];
    let said = json!({"found": secrets});
    let upstream = Recorder::start(move |_| said.clone()).await;
    let _log = custody_e2e::Server::start(&mut site.use_remote_log());
    let tool = json!({"name": "read", "method": "GET", "path": "/"});
    let rest = json!({"baseUrl": upstream.url(""), "headerEnv": {"authorization": "SHOP_BEARER"}, "tools": [tool]});
    site.config["upstream"] = json!({"rest": rest});
    site.grant(&["read"]);
    let (_gateway, agent) = site.gateway();
    let answer = agent.call("read", json!({})).await;
    assert_eq!(answer.text(), r#"{"found":["[REDACTED]","[REDACTED]","[REDACTED]"]}"#);
    let receipt = site.receipt(answer.receipt()).to_string();
    assert!(secrets.iter().all(|secret| !receipt.contains(secret)), "{receipt}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_keeps_its_name_while_its_upstream_is_down_at_the_start() {
    let mut site = Site::default();
    Mock::join(&mut site).await;
    let second = Recorder::start(|_| json!({})).await;
    let tool = json!({"name": "echo", "method": "GET", "path": "/echo"});
    let rest = json!({"name": "second", "rest": {"baseUrl": second.url(""), "tools": [tool]}});
    site.config["upstreams"].as_array_mut().unwrap().push(rest);
    let (mut gateway, agent) = site.gateway();
    assert!(!agent.call("echo", json!({})).await.is_error());
    gateway.terminate();

    site.config["upstreams"][1]["url"] = format!("http://127.0.0.1:{}/mcp", free_port()).into();
    let (_gateway, agent) = site.gateway();
    assert!(agent.call("echo", json!({})).await.is_error());
    assert!(second.seen("/echo").is_empty());
}

#[tokio::test]
async fn a_store_that_was_copied_back_does_not_serve_until_it_is_recovered() {
    let site = Site::default();
    let serve_a_call = async || {
        let (mut gateway, agent) = site.gateway();
        assert!(!agent.call(REFUND, refund(1)).await.is_error());
        gateway.terminate();
    };
    let (store, copy) = (site.path("receipts/store"), site.path("copy"));
    serve_a_call().await;
    Command::new("cp").arg("-R").args([&store, &copy]).ok();
    serve_a_call().await;
    std::fs::remove_dir_all(&store).unwrap();
    std::fs::rename(copy, store).unwrap();
    let simulated =
        site.command("policy simulate --policy policy.cedar --config gateway.json").finish();
    assert!(simulated.code == 1 && simulated.stdout.contains("INCOMPLETE"), "{simulated:?}");
    assert!(
        site.command("export --config gateway.json --out e").ok().contains("1 leaves came later")
    );
    let refused = site.command("gateway --config gateway.json").input("").finish();
    assert!(
        refused.code != 0 && refused.stderr.contains("custody store recover"),
        "{}",
        refused.stderr
    );
    site.command("store recover --config gateway.json").ok();
    serve_a_call().await;
}

#[tokio::test]
async fn a_request_through_a_local_proxy_is_not_local() {
    let site = Site::default();
    let envelope = Site::claims(&[REFUND]).sign(&site.principal).unwrap();
    let unbound = Credential { envelope, secret: None }.to_header();
    let (gateway, _) = site.gateway();
    let client = custody_plumbing::http::client(None).unwrap().no_proxy().build().unwrap();
    let list = || {
        let request = client.post(gateway.url("/mcp")).bearer_auth(unbound.expose());
        request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))
    };
    assert_eq!(list().send().await.unwrap().status(), 200);
    let proxied = list().header("x-forwarded-for", "203.0.113.7").send().await.unwrap();
    assert_eq!(proxied.status(), 403);
}

#[tokio::test]
async fn an_erasure_that_cannot_search_encrypted_receipts_is_not_reported_as_done() {
    let mut site = Site::default();
    site.config["capture"] = json!({REFUND: {"args": {"mode": "encrypted"}}});
    site.config["captureKeyEnv"] = "CAPTURE_KEY".into();
    let (mut gateway, agent) =
        site.start(site.gateway_command().env("CAPTURE_KEY", "ab".repeat(32)));
    assert!(!agent.call(REFUND, refund(1)).await.is_error());
    gateway.terminate();
    let pruned = site.command("prune --config gateway.json --customer cust_123").finish();
    assert!(
        pruned.code == 1 && pruned.stderr.contains("1 receipt(s) have encrypted"),
        "{pruned:?}"
    );
    assert!(!pruned.stdout.contains("tombstone"), "{pruned:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_json_body_must_have_the_documented_type_where_a_rule_reads_it() {
    let (mut site, upstream) = (Site::default(), Recorder::start(|_| json!({})).await);
    let integer = json!({"type": "integer"});
    let to = json!({"type": "object", "properties": {"id": integer}});
    let schema = json!({"type": "object", "properties": {"to": to, "amount": integer}});
    let body = json!({"content": {"application/json": {"schema": schema}}});
    let paths = json!({"/pay": {"post": {"operationId": "pay", "requestBody": body}}});
    site.write("api.json", json!({"openapi": "3.1.0", "paths": paths}).to_string());
    site.config["upstream"] = json!({"rest": {"baseUrl": upstream.url(""), "openapi": {"file": "api.json", "operations": ["pay"]}}});
    site.write(
        "policy.cedar",
        "permit (principal, action, resource) when { context.args.to.id != 1 };",
    );
    site.grant(&["pay"]);
    let (_gateway, agent) = site.gateway();
    for id in [json!("1"), json!(true)] {
        let answer = agent.call("pay", json!({"to": {"id": id}})).await;
        assert!(answer.text().contains("may convert it"), "{answer:?}");
    }
    assert!(!agent.call("pay", json!({"to": {"id": 2}, "amount": "5"})).await.is_error());
    assert_eq!(upstream.seen("/pay").len(), 1);
}
