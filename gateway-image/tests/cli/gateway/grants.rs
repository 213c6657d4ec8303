//! Tests of which grants a gateway accepts, and of their revocation.

use std::time::Duration;

use custody_e2e::{Agent, Run, Server, Site, eventually};
use custody_evidence::encoding::base64url;
use custody_evidence::grant::{Claims, Credential};
use custody_evidence::{PrivateKey, Time};
use serde_json::json;

use super::{REFUND, refund};

const REVOKE: &str = "revoke --config gateway.json --grant grant.json";

fn holder(gateway: &Server, claims: Claims, key: &PrivateKey) -> Agent {
    Agent::new(gateway.url("/mcp"), Credential::issue(claims, key).unwrap().to_header().expose())
}

#[tokio::test]
async fn a_grant_copied_from_a_receipt_opens_nothing() {
    let site = Site::default();
    let (gateway, agent) = site.gateway();
    let receipt = site.receipt(agent.call(REFUND, refund(1)).await.receipt());
    let secret = Credential::parse(site.read("grant.json")).unwrap().secret.unwrap();
    assert!(
        ![receipt.to_string(), site.read("log.jsonl"), gateway.output()]
            .concat()
            .contains(secret.expose())
    );
    let mut copied = receipt["delegation"]["envelope"].clone();
    for guess in [json!(null), json!("guess")] {
        copied["holderSecret"] = guess;
        let thief = Agent::new(gateway.url("/mcp"), base64url(copied.to_string()));
        assert!(thief.refusal().await.unwrap().contains("bound to a holder"));
    }
}

#[tokio::test]
async fn unknown_and_expired_grants_are_rejected_with_the_reason() {
    let site = Site::default();
    let (gateway, _) = site.gateway();
    let claims = Site::claims(&[REFUND]);
    let (past, hour) = (Time::now().minus(Duration::from_secs(1)), Duration::from_secs(3600));
    let expired = Claims { issued_at: past.minus(hour), expires_at: past, ..claims.clone() };
    for (agent, reason) in [
        (
            holder(&gateway, claims, &PrivateKey::generate()),
            "not signed by a trusted principal key",
        ),
        (holder(&gateway, expired, &site.principal), "delegation grant has expired"),
        (Agent::new(gateway.url("/mcp"), "f".repeat(64)), "neither a known token nor a grant"),
    ] {
        let refusal = agent.refusal().await.unwrap();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[tokio::test]
async fn a_grant_without_a_holder_works_on_loopback() {
    let site = Site::default();
    let (gateway, _) = site.gateway();
    let unbound = Credential {
        envelope: Site::claims(&[REFUND]).sign(&site.principal).unwrap(),
        secret: None,
    };
    let answer =
        Agent::new(gateway.url("/mcp"), unbound.to_header().expose()).call(REFUND, refund(1)).await;
    assert_eq!(
        site.receipt(answer.receipt())["caller"],
        json!({"kind": "local", "provenance": "claimed"})
    );
}

#[tokio::test]
async fn a_revocation_stops_the_chain_at_once_and_outlives_its_file() {
    let (mut site, agent_key) = (Site::default(), PrivateKey::generate());
    let parent = Claims { agent_key: Some(agent_key.public()), ..Site::claims(&[REFUND]) };
    site.grant_claims(parent.clone());
    let envelope = Credential::parse(site.read("grant.json")).unwrap().envelope;
    let (mut gateway, agent) = site.gateway();
    let child = holder(
        &gateway,
        Claims { agent: "refunder".into(), parent: Some(envelope), ..parent },
        &agent_key,
    );
    assert_eq!(
        site.receipt(child.call(REFUND, refund(1)).await.receipt())["agent"]["id"],
        "refunder"
    );

    assert!(site.command(REVOKE).ok().starts_with("revoked"));
    assert!(site.command(REVOKE).ok().starts_with("already revoked"));
    for agent in [agent, child] {
        assert_eq!(agent.refusal().await.unwrap(), "delegation grant has been revoked");
    }
    assert!(gateway.terminate().success());
    std::fs::remove_file(site.path("revoked.json")).unwrap();
    assert_eq!(site.gateway().1.refusal().await.unwrap(), "delegation grant has been revoked");
    site.assert_receipts_verify(1);
}

#[tokio::test]
async fn an_unreadable_revocation_list_denies_until_it_is_repaired() {
    let site = Site::default();
    let (_gateway, agent) = site.gateway();
    site.write("revoked.json", "[\"abc");
    assert!(
        agent
            .call(REFUND, refund(1))
            .await
            .text()
            .contains("cannot be checked against the revocation list (")
    );
    site.write("revoked.json", "\u{feff}[]\r\n");
    assert!(!agent.call(REFUND, refund(1)).await.is_error());
}

#[tokio::test]
async fn a_grant_revoked_during_a_lookup_withholds_the_call() {
    let mut site = Site::default();
    let args = json!({"customer_id": "cust_123"});
    site.config["facts"] =
        json!([{"name": "c", "tool": "customer.lookup", "args": args, "forTools": [REFUND]}]);
    let (gateway, agent) = site.gateway();
    // While the shop is stopped the lookup waits, and the statement of the grant shows that the call has begun.
    let statements = || site.read("log.jsonl").lines().count();
    eventually("the policy is logged", async || (statements() == 1).then_some(())).await;
    site.shop.signal(rustix::process::Signal::STOP);
    let call = tokio::spawn(async move { agent.call(REFUND, refund(1)).await });
    eventually("the call has begun", async || (statements() == 2).then_some(())).await;
    site.command(REVOKE).ok();
    site.shop.signal(rustix::process::Signal::CONT);
    let text = call.await.unwrap().text().to_owned();
    assert!(
        text.starts_with("Not executed: the delegation grant has been revoked before"),
        "{text} {}",
        gateway.output()
    );
    assert!(site.reached_shop(REFUND).await.is_empty());
}
