//! What passes between agents and upstreams, as the receipts show it; and the bridge and `connect`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use axum::Router;
use axum::routing::get;
use custody_e2e::{Agent, Run, Server, Site, binary, custody, eventually, fetch, message};
use serde_json::{Value, json};
use tokio::net::TcpListener;

const REFUND: &str = "stripe.refund";

fn refund(delay_ms: u32) -> Value {
    json!({"customer_id": "cust_123", "amount": 5, "delay_ms": delay_ms})
}

fn bridge(mut program: Command, command: &[&str]) -> Server {
    Server::start(
        program
            .args(["bridge", "--port", "0", "--"])
            .args(command)
            .env("CUSTODY_BRIDGE_TOKEN", "secret\n")
            .env("KEPT", "yes"),
    )
}

#[tokio::test]
async fn a_timeout_and_an_oversized_result_each_leave_a_receipt_that_says_so() {
    let mut site = Site::default();
    site.config["upstream"]["timeoutMs"] = 500.into();
    let (gateway, agent) = site.gateway();
    let late = agent.call(REFUND, refund(60_000)).await;
    assert_eq!(site.receipt(late.receipt())["execution"]["outcome"], "unknown");
    drop(gateway);

    let tools = json!([{"name": REFUND, "method": "POST", "path": "/v1/refunds"}, {"name": "customer.lookup", "path": "/ledger"}]);
    site.config["upstream"] = json!({"rest": {"baseUrl": site.shop.url(""), "headerEnv": {"authorization": "SHOP_BEARER"}, "tools": tools}});
    site.config["limits"] = json!({"maxResultBytes": 1024});
    let (_gateway, agent) = site.gateway();
    agent
        .call(REFUND, json!({"customer_id": "cust_123", "amount": 5, "note": "x".repeat(2000)}))
        .await;
    let large = agent.call("customer.lookup", json!({})).await;
    let error = site.receipt(large.receipt())["execution"]["error"].to_string();
    assert!(error.contains("the tool ran") && error.contains("1024 bytes"), "{error}");
}

