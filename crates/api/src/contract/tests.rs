//! Tests of publications, of their settings, and of which grants a gateway serves.

use custody_evidence::grant::Claims;
use custody_evidence::{Digest, PrivateKey, Secret, Time};
use custody_settings::Transport;
use k8s_openapi::api::core::v1::Secret as SecretObject;

use super::*;
use crate::names::label;
use crate::{AgentGrant, AgentGrantStatus, CustodyPolicySpec, sources};

const SPEC: &str = "
log: {ref: {name: main}}
cedar: {inline: 'permit(principal, action, resource);'}
grantsFrom: [{namespaces: [team], scopes: [read], principals: [ada], maxTtl: 8h}]
upstreams:
  - name: payments
    rest:
      baseUrl: http://payments.shop.svc
      headersFrom: {Authorization: {secretKeyRef: {name: stripe, key: bearer}}}
      tools: [{name: refund, method: POST, path: /refunds, inputSchema: {default: null}}]
  - name: files
    container: {image: files, command: [serve, /data]}
";

fn key(seed: u8) -> PrivateKey {
    PrivateKey::from_seed(&[seed; 32])
}

fn publication() -> Publication {
    let spec: CustodyPolicySpec = serde_saphyr::from_str(SPEC).unwrap();
    let mut inputs = Inputs::default();
    sources(&spec).values().for_each(|source| inputs.insert(source, "\u{feff}Bearer sk\r\n"));
    let policy = Published {
        namespace: "shop".into(),
        name: "refunds".into(),
        spec,
        operator_keys: vec![key(1).public()],
        principal_keys: vec![key(2).public()],
        ..Published::default()
    };
    let bridge_tokens = [("files".into(), PublishedSecret(Secret::new("bridge")))].into();
    let gateway_key = PublishedSecret(key(0).to_pem());
    Publication {
        policy,
        credentials: Credentials {
            sealing_secret: gateway_key.clone(),
            gateway_key,
            retired_keys: Vec::new(),
            log_token: None,
            bridge_tokens,
            inputs,
        },
    }
}

/// A grant in `namespace` with more fields of its spec, as the operator would sign it.
fn signed(namespace: &str, name: &str, fields: &str) -> AgentGrant {
    let mut grant: AgentGrant = serde_saphyr::from_str(&format!(
        "{{metadata: {{name: {name}, namespace: {namespace}}},
          spec: {{policyRef: {{name: refunds, namespace: shop}}, agent: bot, {fields}}}}}"
    ))
    .unwrap();
    let claims = grant.claims(Time::now(), Some(Digest::of("token"))).unwrap();
    let envelope = claims.sign(&key(1)).unwrap().to_json().to_compact();
    grant.status = Some(AgentGrantStatus { envelope: Some(envelope), ..Default::default() });
    grant
}

fn rejection(grant: &AgentGrant) -> String {
    publication().policy.verify_grant(grant).unwrap_err().to_string()
}

#[test]
fn a_publication_reads_back_with_the_same_revision_and_settings() {
    let written = publication();
    let secret = SecretObject { data: Some(written.to_data()), ..Default::default() };
    let read = Publication::from_secret(&secret).unwrap();
    assert_eq!(read.revision(), written.revision());
    assert_eq!(read.settings().unwrap(), written.settings().unwrap());
    assert!(!format!("{read:?}").contains("Bearer sk"));
}

#[test]
fn a_secret_reaches_its_header_however_it_was_saved() {
    let settings = publication().settings().unwrap();
    let Transport::Rest(rest) = &settings.upstreams[0].transport else { panic!("not REST") };
    assert_eq!(rest.endpoint.headers["authorization"].expose(), "Bearer sk");
}

#[test]
fn a_container_is_bridged_in_a_cluster_and_a_child_on_a_laptop() {
    let publication = publication();
    let bridged = publication.settings().unwrap().upstreams.remove(1).transport;
    assert!(
        matches!(bridged, Transport::Mcp(at) if at.headers["authorization"].expose() == "Bearer bridge")
    );
    let local =
        settings(&publication.policy.spec, &publication.credentials.inputs, Containers::Local);
    assert!(
        matches!(&local.unwrap().upstreams[1].transport, Transport::Stdio(it) if it.args == ["/data"])
    );
}

#[test]
fn a_missing_value_is_named_with_its_field() {
    let error =
        settings(&publication().policy.spec, &Inputs::default(), Containers::Local).unwrap_err();
    assert_eq!(
        error.to_string(),
        "spec.upstreams[0].rest.headersFrom.Authorization: key bearer of Secret stripe does not exist"
    );
}

