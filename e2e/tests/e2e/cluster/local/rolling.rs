//! Changes under load that must fail no call.

use std::collections::BTreeSet;

use axum::http::HeaderMap;
use custody_e2e::cluster::{Namespace, TEST_HOST};
use custody_e2e::manual::Page;
use custody_e2e::{Postgres, Run, wait_until};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::load::Load;
use super::relay::Relay;
use crate::cluster::refunds_example::*;

fn strs(ids: &[String]) -> Vec<&str> {
    ids.iter().map(String::as_str).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn gateways_and_logs_on_postgres_are_replaced_under_load() {
    let (namespace, postgres) = (Namespace::new("rolling"), Postgres::start());
    let (_relay, uri) = Relay::to_postgres(&postgres).await;
    let (log, policy) = super::use_postgres(&namespace, &uri);
    namespace.apply(&log);
    namespace.apply_examples(&SUPPORTING_FILES[1..]);
    apply_policy(&namespace, policy);
    namespace.wait_ready("custodylog/main");
    let agent = ready_agent(&namespace, "support-agent").await;

    // Refunds are pre-committed, so an append that is dropped fails a call too.
    let (load, before) = (Load::start(&agent), gateway_instances(&namespace));
    let workloads = "deployment/refunds-gateway deployment/main-log deployment/main-signer";
    namespace.kubectl(&format!("rollout restart {workloads}")).ok();
    for workload in workloads.split(' ') {
        namespace.kubectl(&format!("rollout status {workload} --timeout=180s")).ok();
    }
    wait_until("the old pods are gone", || {
        let pods = namespace.get("pods");
        pods["items"]
            .as_array()?
            .iter()
            .all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .then_some(())
    });
    verify(&namespace, &strs(&load.finish().await));
    assert!(gateway_instances(&namespace).iter().all(|instance| !before.contains(instance)));
    assert_eq!(receipts(&namespace, "--status executed").len(), refunds_seen(&namespace).len());

    let printed = namespace.custody("revoke support-agent --reason test").ok();
    assert!(printed.contains("confirmed by 2 of 2"), "{printed}");
    assert_eq!(namespace.get("poddisruptionbudget/refunds-gateway")["spec"]["maxUnavailable"], 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_key_is_rotated_under_load() {
    let namespace = Namespace::new("rotation");
    namespace.apply_examples(&["refunds/witness.yaml"]);
    let agent = deploy(&namespace, json!({})).await;
    namespace.wait_ready("witness/audit");

    let (load, instances) = (Load::start(&agent), gateway_instances(&namespace));
    for line in Page::read("docs/operations.md").script("Rotate keys").commands() {
        let command = line.strip_prefix("kubectl custody ").unwrap();
        namespace.custody(command.split('#').next().unwrap()).ok();
    }
    let ids = load.finish().await;
    assert_eq!(gateway_instances(&namespace), instances);

    let receipts: Vec<_> =
        verify(&namespace, &strs(&ids)).iter().map(|file| predicate(file)).collect();
    let distinct = |key: fn(&Value) -> &Value| {
        receipts.iter().map(|it| key(it).to_string()).collect::<BTreeSet<_>>().len()
    };
    assert_eq!(distinct(|receipt| &receipt["issuer"]["keyid"]), 2);
    assert_eq!(distinct(|receipt| &receipt["principal"]["keyid"]), 2);
    assert_eq!(
        distinct(|receipt| &receipt["authorization"]["treeHead"]["signatures"][0]["keyid"]),
        2
    );
    assert_eq!(std::fs::read_dir(namespace.path("keys")).unwrap().count(), 8);
    namespace.wait_ready("witness/audit");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_upstreams_secret_is_rotated_under_load() {
    let namespace = Namespace::new("secret");
    // A provider that takes any token, as one does with the old and the new during a rotation.
    let (shown, latest) = watch::channel(String::new());
    let answer = async move |headers: HeaderMap| {
        shown.send_replace(headers["authorization"].to_str().unwrap().to_owned());
        axum::Json(json!({"verified": true}))
    };
    let listener = TcpListener::bind((TEST_HOST, 0)).await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    namespace.kubectl("create secret generic shop --from-literal token=old").ok();
    namespace.apply_examples(&["refunds/log.yaml", "refunds/rules.yaml", "refunds/grant.yaml"]);
    namespace.apply(
        &custody_e2e::cluster::example("refunds/policy.yaml").replace("http://shop:8080", &address),
    );
    let agent = ready_agent(&namespace, "support-agent").await;

    let (load, instances) = (Load::start(&agent), gateway_instances(&namespace));
    for token in ["new", "newer", "newest"] {
        namespace.patch("secret shop", &json!({"stringData": {"token": token}}));
        wait_until("the provider sees the token", || {
            (*latest.borrow() == format!("Bearer {token}")).then_some(())
        });
    }
    load.finish().await;
    assert_eq!(gateway_instances(&namespace), instances);
}
