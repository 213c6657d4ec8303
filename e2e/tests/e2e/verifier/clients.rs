//! The verifier's tools through official MCP clients, and its form in a browser.

use std::fs;

use custody_e2e::{Run, node};
use serde_json::{Value, json};

use super::TestHome;

#[test]
fn official_clients_of_both_eras_call_every_tool() {
    let home = TestHome::new();
    let (verifier, receipt) = (home.verifier(), fs::read_to_string(home.session("codex")).unwrap());
    let rows = serde_json::from_str::<Value>(&receipt).unwrap()["journal"]["events"].take();
    let calls = [
        ("verify_receipt", json!({"receipt": receipt}), "/verdict", json!("valid")),
        ("explain_receipt", json!({"receipt": receipt}), "/verdict", json!("valid")),
        ("verify_chain", json!({"entries": rows}), "/intact", json!(true)),
        ("verify_trace_record", json!({"record": {}}), "/failing_check", json!("schema")),
        (
            "verify_delegation_chain",
            json!({"records": "{"}),
            "/codes/0",
            json!("records_unparseable"),
        ),
        ("verify_agent_manifest", json!({"manifest": "text"}), "/verdict", json!("unverifiable")),
        ("explain_trace_mapping", json!({}), "/mapping/14/claim", json!("signature")),
        ("list_presets", json!({}), "/presets/3/name", json!("hipaa")),
        ("get_preset", json!({"name": "regulated"}), "/config/strict", json!(true)),
        ("list_adapters", json!({}), "/adapters/0/name", json!("front-a2a")),
        ("server_info", json!({}), "/verdict_key/use", json!("sig")),
    ];
    let requests: Vec<_> = calls
        .iter()
        .map(|(name, arguments, ..)| json!({"name": name, "arguments": arguments}))
        .collect();
    for (mode, version) in [("auto", "2026-07-28"), ("1.x", "2025-11-25")] {
        let job = json!({"mode": mode, "url": verifier.url("/mcp"), "bearer": "unused", "calls": requests});
        let seen: Value =
            serde_json::from_str(&node("mcp/client.ts").input(job.to_string()).ok()).unwrap();
        assert_eq!(seen["version"], version);
        assert_eq!(seen["tools"], calls.iter().map(|call| call.0).collect::<Value>());
        for (index, (name, _, pointer, expected)) in calls.iter().enumerate() {
            assert_eq!(
                seen["results"][index]["structuredContent"].pointer(pointer),
                Some(expected),
                "{name}"
            );
        }
    }
}

#[test]
fn the_form_works_in_a_browser() {
    let home = TestHome::new();
    let (verifier, receipt) = (home.verifier(), home.session("claude-code"));
    let files = [receipt.clone(), home.path(TestHome::SIGNER), home.path("verdict.json")];
    node("browser/verifier.ts").arg(verifier.url("")).args(files).ok();
    home.custody("verdict verdict.json --keys verifier.pub --receipt").arg(receipt).ok();
}
