//! Tests that each caller gets its own child process, for calls, lookups and reconciliation.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use custody_e2e::{Agent, Run, Server, Site, eventually, message};
use custody_evidence::grant::Claims;
use serde_json::{Value, json};

const TOOLS: [&str; 2] = ["whoami", "pay"];
const OPERATION: &str = "agent-custody/operation";

/// Notes each start in a file, and knows of a payment only if this very process took it.
const SERVER: &str = r#"echo $$ >>starts
text() { result='{"content":[{"type":"text","text":"'$1'"}]}'; }
while read -r line; do
  id=${line#*'"id":'}; id=${id%%,*}
  case $line in
    *tools/list*) result='{"tools":[{"name":"whoami"},{"name":"pay"},{"name":"status"}]}' ;;
    *'"whoami"'*) text $$ ;;
    *'"pay"'*) key=${line#*'"idempotencyKey":"'}; key=${key%%'"'*}; text taken ;;
    *'"status"'*) text '{\"status\":\"paid\",\"idempotencyKey\":\"'$key'\"}' ;;
    *'"id"'*) result='{"protocolVersion":"2025-06-18"}' ;;
    *) continue ;;
  esac
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done"#;

fn site() -> Site {
    let mut site = Site::default();
    site.config["upstream"] = json!({"command": "sh", "args": ["-c", SERVER]});
    site.grant(&TOOLS);
    site
}

/// The holder of a new grant from `principal`.
fn agent_of(principal: &str, site: &mut Site, gateway: &Server) -> Agent {
    site.grant_claims(Claims { principal: principal.into(), ..Site::claims(&TOOLS) });
    Agent::new(gateway.url("/mcp"), &site.bearer)
}

async fn process_of(agent: &Agent) -> u32 {
    let answer = agent.call("whoami", json!({})).await;
    answer.text().parse().unwrap_or_else(|_| panic!("{answer:?}"))
}

#[tokio::test]
async fn a_caller_keeps_its_child_under_a_renewed_grant_and_its_lookups_go_there_too() {
    let mut site = site();
    site.config["facts"] =
        json!([{"name": "process", "tool": "whoami", "args": {}, "forTools": ["pay"]}]);
    let (gateway, _) = site.gateway();
    let (ada, bob) = (agent_of("ada", &mut site, &gateway), agent_of("bob", &mut site, &gateway));
    let first = process_of(&ada).await;
    assert_eq!(site.read("starts").lines().count(), 1, "one caller has one child");
    let second = process_of(&bob).await;
    assert_ne!(first, second);
    assert_eq!(process_of(&agent_of("ada", &mut site, &gateway)).await, first);
    for (agent, process) in [(ada, first), (bob, second)] {
        let paid = agent.call("pay", json!({})).await;
        assert_eq!(site.receipt(paid.receipt())["facts"]["process"]["value"], process);
    }
}

#[tokio::test]
async fn an_operation_is_reconciled_in_the_session_that_sent_it() {
    let mut site = site();
    let reconcile = json!({"tool": "status", "args": {"key": "$operation.idempotencyKey"},
        "statusPath": "status", "confirmed": ["paid"], "failed": ["canceled"]});
    site.config["operations"] = json!({
        "budgets": [{"id": "all", "currency": "USD", "limit": 100}],
        "tools": [{"tool": "pay", "budget": "all", "reconcile": reconcile}],
        "reconcileAfterSeconds": 1,
    });
    let (gateway, first) = site.gateway();
    process_of(&first).await;
    let payer = agent_of("bob", &mut site, &gateway);
    let id = "0a7e3b52-6c1d-4f0e-9a55-3d2b8c7e4f10";
    let pay = json!({"name": "pay", "arguments": {"amount": 1, "currency": "USD"}, "_meta": {OPERATION: id}});
    eventually("the operation is confirmed", async || {
        let answer = payer.call_with(pay.clone()).await;
        (answer.0["_meta"][OPERATION]["status"] == "confirmed").then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_caller_past_the_bound_is_refused_with_a_receipt_unless_sessions_are_shared() {
    let mut site = site();
    site.config["upstream"]["maxSessions"] = 1.into();
    let (gateway, first) = site.gateway();
    process_of(&first).await;
    let refused = agent_of("bob", &mut site, &gateway).call("whoami", json!({})).await;
    assert!(refused.is_error() && refused.text().contains("maxSessions"), "{refused:?}");
    assert_eq!(site.receipt(refused.receipt())["execution"]["outcome"], Value::Null);
    drop(gateway);

    site.config["upstream"]["sessions"] = "shared".into();
    let (gateway, first) = site.gateway();
    let second = agent_of("eve", &mut site, &gateway);
    assert_eq!(process_of(&first).await, process_of(&second).await);
}

#[test]
fn a_gateway_over_stdio_starts_one_child() {
    let site = site();
    let mut command = site.command("gateway --config gateway.json");
    let mut gateway =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = gateway.stdin.take().unwrap();
    writeln!(input, "{}", message("tools/call", json!({"name": "whoami"}))).unwrap();
    let answer = BufReader::new(gateway.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    drop(input);
    assert!(gateway.wait().unwrap().success());
    let answer: Value = serde_json::from_str(&answer).unwrap();
    assert_eq!(answer["result"]["content"][0]["text"], site.read("starts").trim());
}

#[test]
fn settings_for_sessions_that_could_have_no_effect_are_refused() {
    let mut site = site();
    for (upstream, words) in [
        (json!({"command": "sh", "sessions": "each"}), "perCaller"),
        (json!({"command": "sh", "maxSessions": 0}), "nonzero"),
        (json!({"command": "sh", "sessionIdleMs": 30}), "at least a second"),
        (json!({"a2a": {"url": site.shop.url("")}, "protocol": "legacy"}), "only an MCP server"),
    ] {
        site.config["upstream"] = upstream;
        let run = site.command("gateway --config gateway.json").finish();
        assert!(run.code == 2 && run.stderr.contains(words), "{run:?}");
    }
}
