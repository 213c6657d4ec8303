//! The published example of an MCP App, in Chromium, with the gateway between its host and its server.

use custody_e2e::Run;

use super::*;

#[tokio::test]
async fn an_app_loads_and_calls_its_server() {
    let mut site = Site::default();
    let package = "e2e/peers/apps/node_modules/@modelcontextprotocol/server-basic-vanillajs";
    let args = json!([repository(package).join("dist/index.js"), "--stdio"]);
    use_upstreams(&mut site, json!([node_upstream("clock", args)]));
    site.grant(&["get-time", "clock/resources.read"]);
    let (mut gateway, agent) = site.gateway();
    wait_for_tools(&agent, 1).await;

    let shown = custody_e2e::node("apps/load.ts").arg(gateway.url("")).arg(&site.bearer).ok();
    assert!(gateway.terminate().success());

    // The host makes the first call, and the app makes the second when its button is pressed.
    assert_eq!(recorded_tools(&site), ["clock/resources.read", "get-time", "get-time"]);
    let receipts = receipts(&site).iter().map(Value::to_string).collect::<String>();
    for time in serde_json::from_str::<[String; 2]>(&shown).unwrap() {
        assert!(receipts.contains(&format!(r#""time":"{time}""#)), "no receipt has {time}");
    }
    assert_outside_verifier_accepts(&site, 3);
}
