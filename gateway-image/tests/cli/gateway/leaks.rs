//! An agent that puts a credential for the gateway into its request.

use custody_e2e::{Agent, Site};
use custody_evidence::encoding::{base64, base64url};
use custody_evidence::grant::Credential;
use serde_json::{Value, json};

use super::{REFUND, refund};

fn secret_of(header: &str) -> String {
    Credential::from_header(header).unwrap().secret.unwrap().expose().to_owned()
}

/// The header of a further grant, whose file the gateway does not have.
fn another_grant(site: &Site) -> String {
    let credential = Credential::issue(Site::claims(&[REFUND]), &site.principal).unwrap();
    credential.to_header().expose().to_owned()
}

fn with_note(note: impl Into<Value>) -> Value {
    json!({"name": REFUND, "arguments": {"customer_id": "cust_123", "amount": 1, "note": note.into()}})
}

/// Checks that the call is denied, and that its receipt has `secret` neither plainly nor in base64.
async fn assert_masked(site: &Site, agent: &Agent, params: Value, secret: &str) {
    let answer = agent.call_with(params.clone()).await;
    assert!(answer.text().contains("holds a credential"), "{params}: {answer:?}");
    let receipt = site.receipt(answer.receipt());
    assert_eq!(receipt["execution"]["status"], "denied");
    let shown = format!("{receipt} {}", answer.0);
    let encoded = (0..3).map(|skipped| base64url(&secret[skipped..skipped + 60]));
    for spelling in encoded.chain([secret.to_owned()]) {
        assert!(!shown.contains(&spelling), "{params}: {shown}");
    }
}

#[tokio::test]
async fn its_own_credential_is_masked_wherever_it_is_and_nothing_is_sent_even_in_observe_mode() {
    let mut site = Site::default();
    site.config["mode"] = "observe".into();
    let args = json!({"customer_id": "$args.customer_id"});
    site.config["facts"] =
        json!([{"name": "c", "tool": "customer.lookup", "args": args, "forTools": [REFUND]}]);
    let (gateway, _) = site.gateway();
    let header = another_grant(&site);
    let (agent, secret) = (Agent::new(gateway.url("/mcp"), &header), secret_of(&header));
    let calls = [
        with_note(format!("my environment is TOKEN={header}")),
        with_note(json!([{"deep": base64(format!("token: {secret}"))}])),
        with_note(json!({&secret: true})),
        json!({"name": REFUND, "arguments": {"customer_id": secret}}),
        json!({"name": "not.granted", "arguments": {"a": secret}}),
        json!({"name": format!("tool-{secret}")}),
        json!({"name": REFUND, "arguments": refund(1), "_meta": {"agent-custody/model": secret}}),
    ];
    for params in &calls {
        assert_masked(&site, &agent, params.clone(), &secret).await;
    }
    assert!(site.reached_shop(REFUND).await.is_empty());
    assert!(site.reached_shop("customer.lookup").await.is_empty());
    assert!(!gateway.output().contains(&secret));
    site.assert_receipts_verify(calls.len());
}

#[tokio::test]
async fn another_grants_credential_is_recognised_and_a_mere_hash_is_not_taken_for_one() {
    let site = Site::default();
    let (gateway, agent) = site.gateway();
    let header = another_grant(&site);
    let (secret, file) = (secret_of(&header), Credential::from_header(&header).unwrap().to_file());
    let parsed: Value = serde_json::from_str(file.expose()).unwrap();
    for note in [json!(header), json!(file.expose()), json!(base64url(file.expose())), parsed] {
        assert_masked(&site, &agent, with_note(note), &secret).await;
    }
    Agent::new(gateway.url("/mcp"), &header).tools().await;
    assert_masked(&site, &agent, with_note(format!("token%3D{secret}")), &secret).await;
    assert!(site.reached_shop(REFUND).await.is_empty());

    assert!(!agent.call_with(with_note("0123456789abcdef".repeat(4))).await.is_error());
}
