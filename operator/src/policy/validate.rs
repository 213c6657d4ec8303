//! Validates a policy's spec and rules, and builds what is published to its gateways. It does no
//! I/O.

use std::time::Duration;

use custody_api::contract::{Credentials, Inputs, Publication, Published, PublishedSecret};
use custody_api::{CustodyPolicySpec, FieldError, public_keys, sources};
use custody_evidence::{Digest, PrivateKey, PublicKey};
use custody_policy::{Rules, RulesError, Sources};
use custody_settings::Settings;

use super::bridge_token;
use super::fetch::{Draft, Fetched};
use crate::error::{Error, Result};
use crate::keyring::Keyring;
use crate::object_key::ObjectKey;
use crate::service_client::Endpoint;
use crate::tokens::Tokens;

/// Below this, a watch that is merely quiet would count as stale.
const MIN_STALENESS: Duration = Duration::from_secs(5);

/// A policy that has passed validation, and all that its objects depend on.
pub struct Plan {
    pub publication: Publication,
    pub policy_digest: Digest,
    /// Every value that the spec refers to, including those that the gateway must not get.
    pub inputs: Inputs,
    pub tokens: Tokens,
    pub gateway: Endpoint,
    /// A status message, while the log has not created this policy's tenant.
    pub waiting_for: Option<String>,
}

pub fn validate(
    key: &ObjectKey,
    draft: Draft,
    fetched: Fetched,
    gateway_keys: &Keyring,
    operator_keys: Vec<PublicKey>,
) -> Result<Plan> {
    let (generation, spec) = (draft.generation, draft.spec.clone());
    let Fetched { inputs, tokens, gateway, log, grant_namespaces } = fetched;
    if spec.max_staleness() < MIN_STALENESS {
        return Err(FieldError::new("spec.maxStaleness", "must be at least 5s").into());
    }
    let bridged = spec.upstreams.iter().filter(|upstream| upstream.container.is_some());
    let pem = |key: &PrivateKey| PublishedSecret(key.to_pem());
    let token_of = |upstream: &str| PublishedSecret(tokens.get(&bridge_token(upstream)).clone());
    let credentials = Credentials {
        gateway_key: pem(gateway_keys.active()),
        retired_keys: gateway_keys.retired_private().iter().map(pem).collect(),
        sealing_secret: PublishedSecret(tokens.derive("sealing")),
        log_token: log.token.map(PublishedSecret),
        bridge_tokens: bridged.map(|it| (it.name.clone(), token_of(&it.name))).collect(),
        inputs: needed_by_gateway(&spec, &inputs)?,
    };
    let policy = Published {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        generation,
        cedar: draft.cedar.text.clone(),
        candidate: draft.candidate.as_ref().map(|candidate| candidate.text.clone()),
        operator_keys,
        principal_keys: public_keys("spec.trustedPrincipalKeys", &spec.trusted_principal_keys)?,
        grant_namespaces,
        log: log.address,
        spec,
    };
    let publication = Publication { policy, credentials };
    let settings = publication.settings()?;
    custody_policy::check_settings(&settings).map_err(in_spec)?;
    let rules = compile(&draft, &settings)?;
    Ok(Plan {
        publication,
        policy_digest: rules.enforced.digest(),
        inputs,
        tokens,
        gateway,
        waiting_for: log.waiting_for,
    })
}

fn in_spec(error: FieldError) -> FieldError {
    FieldError::new(format!("spec.{}", error.field), error.problem)
}

fn compile(draft: &Draft, settings: &Settings) -> Result<Rules> {
    let sources = Sources {
        policy: draft.cedar.text.clone(),
        candidate: draft.candidate.as_ref().map(|candidate| candidate.text.clone()),
        tests: draft.tests.as_ref().map(|tests| tests.text.clone()),
    };
    Rules::compile(&sources, settings).map_err(|error| {
        let source = match error {
            RulesError::Settings(error) => return in_spec(error).into(),
            RulesError::Candidate(_) => draft.candidate.as_ref(),
            RulesError::Tests(_) => draft.tests.as_ref(),
            RulesError::Policy(_) | RulesError::Failed(_) => None,
        };
        Error::Rejected(format!("{}: {error}", source.unwrap_or(&draft.cedar).origin))
    })
}

/// Leaves out the keys, and the values that the kubelet gives to a container.
fn needed_by_gateway(spec: &CustodyPolicySpec, all: &Inputs) -> Result<Inputs, FieldError> {
    let mut spec = CustodyPolicySpec {
        key_from: None,
        principal_key_from: None,
        archive: None,
        pod: None,
        ..spec.clone()
    };
    spec.upstreams.retain(|upstream| upstream.container.is_none());
    let mut needed = Inputs::default();
    for (field, source) in sources(&spec) {
        needed.insert(&source, all.get(&field, &source)?.expose());
    }
    Ok(needed)
}
