//! Tests of reloading, observing and testing a policy.

use custody_e2e::{Run, Site, fetch};
use custody_evidence::Digest;
use serde_json::{Value, json};

use super::{REFUND, refund};

const SMALL_REFUNDS: &str =
    "permit (principal, action, resource) when { context.args.amount <= 10 };";
const CASES: &str = "- {name: small, tool: stripe.refund, args: {amount: 5}, expect: allow}\n";

#[tokio::test]
async fn an_edit_decides_the_next_call_and_a_bad_edit_changes_nothing() {
    let mut site = Site::default();
    site.write("cases.yaml", CASES);
    site.config["cedar"] = json!({"tests": "cases.yaml"});
    let (gateway, agent) = site.gateway();
    assert!(!agent.call(REFUND, refund(50)).await.is_error());
    for text in [SMALL_REFUNDS, "permit (principal,", "forbid (principal, action, resource);"] {
        site.write("policy.cedar", text);
        let policy = site.receipt(agent.call(REFUND, refund(50)).await.receipt())["policy"].take();
        assert_eq!(
            (&policy["decision"], &policy["policyDigest"]),
            (&json!("deny"), &json!(Digest::of(SMALL_REFUNDS)))
        );
    }
    let journal = site.read("receipts/policy-reloads.jsonl");
    let lines: Vec<Value> =
        journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        lines.iter().map(|line| &line["event"]).collect::<Vec<_>>(),
        ["reloaded", "refused", "refused"]
    );
    assert!(lines[1]["errors"][0].as_str().unwrap().contains("line 1, column"));
    assert!(lines[2]["errors"][0].as_str().unwrap().contains(r#"fails its test "small""#));
    assert_eq!(
        (&lines[0]["to"], &lines[1]["from"]),
        (&json!(Digest::of(SMALL_REFUNDS)), &lines[0]["to"])
    );
    assert!(gateway.output().contains("POLICY NOT RELOADED"));
}

#[tokio::test]
async fn observe_mode_suspends_the_policy_and_nothing_else() {
    let mut site = Site::default();
    site.config["mode"] = "observe".into();
    site.config["precommit"] = json!(["*"]);
    let (_gateway, agent) = site.gateway();
    let receipt = site.receipt(agent.call(REFUND, refund(100_001)).await.receipt());
    assert_eq!(
        [&receipt["policy"]["decision"], &receipt["execution"]["status"]],
        ["deny", "executed"]
    );
    assert!(receipt["policy"]["enforced"] == false && receipt["authorization"].is_null());
    let receipt = site.receipt(agent.call("refund.status", json!({})).await.receipt());
    assert!(receipt["execution"]["status"] == "denied" && receipt["policy"]["enforced"].is_null());
    site.assert_receipts_verify(2);
}

#[tokio::test]
async fn a_candidate_is_only_recorded_where_it_disagrees() {
    let mut site = Site::default();
    site.write("next.cedar", SMALL_REFUNDS);
    site.config["cedar"] = json!({"candidate": "next.cedar"});
    let (gateway, agent) = site.gateway();
    assert!(
        site.receipt(agent.call(REFUND, refund(5)).await.receipt())["policy"]["candidate"]
            .is_null()
    );
    let receipt = site.receipt(agent.call(REFUND, refund(50)).await.receipt());
    assert_eq!(receipt["execution"]["status"], "executed");
    assert_eq!(
        receipt["policy"]["candidate"],
        json!({"decision": "deny", "policyDigest": Digest::of(SMALL_REFUNDS), "reasons": []})
    );
    let series =
        r#"custody_gateway_candidate_disagreements_total{decision="deny",tool="stripe.refund"} 1"#;
    assert!(fetch(&gateway.url("/metrics")).await.contains(series));
    site.assert_receipts_verify(2);
}

#[test]
fn a_starter_policy_comes_from_the_live_tools_and_cases_judge_it() {
    let site = Site::default();
    let listed = site.command("tools list --config gateway.json").ok();
    assert_eq!(
        listed.lines().filter_map(|line| line.split(' ').next()).collect::<Vec<_>>(),
        ["TOOL", "customer.lookup", "refund.status", REFUND]
    );
    site.command("policy init --config gateway.json --out starter.cedar").ok();
    assert!(site.read("starter.cedar").contains("context.args.amount: integer"));
    assert_eq!(
        site.command("policy init --config gateway.json --out starter.cedar").finish().code,
        2
    );

    site.write("cases.yaml", CASES);
    assert!(
        site.command("policy test --config gateway.json --tests cases.yaml")
            .ok()
            .contains("PASS  small")
    );
    let strict = site.command("policy test --policy starter.cedar --tests cases.yaml").finish();
    assert!(
        strict.code == 1 && strict.stdout.contains("FAIL  small  (expects allow and gets deny"),
        "{strict:?}"
    );
}
