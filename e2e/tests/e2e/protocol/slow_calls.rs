//! Behaviour that takes half a minute to show, in one test so that the wait happens once.

use custody_e2e::{Server, Site, binary, custody, message};
use serde_json::json;

use super::*;

/// A legacy server that lists one more tool each time, and never announces it.
const GROWING_SERVER: &str = r#"while read -r line; do
  id=${line#*'"id":'}; id=${id%%,*}
  case $line in
    *tools/list*) result="{\"tools\":[{\"name\":\"first\"}$more]}"; more=',{"name":"second"}' ;;
    *'"id"'*) result='{"protocolVersion":"2025-06-18"}' ;;
    *) continue ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$result}"
done"#;

#[tokio::test]
async fn a_slow_call_is_kept_alive_while_a_child_hangs_and_tools_change_unannounced() {
    let mut site = Site::default();
    site.grant(&["stripe.refund", "first", "second"]);
    let mut bridge = custody();
    bridge.args(["bridge", "--port", "0", "--"]).arg(binary("custody")).args(["shop", "--stdio"]);
    let bridge = Server::start(bridge.env("CUSTODY_BRIDGE_TOKEN", "t"));
    let upstreams = json!([
        {"name": "hung", "command": "sh", "args": ["-c", "while read -r line; do :; done"]},
        {"name": "restless", "command": "sh", "args": ["-c", GROWING_SERVER]},
        {"name": "shop", "url": bridge.url("/mcp"), "headers": {"authorization": "Bearer t"}},
    ]);
    use_upstreams(&mut site, upstreams);
    let (gateway, agent) = site.gateway();

    let slow = json!({"name": "stripe.refund", "arguments": {"customer_id": "cust_123", "amount": 1, "delay_ms": 32_000}});
    let client = custody_plumbing::http::client(None).unwrap().build().unwrap();
    let request = client
        .post(gateway.url("/mcp"))
        .bearer_auth(&site.bearer)
        .json(&message("tools/call", slow));
    let headers = [
        ("accept", "text/event-stream"),
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", "stripe.refund"),
    ];
    let response = headers
        .into_iter()
        .fold(request, |request, (name, value)| request.header(name, value))
        .send()
        .await
        .unwrap();
    let stream = response.text().await.unwrap();
    assert!(stream.matches(": keep-alive").count() >= 2, "{stream}");
    assert!(stream.contains("agent-custody/receipt") && !stream.contains("isError"), "{stream}");

    wait_for_tools(&agent, 3).await;
    let metrics = custody_e2e::fetch(&gateway.url("/metrics")).await;
    assert!(metrics.contains(r#"custody_gateway_upstream_up{upstream="hung"} 0"#), "{metrics}");
    assert_outside_verifier_accepts(&site, 1);
}
