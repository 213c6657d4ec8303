//! A developer's MCP client signs in with the company's OpenID Connect provider.

use custody_e2e::cluster::{Namespace, TEST_HOST};
use custody_e2e::{Agent, Run, Server, fetch, node, python, wait_until};
use serde_json::{Value, json};

use crate::cluster::refunds_example::*;

#[tokio::test]
async fn the_official_client_signs_in_and_gets_its_groups_grant() {
    let namespace = Namespace::new("sso");
    let provider = Server::spawn(node("oidc/company.ts").arg(TEST_HOST));
    let issuer = wait_until("the provider listens", || {
        provider.output().lines().find_map(|line| line.strip_prefix("issuer ").map(str::to_owned))
    });
    let public_url = format!("http://refunds-gateway.{}.svc:8790", namespace.name);
    let oidc = json!({"issuer": issuer, "usernameClaim": "email", "scopes": ["tools"]});
    deploy(&namespace, json!({"publicUrl": public_url, "oidc": oidc})).await;
    namespace.apply(&grant("laptops", json!({"subjects": [{"group": "support"}]})));
    namespace.wait_ready("agentgrant/laptops");

    let url = format!("{public_url}/mcp");
    let metadata = fetch(&format!("{public_url}/.well-known/oauth-protected-resource/mcp")).await;
    assert_eq!(
        serde_json::from_str::<Value>(&metadata).unwrap()["authorization_servers"],
        json!([issuer])
    );
    let id = python("python/sign_in.py").args([&url, &issuer, "ada+support"]).ok();
    let receipt = predicate(&verify(&namespace, &[id.trim()])[0]);
    assert_eq!(
        receipt["caller"],
        json!({"kind": "oidc", "id": "ada@example.com", "provenance": "attested"})
    );
    assert_eq!(receipt["execution"]["status"], "executed");

    let outsider = python("python/sign_in.py").args([&url, &issuer, "bob+sales"]).finish();
    assert!(
        outsider.code != 0 && outsider.stderr.contains("no grant names this caller"),
        "{outsider:?}"
    );
    let (status, _) =
        Agent::new(url, "not.a.token").request("tools/list", json!({})).await.unwrap();
    assert_eq!(status, 401);
    assert_eq!(refunds_seen(&namespace).iter().filter(|amount| **amount == 1200).count(), 1);
}
