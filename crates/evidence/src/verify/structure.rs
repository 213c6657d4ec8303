//! `structural parts in clear`: all that later checks read is there, typed, and not withheld.

use uuid::Uuid;

use super::{Placement, Subject};
use crate::approval::ActionFields;
use crate::capture::{Opened, Sources};
use crate::receipt::{AUTHORIZATION_TYPE, Status};
use crate::{Digest, Envelope, Json, Object, Time, operation};

/// The parts that a note may not name, nor anything above or below them.
const NEVER_WITHHELD: &[(&str, &[&str])] = &[
    ("issuer", &["kind", "keyid", "strict"]),
    ("principal", &["id", "keyid", "provenance"]),
    ("agent", &["id"]),
    ("tool", &["name"]),
    ("delegation", &["envelope"]),
    ("request", &["argsDigest"]),
    ("execution", &["status", "resultDigest"]),
    ("policy", &["decision", "policyDigest", "enforced"]),
    ("authorization", &["envelope", "treeHead", "inclusion"]),
    ("approval", &["status", "requiredApprovers", "fields", "approverKeyids"]),
    ("approval", &["checkedAt", "consumedAt", "provenance"]),
    ("operation", &["idempotencyKey", "lookupDigest", "status", "budget", "originalReceiptId"]),
    ("reconciliation", &["original", "lookup"]),
];

/// A part of a statement that is missing, mistyped or withheld.
#[derive(Debug, thiserror::Error)]
pub(super) enum Flaw {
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
    placement: Option<&'a Placement>,
    sources: Sources<'_>,
) -> Result<Subject<'a>, Flaw> {
    let predicate = statement["predicate"].as_object().ok_or(Flaw::Malformed("the predicate"))?;
    let one_subject = matches!(statement["subject"].items(), [subject]
        if is_text(&subject["name"]) && is_text(&subject["digest"]["sha256"]));
    need(one_subject, "the single subject")?;
    let opened = Opened::new(predicate, sources).ok_or(Flaw::Malformed("the capture note"))?;
    check_note(&opened)?;
    check_parties(predicate)?;
    check_parts(predicate)?;
    let is_receipt = statement["predicateType"] != AUTHORIZATION_TYPE;
    let status = is_receipt.then(|| read_status(&predicate["execution"])).transpose()?;
    let placement = placement.ok_or(Flaw::Malformed("the bundle's treeHead or inclusion"))?;
    let time = predicate["timestamp"].parse_str();
    Ok(Subject { envelope, statement, predicate, opened, signers, time, status, placement })
}

fn need(holds: bool, part: &'static str) -> Result<(), Flaw> {
    holds.then_some(()).ok_or(Flaw::Malformed(part))
}

fn is_text(json: &Json) -> bool {
    matches!(json, Json::String(_) | Json::IllFormedString(_))
}

fn is<T: std::str::FromStr>(json: &Json) -> bool {
    json.parse_str::<T>().is_some()
}

fn is_optional_flag(parent: &Json, name: &str) -> bool {
    parent.get(name).is_none_or(|flag| flag.as_bool().is_some())
}

fn check_note(opened: &Opened<'_>) -> Result<(), Flaw> {
    let forbidden = opened.paths.iter().map(|(path, _)| path).find(|path| {
        let touches = |(part, fields): &(&str, &[&str])| {
            fields.iter().any(|field| path.overlaps(&[part, field]))
        };
        path.overlaps(&["receiptId"]) || NEVER_WITHHELD.iter().any(touches)
    });
    forbidden.map_or(Ok(()), |path| Err(Flaw::Withheld(path.to_string())))
}

fn check_parties(predicate: &Object) -> Result<(), Flaw> {
    let (issuer, principal) = (&predicate["issuer"], &predicate["principal"]);
    let is_attested = principal["provenance"] == "attested"
        && is_text(&principal["id"])
        && is_text(&principal["keyid"]);
    need(is_text(&predicate["receiptId"]), "receiptId")?;
    need(is_text(&issuer["keyid"]) && is_optional_flag(issuer, "strict"), "issuer")?;
    need(is_attested || principal["provenance"] == "claimed", "principal")?;
    need(is_text(&predicate["agent"]["id"]), "agent.id")?;
    need(is_text(&predicate["tool"]["name"]), "tool.name")
}

fn check_parts(predicate: &Object) -> Result<(), Flaw> {
    let optional =
        |part, is_sound: fn(&Json) -> bool| need(predicate.get(part).is_none_or(is_sound), part);
    let request = &predicate["request"];
    need(request.get("args").is_some() && is_text(&request["argsDigest"]), "request")?;
    optional("delegation", |delegation| is_envelope(&delegation["envelope"]))?;
    optional("policy", |policy| policy.is_null() || is_decision(policy))?;
    optional("authorization", |bundle| {
        is_envelope(&bundle["envelope"])
            && is_envelope(&bundle["treeHead"])
            && Placement::read(bundle).is_some()
    })?;
    optional("approval", is_approval)?;
    optional("operation", is_operation)?;
    optional("reconciliation", |link| {
        link["original"].as_object().is_some() && link["lookup"].as_object().is_some()
    })
}

fn read_status(execution: &Json) -> Result<Status, Flaw> {
    let status = execution["status"].as_str().and_then(Status::named);
    let status = status.ok_or(Flaw::Malformed("execution.status"))?;
    let has_result = execution.get("result").is_some() && is_text(&execution["resultDigest"]);
    need(has_result || !matches!(status, Status::Executed | Status::Failed), "execution.result")?;
    Ok(status)
}

fn is_envelope(json: &Json) -> bool {
    is_text(&json["payloadType"])
        && is_text(&json["payload"])
        && json["signatures"].as_array().is_some()
}

fn is_decision(policy: &Json) -> bool {
    (policy["decision"] == "allow" || policy["decision"] == "deny")
        && is_text(&policy["policyDigest"])
        && is_optional_flag(policy, "enforced")
        && policy
            .get("errors")
            .is_none_or(|errors| matches!(errors, Json::Array(_) | Json::Object(_)))
}

pub(super) fn is_approval(record: &Json) -> bool {
    (record["status"] == "approved" || record["status"] == "denied")
        && matches!(record["requiredApprovers"].as_u64(), Some(1 | 2))
        && record["approverKeyids"].as_array().is_some_and(|ids| ids.iter().all(is_text))
        && is::<Time>(&record["checkedAt"])
        && record.get("consumedAt").is_none_or(is::<Time>)
        && record["provenance"] == "observed"
        && record.get("fields").is_none_or(|fields| fields.decode::<ActionFields>().is_ok())
}

pub(super) fn is_operation(record: &Json) -> bool {
    let budget = |name| record["budget"][name].as_str().unwrap_or_default();
    record.get("id").is_none_or(is::<Uuid>)
        && is::<Uuid>(&record["originalReceiptId"])
        && is::<Digest>(&record["idempotencyKey"])
        && is::<Digest>(&record["lookupDigest"])
        && record["status"].as_str().and_then(operation::Status::named).is_some()
        && record["provenance"] == "observed"
        && (1..=128).contains(&budget("id").chars().count())
        && matches!(budget("currency").as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', b'A'..=b'Z'])
        && budget("period").len() == 10
        && budget("period").parse::<jiff::civil::Date>().is_ok()
}