#[tokio::test]
async fn an_alias_is_the_only_name_for_grant_policy_and_agent() {
    let mut site = Site::default();
    site.config["upstream"]["aliases"] = json!({REFUND: "refund"});
    site.grant(&["refund", REFUND]);
    site.write("policy.cedar", r#"permit (principal, action, resource) when { context.args.amount < 10 || action != Action::"refund" };"#);
    let (_gateway, agent) = site.gateway();
    assert_eq!(agent.tools().await, ["refund"]);
    for name in ["refund", REFUND] {
        assert!(
            agent.call(name, json!({"customer_id": "cust_123", "amount": 50})).await.is_error()
        );
    }
    assert!(!agent.call("refund", refund(0)).await.is_error());
    assert_eq!(site.reached_shop(REFUND).await.len(), 1);
}

#[tokio::test]
async fn input_past_the_default_limits_reaches_no_upstream() {
    let site = Site::default();
    let (_gateway, agent) = site.gateway();
    let deep = (0..64).fold(json!(1), |inner, _| json!([inner]));
    for (value, words) in [(deep, "64 levels"), (json!(1u64 << 60), "arguments.note")] {
        let params = json!({"name": REFUND, "arguments": {"amount": 1, "note": value}});
        let (status, body) = agent.request("tools/call", params).await.unwrap();
        assert!(status == 400 && body.to_string().contains(words), "{body}");
    }
    let large = json!({"name": REFUND, "arguments": {"amount": 1, "note": "x".repeat(5 << 20)}});
    let (status, body) = agent.request("tools/call", large).await.unwrap();
    assert!(status == 413 && body.to_string().contains("4194304 bytes"), "{body}");
    assert!(site.reached_shop(REFUND).await.is_empty());
}

#[tokio::test]
async fn an_installed_bridge_serves_a_stdio_server_to_the_holder_of_its_token() {
    let site = Site::default();
    custody().args(["bridge", "--install"]).arg(site.path("copy")).ok();
    let script = format!(
        r#"echo "token=$CUSTODY_BRIDGE_TOKEN kept=$KEPT" >&2; exec {:?} shop --stdio"#,
        binary("custody")
    );
    let mut bridge = bridge(Command::new(site.path("copy")), &["sh", "-c", &script]);
    eventually("the bridge is ready", async || {
        fetch(&bridge.url("/health")).await.contains("true").then_some(())
    })
    .await;
    assert!(bridge.output().contains("token= kept=yes"));
    assert!(Agent::new(bridge.url("/mcp"), "guess").refusal().await.is_some());
    assert!(!Agent::new(bridge.url("/mcp"), "secret").call(REFUND, refund(0)).await.is_error());
    assert!(bridge.terminate().success());
}

#[tokio::test]
async fn a_bridge_needs_a_token_and_is_not_ready_without_its_server() {
    let run = custody().args(["bridge", "--", "true"]).finish();
    assert!(run.code == 2 && run.stderr.contains("CUSTODY_BRIDGE_TOKEN"), "{run:?}");
    assert_eq!(fetch(&bridge(custody(), &["false"]).url("/health")).await, r#"{"ok":false}"#);
}

#[test]
fn connect_reads_its_token_file_for_every_request() {
    let mut site = Site::default();
    let (gateway, _) = site.gateway();
    site.write("token", "wrong");
    let mut command =
        site.command(&format!("connect --token-file token --url {}", gateway.url("/mcp")));
    let mut connect =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut input, mut output) =
        (connect.stdin.take().unwrap(), BufReader::new(connect.stdout.take().unwrap()).lines());
    let mut call = || {
        writeln!(
            input,
            "{}",
            message("tools/call", json!({"name": REFUND, "arguments": refund(0)}))
        )
        .unwrap();
        output.next().unwrap().unwrap()
    };
    assert!(call().contains("403 Forbidden"));
    site.write("token", format!("\u{feff}{}\r\n", site.bearer));
    let allowed = call();
    assert!(allowed.contains("agent-custody/receipt") && !allowed.contains("isError"), "{allowed}");
    site.grant(&["customer.lookup"]);
    site.write("token", site.read("grant.json"));
    assert!(call().contains("Denied by policy"));
    drop(input);
    assert!(connect.wait().unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a2a_is_served_beside_mcp_and_a_task_stays_with_its_agent_across_grants() {
    let card = async || r#"{"name": "Docs", "url": "/"}"#;
    let task = async || r#"{"jsonrpc":"2.0","id":1,"result":{"kind":"task","id":"t","status":{}}}"#;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut site = Site::default();
    let refused = site.command("gateway --config gateway.json --a2a").finish();
    assert!(
        refused.code == 2 && refused.stderr.contains("exactly one `a2a` upstream"),
        "{refused:?}"
    );
    site.config["upstream"] =
        json!({"a2a": {"url": format!("http://{}", listener.local_addr().unwrap())}});
    site.config["publicUrl"] = "https://agents.example/docs".into();
    site.grant(&["a2a.send"]);
    let router = Router::new().fallback(get(card).post(task));
    tokio::spawn(custody_plumbing::http::serve(listener, router, None, std::future::pending()));

    let (gateway, _) = site.gateway();
    assert!(
        fetch(&gateway.url("/.well-known/agent-card.json"))
            .await
            .contains(r#""url":"https://agents.example/docs/""#)
    );
    let ask = async |bearer: &str, method, params| {
        Agent::new(gateway.url("/"), bearer).request(method, params).await.unwrap()
    };
    let (_, made) = ask(&site.bearer, "message/send", json!({"message": {"parts": []}})).await;
    let id = json!({"id": made["result"]["id"]});
    site.grant(&["a2a.send"]);
    assert_eq!(ask(&site.bearer, "tasks/get", id.clone()).await.1["result"]["id"], id["id"]);
    let mut other = Site::claims(&["a2a.send"]);
    other.agent = "other".into();
    site.grant_claims(other);
    assert_eq!(ask(&site.bearer, "tasks/get", id.clone()).await.1["error"]["code"], -32001);
    assert_eq!(ask("", "tasks/get", id).await.0, 403);
}
