//! The signed payload of one grant.

use serde::{Deserialize, Serialize};

use super::{GrantError, PAYLOAD_TYPE};
use crate::{Digest, Envelope, Json, PrivateKey, PublicKey, Time};

const VERSION: &str = "0.1";

/// What one link of a grant says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claims {
    /// On whose authority the agent acts.
    pub principal: String,
    /// Who acts.
    pub agent: String,
    /// The exact names of the tools that it may call.
    pub scopes: Vec<String>,
    /// The first instant of validity.
    pub issued_at: Time,
    /// The first instant at which it is no longer valid.
    pub expires_at: Time,
    /// The key with which the agent may delegate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_key: Option<PublicKey>,
    /// The grant that this one narrows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Envelope>,
    /// Who may present the grant. Without one, anybody who has seen a receipt could.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// How much the agent may call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// The `namespace/name` of the AgentGrant, if the Kubernetes operator signed on behalf of the
    /// principal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
}

/// Who may present a grant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Holder {
    /// Whoever knows the token with this hash.
    TokenHash(Digest),
    /// A Kubernetes ServiceAccount.
    ServiceAccount {
        /// Its namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
    /// Any of these users or groups of the gateway's OIDC provider.
    Subjects(Vec<Subject>),
}

/// Somebody whom an OIDC provider vouches for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    /// One user.
    User(String),
    /// Every member of a group.
    Group(String),
}

/// How much a grant, together with all grants delegated from it, may call.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The most calls in one minute. Unlimited if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls_per_minute: Option<u32>,
    /// The most calls in all. Unlimited if unset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total_calls: Option<u32>,
}

impl Claims {
    /// Claims with none of the optional parts.
    pub fn new(
        principal: &str,
        agent: &str,
        scopes: Vec<String>,
        issued_at: Time,
        expires_at: Time,
    ) -> Self {
        Self {
            principal: principal.to_owned(),
            agent: agent.to_owned(),
            scopes,
            issued_at,
            expires_at,
            agent_key: None,
            parent: None,
            holder: None,
            limits: None,
            resource: None,
        }
    }

    /// Reads the claims in `envelope`. No signature is checked.
    pub fn read(envelope: &Envelope) -> Result<Self, GrantError> {
        if envelope.payload_type() != PAYLOAD_TYPE {
            return Err(GrantError::WrongType(envelope.payload_type().to_owned()));
        }
        let payload =
            envelope.payload_json().map_err(|error| GrantError::Payload(error.to_string()))?;
        if payload["version"] != VERSION {
            return Err(GrantError::Payload(format!("version must be {VERSION:?}")));
        }
        let claims: Self =
            payload.decode().map_err(|error| GrantError::Payload(error.to_string()))?;
        claims.check_fields()?;
        Ok(claims)
    }

    /// Signs these claims. It fails if no gateway would accept the grant.
    pub fn sign(&self, key: &PrivateKey) -> Result<Envelope, GrantError> {
        self.check_fields()?;
        if self.expires_at <= self.issued_at {
            return Err(GrantError::Payload("expiresAt must be after issuedAt".into()));
        }
        let payload = Json::encode(self).into_object().unwrap_or_default().with("version", VERSION);
        let envelope = Envelope::sign(PAYLOAD_TYPE, &payload, key);
        super::Link::chain(&envelope)?;
        Ok(envelope)
    }

    fn check_fields(&self) -> Result<(), GrantError> {
        let problem = if self.principal.is_empty() {
            "principal must not be empty"
        } else if self.agent.is_empty() {
            "agent must not be empty"
        } else if self.scopes.is_empty() || self.scopes.iter().any(String::is_empty) {
            "scopes must name at least one tool, and no empty one"
        } else {
            return Ok(());
        };
        Err(GrantError::Payload(problem.into()))
    }
}
