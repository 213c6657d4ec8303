//! Approvals: a human's signed, short-lived permission for one exact call.
//!
//! An approver signs an [`Approval`], and a second one calls [`Envelope::countersign`] on the same
//! envelope. A gateway checks it against a [`Requirement`], and the receipt holds the [`Record`].

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::receipt::build::part;
use crate::receipt::field::*;
use crate::receipt::{ApprovalStatus, Provenance};
use crate::{Digest, Envelope, Json, Object, PrivateKey, PublicKey, Time};

/// The `payloadType` of an approval.
pub const PAYLOAD_TYPE: &str = "application/vnd.agent-custody.approval+json";

const VERSION: &str = "0.1";
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Why a call is not approved.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApprovalError {
    /// The call came without an approval.
    #[error("this call needs a human's approval, and has none")]
    Missing,
    /// The approval does not follow the format.
    #[error("the approval is malformed: {0}")]
    Malformed(String),
    /// Too few trusted approvers signed.
    #[error("the approval is signed by {signed} trusted approver(s), and needs {required}")]
    TooFewSigners {
        /// The number of trusted approvers who signed.
        signed: usize,
        /// The number who must sign.
        required: u8,
    },
    /// It is for another call.
    #[error("the approval's {0} is not that of this call")]
    Mismatch(&'static str),
    /// An argument that an approval must repeat cannot be written in one.
    #[error(
        "the call's {0} must be {1} for it to be approved; if that argument means something else, name another in the approval rule's `fields`"
    )]
    Unapprovable(&'static str, &'static str),
    /// Its window has not begun.
    #[error("the approval is not yet valid")]
    NotYet,
    /// Its window has ended.
    #[error("the approval has expired")]
    Expired,
    /// Its window is longer than the gateway allows.
    #[error("the approval's lifetime exceeds the {0} s that this gateway allows")]
    TooLong(u64),
    /// Another call has spent it.
    #[error("the approval has already been used")]
    Spent,
    /// An approver said no.
    #[error("an approver denied this call")]
    Refused,
}

/// The arguments that hold an action's amount, currency and beneficiary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionFields {
    /// The argument with the amount in minor units. Defaults to `amount`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<String>,
    /// The argument with the currency. Defaults to `currency`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// The argument that names who benefits. Defaults to `beneficiary`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beneficiary: Option<String>,
}

/// The call that an approval is for.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// On whose authority it is made.
    pub principal: &'a str,
    /// The agent of the grant's last link.
    pub agent: &'a str,
    /// The tool.
    pub tool: &'a str,
    /// The real arguments.
    pub args: &'a Json,
    /// The names of the arguments with the amount, currency and beneficiary, if the rule sets them.
    pub fields: Option<&'a ActionFields>,
}

/// What an approver signs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Approval {
    version: String,
    /// The id under which it is spent.
    pub approval_id: Uuid,
    /// The call's principal.
    pub principal: String,
    /// The call's agent.
    pub agent: String,
    /// The call's tool.
    pub tool: String,
    /// The unsalted digest of all arguments.
    pub args_digest: Digest,
    /// The amount in minor units, if the call has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<i64>,
    /// The currency, if the call has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// Who benefits, if the call says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub beneficiary: Option<String>,
    /// The first instant of validity.
    pub issued_at: Time,
    /// The first instant at which it is no longer valid.
    pub expires_at: Time,
}

