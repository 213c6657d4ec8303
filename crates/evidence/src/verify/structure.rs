//! The check `structural parts in clear`: every member that later checks read is present, has its
//! type, and is not withheld.

use super::{CallStatement, LogPosition};
use crate::approval::ActionFields;
use crate::capture::{OpenWith, Opened};
use crate::receipt::field::*;
use crate::receipt::{self, AUTHORIZATION_TYPE, FromJson, Predicate, Provenance, Status};
use crate::{Digest, Envelope, Json};

/// The members that may not be withheld, either whole, in part, or with their parent.
#[rustfmt::skip]
const NEVER_WITHHELD: &[&[&str]] = &[
    RECEIPT_ID.path(), ISSUER_KIND.path(), ISSUER_KEYID.path(), ISSUER_STRICT.path(),
    PRINCIPAL_ID.path(), PRINCIPAL_KEYID.path(), PRINCIPAL_PROVENANCE.path(), AGENT_ID.path(),
    TOOL_NAME.path(), DELEGATION_ENVELOPE.path(), ARGS_DIGEST.path(),
    EXECUTION_STATUS.path(), RESULT_DIGEST.path(),
    POLICY_DECISION.path(), POLICY_DIGEST.path(), POLICY_ENFORCED.path(),
    AUTHORIZATION_ENVELOPE.path(), AUTHORIZATION_HEAD.path(), AUTHORIZATION_INCLUSION.path(),
    APPROVAL_STATUS.path(), APPROVAL_REQUIRED.path(), APPROVAL_FIELDS.path(), APPROVAL_KEYIDS.path(),
    APPROVAL_CHECKED_AT.path(), APPROVAL_CONSUMED_AT.path(), APPROVAL_PROVENANCE.path(),
    OPERATION_KEY.path(), OPERATION_LOOKUP_DIGEST.path(), OPERATION_STATUS.path(),
    OPERATION_BUDGET.path(), OPERATION_ORIGINAL_ID.path(),
    RECONCILIATION_ORIGINAL.path(), RECONCILIATION_LOOKUP.path(),
];

/// A part of a statement that is missing, mistyped or withheld.
#[derive(Debug, thiserror::Error)]
pub(super) enum StructureError {
    #[error("{0} is missing or malformed")]
    Malformed(&'static str),
    #[error("the capture note names {0}, which must stay in clear")]
    Withheld(String),
}

/// Reads a receipt's or an authorization's `statement`.
pub(super) fn read<'a>(
    envelope: &'a Envelope,
    statement: &'a Json,
    signers: &'a [Digest],
    position: Option<&'a LogPosition>,
    open_with: OpenWith<'_>,
) -> Result<CallStatement<'a>, StructureError> {
    let predicate = receipt::predicate_json(statement)
        .as_object()
        .map(Predicate)
        .ok_or(StructureError::Malformed("the predicate"))?;
    let subject = receipt::subject_of(statement);
    let one_subject = subject.is_some_and(|(name, digest)| is_text(name) && is_text(digest));
    require(one_subject, "the single subject")?;
    let opened =
        Opened::new(predicate, open_with).ok_or(StructureError::Malformed("the capture note"))?;
    check_withheld_paths(&opened)?;
    check_parties(predicate)?;
    check_parts(predicate)?;
    let is_receipt = receipt::predicate_type(statement) != AUTHORIZATION_TYPE;
    let status = is_receipt.then(|| read_status(predicate)).transpose()?;
    let position =
        position.ok_or(StructureError::Malformed("the bundle's treeHead or inclusion"))?;
    let time = predicate.get(TIMESTAMP);
    Ok(CallStatement { envelope, statement, predicate, opened, signers, time, status, position })
}

fn require(holds: bool, part: &'static str) -> Result<(), StructureError> {
    holds.then_some(()).ok_or(StructureError::Malformed(part))
}

fn is_text(json: &Json) -> bool {
    matches!(json, Json::String(_) | Json::IllFormedString(_))
}

/// Whether a member is missing, or else has its type.
fn is_optional<'a, T: FromJson<'a> + Copy>(predicate: Predicate<'a>, field: Field<T>) -> bool {
    !predicate.has(field) || predicate.get(field).is_some()
}

fn check_withheld_paths(opened: &Opened<'_>) -> Result<(), StructureError> {
    let mut paths = opened.paths.iter().map(|(path, _)| path);
    let forbidden = paths.find(|path| NEVER_WITHHELD.iter().any(|part| path.overlaps(part)));
    forbidden.map_or(Ok(()), |path| Err(StructureError::Withheld(path.to_string())))
}

