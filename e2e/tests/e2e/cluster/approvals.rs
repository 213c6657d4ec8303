//! examples/approvals: refunds over 500 need a human, and the agent is the stock Python client.

use std::fs;

use custody_e2e::Run;
use custody_e2e::cluster::{Namespace, example};
use serde_json::{Value, json};

use super::refunds_example::*;

#[tokio::test]
async fn a_large_refund_waits_for_a_human_and_spends_the_approval_once() {
    let namespace = Namespace::new("approvals");
    deploy(&namespace, json!({})).await;
    namespace.offline("keygen --name alice").ok();
    let key = json!(fs::read_to_string(namespace.path("alice.pub")).unwrap()).to_string();
    let patch = example("approvals/patch.yaml").replace("$APPROVER_KEY", &key);
    namespace.kubectl(&format!("patch {POLICY} --type=merge -p")).arg(patch).ok();
    namespace.wait_ready(POLICY);

    let printed = python_agent(&namespace, "support-agent", &["50000", "60000"]);
    assert!(
        printed.contains("50000: done:") && printed.contains("approval is pending"),
        "{printed}"
    );
    assert!(!refunds_seen(&namespace).contains(&60_000));

    let approvals = |line: &str| {
        namespace.custody(&format!("approvals {line} --key alice.key --gateway refunds")).ok()
    };
    let requests: Value = serde_json::from_str(&approvals("list --json")).unwrap();
    let request = requests[0]["id"].as_str().unwrap();
    assert!(approvals(&format!("show {request}")).contains("60000"));
    approvals(&format!("approve {request} --yes"));

    let printed = python_agent(&namespace, "support-agent", &["60000", "60000"]);
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[1].contains("done:") && lines[3].contains("approval is pending"), "{printed}");
    assert_eq!(refunds_seen(&namespace).iter().filter(|amount| **amount == 60_000).count(), 1);
    let approved = verify(&namespace, &[lines[2].strip_prefix("receipt: ").unwrap()]);
    assert_eq!(predicate(&approved[0])["approval"]["status"], "approved");
}
