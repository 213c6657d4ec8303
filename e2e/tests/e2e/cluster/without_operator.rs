//! What must hold while the operator is down. These tests run alone, and so sort last.

use custody_e2e::cluster::{Namespace, OPERATOR_NAMESPACE, kubectl};
use custody_e2e::{Agent, Run};
use serde_json::json;

use super::shop::*;

/// The operator is stopped for as long as this is kept.
struct Outage;

impl Outage {
    fn begin() -> Self {
        kubectl(&format!("-n {OPERATOR_NAMESPACE} scale deployment/custody-operator --replicas=0"))
            .ok();
        kubectl(&format!("-n {OPERATOR_NAMESPACE} wait pods --all --for=delete --timeout=120s"))
            .ok();
        Self
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        kubectl(&format!("-n {OPERATOR_NAMESPACE} scale deployment/custody-operator --replicas=1"))
            .finish();
    }
}

#[tokio::test]
async fn a_revocation_outlives_its_resource_and_its_pod_with_no_operator_to_see_it() {
    let namespace = Namespace::alone("no-operator");
    let agent = open(&namespace, json!({})).await;
    namespace.apply(&grant("other", json!({})));
    let other = ready_agent(&namespace, "other").await;
    let [url, token] = ["url", "token"].map(|key| namespace.secret("support-agent-grant", key));
    let backup = json!({"status": namespace.get("agentgrant/support-agent")["status"]});

    let outage = Outage::begin();
    // Policies of earlier tests may still be on their way out, so only our own line counts.
    let confirmed = format!("{}/refunds: confirmed by 1 of 1", namespace.name);
    assert!(namespace.custody("suspend -A --reason drill").finish().stdout.contains(&confirmed));
    assert!(refund(&other, 1).await.text().contains("suspended"));
    assert!(namespace.custody("resume -A").finish().stdout.contains(&confirmed));
    namespace.custody("revoke support-agent --reason leaked").ok();
    assert!(agent.refusal().await.unwrap().contains("revoked"));

    // As a restore from a backup would bring it back: signed, and not revoked.
    namespace.kubectl("delete agentgrant support-agent").ok();
    namespace.apply_examples(&["refunds/grant.yaml"]);
    namespace.patch("agentgrant support-agent --subresource=status", &backup);
    until_refused(&agent, "revoked").await;
    namespace.patch("configmap refunds-reports", &json!({"data": null}));
    restart_gateway(&namespace, "--grace-period=1");
    until_served(&namespace.agent("other")).await;
    until_refused(&Agent::new(namespace.reach(&url), token), "revoked").await;

    drop(outage);
    namespace.wait_for_reason("agentgrant/support-agent", "Revoked");
    assert_ne!(
        namespace.get("configmaps -l app.kubernetes.io/component=tombstone")["items"],
        json!([])
    );
}
