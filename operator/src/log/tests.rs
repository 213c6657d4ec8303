use custody_api::contract::Inputs;
use custody_api::{CustodyLogSpec, KeyRole};
use serde_json::json;

use super::*;
use crate::render::Rendered;
use crate::testing::{keyring, owner, yaml};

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
        !signer.only_from(&owner, "main-log", true).body.to_string().contains("namespaceSelector")
    );
    let options =
        crate::Options { monitoring_namespace: Some("metrics".into()), ..owner.options.clone() };
    owner.options = &options;
    assert!(signer.only_from(&owner, "main-log", true).body.to_string().contains(r#"["metrics"]"#));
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
