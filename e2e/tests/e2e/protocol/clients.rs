//! The Python and TypeScript clients of both eras, with published servers as upstreams.

use custody_e2e::{Answer, Run, Server, Site, binary, custody, python};
use serde_json::{Value, json};

use super::*;

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";
const ASKS: &str = "test_input_required_result_elicitation";
const SCOPES: [&str; 7] = [
    "get-structured-content",
    "read_text_file",
    ASKS,
    "test_tool_with_progress",
    "weather",
    "web_trigger-long-running-operation",
    "web_echo",
];

fn typescript() -> Command {
    custody_e2e::node("mcp/client.ts")
}

fn run(mut client: Command, job: &Value) -> (Value, Vec<Answer>) {
    let seen: Value = serde_json::from_str(&client.input(job.to_string()).ok()).unwrap();
    let results = seen["results"].as_array().unwrap().iter().cloned().map(Answer).collect();
    (seen, results)
}

/// A legacy and a modern server over each transport, and one behind the bridge.
fn start_upstreams(site: &mut Site) -> [Server; 3] {
    let mut bridge = custody();
    bridge
        .args(["bridge", "--port", "0", "--"])
        .arg(installed("node/bin/node"))
        .arg(package("server-filesystem"))
        .arg(site.path(""));
    let servers = [
        everything_over_http(),
        Server::start(&mut python("python/mcp_server.py")),
        Server::start(bridge.env("CUSTODY_BRIDGE_TOKEN", "bridge-token")),
    ];
    let [web, weather, files] = servers.each_ref().map(|server| server.url("/mcp"));
    let upstreams = json!([
        node_upstream("everything", json!([package("server-everything")])),
        node_upstream("fixture", json!([peer("fixture.ts")])),
        {"name": "web", "url": web, "prefix": "web_"},
        {"name": "weather", "url": weather},
        {"name": "files", "url": files, "headers": {"authorization": "Bearer bridge-token"}},
    ]);
    use_upstreams(site, upstreams);
    servers
}

fn assert_served(site: &Site, (seen, results): (Value, Vec<Answer>), version: &str) {
    let mut scopes = SCOPES;
    scopes.sort_unstable();
    assert_eq!((&seen["version"], &seen["tools"]), (&json!(version), &json!(scopes)));
    let [structured, file, asked, _, weather, _, echo, hidden] = &results[..] else {
        panic!("{seen}")
    };
    assert!(results[..SCOPES.len()].iter().all(|result| !result.is_error()), "{seen:#}");
    assert!(structured.0["structuredContent"]["temperature"].is_number());
    assert_eq!(file.text(), "a note");
    assert!(asked.text().contains("Ada"));
    assert_eq!(weather.0["structuredContent"]["city"], "Zürich");
    assert_eq!(site.receipt(echo.receipt())["tool"]["upstream"], "web");
    assert!(hidden.text().starts_with("Denied by policy"));
    // Clients drop a report that they read together with its call's result, so some may be missing.
    assert!(seen["progress"].as_u64().unwrap() > 0, "{seen}");
}

#[tokio::test]
async fn official_clients_reach_published_servers_in_every_pairing() {
    let mut site = Site::default();
    site.grant(&SCOPES);
    site.write("note.txt", "a note");
    let _upstreams = start_upstreams(&mut site);
    let (gateway, agent) = site.gateway();
    wait_for_tools(&agent, SCOPES.len()).await;

    let arguments = [
        json!({"location": "Chicago"}),
        json!({"path": site.path("note.txt")}),
        json!({}),
        json!({}),
        json!({"city": "Zürich"}),
        json!({"duration": 0.3, "steps": 3}),
        json!({"message": "hi"}),
        json!({}),
    ];
    let calls = SCOPES
        .iter()
        .chain(&["get-env"])
        .zip(arguments)
        .map(|(name, arguments)| json!({"name": name, "arguments": arguments}));
    let mut job = json!({"url": gateway.url("/mcp"), "bearer": site.bearer, "calls": calls.collect::<Value>()});
    let connect = json!([
        binary("custody"),
        "connect",
        "--url",
        gateway.url("/mcp"),
        "--token-file",
        site.path("grant.json")
    ]);
    for (client, mode, command, version) in [
        (python("python/mcp_client.py"), "auto", Value::Null, MODERN),
        (python("python/mcp_client.py"), "legacy", Value::Null, LEGACY),
        (typescript(), "auto", Value::Null, MODERN),
        (typescript(), "legacy", Value::Null, LEGACY),
        (typescript(), "1.x", Value::Null, LEGACY),
        (python("python/mcp_client.py"), "auto", connect.clone(), MODERN),
        (typescript(), "legacy", connect, LEGACY),
    ] {
        (job["mode"], job["command"]) = (mode.into(), command);
        assert_served(&site, run(client, &job), version);
    }
    // Each client makes eight calls. For the three modern clients, one of them takes two rounds.
    assert_outside_verifier_accepts(&site, 7 * 8 + 3);
}

#[test]
fn official_clients_start_the_gateway_over_stdio() {
    let mut site = Site::default();
    site.config["upstream"] = json!({"command": binary("custody"), "args": ["shop", "--stdio"]});
    site.write("gateway.json", site.config.to_string());
    let refund = |amount| json!({"name": "stripe.refund", "arguments": {"customer_id": "cust_123", "amount": amount}});
    let command = json!([binary("custody"), "gateway", "--config", site.path("gateway.json")]);
    for (client, mode) in [(python("python/mcp_client.py"), "legacy"), (typescript(), "auto")] {
        let (_, results) = run(
            client,
            &json!({"mode": mode, "command": command, "calls": [refund(50), refund(500_000)]}),
        );
        assert_eq!(results.iter().map(Answer::is_error).collect::<Vec<_>>(), [false, true]);
    }
    assert_outside_verifier_accepts(&site, 4);
}
