//! The statements that a gateway logs besides receipts: policies, grants, revocations, suspensions,
//! prunings and resets of history. They tell an auditor which rules were in force, and account for every other leaf.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Digest, Envelope, Json, PrivateKey, Time, history, object, receipt};

/// The `predicateType` of these statements.
pub const PREDICATE_TYPE: &str = "https://custody.dev/statement/v1";

/// An envelope that does not hold one of these statements.
#[derive(Debug, thiserror::Error)]
#[error("not a gateway's statement: {0}")]
pub struct StatementError(String);

/// A gateway's signed statement that something changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    /// The statement's id.
    pub statement_id: Uuid,
    /// When the gateway learned of the change.
    pub timestamp: Time,
    /// What changed.
    #[serde(flatten)]
    pub event: Event,
}

/// What changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// A policy came into force. Receipts name it by the hash of its text.
    Policy {
        /// The Cedar text.
        text: String,
    },
    /// The gateway began to serve a grant.
    Grant {
        /// The grant, which must not carry its holder's secret.
        envelope: Envelope,
    },
    /// A grant, and all that were delegated from it, ended for good.
    Revocation {
        /// The digest of its payload.
        grant_digest: Digest,
        /// The `namespace/name` of its AgentGrant.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resource: Option<String>,
        /// The reason that was given.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Calls were stopped until further notice.
    Suspension(Pause),
    /// A suspension ended.
    Resumption(Pause),
    /// Evidence was removed from the store on purpose.
    Pruning {
        /// The leaves whose content is gone.
        leaves: Vec<PrunedLeaf>,
        /// Why, such as a retention period. It must not name whoever asked to be forgotten.
        reason: String,
    },
    /// A person has made the rules forget a caller's earlier calls.
    HistoryReset {
        /// Whose history it was.
        owner: history::Owner,
        /// The key of the approver who asked, unless it was done with the gateway's own key.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approver_keyid: Option<Digest>,
        /// The reason that was given.
        reason: String,
    },
}

/// What is left of a pruned entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PrunedLeaf {
    /// Its position in the log.
    pub index: u64,
    /// Its Merkle hash.
    pub hash: Digest,
}

/// What a suspension covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    /// The grant's digest; none when the whole gateway is meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant_digest: Option<Digest>,
    /// The `namespace/name` of the AgentGrant or CustodyPolicy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The reason that was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Event {
    /// The `kind` that the statement spells.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Policy { .. } => "policy",
            Self::Grant { .. } => "grant",
            Self::Revocation { .. } => "revocation",
            Self::Suspension(_) => "suspension",
            Self::Resumption(_) => "resumption",
            Self::Pruning { .. } => "pruning",
            Self::HistoryReset { .. } => "historyReset",
        }
    }

    /// The digest of what the event is about: the policy's text, the grant's payload, or else itself.
    pub fn subject(&self) -> Digest {
        match self {
            Self::Policy { text } => Digest::of(text),
            Self::Grant { envelope } => Digest::of(envelope.payload()),
            Self::Revocation { grant_digest, .. }
            | Self::Suspension(Pause { grant_digest: Some(grant_digest), .. })
            | Self::Resumption(Pause { grant_digest: Some(grant_digest), .. }) => *grant_digest,
            _ => Json::encode(self).digest(),
        }
    }
}

impl Statement {
    /// A statement that `event` happened just now.
    pub fn now(event: Event) -> Self {
        Self { statement_id: Uuid::new_v4(), timestamp: Time::now(), event }
    }

    /// Signs this statement with a gateway's key.
    pub fn sign(&self, key: &PrivateKey) -> Envelope {
        let name = format!("{}:{}", self.event.kind(), self.statement_id);
        let subject = receipt::subject(name, self.event.subject());
        let issuer = object! { "keyid": key.id(), "kind": receipt::GATEWAY_KIND };
        let predicate = Json::encode(self).into_object().unwrap_or_default().with("issuer", issuer);
        receipt::sign_statement(PREDICATE_TYPE, subject, &predicate, key)
    }

    /// Reads the statement in `envelope`. No signature is checked.
    pub fn read(envelope: &Envelope) -> Result<Self, StatementError> {
        if envelope.payload_type() != receipt::PAYLOAD_TYPE {
            return Err(StatementError(format!("payloadType must be {}", receipt::PAYLOAD_TYPE)));
        }
        Self::from_payload(&envelope.payload_json().map_err(|e| StatementError(e.to_string()))?)
    }

    /// Reads the object that is signed.
    pub fn from_payload(payload: &Json) -> Result<Self, StatementError> {
        if receipt::predicate_type(payload) != PREDICATE_TYPE {
            return Err(StatementError(format!("predicateType must be {PREDICATE_TYPE}")));
        }
        receipt::predicate_json(payload).decode().map_err(|error| StatementError(error.to_string()))
    }
}
