//! Tests of a grant's validation, Secret and status.

use std::sync::Arc;
use std::time::Duration;

use custody_api::conditions::reason;
use custody_api::contract::Published;
use custody_api::names::label;
use custody_api::{AgentGrant, AgentGrantStatus};
use custody_evidence::Time;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::fetch::{Fetched, Token};
use super::policy_cache::Issuer;
use super::render::{self, Changes, SecretChange};
use super::{status, validate};
use crate::error::Error;
use crate::object_key::Kind;
use crate::render::Owner;
use crate::service_client::Endpoint;
use crate::status::Outcome;
use crate::tests::fixtures::{key, owner, yaml};

const TOKEN_GRANT: &str = "principal: ada, agent: bot, scopes: [a], ttl: 8h";

fn hour(number: i64) -> Time {
    Time::from_millis(number * 3_600_000)
}

fn issuer(url: &str) -> Issuer {
    let (namespace, name) = ("shop".into(), "refunds".into());
    let operator_keys = vec![key(1).public()];
    Issuer {
        published: Published { namespace, name, operator_keys, ..Published::default() },
        key: key(1),
        gateway: Endpoint { url: url.into(), ca: None },
        served_namespaces: vec!["shop".into()],
    }
}

/// The inputs of one pass. At first they are those of a grant that was created at hour 10.
struct Scenario {
    owner: Owner<'static>,
    grant: AgentGrant,
    fetched: Fetched,
    now: Time,
}

impl Scenario {
    fn new(fields: &str) -> Self {
        let metadata = "{name: g, namespace: shop, creationTimestamp: '1970-01-01T10:00:00Z'}";
        let spec = format!("{{policyRef: {{name: refunds, namespace: shop}}, {fields}}}");
        let grant: AgentGrant = yaml(&format!("{{metadata: {metadata}, spec: {spec}}}"));
        let (owner, issuer) = (owner(Kind::AgentGrant, "g"), Arc::new(issuer("http://gateway")));
        let token = grant.needs_token().then(|| Token::read(&owner, &issuer, None, None, false));
        let fetched =
            Fetched { issuer, parent: None, recorded_start: None, has_secret: false, token };
        Self { owner, grant, fetched, now: hour(11) }
    }

    /// The same grant after a restart of the operator, which then finds `secret`.
    fn restarted(mut self, secret: Option<Secret>) -> Self {
        (self.fetched.recorded_start, self.fetched.has_secret) = (Some(hour(10)), secret.is_some());
        self.fetched.token =
            Some(Token::read(&self.owner, &self.fetched.issuer, secret, None, true));
        self
    }

    fn changes(&self) -> Result<Changes, Error> {
        let plan = validate::validate(&self.grant, &self.fetched, self.now)?;
        Ok(render::render(&self.owner, &self.grant, &self.fetched, &plan))
    }

    fn status(&self) -> Result<(Outcome, AgentGrantStatus), Error> {
        let plan = validate::validate(&self.grant, &self.fetched, self.now)?;
        let mut status = self.grant.status.clone().unwrap_or_default();
        let outcome =
            status::update(&self.grant, &self.fetched.issuer, plan, self.now, &mut status);
        Ok((outcome?, status))
    }

    fn reason(&self) -> &'static str {
        self.status().map_or_else(|error| error.reason().unwrap(), |(outcome, _)| outcome.reason)
    }

    /// The Secret that this pass creates, as the API server would return it.
    fn created_secret(&self) -> Secret {
        let Some(SecretChange::Create(manifest)) = self.changes().unwrap().secret else {
            panic!("no Secret is created");
        };
        let mut secret: Secret = serde_json::from_value(manifest.body).unwrap();
        let texts = secret.string_data.take().unwrap().into_iter();
        secret.data = Some(texts.map(|(name, text)| (name, ByteString(text.into()))).collect());
        secret.metadata.resource_version = Some("7".into());
        secret
    }

    fn patch(&self) -> Value {
        let Some(SecretChange::Patch(patch)) = self.changes().unwrap().secret else {
            panic!("the Secret is not patched");
        };
        patch
    }

    /// The resource with the status that this pass writes.
    fn reconciled(&self) -> AgentGrant {
        AgentGrant { status: Some(self.status().unwrap().1), ..self.grant.clone() }
    }
}

fn token_in(secret: &Secret) -> &str {
    crate::fetch::text_at(secret, "token").unwrap()
}

#[test]
fn a_new_grant_gets_a_secret_and_a_signature_that_its_gateway_accepts() {
    let new = Scenario::new(TOKEN_GRANT);
    let (changes, (outcome, status)) = (new.changes().unwrap(), new.status().unwrap());
    assert_eq!((changes.start, changes.label), (Some(hour(10)), None));
    assert_eq!(outcome.reason, reason::ACTIVE);
    assert_eq!(outcome.requeue_after, Some(Duration::from_secs(7 * 3600)));
    assert_eq!(status.secret_name.as_deref(), Some("g-grant"));

    let token = custody_evidence::Secret::new(token_in(&new.created_secret()));
    let admitted = new.fetched.issuer.published.verify_grant(&new.reconciled()).unwrap();
    assert!(json!(admitted.claims().holder).to_string().contains(&token.hash().to_string()));
    assert!(!json!(status).to_string().contains(token.expose()));
}

