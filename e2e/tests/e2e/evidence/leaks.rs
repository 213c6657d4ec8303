//! Under a private rule, nothing that an agent or an upstream wrote is found in anything that a
//! gateway stores, logs or sends out.

use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use custody_e2e::{Agent, Site, eventually, files_matching};
use custody_evidence::encoding::from_base64;
use custody_evidence::{Json, Object, object};
use custody_protocol::{AuthError, AuthInfo, Call, Channel, Front, RpcError, ToolServer};
use custody_specimens::CAPTURE_KEY;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::Shell;

/// Begins every planted value. It is hex, so that it fits in an operation's UUID too.
const MARKER: &str = "5ec2e7ed";
const TOOLS: [&str; 4] = ["act", "look", "pay", "ask"];
const CALLS: usize = 12 * 3;

const POLICY: &str = r#"permit (principal, action, resource);
forbid (principal, action, resource) when { context.args has refuse };
forbid (principal, action, resource) when { context.args has address && ip(context.args.address).isLoopback() };
"#;

/// Answers with the JSON text in its `result` argument, or fails with that in `error`.
struct EchoServer;

impl ToolServer for EchoServer {
    type Caller = ();

    const NAME: &'static str = "mirror";

    async fn authenticate(&self, _: AuthInfo<'_>) -> Result<(), AuthError> {
        Ok(())
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        TOOLS
            .map(|name| {
                object! { "name": name, "inputSchema": object! { "type": "object" } }.into()
            })
            .into()
    }

    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        match call.arguments["error"].as_str() {
            Some(message) => Err(RpcError::new(-32000, message)),
            None => Ok(Json::parse(call.arguments["result"].as_str().unwrap())
                .unwrap()
                .into_object()
                .unwrap()),
        }
    }
}

fn marker(random: &mut StdRng) -> String {
    format!("{MARKER}-0000-4000-8000-{:012x}", random.random::<u32>())
}

/// Markers as values and as keys, at any depth.
fn value_with_markers(random: &mut StdRng) -> Value {
    match random.random_range(0..3) {
        0 => json!({marker(random): value_with_markers(random)}),
        1 => json!([1, value_with_markers(random)]),
        _ => json!(marker(random)),
    }
}

fn result(random: &mut StdRng, is_error: bool) -> String {
    let delivery = ["rawBody", "signature", "bind", "deliveryId"]
        .map(|name| (name.to_owned(), json!(marker(random))));
    let mut delivery = Value::Object(delivery.into_iter().collect());
    delivery["provider"] = json!("github-delivery");
    let meta = json!({marker(random): 1, "agent-custody/facts": [marker(random)], "agent-custody/upstream-signature": delivery});
    let content = json!([{"type": "text", "text": value_with_markers(random).to_string()}]);
    json!({"content": content, "structuredContent": {"a": value_with_markers(random)}, "isError": is_error, marker(random): 1, "_meta": meta}).to_string()
}

/// The call for one of twelve scenarios.
fn call(random: &mut StdRng, scenario: usize) -> Value {
    let args = json!({
        "amount": 5, "currency": "USD", marker(random): value_with_markers(random),
        "result": result(random, scenario == 1), "fact": result(random, scenario == 2),
    });
    let meta =
        json!({"agent-custody/model": marker(random), marker(random): value_with_markers(random)});
    let mut call = json!({"name": "act", "arguments": args, "_meta": meta});
    match scenario {
        3 => call["arguments"]["error"] = json!(marker(random)),
        4 => call["arguments"]["refuse"] = value_with_markers(random),
        5 => call["arguments"]["address"] = json!(marker(random)),
        6 => call["name"] = json!(marker(random)),
        7 | 8 => call["name"] = json!("pay"),
        9 | 10 => call["name"] = json!("ask"),
        _ => {}
    }
    match scenario {
        7 => call["_meta"]["agent-custody/operation"] = json!(marker(random)),
        8 => call["_meta"]["agent-custody/operation"] = json!(format!("not {}", marker(random))),
        9 => call["_meta"]["agent-custody/approval"] = value_with_markers(random),
        _ => {}
    }
    call
}

/// Whether `bytes` hold the marker, as it is or under any depth of base64.
fn contains_marker(bytes: &[u8]) -> bool {
    let mut runs = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte));
    let decoded = |run: &[u8]| from_base64(&run[..run.len() / 4 * 4]).unwrap_or_default();
    String::from_utf8_lossy(bytes).contains(&format!("{MARKER}-"))
        || runs.any(|run| run.len() > 100 && contains_marker(&decoded(run)))
}

