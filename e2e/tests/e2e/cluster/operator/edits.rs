//! Edits of which a part is refused: what must still get through, and what must not.

use custody_e2e::cluster::Namespace;
use custody_e2e::{Agent, Run, eventually};
use serde_json::{Value, json};

use super::super::refunds_example::*;
use super::{wait_for_condition, wait_for_field};

const LOG: &str = "custodylog/main";
const WITNESS: &str = "witness/audit";
const PERMIT: &str = "permit (principal, action, resource);";

fn set_rules(namespace: &Namespace, text: &str) {
    namespace.patch("configmap/refund-rules", &json!({"data": {"policy.cedar": text}}));
}

/// Forbids everything, waits until that holds, and lifts it again.
async fn assert_rules_get_through(namespace: &Namespace, agent: &Agent) {
    set_rules(namespace, &format!("{PERMIT} forbid (principal, action, resource);"));
    eventually("the forbid holds", async || {
        try_refund(agent, 1).await.ok().filter(|answer| answer.text().contains("Denied by policy"))
    })
    .await;
    set_rules(namespace, PERMIT);
    until_served(agent).await;
}

#[tokio::test]
async fn rules_keys_and_stops_do_not_wait_for_volumes_or_pods() {
    let namespace = Namespace::new("volumes");
    namespace.apply_examples(&["refunds/witness.yaml"]);
    namespace.kubectl("create secret generic proxy --from-literal=url=none").ok();
    let from = json!({"secretKeyRef": {"name": "proxy", "key": "url"}});
    let agent =
        deploy(&namespace, json!({"pod": {"env": [{"name": "UNUSED", "valueFrom": from}]}})).await;
    namespace.wait_ready(WITNESS);

    // No cluster lets a volume shrink.
    let volume = json!({"volume": {"size": "1Gi"}});
    namespace.patch(POLICY, &json!({"spec": {"store": volume}}));
    namespace.patch(LOG, &json!({"spec": {"storage": volume}}));
    namespace.patch(WITNESS, &json!({"spec": volume}));
    for object in [POLICY, LOG, WITNESS] {
        assert!(namespace.wait_for_reason(object, "ApiError").contains("PersistentVolumeClaim"));
    }
    assert_rules_get_through(&namespace, &agent).await;
    namespace.apply(&grant("late", json!({})));
    namespace.wait_ready("agentgrant/late");
    namespace.custody("revoke late --reason test").ok();
    wait_for_field(&namespace, "agentgrant/late", "/status/revocationRecorded", |it| it == true);
    // The log's next key takes over only once the policy and the witness have pinned it.
    for (object, key) in [(POLICY, "gateway"), (LOG, "log")] {
        let annotations = json!({format!("custody.dev/rotate-{key}-key"): "1"});
        namespace.patch(object, &json!({"metadata": {"annotations": annotations}}));
        wait_for_field(&namespace, object, "/status/keys", |keys| {
            keys.as_array().unwrap().iter().any(|key| key["state"] == "Retired")
        });
    }

    let postgres = json!({"volume": null, "postgres": {"urlFrom": from}});
    namespace.patch(POLICY, &json!({"spec": {"store": postgres}}));
    namespace.wait_for_reason(POLICY, "MigrationNeeded");
    assert_rules_get_through(&namespace, &agent).await;

    namespace.patch(POLICY, &json!({"spec": {"store": null}}));
    namespace.wait_ready(POLICY);
    namespace.kubectl("delete secret/proxy").ok();
    namespace.wait_for_reason(POLICY, "MissingReference");
    assert_rules_get_through(&namespace, &agent).await;
}

#[tokio::test]
async fn a_wrong_guard_leaves_the_last_good_policy_in_force_even_in_a_new_pod() {
    let namespace = Namespace::new("guards");
    deploy(&namespace, json!({})).await;
    let pod = &namespace.get(GATEWAY_PODS)["items"][0]["spec"]["containers"][0];
    assert_eq!(pod["resources"]["limits"]["memory"], "512Mi");
    let is_precommitted = async || {
        let agent = namespace.agent("support-agent");
        until_served(&agent).await;
        let files = verify(&namespace, &[refund(&agent, 2).await.receipt()]);
        predicate(&files[0])["authorization"].is_object()
    };

    namespace.patch(POLICY, &json!({"spec": {"precommit": ["stripe.refnud"]}}));
    let message = namespace.wait_for_reason(POLICY, "InvalidSpec");
    assert!(message.contains(r#"nearest is "stripe.refund""#), "{message}");
    assert!(wait_for_condition(&namespace, POLICY, "UnknownTool").contains("stripe.refnud"));
    assert!(is_precommitted().await);
    restart_gateway(&namespace, "");
    assert!(is_precommitted().await);
    namespace.custody("suspend support-agent --reason test").ok();
    assert!(refund(&namespace.agent("support-agent"), 1).await.text().contains("suspended"));
    namespace.custody("resume support-agent").ok();

    namespace.patch(POLICY, &json!({"spec": {"precommit": ["stripe.*"]}}));
    namespace.wait_ready(POLICY);
    assert!(is_precommitted().await);
    let fallback = "/data/fallback-policy.json";
    wait_for_field(&namespace, "secret/refunds-published", fallback, Value::is_null);
}
