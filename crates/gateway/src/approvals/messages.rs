//! The messages between an approver's command and the gateway.

use std::time::Duration;

use custody_evidence::approval::{ActionFields, Approval, ApprovalError, Call};
use custody_evidence::{Digest, Envelope, Json, PrivateKey, PublicKey, Time, object};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::ActionError;

/// Where a gateway takes an [`ActionRequest`].
pub const PATH: &str = "/v1/approvals";

const PAYLOAD_TYPE: &str = "application/vnd.custody.approver-request.v1+json";
/// How far the time of a signed action may be from the gateway's.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(120);

/// What an approver wants done.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Action {
    /// Show the pending requests whose ids start with this text.
    List(String),
    /// Take this approval for this request.
    Approve(Uuid, Envelope),
    /// Refuse this request, for a reason that the agent is told.
    Deny(Uuid, Option<String>),
}

/// An action, and who asks for it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum ActionRequest<A = Action> {
    /// By the holder of the key that signed.
    Signed(Envelope),
    /// By whoever can reach the gateway.
    Unsigned(A),
}

impl<A: Serialize + DeserializeOwned> ActionRequest<A> {
    /// Asks for `action`, as the holder of `key` if there is one.
    pub fn new(action: A, key: Option<&PrivateKey>) -> Self {
        let Some(key) = key else { return Self::Unsigned(action) };
        let payload = object! { "action": Json::encode(&action), "time": Time::now() };
        Self::Signed(Envelope::sign(PAYLOAD_TYPE, &payload, key))
    }

    /// The action, and the trusted key that signed it.
    pub(crate) fn open(self, trusted: &[PublicKey]) -> Result<(A, Option<Digest>), ActionError> {
        let envelope = match self {
            Self::Unsigned(action) => return Ok((action, None)),
            Self::Signed(envelope) => envelope,
        };
        let signer = envelope.signer(trusted).filter(|_| envelope.payload_type() == PAYLOAD_TYPE);
        let signer = signer.ok_or(ActionError::Untrusted)?;
        let (payload, now) = (envelope.payload_json().unwrap_or_default(), Time::now());
        let is_fresh =
            |time: Time| (now.minus(MAX_CLOCK_SKEW)..now.plus(MAX_CLOCK_SKEW)).contains(&time);
        if !payload["time"].parse_str().is_some_and(is_fresh) {
            return Err(ActionError::Stale(now));
        }
        let action = payload["action"].decode();
        Ok((action.map_err(|error| ActionError::Other(error.to_string()))?, Some(signer)))
    }
}

/// The gateway's answer.
#[derive(Debug, Serialize, Deserialize)]
pub struct Answer {
    /// The gateway's clock.
    pub now: Time,
    /// Those of the requests in question that are pending now, oldest first.
    pub pending: Vec<Pending>,
}

/// A call that waits for a human.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    /// The request's id.
    pub id: Uuid,
    /// When the call first arrived.
    pub requested_at: Time,
    /// When the request goes unless it is decided.
    pub expires_at: Time,
    /// On whose authority the call is made.
    pub principal: String,
    /// Who calls.
    pub agent: String,
    /// The tool.
    pub tool: String,
    /// The exact arguments. Private ones are shown only to an approver.
    pub args: Option<Json>,
    /// The rule's mapping of an action's fields.
    pub fields: Option<ActionFields>,
    /// How many approvers must sign.
    pub required_approvers: u8,
    /// The keys of those who have.
    pub approved_by: Vec<Digest>,
    /// What they signed. It is shown only to an approver.
    pub approval: Option<Envelope>,
    /// The longest window that an approval may have.
    pub max_lifetime_seconds: u64,
}

impl Pending {
    /// Signs exactly the call that is described here, whatever else the gateway may have sent.
    pub fn sign(
        &self,
        key: &PrivateKey,
        now: Time,
        lifetime: Option<Duration>,
    ) -> Result<Envelope, ApprovalError> {
        let call = self.call().ok_or(ApprovalError::Mismatch("argsDigest"))?;
        let Some(mut envelope) = self.approval.clone() else {
            let lifetime = lifetime.unwrap_or(Duration::from_secs(self.max_lifetime_seconds));
            return Ok(Approval::of(&call, now, lifetime)?.sign(key));
        };
        Approval::read(&envelope)?.binds(&call)?;
        envelope.countersign(key);
        Ok(envelope)
    }

    pub(super) fn call(&self) -> Option<Call<'_>> {
        let Self { principal, agent, tool, args, fields, .. } = self;
        Some(Call { principal, agent, tool, args: args.as_ref()?, fields: fields.as_ref() })
    }
}
