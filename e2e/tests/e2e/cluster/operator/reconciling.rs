//! The operator beside other controllers that edit its objects, and with invalid resources.

use custody_e2e::cluster::{Namespace, OPERATOR_NAMESPACE, kubectl};
use custody_e2e::{Run, wait_until};
use serde_json::{Value, json};

use super::super::refunds_example::*;
use super::{SMALL_POLICY, exists, resource, wait_for_condition, wait_for_field};

const GATEWAY: &str = "statefulset/refunds-gateway";

#[tokio::test]
async fn only_our_fields_are_ours_and_each_edit_reaches_the_pods() {
    let namespace = Namespace::new("fields");
    let network =
        json!({"ingress": {"host": "refunds.example"}, "allowFromNamespaces": ["agents"]});
    deploy(&namespace, json!({"network": network, "pod": {"labels": {"team": "payments"}}})).await;
    assert!(
        exists(&namespace, "ingress/refunds-gateway")
            && exists(&namespace, "networkpolicy/refunds-gateway")
    );
    assert!(exists(&namespace, "pods -l team=payments"));

    namespace.kubectl("annotate service/refunds-gateway mesh.example/injected=yes").ok();
    namespace.patch(
        "service/refunds-gateway",
        &json!({"spec": {"selector": {"custody.dev/workload": "other"}}}),
    );
    wait_for_field(
        &namespace,
        "service/refunds-gateway",
        "/spec/selector/custody.dev~1workload",
        |it| it == "refunds-gateway",
    );
    namespace.kubectl("delete rolebinding/refunds-gateway").ok();
    wait_until("the RoleBinding is back", || {
        exists(&namespace, "rolebinding/refunds-gateway").then_some(())
    });

    namespace.kubectl(&format!("rollout restart {GATEWAY}")).ok();
    apply_policy(&namespace, json!({}));
    namespace.wait_ready(POLICY);
    assert!(
        !exists(&namespace, "pods -l team=payments"),
        "Ready came before the edit had reached the pod"
    );
    assert!(
        !exists(&namespace, "ingress/refunds-gateway")
            && !exists(&namespace, "networkpolicy/refunds-gateway")
    );
    let annotations = &namespace.get(GATEWAY)["spec"]["template"]["metadata"]["annotations"];
    assert!(annotations["kubectl.kubernetes.io/restartedAt"].is_string());
    assert_eq!(
        namespace.get("service/refunds-gateway")["metadata"]["annotations"]["mesh.example/injected"],
        "yes"
    );

    assert_findings_become_conditions(&namespace);
}

fn assert_findings_become_conditions(namespace: &Namespace) {
    let pin = |digest: &Value| json!({"spec": {"pins": {"stripe.refund": digest}}});
    namespace.patch(POLICY, &pin(&"0".repeat(64).into()));
    assert!(
        wait_for_condition(namespace, POLICY, "ToolChanged")
            .starts_with("stripe.refund is withheld")
    );
    namespace.patch(POLICY, &pin(&namespace.get(POLICY)["status"]["changedTools"][0]["found"]));
    wait_for_field(namespace, POLICY, "/status/changedTools", Value::is_null);
    let upstream = |name| json!({"name": name, "mcp": {"url": "http://shop:8080/mcp", "tokenFrom": {"secretKeyRef": {"name": "shop", "key": "token"}}}});
    namespace.patch(
        POLICY,
        &json!({"spec": {"pins": null, "upstreams": [upstream("one"), upstream("two")]}}),
    );
    let conflict = wait_for_condition(namespace, POLICY, "ToolConflict");
    assert!(conflict.contains("one") && conflict.contains("two"), "{conflict}");

    let typo = "permit (principal, action == Action::\"stripe.refnud\", resource);";
    namespace.patch("configmap/refund-rules", &json!({"data": {"policy.cedar": typo}}));
    assert!(wait_for_condition(namespace, POLICY, "RuleWarning").contains("stripe.refnud"));
    namespace.kubectl("delete service/shop").ok();
    namespace.patch(POLICY, &json!({"spec": {"facts": null, "upstreams": [{"name": "gone", "mcp": {"url": "http://shop:8080/mcp"}}]}}));
    assert!(wait_for_condition(namespace, POLICY, "UpstreamDown").starts_with("upstream gone: "));
    assert!(namespace.kubectl("events --types=Warning").ok().contains("RuleWarning"));
}

#[test]
fn a_wrong_resource_says_why_and_holds_up_no_other() {
    let namespace = Namespace::new("wrong");
    let policy = |name, more: &str| {
        resource("CustodyPolicy", name, &format!("{SMALL_POLICY}, replicas: 0, {more}"))
    };
    let stolen = "captureKeyFrom: {secretKeyRef: {name: main-log-tokens, key: admin}}";
    let no_database = "storage: {postgres: {urlFrom: {secretKeyRef: {name: db, key: uri}}}}";
    namespace.kubectl("create service clusterip taken-gateway --tcp=80").ok();
    namespace.kubectl("create secret generic db --from-literal=uri=nonsense").ok();
    let manifests = [
        policy("malformed", "pod: {tolerations: [{key: [1]}]}"),
        policy("taken", ""),
        policy("thief", stolen),
        policy("keyless", "keyFrom: {secretKeyRef: {name: db, key: uri}}"),
        policy("routed", "network: {httpRoute: {parentRefs: [{name: edge}]}}"),
        resource("CustodyLog", "main", no_database),
    ];
    namespace.apply(&manifests.join("---\n"));
    for (object, reason, words) in [
        ("custodypolicy/malformed", "InvalidSpec", "spec.pod.tolerations[0].key: "),
        (
            "custodypolicy/taken",
            "NameTaken",
            "taken-gateway exists and was not made for this resource",
        ),
        ("custodypolicy/thief", "NotAllowed", "spec.captureKeyFrom: "),
        ("custodypolicy/keyless", "InvalidSpec", "spec.keyFrom: not an Ed25519 private key"),
        ("custodypolicy/routed", "ApiError", "the cluster has no Gateway API"),
        ("custodylog/main", "PodFailing", "container log ended with status 2"),
    ] {
        let message = namespace.wait_for_reason(object, reason);
        assert!(message.contains(words), "{object}: {message}");
    }
    assert_eq!(namespace.get("service/taken-gateway")["metadata"]["ownerReferences"], Value::Null);

    namespace.kubectl("delete service/taken-gateway").ok();
    namespace.apply(&policy("malformed", ""));
    for object in ["custodypolicy/taken", "custodypolicy/malformed"] {
        wait_until("the mended policy goes on", || {
            namespace.readiness(object)["message"]
                .as_str()?
                .contains("scaled to zero")
                .then_some(())
        });
    }
}