#[test]
fn the_operator_reads_the_settings_that_it_needs_without_any_secret() {
    let more = "    maxSessions: 3
    sessionIdle: 90s
    protocol: legacy
acceptUnboundGrants: true
publicUrl: https://gateway.example
oidc: {issuer: 'https://id.example'}
approvals: {trustedKeys: [pem], tools: [{tool: refund}]}
";
    let spec: CustodyPolicySpec = serde_saphyr::from_str(&format!("{SPEC}{more}")).unwrap();
    let files = &spec.upstreams[1];
    assert_eq!(files.max_sessions(), Some(3));
    assert_eq!(files.session_idle().unwrap().whole_seconds(), 90);
    assert_eq!(files.protocol(), Some(custody_settings::Protocol::Legacy));
    assert_eq!(spec.approver_keys(), ["pem"]);
    let for_grants = spec.for_grants();
    assert!(for_grants.accepts_unbound_grants() && for_grants.approver_keys().is_empty());
    assert_eq!(for_grants.public_url().unwrap(), "https://gateway.example");
    assert_eq!(for_grants.oidc().unwrap().issuer, "https://id.example");
}

#[test]
fn a_misspelt_field_of_an_upstream_is_refused() {
    let error =
        serde_saphyr::from_str::<CustodyPolicySpec>(&SPEC.replace("headersFrom", "headerFrom"));
    assert!(error.unwrap_err().to_string().contains("headerFrom"));
}

#[test]
fn a_status_cannot_lend_a_grant_another_grants_envelope() {
    let wide = signed("shop", "wide", "principal: ada, scopes: [read]");
    assert!(publication().policy.verify_grant(&wide).is_ok());
    let mut other = signed("shop", "other", "principal: ada, scopes: [read]");
    other.status = wide.status;
    assert!(rejection(&other).contains("does not say what its spec says"));
    assert_eq!(Tombstone::of(&other, Time::now()).digest, None);
}

#[test]
fn an_edit_supersedes_the_signed_grant() {
    let before = signed("shop", "a", "principal: ada, scopes: [read, write], ttl: 8h");
    for edit in [
        "principal: ada, scopes: [read], ttl: 8h",
        "principal: ada, scopes: [read, write], ttl: 1h",
        "principal: ada, scopes: [read, write], ttl: 8h, serviceAccountRef: {name: bot}",
        "principal: ada, scopes: [read, write], ttl: 8h, limits: {totalCalls: 1}",
        "principal: ada, scopes: [read, write], ttl: 8h, parentRef: {name: b}",
    ] {
        let after = AgentGrant { status: before.status.clone(), ..signed("shop", "a", edit) };
        assert!(rejection(&after).contains("does not say"), "{edit}");
    }
}

#[test]
fn an_envelope_that_the_operator_signed_is_not_taken_as_a_principals() {
    let mut copied = signed("shop", "a", "principal: ada, scopes: [read]");
    copied.spec.envelope = copied.status.take().unwrap().envelope;
    assert!(rejection(&copied).contains("not signed by a trusted principal key"));
}

#[test]
fn another_namespace_grants_only_within_its_bounds() {
    let within = "principal: ada, scopes: [read], ttl: 8h";
    assert!(publication().policy.verify_grant(&signed("team", "a", within)).is_ok());
    for (namespace, fields, excess) in [
        ("strangers", within, "namespace strangers"),
        ("team", "principal: ada, scopes: [write], ttl: 8h", "the scope \"write\""),
        ("team", "principal: eve, scopes: [read], ttl: 8h", "the principal \"eve\""),
        ("team", "principal: ada, scopes: [read], ttl: 9h", "a ttl above 8h"),
        ("team", "principal: ada, scopes: [read], ttl: 8h, renew: true", "renew"),
    ] {
        assert!(rejection(&signed(namespace, "a", fields)).contains(excess), "{excess}");
    }
}

#[test]
fn removing_an_agent_key_supersedes_the_grant_that_named_it() {
    let fields =
        format!("principal: ada, scopes: [read], agentKey: {:?}", key(9).public().to_pem());
    let mut grant = signed("shop", "a", &fields);
    assert!(publication().policy.verify_grant(&grant).is_ok());
    grant.spec.agent_key = None;
    assert!(rejection(&grant).contains("does not say"));
}

#[test]
fn a_status_cannot_bring_back_a_token_that_was_replaced() {
    let mut grant = signed("shop", "a", "principal: ada, scopes: [read]");
    for (token, is_served) in [("token", true), ("newer", false)] {
        grant.metadata.labels =
            Some([(label::TOKEN.into(), label::token(&Digest::of(token)))].into());
        assert_eq!(publication().policy.verify_grant(&grant).is_ok(), is_served);
    }
}

#[test]
fn another_namespace_cannot_revoke_an_envelope_that_it_has_only_seen() {
    let revokes_digest = |namespace| {
        let mut grant = signed(namespace, "a", "principal: ada, scopes: [read]");
        let claims = Claims { resource: None, ..grant.claims(Time::now(), None).unwrap() };
        grant.spec.envelope = Some(claims.sign(&key(2)).unwrap().to_json().to_compact());
        Tombstone::of(&grant, Time::now()).digest.is_some()
    };
    assert!(revokes_digest("shop") && !revokes_digest("team"));
}
