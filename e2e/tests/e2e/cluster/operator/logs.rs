//! What a CustodyLog's optional fields do.

use custody_e2e::cluster::Namespace;
use custody_e2e::{eventually, fetch, wait_until};
use custody_evidence::Digest;
use custody_plumbing::http;
use serde_json::{Value, json};

use super::{SMALL_POLICY, resource, wait_for_condition, wait_for_field};

const LOG: &str = "custodylog/main";

#[tokio::test]
async fn a_log_keeps_a_quota_collects_cosignatures_and_gives_notice_of_a_new_key() {
    let namespace = Namespace::new("terms");
    namespace.apply(&resource(
        "CustodyLog",
        "main",
        "monthlyQuota: 1, keyNotice: 1h, checkpoints: {every: 1s}",
    ));
    namespace.apply(&resource("Witness", "audit", "logs: [{ref: {name: main}}], every: 1s"));
    namespace.apply(&resource("CustodyPolicy", "refunds", &format!("{SMALL_POLICY}, replicas: 0")));
    let witness = wait_until("the witness has a key", || {
        Some(namespace.get("witness/audit")["status"].take())
            .filter(|status| status["verifierKey"].is_string())
    });
    let push_to = |key: &Value| json!({"spec": {"checkpoints": {"pushTo": [{"url": witness["url"], "key": key}]}}});
    namespace.patch(LOG, &push_to(&"nonsense".into()));
    assert!(
        namespace
            .wait_for_reason(LOG, "InvalidSpec")
            .starts_with("spec.checkpoints.pushTo[0].key: ")
    );
    namespace.patch(LOG, &push_to(&witness["verifierKey"]));
    namespace.wait_ready(LOG);
    wait_for_field(&namespace, "witness/audit", "/status/coverage", |coverage| coverage == "1/1");

    let log =
        namespace.reach(&format!("{}/", namespace.get(LOG)["status"]["url"].as_str().unwrap()));
    let tenant = format!("{}.refunds", namespace.name);
    let credentials: Value =
        serde_json::from_str(&namespace.secret("refunds-published", "credentials.json")).unwrap();
    let client = http::client(None).unwrap().no_proxy().build().unwrap();
    for (leaf, status) in [("first", 200), ("second", 429)] {
        let request = client
            .post(format!("{log}t/{tenant}/append"))
            .bearer_auth(credentials["logToken"].as_str().unwrap());
        let answer = request.json(&json!({"leafHash": Digest::of(leaf)})).send().await.unwrap();
        assert_eq!(answer.status(), status, "{leaf}");
    }
    eventually("the note has the witness's cosignature", async || {
        let note = fetch(&format!("{log}published/{tenant}/checkpoint")).await;
        note.contains(&format!("\u{2014} {}/audit ", namespace.name)).then_some(())
    })
    .await;

    namespace
        .patch(LOG, &json!({"metadata": {"annotations": {"custody.dev/rotate-log-key": "1"}}}));
    wait_until("only the notice is left to wait for", || {
        wait_for_condition(&namespace, LOG, "Rotating").contains("keyNotice of 1h").then_some(())
    });
    let next = namespace.get(LOG)["status"]["keys"][1].take();
    assert_eq!(next["state"], "Next");
    assert!(
        namespace.get("witness/audit")["status"]["pinnedKeys"]
            .as_array()
            .unwrap()
            .contains(&next["id"])
    );
    namespace.patch(LOG, &json!({"spec": {"keyNotice": null}}));
    wait_for_field(&namespace, LOG, "/status/keys/1/state", |state| state == "Active");
}