#[test]
fn an_autoscalers_number_of_replicas_survives_an_edit() {
    let namespace = Namespace::new("scaled");
    namespace.kubectl("create secret generic db --from-literal=uri=none").ok();
    let storage = "storage: {postgres: {urlFrom: {secretKeyRef: {name: db, key: uri}}}}";
    namespace.apply(&resource("CustodyLog", "main", storage));
    wait_until("there is a Deployment", || exists(&namespace, "deployment/main-log").then_some(()));
    // An autoscaler writes through the same subresource.
    namespace.kubectl("scale deployment/main-log --replicas=0").ok();
    namespace.patch("custodylog/main", &json!({"spec": {"pod": {"labels": {"team": "audit"}}}}));
    wait_for_field(
        &namespace,
        "deployment/main-log",
        "/spec/template/metadata/labels/team",
        |team| team == "audit",
    );
    assert_eq!(namespace.get("deployment/main-log")["spec"]["replicas"], 0);
    assert!(exists(&namespace, "poddisruptionbudget/main-log"));
}

#[tokio::test]
async fn a_shared_log_serves_a_namespace_only_while_it_lists_it() {
    let namespace = Namespace::new("tenant");
    let (evidence, team) = (namespace.sibling("evidence"), namespace.sibling("team"));
    evidence.apply_examples(&["refunds/log.yaml"]);
    namespace.apply_examples(&SUPPORTING_FILES[1..]);
    let grants_from = json!([{"namespaces": [team.name], "scopes": ["*"]}]);
    apply_policy(
        &namespace,
        json!({"log": {"ref": {"name": "main", "namespace": evidence.name}}, "grantsFrom": grants_from}),
    );
    assert!(namespace.wait_for_reason(POLICY, "NotAllowed").contains("allowedNamespaces"));

    evidence.patch("custodylog/main", &json!({"spec": {"allowedNamespaces": [namespace.name]}}));
    let agent = ready_agent(&namespace, "support-agent").await;
    let role = format!("role/custody:{}:refunds-gateway", namespace.name);
    assert!(!exists(&team, &role));
    team.apply(&grant(
        "visitor",
        json!({"policyRef": {"name": "refunds", "namespace": namespace.name}}),
    ));
    team.wait_ready("agentgrant/visitor");
    assert!(exists(&team, &role));
    let metrics = operator_metrics(&format!(
        "custody_grant_next_expiry_timestamp_seconds{{namespace=\"{}\"",
        namespace.name
    ));
    assert!(
        !metrics.contains("visitor") && !metrics.contains("support-agent"),
        "a grant has a series"
    );

    assert_a_deleted_token_is_replaced(&team, "visitor").await;

    evidence.patch("custodylog/main", &json!({"spec": {"allowedNamespaces": null}}));
    wait_for_field(&evidence, "custodylog/main", "/status/tenants", |tenants| tenants == 0);
    let answer = refund(&agent, 1).await;
    assert!(answer.text().contains("the log did not commit"), "{answer:?}");
    namespace.kubectl(&format!("delete {POLICY}")).ok();
    wait_until("the Role in the other namespace is gone", || (!exists(&team, &role)).then_some(()));
}

async fn assert_a_deleted_token_is_replaced(namespace: &Namespace, grant: &str) {
    let (object, old) = (format!("agentgrant/{grant}"), namespace.agent(grant));
    let before = namespace.get(&object);
    assert_eq!(before["metadata"]["labels"], Value::Null);
    namespace.kubectl(&format!("delete secret/{grant}-grant")).ok();
    wait_for_field(namespace, &object, "/status/digest", |digest| {
        *digest != before["status"]["digest"]
    });
    assert!(namespace.get(&object)["metadata"]["labels"]["custody.dev/token"].is_string());
    until_served(&namespace.agent(grant)).await;
    assert!(try_refund(&old, 1).await.is_err());
}

/// The operator's metrics, once they have `series`.
fn operator_metrics(series: &str) -> String {
    wait_until(&format!("the operator has {series}"), || {
        let pods = kubectl(&format!(
            "get pods -n {OPERATOR_NAMESPACE} -o jsonpath={{.items[*].metadata.name}}"
        ))
        .ok();
        let scrape = |pod| {
            kubectl(&format!(
                "get --raw /api/v1/namespaces/{OPERATOR_NAMESPACE}/pods/{pod}:9090/proxy/metrics"
            ))
            .finish()
            .stdout
        };
        pods.split(' ').map(scrape).find(|metrics| metrics.contains(series))
    })
}
