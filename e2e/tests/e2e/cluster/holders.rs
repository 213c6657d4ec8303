//! Who may call: ServiceAccounts of other namespaces, principals' own signatures, and children.

use std::fs;

use custody_e2e::cluster::{Namespace, image};
use custody_e2e::{Agent, Run, message, wait_until};
use custody_evidence::encoding::base64url;
use serde_json::{Value, json};

use super::refunds_example::*;

/// A pod that only waits, with a token of `robot` for `audience` in /token/token.
fn idle_pod(audience: &str) -> String {
    let security = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let token = json!({"serviceAccountToken": {"audience": audience, "path": "token"}});
    let container = json!({
        "name": "agent", "image": image(), "args": ["shop"], "securityContext": security,
        "volumeMounts": [{"name": "token", "mountPath": "/token"}],
    });
    let volumes = json!([{"name": "token", "projected": {"sources": [token]}}]);
    let spec =
        json!({"serviceAccountName": "robot", "containers": [container], "volumes": volumes});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent"}, "spec": spec})
        .to_string()
}

#[tokio::test]
async fn a_pod_in_another_namespace_calls_with_its_projected_token_and_nobody_else_does() {
    let namespace = Namespace::new("accounts");
    let team = namespace.sibling("accounts-team");
    let bounds = json!([{"namespaces": [team.name], "scopes": ["stripe.refund"], "maxTtl": "24h"}]);
    deploy(&namespace, json!({"grantsFrom": bounds})).await;
    let policy = json!({"name": "refunds", "namespace": namespace.name});
    team.kubectl("create serviceaccount robot").ok();
    team.apply(&grant(
        "robot",
        json!({"policyRef": policy, "serviceAccountRef": {"name": "robot"}}),
    ));
    team.apply(&grant("greedy", json!({"policyRef": policy, "scopes": ["customer.lookup"]})));
    team.wait_for_reason("agentgrant/greedy", "NotAllowed");
    team.wait_ready("agentgrant/robot");

    let status = team.get("agentgrant/robot")["status"].take();
    let (url, audience) = (status["url"].as_str().unwrap(), status["audience"].as_str().unwrap());
    team.apply(&idle_pod(audience));
    team.wait_ready("pod/agent");
    let call =
        json!({"name": "stripe.refund", "arguments": {"customer_id": "cust_123", "amount": 42}});
    let connect = format!("exec -i agent -- custody connect --url {url} --token-file /token/token");
    let answer = wait_until("the pod's call goes through", || {
        let printed =
            team.kubectl(&connect).input(format!("{}\n", message("tools/call", call.clone()))).ok();
        serde_json::from_str::<Value>(&printed).ok().filter(|answer| answer["result"].is_object())
    });
    let id = answer["result"]["_meta"]["agent-custody/receipt"].as_str().unwrap();
    let receipt = predicate(&verify(&namespace, &[id])[0]);
    assert_eq!(receipt["execution"]["status"], "executed");
    assert_eq!(receipt["caller"]["id"], format!("system:serviceaccount:{}:robot", team.name));

    let token = |home: &Namespace, line: &str| home.kubectl(&format!("create token {line}")).ok();
    namespace.kubectl("create serviceaccount robot").ok();
    for (bearer, words) in [
        (token(&team, &format!("default --audience {audience}")), "no grant names this caller"),
        (token(&namespace, &format!("robot --audience {audience}")), "no grant names this caller"),
        (token(&team, "robot"), "another audience"),
        (base64url(receipt["delegation"]["envelope"].to_string()), "bound to a holder"),
    ] {
        let refusal = Agent::new(namespace.reach(url), bearer.trim()).refusal().await.unwrap();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[tokio::test]
async fn offline_envelopes_renewals_and_children_are_served_while_they_stand() {
    let namespace = Namespace::new("grants");
    namespace.offline("keygen --name ada").ok();
    let read = |name| fs::read_to_string(namespace.path(name)).unwrap();
    deploy(&namespace, json!({"trustedPrincipalKeys": [read("ada.pub")]})).await;

    namespace.offline("grant --key ada.key --principal ada --agent own --scopes stripe.refund --out grant.json").ok();
    let mut envelope: Value = serde_json::from_str(&read("grant.json")).unwrap();
    let secret = envelope.as_object_mut().unwrap().remove("holderSecret").unwrap();
    let url = namespace.secret("support-agent-grant", "url");
    let holder = Agent::new(namespace.reach(&url), base64url(read("grant.json")));
    assert!(holder.refusal().await.unwrap().contains("not served"), "it is no resource yet");
    let mut resource: Value = serde_json::from_str(&grant("own", json!({}))).unwrap();
    resource["spec"] = json!({"policyRef": {"name": "refunds"}, "envelope": envelope.to_string()});
    namespace.apply(&resource.to_string());
    until_served(&holder).await;
    let by_secret = Agent::new(namespace.reach(&url), secret.as_str().unwrap());
    let receipt = predicate(&verify(&namespace, &[refund(&by_secret, 2).await.receipt()])[0]);
    assert_eq!(receipt["principal"]["id"], "ada");

    namespace.apply(&grant("standing", json!({"renew": true, "ttl": "20s"})));
    namespace.apply(&grant("child", json!({"parentRef": {"name": "standing"}, "renew": true})));
    let (parent, child) =
        (ready_agent(&namespace, "standing").await, ready_agent(&namespace, "child").await);
    let first_end: custody_evidence::Time =
        namespace.get("agentgrant/standing")["status"]["expiresAt"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
    wait_until("the first window is over", || {
        (custody_evidence::Time::now() > first_end).then_some(())
    });
    until_served(&parent).await;
    until_served(&child).await;

    namespace.custody("suspend standing --reason test").ok();
    assert!(refund(&child, 3).await.text().contains("suspended"));
    namespace.custody("resume standing").ok();
    verify(&namespace, &[refund(&child, 4).await.receipt()]);
    namespace.custody("revoke standing --reason test").ok();
    assert!(child.refusal().await.unwrap().contains("revoked"));
}