#[test]
fn a_restart_of_the_operator_changes_nothing() {
    let new = Scenario::new(TOKEN_GRANT);
    let (secret, (_, before)) = (new.created_secret(), new.status().unwrap());
    let restarted = new.restarted(Some(secret));
    let changes = restarted.changes().unwrap();
    assert!(changes.secret.is_none() && changes.label.is_none() && changes.start.is_none());
    assert_eq!(json!(restarted.status().unwrap().1), json!(before));
}

#[test]
fn a_deleted_secret_brings_a_new_token_and_a_label_that_ends_the_old_one() {
    let new = Scenario::new(TOKEN_GRANT);
    let (secret, mut with_old_status) = (new.created_secret(), new.reconciled());
    let replaced = new.restarted(None);
    assert_ne!(token_in(&replaced.created_secret()), token_in(&secret));

    let value = replaced.changes().unwrap().label.unwrap();
    with_old_status.metadata.labels = Some([(label::TOKEN.to_owned(), value)].into());
    assert!(replaced.fetched.issuer.published.verify_grant(&with_old_status).is_err());
}

#[test]
fn a_new_gateway_address_keeps_the_token_and_a_new_grant_of_the_same_name_does_not() {
    let secret = Scenario::new(TOKEN_GRANT).created_secret();
    let mut moved = Scenario::new(TOKEN_GRANT);
    moved.fetched.issuer = Arc::new(issuer("https://gateway"));
    let patch = moved.restarted(Some(secret.clone())).patch();
    assert_eq!(patch["stringData"]["url"], "https://gateway/mcp");
    assert_eq!(patch["stringData"]["token"], token_in(&secret));
    assert_eq!(patch["metadata"]["resourceVersion"], "7");

    let mut successor = Scenario::new(TOKEN_GRANT);
    successor.owner.uid = "another".into();
    let patch = successor.restarted(Some(secret.clone())).patch();
    assert_ne!(patch["stringData"]["token"], token_in(&secret));
}

#[test]
fn creating_a_grant_again_does_not_restart_its_time() {
    let mut recreated = Scenario::new(TOKEN_GRANT);
    recreated.fetched.recorded_start = Some(hour(1));
    assert_eq!(recreated.reason(), reason::EXPIRED);
    assert_eq!(recreated.changes().unwrap().start, None);
}

#[test]
fn a_grant_that_its_policy_does_not_allow_gets_no_secret() {
    let mut foreign = Scenario::new(TOKEN_GRANT);
    foreign.grant.metadata.namespace = Some("other".into());
    assert!(matches!(foreign.changes(), Err(Error::NotAllowed(_))));
    let for_users = Scenario::new("agent: bot, scopes: [a], subjects: [{user: ada}]");
    assert!(for_users.changes().err().unwrap().to_string().starts_with("spec.subjects: "));
}

#[test]
fn a_grant_is_not_active_while_it_is_suspended_or_no_gateway_serves_it() {
    let mut suspended = Scenario::new(TOKEN_GRANT);
    suspended.grant.status = Some(yaml("{suspended: true, reason: drill}"));
    let (outcome, _) = suspended.status().unwrap();
    assert!(outcome.reason == reason::SUSPENDED && outcome.message.ends_with(": drill"));

    let mut unserved = Scenario::new(TOKEN_GRANT);
    unserved.fetched.issuer = Arc::new(Issuer { served_namespaces: vec![], ..issuer("") });
    assert_eq!(unserved.reason(), reason::PROGRESSING);
}

#[test]
fn a_child_follows_its_parent() {
    let child_of = |parent: &AgentGrant, scope: &str| {
        let fields =
            format!("principal: ada, agent: sub, scopes: [{scope}], parentRef: {{name: g}}");
        let mut child = Scenario::new(&fields);
        child.fetched.parent = Some(parent.clone());
        child
    };
    let unsigned = Scenario::new(TOKEN_GRANT);
    let mut parent = unsigned.reconciled();
    assert_eq!(child_of(&unsigned.grant, "a").reason(), reason::PROGRESSING);
    assert_eq!(child_of(&parent, "a").reason(), reason::ACTIVE);
    assert_eq!(child_of(&parent, "wider").reason(), reason::INVALID_SPEC);

    parent.status.as_mut().unwrap().observed.conditions = yaml(
        "[{type: Ready, status: 'False', reason: Revoked, message: m, lastTransitionTime: '1970-01-01T00:00:00Z'}]",
    );
    let orphan = child_of(&parent, "a");
    assert_eq!(orphan.status().unwrap().0.message, "its parent g is revoked");
    assert!(orphan.changes().unwrap().secret.is_none());
}

#[test]
fn a_switch_to_an_envelope_ends_the_token_even_if_the_envelope_is_invalid() {
    let mut offline = Scenario::new("envelope: '{}'");
    offline.fetched.has_secret = true;
    assert!(matches!(offline.changes().unwrap().secret, Some(SecretChange::Delete)));
    assert!(offline.status().unwrap_err().to_string().starts_with("spec.envelope: "));
}
