//! Tests of a CustodyLog's manifests and tenant tokens.

use custody_api::contract::Inputs;
use custody_api::{CustodyLogSpec, KeyRole};
use serde_json::json;

use super::*;
use crate::render::Rendered;
use crate::tests::fixtures::{keyring, owner, yaml};
use crate::tokens::Tokens;

fn rendered(spec: &str) -> Rendered {
    let spec: CustodyLogSpec = yaml(spec);
    let (owner, keyring) = (owner(Kind::CustodyLog, "main"), keyring(KeyRole::Log));
    let tokens = Tokens::read("main-log", None, &[]);
    render::Log {
        owner: &owner,
        spec: &spec,
        keyring: &keyring,
        tokens: &tokens,
        inputs: &Inputs::default(),
    }
    .render()
}

#[test]
fn only_the_signer_gets_the_key_and_only_the_log_reaches_it() {
    let rendered = rendered("{}");
    assert!(rendered.template("main-signer").to_string().contains("main-log-key"));
    assert!(!rendered.template("main-log").to_string().contains("main-log-key"));
    let policy = &rendered.find(Kind::NetworkPolicy, "main-signer").unwrap()["spec"];
    assert_eq!(
        policy["ingress"][0]["from"],
        json!([{"podSelector": {"matchLabels": {"custody.dev/workload": "main-log"}}}])
    );
}

#[test]
fn prometheus_is_let_through_to_the_signer_only_if_its_namespace_is_known() {
    let mut owner = owner(Kind::CustodyLog, "main");
    let signer = crate::render::Workload::default();
    assert!(
        !signer
            .network_policy(&owner, "main-log", true)
            .body
            .to_string()
            .contains("namespaceSelector")
    );
    let options =
        crate::Options { monitoring_namespace: Some("metrics".into()), ..owner.options.clone() };
    owner.options = &options;
    assert!(
        signer.network_policy(&owner, "main-log", true).body.to_string().contains(r#"["metrics"]"#)
    );
}

#[test]
fn postgres_makes_it_a_deployment_with_two_signers_and_no_volume() {
    let rendered = rendered(
        "{replicas: 3, storage: {postgres: {urlFrom: {secretKeyRef: {name: db-app, key: uri}}}}}",
    );
    assert_eq!(rendered.find(Kind::Deployment, "main-log").unwrap()["spec"]["replicas"], 3);
    assert_eq!(rendered.find(Kind::Deployment, "main-signer").unwrap()["spec"]["replicas"], 2);
    assert!(rendered.arguments("main-log").contains("--db-env=DATABASE_URL"));
    assert!(!rendered.template("main-log").to_string().contains("persistentVolumeClaim"));
}

#[test]
fn checkpoint_settings_reach_the_pod_and_cannot_expand_a_token() {
    let rendered = rendered(
        "checkpoints: {every: 2m, url: 'https://c.example/$(ADMIN_TOKEN)', bucket: {url: 's3://b/p', endpoint: 'http://s3'}}",
    );
    let arguments = rendered.arguments("main-log");
    for flag in [
        "--checkpoint-every=120",
        "--checkpoint-bucket=s3://b/p",
        "--checkpoints-url=https://c.example/$$(ADMIN_TOKEN)",
    ] {
        assert!(arguments.contains(flag), "{flag} in {arguments}");
    }
    assert!(rendered.template("main-log").to_string().contains("AWS_ALLOW_HTTP"));
}

#[test]
fn each_tenant_has_a_token_of_its_own() {
    let tokens = Tokens::read("main-log", None, &[]);
    assert_eq!(tenants::token(&tokens, "shop.a"), tenants::token(&tokens, "shop.a"));
    assert_ne!(tenants::token(&tokens, "shop.a"), tenants::token(&tokens, "shop.b"));
    assert_ne!(
        tenants::token(&tokens, "shop.a"),
        tenants::token(&Tokens::read("main-log", None, &[]), "shop.a")
    );
}

#[test]
fn a_portal_runs_only_when_asked_for_and_alone_gets_stripes_secrets() {
    assert!(rendered("{}").find(Kind::Deployment, "main-portal").is_none());
    let hosted = |portal: &str| {
        let storage = "{postgres: {urlFrom: {secretKeyRef: {name: db, key: uri}}}}";
        rendered(&format!(
            "{{storage: {storage}, publicUrl: 'https://log.example', portal: {{url: 'https://p.example', {portal}}}}}"
        ))
    };
    let plain = hosted("").arguments("main-portal");
    assert!(!plain.contains("--open-registration") && !plain.contains("--trust-proxy"), "{plain}");

    let full = hosted(
        "openRegistration: true, network: {ingress: {host: p.example}}, stripe: {teamPrice: price_1, \
         keyFrom: {secretKeyRef: {name: billing, key: a}}, webhookSecretFrom: {secretKeyRef: {name: billing, key: b}}}",
    );
    for flag in ["--open-registration", "--trust-proxy", "--stripe-price-team=price_1"] {
        assert!(full.arguments("main-portal").contains(flag), "{flag}");
    }
    assert!(full.find(Kind::Ingress, "main-portal").is_some());
    let [portal, log] = ["main-portal", "main-log"].map(|name| full.template(name).to_string());
    assert!(portal.contains("billing") && !log.contains("billing"));
    assert!(!portal.contains("ADMIN_TOKEN") && !portal.contains("SIGNER_TOKEN"));
}
