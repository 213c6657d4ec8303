//! Tests that need the API server's audit log, or the cluster's own DNS.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use custody_e2e::cluster::Namespace;
use custody_e2e::{Run, eventually, installed, message, repository, wait_until};
use custody_plumbing::http;
use serde_json::{Value, json};

use super::super::refunds_example::*;
use super::wait_for_field;

/// The requests by which any ServiceAccount has written to `namespace`, whether or not they changed anything.
fn writes(namespace: &Namespace) -> Vec<String> {
    let log = Command::new(repository("e2e/local-cluster")).args(["logs", "audit"]).ok();
    let place = format!("/namespaces/{}/", namespace.name);
    let entries = log
        .lines()
        .filter(|line| line.contains(&place))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries
        .map(|entry| {
            format!("{} {} by {}", entry["verb"], entry["requestURI"], entry["user"]["username"])
        })
        .collect()
}

#[tokio::test]
async fn a_settled_cluster_sees_no_write_for_a_minute() {
    let namespace = Namespace::new("settled");
    namespace.apply_examples(&["refunds/witness.yaml"]);
    let agent = deploy(&namespace, json!({})).await;
    wait_for_field(&namespace, "witness/audit", "/status/coverage", |coverage| coverage == "1/1");
    let settled = wait_until("the writes have ebbed", || {
        let before = writes(&namespace);
        sleep(Duration::from_secs(5));
        (writes(&namespace) == before).then_some(before)
    });
    assert!(
        settled.iter().any(|write| write.contains("custody-operator")),
        "the audit log shows nothing"
    );

    // Calls go on meanwhile: a growing log is no reason to write.
    for _ in 0..12 {
        assert!(!refund(&agent, 1).await.is_error());
        sleep(Duration::from_secs(5));
    }
    assert_eq!(writes(&namespace)[settled.len()..], [""; 0]);
}

/// Makes the Secret `name` as cert-manager would, with a certificate for that Service.
fn create_certificate(namespace: &Namespace, name: &str) {
    Command::new(installed("postgres/bin/openssl"))
        .args(
            "req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout tls.key -out tls.crt"
                .split(' '),
        )
        .args(["-addext", "basicConstraints=CA:FALSE", "-addext"])
        .arg(format!("subjectAltName=DNS:{name}.{}.svc", namespace.name))
        .current_dir(namespace.path(""))
        .ok();
    fs::copy(namespace.path("tls.crt"), namespace.path("ca.crt")).unwrap();
    namespace
        .kubectl(&format!("create secret generic {name} --from-file=tls.key,tls.crt,ca.crt"))
        .ok();
}

#[tokio::test]
async fn with_certificates_every_client_is_told_whom_to_trust() {
    let namespace = Namespace::new("tls");
    let network = |name| {
        create_certificate(&namespace, name);
        json!({"tlsSecretRef": {"name": name}})
    };
    namespace.apply(&super::resource(
        "CustodyLog",
        "main",
        &format!("network: {}", network("main-log")),
    ));
    namespace.apply(&super::resource(
        "Witness",
        "audit",
        &format!("logs: [{{ref: {{name: main}}}}], network: {}", network("audit-witness")),
    ));
    namespace.apply_examples(&SUPPORTING_FILES[1..]);
    apply_policy(&namespace, json!({"network": network("refunds-gateway")}));
    namespace.wait_ready("custody --all");

    let secret = |key| namespace.secret("support-agent-grant", key);
    let (url, token) = (secret("url"), secret("token"));
    assert!(url.starts_with("https://"), "{url}");
    let client = http::client(Some(&secret("ca.crt"))).unwrap().no_proxy().build().unwrap();
    let call =
        json!({"name": "stripe.refund", "arguments": {"customer_id": "cust_123", "amount": 1}});
    // It is pre-committed, so it runs only if the gateway trusts the log.
    eventually("a refund goes through", async || {
        let request =
            (client.post(&url).bearer_auth(&token).json(&message("tools/call", call.clone())))
                .header("accept", "application/json, text/event-stream")
                .header("mcp-protocol-version", custody_e2e::REVISION)
                .header("mcp-method", "tools/call")
                .header("mcp-name", "stripe.refund");
        request.send().await.ok()?;
        refunds_seen(&namespace).contains(&1).then_some(())
    })
    .await;
    wait_for_field(&namespace, "witness/audit", "/status/coverage", |coverage| coverage == "1/1");
}
