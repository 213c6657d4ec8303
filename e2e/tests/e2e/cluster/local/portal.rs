//! The portal of a CustodyLog.

use custody_e2e::cluster::Namespace;
use custody_e2e::{Postgres, Run, wait_until};
use custody_plumbing::http::client;
use serde_json::{Value, json};

use super::relay::Relay;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_tenant_registers_at_a_logs_portal_and_appends_with_its_first_key() {
    let (namespace, postgres) = (Namespace::new("portal"), Postgres::start());
    let (_relay, uri) = Relay::to_postgres(&postgres).await;
    namespace.kubectl(&format!("create secret generic db --from-literal uri={uri}")).ok();
    let portal = format!("http://main-portal.{}.svc:8792", namespace.name);
    let spec = json!({
        "storage": {"postgres": {"urlFrom": {"secretKeyRef": {"name": "db", "key": "uri"}}}},
        "publicUrl": format!("http://main-log.{}.svc:8787", namespace.name),
        "portal": {"url": portal, "openRegistration": true},
    });
    let log = json!({"apiVersion": "custody.dev/v1alpha1", "kind": "CustodyLog", "metadata": {"name": "main"}, "spec": spec});
    namespace.apply(&log.to_string());
    namespace.wait_ready("custodylog/main");

    let client = client(None).unwrap().no_proxy().build().unwrap();
    let form = json!({"email": "ada@acme.example", "password": "a long password", "tenant": "acme", "name": "Ada", "company": "Acme"});
    let register = client.post(format!("{portal}/api/register")).json(&form);
    let sheet: Value = custody_e2e::eventually("the portal's Service answers", async || {
        register.try_clone()?.send().await.ok()?.json().await.ok()
    })
    .await;
    let append = client.post(format!("{}append", sheet["setup"]["url"].as_str().unwrap()));
    let append = append.bearer_auth(sheet["token"].as_str().unwrap());
    let answer = append.json(&json!({"leafHash": "ab".repeat(32)})).send().await.unwrap();
    assert_eq!(answer.status(), 200, "{}", answer.text().await.unwrap());

    namespace.patch("custodylog/main", &json!({"spec": {"portal": null}}));
    let deployment = "get deployment/main-portal --ignore-not-found";
    wait_until("the portal is gone", || {
        namespace.kubectl(deployment).ok().is_empty().then_some(())
    });
}