fn check_parties(call: Predicate<'_>) -> Result<(), StructureError> {
    let provenance = call.get(PRINCIPAL_PROVENANCE);
    let is_attested = provenance == Some(Provenance::Attested)
        && is_text(call.json(PRINCIPAL_ID))
        && is_text(call.json(PRINCIPAL_KEYID));
    require(is_text(call.json(RECEIPT_ID)), "receiptId")?;
    require(is_text(call.json(ISSUER_KEYID)) && is_optional(call, ISSUER_STRICT), "issuer")?;
    require(is_attested || provenance == Some(Provenance::Claimed), "principal")?;
    require(is_text(call.json(AGENT_ID)), "agent.id")?;
    require(is_text(call.json(TOOL_NAME)), "tool.name")
}

fn check_parts(call: Predicate<'_>) -> Result<(), StructureError> {
    let optional = |part: Field, is_valid: fn(Predicate<'_>) -> bool| {
        require(!call.has(part) || is_valid(call), part.key())
    };
    require(call.has(ARGS) && is_text(call.json(ARGS_DIGEST)), "request")?;
    optional(DELEGATION, |call| is_envelope(call.json(DELEGATION_ENVELOPE)))?;
    optional(POLICY, |call| call.json(POLICY).is_null() || is_decision(call))?;
    optional(AUTHORIZATION, |call| {
        is_envelope(call.json(AUTHORIZATION_ENVELOPE))
            && is_envelope(call.json(AUTHORIZATION_HEAD))
            && LogPosition::read(call.json(AUTHORIZATION)).is_some()
    })?;
    optional(APPROVAL, is_approval)?;
    optional(OPERATION, is_operation)?;
    optional(RECONCILIATION, |call| {
        let members = [RECONCILIATION_ORIGINAL, RECONCILIATION_LOOKUP];
        members.into_iter().all(|member| call.json(member).as_object().is_some())
    })
}

fn read_status(call: Predicate<'_>) -> Result<Status, StructureError> {
    let status = call.get(EXECUTION_STATUS).ok_or(StructureError::Malformed("execution.status"))?;
    let has_result = call.has(RESULT) && is_text(call.json(RESULT_DIGEST));
    require(
        has_result || !matches!(status, Status::Executed | Status::Failed),
        "execution.result",
    )?;
    Ok(status)
}

fn is_envelope(json: &Json) -> bool {
    is_text(&json["payloadType"])
        && is_text(&json["payload"])
        && json["signatures"].as_array().is_some()
}

fn is_decision(call: Predicate<'_>) -> bool {
    call.get(POLICY_DECISION).is_some()
        && is_text(call.json(POLICY_DIGEST))
        && is_optional(call, POLICY_ENFORCED)
        && matches!(call.find(POLICY_ERRORS), None | Some(Json::Array(_) | Json::Object(_)))
}

pub(super) fn is_approval(call: Predicate<'_>) -> bool {
    call.get(APPROVAL_STATUS).is_some()
        && matches!(call.get(APPROVAL_REQUIRED), Some(1 | 2))
        && call.get(APPROVAL_KEYIDS).is_some_and(|ids| ids.iter().all(is_text))
        && call.get(APPROVAL_CHECKED_AT).is_some()
        && is_optional(call, APPROVAL_CONSUMED_AT)
        && call.get(APPROVAL_PROVENANCE) == Some(Provenance::Observed)
        && call.find(APPROVAL_FIELDS).is_none_or(|fields| fields.decode::<ActionFields>().is_ok())
}

pub(super) fn is_operation(call: Predicate<'_>) -> bool {
    let [id, currency, period] = [BUDGET_ID, BUDGET_CURRENCY, BUDGET_PERIOD]
        .map(|field| call.get(field).unwrap_or_default());

    is_optional(call, OPERATION_ID)
        && call.get(OPERATION_ORIGINAL_ID).is_some()
        && call.get(OPERATION_KEY).is_some()
        && call.get(OPERATION_LOOKUP_DIGEST).is_some()
        && call.get(OPERATION_STATUS).is_some()
        && call.get(OPERATION_PROVENANCE) == Some(Provenance::Observed)
        && (1..=128).contains(&id.chars().count())
        && matches!(currency.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', b'A'..=b'Z'])
        && period.len() == 10
        && period.parse::<jiff::civil::Date>().is_ok()
}