impl Approval {
    /// A fresh approval of `call`.
    pub fn of(call: &Call<'_>, issued_at: Time, lifetime: Duration) -> Result<Self, ApprovalError> {
        let fields = call.fields.cloned().unwrap_or_default();
        let argument =
            |name, source: Option<String>| call.args.get(source.as_deref().unwrap_or(name));
        let text = |name, source| {
            let read =
                |value: &Json| value.as_str().filter(|text| !text.is_empty()).map(Into::into);
            let invalid = ApprovalError::Unapprovable(name, "a non-empty string");
            argument(name, source).map(|value| read(value).ok_or(invalid)).transpose()
        };
        let amount = argument("amount", fields.amount).map(|value| {
            let amount = value.as_i64().filter(|n| n.unsigned_abs() <= MAX_SAFE_INTEGER);
            amount.ok_or(ApprovalError::Unapprovable("amount", "a whole number of minor units"))
        });
        Ok(Self {
            version: VERSION.into(),
            approval_id: Uuid::new_v4(),
            principal: call.principal.into(),
            agent: call.agent.into(),
            tool: call.tool.into(),
            args_digest: call.args.digest(),
            amount: amount.transpose()?,
            currency: text("currency", fields.currency)?,
            beneficiary: text("beneficiary", fields.beneficiary)?,
            issued_at,
            expires_at: issued_at.plus(lifetime),
        })
    }

    /// Signs this approval.
    pub fn sign(&self, key: &PrivateKey) -> Envelope {
        Envelope::sign(PAYLOAD_TYPE, &Json::encode(self).into_object().unwrap_or_default(), key)
    }

    /// Reads the approval in `envelope`. No signature is checked.
    pub fn read(envelope: &Envelope) -> Result<Self, ApprovalError> {
        let malformed = |why: &dyn ToString| ApprovalError::Malformed(why.to_string());
        if envelope.payload_type() != PAYLOAD_TYPE {
            return Err(malformed(&format!("payloadType must be {PAYLOAD_TYPE}")));
        }
        let payload = envelope.payload_json().map_err(|error| malformed(&error))?;
        let approval: Self = payload.decode().map_err(|error| malformed(&error))?;
        let is_blank = |(_, value): (_, &Json)| value.is_null() || value == "";
        if approval.version != VERSION {
            Err(malformed(&format!("version must be {VERSION:?}")))
        } else if payload.as_object().is_some_and(|payload| payload.iter().any(is_blank)) {
            Err(malformed(&"no field may be null or empty"))
        } else if payload["approvalId"].as_str().map(str::len) != Some(36) {
            Err(malformed(&"approvalId must be a UUID with hyphens"))
        } else if approval.expires_at <= approval.issued_at {
            Err(malformed(&"expiresAt must be after issuedAt"))
        } else {
            Ok(approval)
        }
    }

    /// Checks that this approval names the principal, the agent and the tool of `call`.
    pub fn names(&self, call: &Call<'_>) -> Result<(), ApprovalError> {
        first_mismatch([
            ("principal", self.principal == call.principal),
            ("agent", self.agent == call.agent),
            ("tool", self.tool == call.tool),
        ])
    }

    /// Checks that this approval is for exactly `call`, arguments and all.
    pub fn binds(&self, call: &Call<'_>) -> Result<(), ApprovalError> {
        self.names(call)?;
        let expected = Self::of(call, self.issued_at, Duration::ZERO)?;
        first_mismatch([
            ("argsDigest", self.args_digest == expected.args_digest),
            ("amount", self.amount == expected.amount),
            ("currency", self.currency == expected.currency),
            ("beneficiary", self.beneficiary == expected.beneficiary),
        ])
    }

    /// Checks that `time` is inside the window.
    pub fn covers(&self, time: Time) -> Result<(), ApprovalError> {
        if time < self.issued_at {
            Err(ApprovalError::NotYet)
        } else if time >= self.expires_at {
            Err(ApprovalError::Expired)
        } else {
            Ok(())
        }
    }
}

fn first_mismatch<const N: usize>(fields: [(&'static str, bool); N]) -> Result<(), ApprovalError> {
    let mismatch = fields.into_iter().find(|(_, agrees)| !agrees);
    mismatch.map_or(Ok(()), |(name, _)| Err(ApprovalError::Mismatch(name)))
}

/// What a gateway requires of an approval.
#[derive(Clone, Copy, Debug)]
pub struct Requirement<'a> {
    /// The approvers' keys.
    pub trusted_keys: &'a [PublicKey],
    /// How many of them must sign: 1 or 2.
    pub approvers: u8,
    /// The longest validity period that an approval may have.
    pub max_lifetime: Duration,
}

/// What a gateway found when it checked a call's approval.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The approval if it is valid for the call, and otherwise the reason why it is not.
    pub verdict: Result<Approval, ApprovalError>,
    /// The envelope with only its trusted signatures, if it is well formed and has one.
    pub envelope: Option<Envelope>,
    required: u8,
    fields: Option<ActionFields>,
    checked_at: Time,
    consumed_at: Option<Time>,
}