fn files_with_marker(dir: &Path, found: &mut Vec<String>) {
    found.extend(files_matching(dir, &contains_marker).iter().map(|it| it.display().to_string()));
}

/// A site whose upstream echoes its arguments. Its two exporters send to the buffer that is returned.
async fn site(capture: Value) -> (Site, Arc<Mutex<Vec<Bytes>>>) {
    let (mut site, exported) = (Site::default(), Arc::new(Mutex::new(Vec::new())));
    let (front, listener) =
        (Front::new(Arc::new(EchoServer)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (url, sink) = (format!("http://{}", listener.local_addr().unwrap()), exported.clone());
    let collect = move |body: Bytes| {
        sink.lock().unwrap().push(body);
        std::future::ready(())
    };
    let routes = front.router(Channel::Loopback).fallback(collect);
    tokio::spawn(async move { front.serve(listener, routes, None, std::future::pending()).await });
    site.grant(&TOOLS);
    site.key("approver");
    site.write("policy.cedar", POLICY);
    let read =
        json!({"tool": "look", "statusPath": "status", "confirmed": ["yes"], "failed": ["no"]});
    let more = json!({
        "upstream": {"url": format!("{url}/mcp")},
        "capture": capture,
        "captureKeyEnv": "CAPTURE_KEY",
        "precommit": ["act"],
        "facts": [{"name": "seen", "tool": "look", "args": {"result": "$args.fact"}, "forTools": ["act"]}],
        "approvals": {"trustedKeys": ["approver.pub"], "waitSeconds": 0, "tools": [{"tool": "ask"}]},
        "operations": {
            "budgets": [{"id": "all", "currency": "USD", "limit": 1000}],
            "tools": [{"tool": "pay", "budget": "all", "reconcile": read}],
        },
        "otel": {"url": url},
        "splunk": {"url": url, "tokenEnv": "SHOP_TOKEN"},
    });
    site.config.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    (site, exported)
}

async fn make_calls(agent: &Agent, seed: u64) {
    let (mut random, mut echoed) = (StdRng::seed_from_u64(seed), 0);
    for scenario in (0..12).cycle().take(CALLS) {
        let answer = agent.call_with(call(&mut random, scenario)).await;
        echoed += usize::from(answer.0.to_string().contains(MARKER));
    }
    assert!(
        echoed >= CALLS / 3,
        "the agent gets the real values, yet only {echoed} answers hold one"
    );
}

/// The places in which a marker is found after the calls: every file, the output and the exports.
async fn leaks(capture: Value, seed: u64) -> Vec<String> {
    let (site, exported) = site(capture).await;
    let mut command = site.gateway_command();
    let (mut gateway, agent) =
        site.start(command.env("CAPTURE_KEY", CAPTURE_KEY).env("RUST_LOG", "debug"));
    make_calls(&agent, seed).await;
    let has_sent = |word: &str| {
        exported.lock().unwrap().iter().any(|body| String::from_utf8_lossy(body).contains(word))
    };
    eventually("both exporters have sent", async || {
        (has_sent("agent_custody.receipt_id") && has_sent("sourcetype")).then_some(())
    })
    .await;
    // The write-ahead log, which has every intent, is there only while the gateway runs.
    let mut found = Vec::new();
    files_with_marker(&site.path(""), &mut found);
    assert!(gateway.terminate().success());
    site.ok("export --config gateway.json --out export");
    site.ok("verify export --issuer-key gateway.pub --principal-key principal.pub");
    custody_e2e::assert_python_verifies(&site.receipt_files(), &site.key_flags());
    files_with_marker(&site.path(""), &mut found);
    found.extend(gateway.output().lines().filter(|line| line.contains(MARKER)).map(str::to_owned));
    found.extend(
        exported
            .lock()
            .unwrap()
            .iter()
            .filter(|body| contains_marker(body))
            .map(|_| "an exporter".to_owned()),
    );
    found
}

#[tokio::test]
async fn no_marker_is_found_under_either_private_mode() {
    for (seed, mode) in [(1, "digest"), (2, "encrypted")] {
        let rule = json!({"*": {"args": {"mode": mode, "clear": ["amount"]}}});
        assert_eq!(leaks(rule, seed).await, [""; 0], "{mode}");
    }
}

#[tokio::test]
async fn the_same_search_finds_them_without_a_rule() {
    let found = leaks(json!({}), 3).await;
    for place in ["log.jsonl", "receipts/store/", "export/receipts/", "an exporter"] {
        assert!(found.iter().any(|leak| leak.contains(place)), "nothing in {place}");
    }
}
