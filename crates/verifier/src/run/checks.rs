//! The ten checks of a run receipt.

use custody_evidence::dsse::pre_authentication_encoding;
use custody_evidence::encoding::from_base64;
use custody_evidence::trust::Trust;
use custody_evidence::{Digest, Json, Object, object};

use super::binding::{self, AuditRange};
use super::{PAYLOAD_TYPE, Receipt, coverage};
use crate::chain::{self, audit, journal, member_equals, spine};
use crate::check::require;
use crate::receipt::{Appraisal, Kind};
use crate::{Checks, KeyTrust, Limits, Outcome, Verdict, jwk};

const AUDIT_CHECKS: [&str; 3] = ["audit_range_head", "audit_range_linkage", "audit_range_hmac"];
/// The members in which each chain states its head and its number of rows.
const JOURNAL_HEAD: [&str; 2] = ["head_hash", "event_count"];
const SPINE_HEAD: [&str; 2] = ["head_hash", "entry_count"];
const AUDIT_HEAD: [&str; 2] = ["head_sha256", "event_count"];

/// Runs every check. If any key is trusted, the embedded key must be.
pub(crate) fn appraise(json: &Json, trust: &Trust, limits: &Limits) -> Appraisal {
    let lists = [("journal", "events"), ("spine", "entries"), ("audit_range", "events")];
    let too_long =
        |(chain, list)| chain::check_length(json[chain][list].items().len(), limits).err();
    if let Some(problem) = lists.into_iter().find_map(too_long) {
        return Appraisal::unreadable(Kind::Run, String::new(), Outcome::Unverifiable, problem);
    }
    let digest = super::digest(json).to_string();
    match Receipt::read(json) {
        Ok(receipt) => check(&receipt, digest, trust),
        Err(problem) => {
            Appraisal::unreadable(Kind::Run, digest, Outcome::Fail, problem.to_string())
        }
    }
}

fn check(receipt: &Receipt<'_>, receipt_sha256: String, trust: &Trust) -> Appraisal {
    let Receipt { json, events, entries, .. } = receipt;
    let mut checks = Checks::default();
    checks.push("schema", Outcome::Ok, "");

    let (journal, spine) = (journal::walk(events), spine::walk(entries));
    let journal_head = binding::journal_head(receipt);
    checks.record("journal_chain", journal.intact());
    checks.record("journal_head", check_head(&json["journal"], JOURNAL_HEAD, journal_head, events));
    checks.record("spine_chain", spine.intact());
    checks.record("spine_head", check_head(&json["spine"], SPINE_HEAD, &spine.head, entries));
    let range = check_audit_range(receipt, &mut checks);

    let binding = binding::bytes(receipt, &spine.head, range.as_ref());
    let is_bound = json["subject"]["digest"]["sha256"] == Json::from(Digest::of(&binding));
    checks.require(
        "subject_binding",
        is_bound,
        "the subject is not the digest of the embedded chains",
    );
    let key_trust = checks.record("signature", signature(&json["signing"], &binding, trust));

    Appraisal {
        kind: Kind::Run,
        verdict: if checks.failing().is_some() { Verdict::Invalid } else { Verdict::Valid },
        failing_check: checks.failing_name(),
        divergent_step: journal.divergent_index(),
        receipt_sha256,
        checks,
        summary: summary(receipt).into(),
        key_trust,
        unsigned_fields: coverage::unsigned_fields(receipt),
    }
}

/// Compares the head and the count that a chain's `block` states with those of its rows.
fn check_head(block: &Json, keys: [&str; 2], head: &str, rows: &[&Object]) -> Result<(), String> {
    let ([head_key, count_key], count) = (keys, rows.len());
    let is_head = member_equals(block.get(head_key), head);
    require(is_head, &format!("{head_key} is not the head of the embedded rows"))?;
    let is_count = block[count_key].as_u64() == Some(count as u64);
    require(is_count, &format!("{count_key} is not {count}, the number of rows"))
}

fn check_audit_range<'a>(receipt: &Receipt<'a>, checks: &mut Checks) -> Option<AuditRange<'a>> {
    let [content, linkage, hmac] = AUDIT_CHECKS;
    let skip = |checks: &mut Checks, names: &[&str], why: &str| {
        names.iter().for_each(|name| checks.push(name, Outcome::Skipped, why));
    };
    match receipt.audit_range() {
        None => skip(checks, &AUDIT_CHECKS, "there is no audit range"),
        Some(Err(problem)) => {
            checks.push(content, Outcome::Fail, problem);
            skip(checks, &[linkage, hmac], "the audit range is malformed");
        }
        Some(Ok(range)) => {
            let AuditRange { stated, events, digest } = &range;
            let walk = audit::walk(events);
            let is_last = stated["head_hmac"] == *walk.head;
            let head = require(is_last, "head_hmac is not the last event's hmac");
            checks.record(content, check_head(stated, AUDIT_HEAD, &digest.to_string(), events));
            checks.record(linkage, walk.intact().and(head));
            checks.push(hmac, Outcome::Unverifiable, "only the producer has the HMAC key");
            return Some(range);
        }
    }
    None
}

fn signature(signing: &Json, binding: &str, trust: &Trust) -> Result<KeyTrust, String> {
    let key =
        jwk::ed25519(&signing["public_key_jwk"]).ok_or("public_key_jwk is not an Ed25519 key")?;
    let signature = signing["signature_b64"].as_str().and_then(|text| from_base64(text).ok());
    let signature = signature.ok_or("signature_b64 is not base64")?;
    let message = pre_authentication_encoding(PAYLOAD_TYPE, binding.as_bytes());
    require(key.verifies(&message, &signature), "the embedded key did not sign these chains")?;
    KeyTrust::of(Some(key), trust)
}

/// The receipt's own `kid`, `key_id` and `producer` are not signed, so they are not read.
fn summary(receipt: &Receipt<'_>) -> Object {
    let (json, signing) = (receipt.json, &receipt.json["signing"]);
    object! {
        "run_id": &json["run_id"],
        "schema_version": &json["schema_version"],
        "hash_profile": json["hash_profile"].as_str().unwrap_or(journal::PYTHON_PROFILE),
        "journal_events": receipt.events.len(),
        "spine_entries": receipt.entries.len(),
        "audit_events": json["audit_range"]["events"].as_array().map(<[Json]>::len),
        "key_id": jwk::ed25519(&signing["public_key_jwk"]).map(|key| jwk::key_id(&key)),
        "producer": receipt.rows_of("session_started").next().and_then(producer),
        "tool_calls": Some(receipt.rows_of("tool_call").count()).filter(|count| *count > 0),
    }
}

/// `name version (agent)`, from the row with which a session began.
fn producer(row: &Object) -> Option<String> {
    let agent = row["agent"].as_str().map(|agent| format!(" ({agent})"));
    Some([row["producer"].as_str()?, &agent.unwrap_or_default()].concat())
}