impl Requirement<'_> {
    /// Checks the envelope that was `presented` with `call`. The store checks that it is used only
    /// once.
    pub fn check(&self, presented: Option<&Json>, call: &Call<'_>, now: Time) -> Record {
        let read = presented.ok_or(ApprovalError::Missing).and_then(read_strictly);
        let envelope = read.as_ref().ok().map(|(all, _)| all.signed_only_by(self.trusted_keys));
        let signed = envelope.as_ref().map_or(0, |envelope| envelope.signatures().len());
        let verdict = read.and_then(|(_, approval)| {
            if signed < self.approvers.max(1).into() {
                return Err(ApprovalError::TooFewSigners { signed, required: self.approvers });
            }
            if approval.expires_at.since(approval.issued_at) > self.max_lifetime {
                return Err(ApprovalError::TooLong(self.max_lifetime.as_secs()));
            }
            approval.binds(call)?;
            approval.covers(now).map(|()| approval)
        });
        Record {
            verdict,
            envelope: envelope.filter(|_| signed > 0),
            required: self.approvers,
            fields: call.fields.cloned(),
            checked_at: now,
            consumed_at: None,
        }
    }
}

/// Reads an envelope that has no members beyond those of DSSE.
fn read_strictly(json: &Json) -> Result<(Envelope, Approval), ApprovalError> {
    let envelope = Envelope::from_json(json.clone())
        .map_err(|error| ApprovalError::Malformed(error.to_string()))?;
    let is_standard = |entry: &Json| {
        entry
            .as_object()
            .is_some_and(|entry| entry.keys().all(|key| ["keyid", "sig"].contains(&key)))
    };
    if !envelope.extra().is_empty() || !envelope.signatures().iter().all(is_standard) {
        return Err(ApprovalError::Malformed("the envelope has unknown members".into()));
    }
    Approval::read(&envelope).map(|approval| (envelope, approval))
}

impl Record {
    /// Checks the window again just before the call goes out, and notes that as the time of use.
    pub fn consume(&mut self, now: Time) -> Result<(), ApprovalError> {
        // A clock that stepped back must not put the use before the check.
        self.checked_at = now.max(self.checked_at);
        let in_time = self.verdict.as_ref().map_err(Clone::clone)?.covers(self.checked_at);
        match &in_time {
            Ok(()) => self.consumed_at = Some(self.checked_at),
            Err(error) => self.verdict = Err(error.clone()),
        }
        in_time
    }

    /// The value of a predicate's `approval`.
    pub fn to_object(&self) -> Object {
        let holds = self.verdict.is_ok();
        let entries = self.envelope.iter().filter(|_| holds).flat_map(Envelope::signatures);
        part! {
            APPROVAL_KEYIDS: entries.map(|entry| &entry["keyid"]).collect::<Json>(),
            APPROVAL_CHECKED_AT: self.checked_at,
            PROVENANCE: Provenance::Observed,
            APPROVAL_REQUIRED: u32::from(self.required),
            APPROVAL_STATUS: if holds { ApprovalStatus::Approved } else { ApprovalStatus::Denied },
            ?APPROVAL_CONSUMED_AT: self.consumed_at.filter(|_| holds),
            ?APPROVAL_ENVELOPE: self.envelope.as_ref(),
            ?APPROVAL_FIELDS: self.fields.as_ref().map(Json::encode),
            ?APPROVAL_REASON: self.verdict.as_ref().err().map(ToString::to_string),
        }
    }
}
