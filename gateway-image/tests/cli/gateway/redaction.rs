//! The setting `redact`.

use custody_e2e::{Run, Site};
use custody_evidence::encoding::base64;
use serde_json::json;

use super::legacy::Legacy;
use super::mock::Mock;

const CARD: &str = "4242 4242 4242 4242";
const BADGE: &str = "EMP-123456";

async fn site() -> Site {
    let mut site = Site::default();
    Mock::join(&mut site).await;
    site.config["redact"] =
        json!({"secrets": true, "cards": true, "patterns": {"badge": "EMP-[0-9]{6}"}});
    site
}

#[tokio::test(flavor = "multi_thread")]
async fn the_agent_and_the_receipt_get_the_same_redacted_result_and_the_receipt_counts() {
    let site = site().await;
    let (_gateway, agent) = site.gateway();
    let key = format!("AKIA{}", "Q".repeat(16));
    let result = |card: &str, key: &str, badge: &str| {
        let file = json!({"uri": "a:b", "blob": base64(format!("badge {badge}"))});
        json!({
            "content": [{"type": "text", "text": format!("{card} and {key}")}, {"type": "resource", "resource": file}],
            "structuredContent": {"rows": [{"card": card}], badge: 1},
        })
    };
    let answer = agent.call("echo", json!({"result": result(CARD, &key, BADGE).to_string()})).await;
    let (expected, execution) = (
        result("[REDACTED]", "[REDACTED]", "[REDACTED]"),
        &site.receipt(answer.receipt())["execution"],
    );
    for part in ["content", "structuredContent"] {
        assert_eq!(
            (&answer.0[part], &execution["result"][part]),
            (&expected[part], &expected[part])
        );
    }
    assert_eq!(execution["redacted"], json!({"badge": 2, "cards": 2, "secrets": 1}));
    site.assert_receipts_verify(1);
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_and_errors_are_redacted() {
    let site = site().await;
    let (gateway, _) = site.gateway();
    let url = gateway.url("/mcp");
    let client = Legacy::open(&url, &site.bearer).await;
    for (argument, words) in [("progress", "notifications/progress"), ("error", "Upstream error")] {
        let params =
            json!({"name": "echo", "arguments": {argument: BADGE}, "_meta": {"progressToken": 1}});
        let sent = client.request(&url, "tools/call", params).await.to_string();
        assert!(
            sent.contains(words) && sent.contains("[REDACTED]") && !sent.contains(BADGE),
            "{sent}"
        );
    }
}

#[test]
fn a_wrong_setting_of_redact_history_or_the_time_zone_is_refused_by_name() {
    let mut site = Site::default();
    site.key("alice");
    let when = json!({"trustedKeys": ["alice.pub"], "tools": [{"tool": "*", "when": r#"context.history.labels.contains("x")"#}]});
    for (key, value, field) in [
        ("redact", json!({"patterns": {"a": "(?=x)"}}), "redact.patterns.a"),
        ("redact", json!({"patterns": {"a": "x*"}}), "redact.patterns.a"),
        ("redact", json!({"secret": true}), "secret"),
        ("timeZone", json!("Berlin"), "timeZone"),
        ("history", json!({"labels": {"a": {"tools": []}}}), "history.labels.a"),
        (
            "history",
            json!({"values": {"a": {"tools": ["*"], "path": "$.x[0]"}}}),
            "history.values.a.path",
        ),
        (
            "history",
            json!({"counters": {"a": {"tools": ["*"], "window": "soon"}}}),
            "history.counters.a.window",
        ),
        ("history", json!({"labels": {"a": {"tools": ["customer.lokup"]}}}), "history.labels"),
        ("approvals", when, "approvals.tools[0].when"),
    ] {
        site.config[key] = value;
        let finished = site.command("gateway --config gateway.json").finish();
        assert!(finished.code == 2 && finished.stderr.contains(field), "{field}: {finished:?}");
        site.unset(key);
    }
}
