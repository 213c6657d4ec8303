//! Financial operations as receipts record them, and the provider read that settles one.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::receipt::Bundle;
use crate::{Digest, Json, Object, Time, object};

/// The value in a lookup's arguments that stands for the operation's idempotency key.
pub const KEY_TEMPLATE: &str = "$operation.idempotencyKey";

const NO_POLICY: &str =
    "reconciliation: the gateway read the provider record and evaluated no policy";

/// How far the money has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Reserved, and about to be sent.
    Submitted,
    /// The provider took it.
    Pending,
    /// It may or may not have reached the provider.
    Unknown,
    /// A provider read showed that the money moved.
    Confirmed,
    /// It was never sent, or a provider read showed that it finally failed.
    Failed,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 5] =
        [Self::Submitted, Self::Pending, Self::Unknown, Self::Confirmed, Self::Failed];

    /// The status that a receipt spells `name`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.as_str() == name)
    }

    /// The spelling in a receipt.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Submitted => "submitted",
            Self::Pending => "pending",
            Self::Unknown => "unknown",
            Self::Confirmed => "confirmed",
            Self::Failed => "failed",
        }
    }

    /// Whether reconciliation has yet to settle it.
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Confirmed | Self::Failed)
    }
}

/// The budget and day that an operation counts against.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BudgetPeriod {
    /// The budget's name.
    pub id: String,
    /// Three capitals.
    pub currency: String,
    /// The UTC day, as [`period`] writes it.
    pub period: String,
}

/// The UTC day of `time`, as `2026-10-14`.
pub fn period(time: Time) -> String {
    time.timestamp().strftime("%F").to_string()
}

/// What a receipt says of its operation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// The id that the caller keeps across retries.
    pub id: Uuid,
    /// The key that the provider is given.
    pub idempotency_key: Digest,
    /// How far the money has got.
    pub status: Status,
    /// The receipt of the first call.
    pub original_receipt_id: Uuid,
    /// What it counts against.
    pub budget: BudgetPeriod,
    /// The digest of the [`Lookup`] that will settle it.
    pub lookup_digest: Digest,
}

impl Record {
    /// The value of a predicate's `operation`.
    pub fn to_object(&self) -> Object {
        Json::encode(self).into_object().unwrap_or_default().with("provenance", "observed")
    }
}

/// All that makes an operation one and the same to its provider.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity<'a> {
    /// The gateway's key.
    pub issuer_keyid: Digest,
    /// A digest of how the provider is reached and read.
    pub provider_digest: Digest,
    /// The tool.
    pub tool: &'a str,
    /// The principal.
    pub principal: &'a str,
    /// The agent.
    pub agent: &'a str,
    /// The caller's id for the operation.
    pub id: Uuid,
}

impl Identity<'_> {
    /// The key that the provider is given.
    pub fn idempotency_key(&self) -> Digest {
        Json::encode(self).digest()
    }
}

/// The read that tells what became of one operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lookup {
    /// The tool to call.
    pub tool: String,
    /// Its arguments, with [`KEY_TEMPLATE`] already replaced.
    pub args: Json,
    /// The dotted path of the provider's status in the answer.
    pub status_path: String,
    /// The dotted path of the idempotency key in the answer.
    pub identity_path: String,
    /// The statuses that mean that the money moved.
    pub confirmed: Vec<String>,
    /// The final statuses that mean that it did not.
    pub failed: Vec<String>,
}

/// Why a provider's answer does not settle an operation. No variant quotes the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsettled {
    /// The read failed.
    #[error("the provider's read answered with an error")]
    ReadFailed,
    /// The record is of something else.
    #[error("the provider's record does not hold this operation's idempotency key at identityPath")]
    OtherRecord,
    /// The provider has not finished.
    #[error("the provider's status at statusPath is in neither `confirmed` nor `failed`")]
    NotFinal,
}

impl Lookup {
    /// The digest that the operation's record holds.
    pub fn digest(&self) -> Digest {
        Json::encode(self).digest()
    }

    /// The provider's own word for the status, in any tool `result` of its.
    pub fn provider_status(&self, result: &Json) -> Option<String> {
        text_at(&record_in(result), &self.status_path)
    }

    /// The final status that the `result` of this read shows for the operation with `key`.
    pub fn settlement(&self, result: &Json, key: Digest) -> Result<Status, Unsettled> {
        if result["isError"].as_bool() == Some(true) {
            return Err(Unsettled::ReadFailed);
        }
        if text_at(&record_in(result), &self.identity_path) != Some(key.to_string()) {
            return Err(Unsettled::OtherRecord);
        }
        match self.provider_status(result) {
            Some(status) if self.confirmed.contains(&status) => Ok(Status::Confirmed),
            Some(status) if self.failed.contains(&status) => Ok(Status::Failed),
            _ => Err(Unsettled::NotFinal),
        }
    }
}

fn record_in(result: &Json) -> Json {
    let item = result["content"].items().iter().find(|item| item["type"] == "text");
    item.and_then(|item| Json::parse(item["text"].as_str()?).ok()).unwrap_or_default()
}

fn text_at(record: &Json, path: &str) -> Option<String> {
    record.at(path.split('.'))?.as_str().map(str::to_owned)
}

/// A provider read that settled an operation.
#[derive(Clone, Copy, Debug)]
pub struct Reconciliation<'a> {
    /// The first call's receipt; its authorization if it has none.
    pub original: &'a Bundle,
    /// The operation, with its final status.
    pub operation: &'a Record,
    /// The read.
    pub lookup: &'a Lookup,
    /// Its whole result.
    pub result: &'a Json,
    /// The digest of the policy now in force.
    pub policy_digest: Digest,
}

impl Reconciliation<'_> {
    /// The predicate of its receipt, in two parts as capture takes them: the call, and its `execution`.
    pub fn predicate(&self, receipt_id: Uuid, now: Time) -> (Object, Object) {
        let statement = self.original.envelope.payload_json().unwrap_or_default();
        let (first, args) = (&statement["predicate"], &self.lookup.args);
        let policy = object! {
            "decision": "allow",
            "errors": Json::Array(vec![]),
            "policyDigest": self.policy_digest,
            "provenance": "observed",
            "reasons": vec![NO_POLICY],
        };
        let link =
            object! { "lookup": Json::encode(self.lookup), "original": self.original.to_json() };
        let call = object! {
            "agent": &first["agent"],
            "delegation": &first["delegation"],
            "facts": object! {},
            "issuer": &first["issuer"],
            "model": object! { "id": Json::Null, "provenance": "claimed" },
            "operation": self.operation.to_object(),
            "policy": policy,
            "principal": &first["principal"],
            "receiptId": receipt_id,
            "reconciliation": link,
            "request": object! { "args": args, "argsDigest": args.digest(), "provenance": "claimed" },
            "session": object! { "id": Json::Null, "provenance": "claimed", "toolUseId": Json::Null },
            "timestamp": first["timestamp"].parse_str().map_or(now, |first: Time| first.max(now)),
            "tool": &first["tool"],
        };
        let execution = object! {
            "provenance": "observed",
            "result": self.result,
            "resultDigest": self.result.digest(),
            "status": "executed",
        };
        (call, execution)
    }
}
