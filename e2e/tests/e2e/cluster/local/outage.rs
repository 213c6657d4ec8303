//! A gateway that loses the API server.

use custody_e2e::cluster::{Namespace, TEST_HOST};
use custody_e2e::{Run, eventually};
use serde_json::json;

use super::relay::Relay;
use crate::cluster::refunds_example::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_gateway_denies_once_it_is_stale_and_recovers_with_what_it_missed() {
    let namespace = Namespace::new("outage");
    let relay = Relay::to(format!("{TEST_HOST}:6443")).await;
    let env = json!([
        {"name": "KUBERNETES_SERVICE_HOST", "value": TEST_HOST},
        {"name": "KUBERNETES_SERVICE_PORT", "value": relay.address.port().to_string()},
    ]);
    let agent = deploy(&namespace, json!({"maxStaleness": "10s", "pod": {"env": env}})).await;
    namespace.apply(&grant("doomed", json!({})));
    let (doomed, instances) =
        (ready_agent(&namespace, "doomed").await, gateway_instances(&namespace));

    relay.set_silent(true);
    let revoked = namespace.custody("revoke doomed --reason test --timeout 1").finish();
    assert!(
        revoked.code == 1 && revoked.stdout.contains("NOT CONFIRMED by refunds-gateway-0"),
        "{revoked:?}"
    );
    let denial = eventually("the gateway denies", async || {
        Some(refund(&agent, 1).await).filter(|it| it.is_error())
    })
    .await;
    assert!(denial.text().contains("lost touch"), "{denial:?}");
    assert!(refund(&doomed, 9).await.is_error());

    relay.set_silent(false);
    until_served(&agent).await;
    assert!(doomed.refusal().await.unwrap().contains("revoked"));
    assert_eq!(gateway_instances(&namespace), instances);
    assert!(!refunds_seen(&namespace).contains(&9));
    verify(&namespace, &[denial.receipt()]);
}
