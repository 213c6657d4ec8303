//! Financial operations as receipts record them, and the provider read that settles one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::receipt::build::{self, PolicyDecision, PolicyRecord, part};
use crate::receipt::field::*;
use crate::receipt::{Bundle, Predicate, Provenance};
use crate::{Digest, Json, Object, Time, keywords};

/// The value in a lookup's arguments that stands for the operation's idempotency key.
pub const KEY_TEMPLATE: &str = "$operation.idempotencyKey";

const NO_POLICY: &str =
    "reconciliation: the gateway read the provider record and evaluated no policy";

keywords! {
    /// How far a financial operation has got.
    Status {
        /// Its amount is reserved, and it is about to be sent.
        Submitted = "submitted",
        /// The provider has accepted it.
        Pending = "pending",
        /// It may or may not have reached the provider.
        Unknown = "unknown",
        /// The provider's record shows that the money moved.
        Confirmed = "confirmed",
        /// It was never sent, or the provider's record shows that it failed for good.
        Failed = "failed",
    }
}

impl Status {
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
    /// How far the operation has got.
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
        let record = Json::encode(self).into_object().unwrap_or_default();
        record.with(PROVENANCE.key(), Provenance::Observed)
    }
}

/// The values that identify an operation to its provider.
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

/// The call that reads the provider's record of one operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lookup {
    /// The tool to call.
    pub tool: String,
    /// Its arguments, with [`KEY_TEMPLATE`] already replaced. Other templates stay, because the lookup
    /// is fixed before the call has an answer, and is shown even where the call's values are private.
    pub args: Json,
    /// Where the records are, if the tool answers with a list of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<List>,
    /// The dotted path of the provider's status in the record.
    pub status_path: String,
    /// The dotted path of the idempotency key in the record.
    pub identity_path: String,
    /// The statuses that mean that the money moved.
    pub confirmed: Vec<String>,
    /// The final statuses that mean that it did not.
    pub failed: Vec<String>,
}

/// How to go through a provider's list of records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct List {
    /// The dotted path of the records in the answer. Leave it out if the answer is the list itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The arguments that ask for the next page. `$last.<path>` stands for a value of this page's last
    /// record, and `$page.<path>` for a value of the whole answer. Without them, one page is searched.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub next_page: BTreeMap<String, String>,
}

/// Why a provider's answer does not settle an operation. No variant quotes the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsettled {
    /// The read failed.
    #[error("the provider's read answered with an error")]
    ReadFailed,
    /// The record belongs to another operation.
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

    /// The provider's own name for the status, taken from a `result` of any of its tools.
    pub fn provider_status(&self, result: &Json) -> Option<String> {
        text_at(&record_in(result), &self.status_path)
    }

    /// Whether `record` is that of the operation with `key`.
    pub fn identifies(&self, record: &Json, key: Digest) -> bool {
        text_at(record, &self.identity_path) == Some(key.to_string())
    }

    /// The final status that the `result` of this read shows for the operation with `key`.
    pub fn settlement(&self, result: &Json, key: Digest) -> Result<Status, Unsettled> {
        if result["isError"].is_true() {
            return Err(Unsettled::ReadFailed);
        }
        if !self.identifies(&record_in(result), key) {
            return Err(Unsettled::OtherRecord);
        }
        match self.provider_status(result) {
            Some(status) if self.confirmed.contains(&status) => Ok(Status::Confirmed),
            Some(status) if self.failed.contains(&status) => Ok(Status::Failed),
            _ => Err(Unsettled::NotFinal),
        }
    }
}

/// The JSON in the first text item of a tool's `result`, or else null.
pub fn record_in(result: &Json) -> Json {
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
    /// The arguments that the provider got, if they are not the lookup's own. Verifiers require the
    /// receipt's `request` to repeat the lookup, with its templates.
    pub sent: Option<&'a Json>,
    /// The digest of the policy now in force.
    pub policy_digest: Digest,
}

impl Reconciliation<'_> {
    /// The predicate of its receipt, without the `execution`.
    pub fn predicate(&self, receipt_id: Uuid, now: Time) -> Object {
        let statement = self.original.envelope.payload_json().unwrap_or_default();
        let (first, reasons) = (Predicate::of(&statement), &[NO_POLICY.to_owned()]);
        let decision = PolicyDecision { allowed: true, digest: self.policy_digest, reasons };
        let (rule_names, errors, candidate) = Default::default();
        let policy = PolicyRecord { decision, rule_names, errors, is_enforced: true, candidate };
        part! {
            AGENT: first.json(AGENT),
            DELEGATION: first.json(DELEGATION),
            FACTS: Object::new(),
            ISSUER: first.json(ISSUER),
            MODEL: build::model(None),
            OPERATION: self.operation.to_object(),
            POLICY: policy.into_object(),
            PRINCIPAL: first.json(PRINCIPAL),
            RECEIPT_ID: receipt_id,
            RECONCILIATION: part! {
                RECONCILIATION_LOOKUP: Json::encode(self.lookup),
                RECONCILIATION_ORIGINAL: self.original.to_json(),
                ?RECONCILIATION_SENT: self.sent
            },
            REQUEST: build::request(&self.lookup.args),
            SESSION: build::session(),
            TIMESTAMP: first.get(TIMESTAMP).map_or(now, |first| first.max(now)),
            TOOL: first.json(TOOL),
        }
    }
}
