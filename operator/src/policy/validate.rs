//! Decides whether a draft may be published. Nothing here does I/O.

use std::time::Duration;

use custody_api::contract::{Confidential, Credentials, Inputs, Publication, Published};
use custody_api::{CustodyPolicySpec, FieldError, public_keys, sources};
use custody_evidence::{Digest, PublicKey};
use custody_policy::{Rules, RulesError, Sources};

use super::bridge_token;
use super::fetch::{Draft, Fetched};
use crate::fault::Fault;
use crate::keyring::Keyring;
use crate::kinds::Key;
use crate::server::Server;
use crate::tokens::Tokens;

/// Below this, a watch that is merely quiet would count as stale.
const LEAST_STALENESS: Duration = Duration::from_secs(5);

/// A policy that has passed validation, and all that its objects depend on.
pub struct Plan {
    pub publication: Publication,
    pub policy_digest: Digest,
    /// Every value that the spec refers to, including those that the gateway must not get.
    pub inputs: Inputs,
    pub tokens: Tokens,
    pub gateway: Server,
    /// What the log's tenant is waiting for, if it has not been made yet.
    pub awaited: Option<String>,
}

pub fn validate(
    key: &Key,
    draft: Draft,
    fetched: Fetched,
    gateway_keys: &Keyring,
    operator_keys: Vec<PublicKey>,
) -> Result<Plan, Fault> {
    let rules = compile(&draft)?;
    let Draft { generation, spec, cedar, candidate, .. } = draft;
    let Fetched { inputs, tokens, gateway, log, grant_namespaces } = fetched;
    if spec.max_staleness() < LEAST_STALENESS {
        return Err(FieldError::new("spec.maxStaleness", "must be at least 5s").into());
    }
    let bridged = spec.upstreams.iter().filter(|upstream| upstream.container.is_some());
    let credentials = Credentials {
        gateway_key: Confidential(gateway_keys.active().to_pem()),
        retired_keys: gateway_keys
            .lingering()
            .iter()
            .map(|key| Confidential(key.to_pem()))
            .collect(),
        sealing_secret: Confidential(tokens.derive("sealing")),
        log_token: log.token.map(Confidential),
        bridge_tokens: bridged
            .map(|it| (it.name.clone(), Confidential(tokens.get(&bridge_token(&it.name)).clone())))
            .collect(),
        inputs: needed_by_gateway(&spec, &inputs)?,
    };
    let policy = Published {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
        generation,
        cedar: cedar.text,
        candidate: candidate.map(|candidate| candidate.text),
        operator_keys,
        principal_keys: public_keys("spec.trustedPrincipalKeys", &spec.trusted_principal_keys)?,
        grant_namespaces,
        log: log.address,
        spec,
    };
    let publication = Publication { policy, credentials };
    let checked = custody_policy::check_settings(&publication.settings()?);
    checked.map_err(|error| FieldError::new(format!("spec.{}", error.field), error.problem))?;
    Ok(Plan {
        publication,
        policy_digest: rules.enforced.digest(),
        inputs,
        tokens,
        gateway,
        awaited: log.awaited,
    })
}

fn compile(draft: &Draft) -> Result<Rules, Fault> {
    let sources = Sources {
        policy: draft.cedar.text.clone(),
        candidate: draft.candidate.as_ref().map(|candidate| candidate.text.clone()),
        tests: draft.tests.as_ref().map(|tests| tests.text.clone()),
    };
    Rules::compile(&sources).map_err(|error| {
        let culprit = match error {
            RulesError::Candidate(_) => draft.candidate.as_ref(),
            RulesError::Tests(_) => draft.tests.as_ref(),
            RulesError::Policy(_) | RulesError::Failed(_) => None,
        };
        Fault::Rejected(format!("{}: {error}", culprit.unwrap_or(&draft.cedar).place))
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
