//! What must hold while the operator is down. These tests run alone, and so sort last.

use custody_e2e::cluster::{Namespace, kubectl, scale_operator};
use custody_e2e::{Agent, Run, wait_until};
use serde_json::json;

use super::refunds_example::*;

/// The operator is stopped for as long as this is kept.
struct OperatorOutage;

impl OperatorOutage {
    fn begin() -> Self {
        scale_operator(0);
        Self
    }
}

impl Drop for OperatorOutage {
    fn drop(&mut self) {
        scale_operator(1);
    }
}

#[tokio::test]
async fn a_revocation_outlives_its_resource_and_its_pod_with_no_operator_to_see_it() {
    let namespace = Namespace::alone("no-operator");
    let agent = deploy(&namespace, json!({})).await;
    namespace.apply(&grant("other", json!({})));
    let other = ready_agent(&namespace, "other").await;
    let [url, token] = ["url", "token"].map(|key| namespace.secret("support-agent-grant", key));
    let backup = json!({"status": namespace.get("agentgrant/support-agent")["status"]});

    let outage = OperatorOutage::begin();
    // Policies of earlier tests may still be on their way out, so only our own line counts.
    let confirmed = format!("{}/refunds: confirmed by 1 of 1", namespace.name);
    assert!(namespace.custody("suspend -A --reason drill").finish().stdout.contains(&confirmed));
    assert!(refund(&other, 1).await.text().contains("suspended"));
    assert!(namespace.custody("resume -A").finish().stdout.contains(&confirmed));
    namespace.custody("revoke support-agent --reason leaked").ok();
    assert!(agent.refusal().await.unwrap().contains("revoked"));

    // As a restore from a backup would bring it back: signed, and not revoked.
    let waiver = json!({"status": {"revocationRecorded": true}});
    namespace.patch("agentgrant support-agent --subresource=status", &waiver);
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

#[tokio::test]
async fn a_revocation_that_nobody_has_seen_cannot_be_deleted() {
    let namespace = Namespace::alone("unseen");
    let [team, doomed] = ["unseen-team", "unseen-doomed"].map(|name| namespace.sibling(name));
    let bounds = json!([{"namespaces": [team.name], "scopes": ["*"]}]);
    deploy(&namespace, json!({"grantsFrom": bounds})).await;
    let foreign =
        grant("foreign", json!({"policyRef": {"name": "refunds", "namespace": namespace.name}}));
    team.apply(&foreign);
    team.wait_ready("agentgrant/foreign");
    namespace.apply(&grant("unrevoked", json!({})));
    doomed.apply(&grant("local", json!({})));

    let outage = OperatorOutage::begin();
    namespace.kubectl("delete custodypolicy/refunds --cascade=foreground").ok();
    let revoked = json!({"status": {"revoked": true}});
    for (place, name) in [(&namespace, "support-agent"), (&team, "foreign"), (&doomed, "local")] {
        place.patch(&format!("agentgrant {name} --subresource=status"), &revoked);
        let run = place.kubectl(&format!("delete agentgrant {name}")).finish();
        assert!(run.code != 0 && run.stderr.contains("yet to record"), "{run:?}");
    }
    namespace.kubectl("delete agentgrant unrevoked").ok();
    // A namespace waits for the operator only if the tombstone is due in another.
    kubectl(&format!("delete namespace {} --wait=false", team.name)).ok();
    kubectl(&format!("delete namespace {} --timeout=120s", doomed.name)).ok();
    wait_until("the team's namespace says what holds it", || {
        let status = kubectl(&format!("get namespace {} -o jsonpath={{.status}}", team.name)).ok();
        status.contains("yet to record").then_some(())
    });

    drop(outage);
    namespace.wait_for_reason("agentgrant/support-agent", "Revoked");
    namespace.kubectl("delete agentgrant support-agent").ok();
    kubectl(&format!("wait namespace/{} --for=delete --timeout=120s", team.name)).ok();
    kubectl(&format!("create namespace {}", team.name)).ok();
    team.apply(&foreign);
    namespace.apply_examples(&["refunds/grant.yaml"]);
    apply_policy(&namespace, json!({"grantsFrom": bounds}));
    team.wait_for_reason("agentgrant/foreign", "Revoked");
    namespace.wait_for_reason("agentgrant/support-agent", "Revoked");
}

#[test]
fn a_starting_operator_drops_only_the_records_of_grants_that_went_a_year_ago() {
    let namespace = Namespace::alone("old-records");
    namespace.apply_examples(&SUPPORTING_FILES);
    apply_policy(&namespace, json!({}));
    let (name, start) = wait_until("the grant is recorded", || {
        let ledgers = namespace.get("configmaps -l app.kubernetes.io/component=ledger");
        let ledger = ledgers["items"].get(0)?;
        let start = ledger["data"].as_object()?.values().next()?.as_str()?.to_owned();
        Some((format!("configmap/{}", ledger["metadata"]["name"].as_str()?), start))
    });
    let [back, gone, leaving] =
        ["support-agent", "gone", "leaving"].map(|grant| format!("{}_{grant}", namespace.name));

    let outage = OperatorOutage::begin();
    let long_missing = format!("{start} 2020-01-01T00:00:00.000Z");
    namespace.patch(
        &name,
        &json!({"data": {&back: long_missing, &gone: long_missing, &leaving: start}}),
    );
    drop(outage);
    let data = wait_until("the old record is dropped", || {
        Some(namespace.get(&name)["data"].take()).filter(|data| data[&gone].is_null())
    });
    assert_eq!(data[&back], start);
    assert!(data[&leaving].as_str().unwrap().starts_with(&format!("{start} 20")), "{data}");
}
