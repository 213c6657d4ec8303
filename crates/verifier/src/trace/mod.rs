//! Verifies TRACE v0.2 Trust Records: signed summaries of who ran, under which policy, on what.

pub mod delegation;
pub mod export;
pub mod mapping;

mod schema;

use custody_evidence::encoding::from_base64url;
use custody_evidence::json::Style;
use custody_evidence::trust::Trust;
use custody_evidence::{Digest, Json, Object, object};
use serde::Serialize;

use crate::check::{require, require_equal};
use crate::schema::{NON_EMPTY, STRING, URI, text_is};
use crate::{Checks, Input, KeyTrust, Limits, Outcome, Verdict, jwk, prefixed};

/// A record's `eat_profile`.
pub const PROFILE: &str = "tag:agentrust-io.com,2026:trace-v0.2";
const SOFTWARE_ONLY: &str = "software-only";

/// The result of checking one record.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The overall result.
    pub verdict: Verdict,
    /// The first check that failed.
    pub failing_check: Option<String>,
    /// The digest that a child record links to; empty if the record cannot be read.
    pub record_sha256: String,
    /// Every check.
    pub checks: Checks,
    /// What the record says, if it has the right shape.
    pub summary: Json,
    /// Why the signing key is trusted, if the signature is valid.
    pub key_trust: Option<KeyTrust>,
    /// What the verdict does not cover.
    pub note: Option<&'static str>,
}

/// Checks one record. If any key is trusted, the one in `cnf` must be.
pub fn verify(input: Input<'_>, trust: &Trust, limits: &Limits) -> Report {
    let mut checks = Checks::default();
    let parsed = input.strict(limits).map_err(|error| error.to_string()).and_then(|json| {
        require(json.as_object().is_some(), "a record must be a JSON object").map(|()| json)
    });
    let Some(record) = checks.record("parse", parsed) else {
        return Report { failing_check: checks.failing_name(), checks, ..Report::default() };
    };
    let fits_schema = checks.record("schema", schema::RECORD.check("record", &record)).is_some();
    check_claims(&record, &mut checks);
    let key_trust = check_signature(&record, trust, &mut checks);
    check_links(&record, &mut checks);
    Report {
        verdict: checks.verdict(),
        failing_check: checks.failing_name(),
        record_sha256: digest(&record),
        checks,
        summary: fits_schema.then(|| summary(&record)).into(),
        key_trust,
        note: Some(
            "Age, revocation and hardware claims are not checked, and no reference is fetched.",
        ),
    }
}

/// `sha256:` and the hash of a value's RFC 8785 form.
pub fn digest(value: &Json) -> String {
    prefixed(Digest::of(value.to_text(Style::JCS)))
}

fn check_claims(record: &Json, checks: &mut Checks) {
    let (policy, key) = (&record["policy"], &record["cnf"]["jwk"]);
    checks.record("profile", require_equal("eat_profile", &record["eat_profile"], PROFILE));
    checks.record("subject", URI.check("subject", &record["subject"]));
    checks.record("runtime", runtime(&record["runtime"]));
    let mode = STRING.check("policy.enforcement_mode", &policy["enforcement_mode"]);
    let digest = schema::DIGEST.check("policy.bundle_hash", &policy["bundle_hash"]);
    checks.record("policy", mode.and(digest));
    let has_key = require(key.as_object().is_some(), "cnf.jwk is missing");
    let is_public = require(schema::is_public(key), "cnf.jwk holds a private key");
    checks.record("cnf_key", has_key.and(is_public));
}

fn runtime(runtime: &Json) -> Result<(), String> {
    let measurement = &runtime["measurement"];
    let is_zero = schema::is_digest(measurement)
        && text_is(measurement, |digest| digest.trim_end_matches('0').ends_with(':'));
    require(runtime.as_object().is_some(), "runtime must be an object")?;
    require(
        runtime["platform"] != SOFTWARE_ONLY || is_zero,
        "a software-only runtime must have an all-zero measurement",
    )
}

fn check_signature(record: &Json, trust: &Trust, checks: &mut Checks) -> Option<KeyTrust> {
    match is_signed(record) {
        Ok(is_ok) => {
            let signed = require(is_ok, "the key in cnf.jwk did not sign this record");
            let signer = jwk::ed25519(&record["cnf"]["jwk"]);
            checks.record("signature", signed.and(KeyTrust::of(signer, trust)))
        }
        Err(why) => {
            checks.push("signature", Outcome::Unverifiable, why);
            None
        }
    }
}

/// Whether the key in `cnf` signed the record, or why that cannot be told.
fn is_signed(record: &Json) -> Result<bool, &'static str> {
    let members = record.as_object().filter(|members| !members["signature"].is_null());
    let members = members.ok_or("the record is not signed")?;
    let signature = members["signature"].as_str().and_then(|text| from_base64url(text).ok());
    let (key, text) = (&record["cnf"]["jwk"], signed_text(members));
    jwk::verifies(key, text.as_bytes(), &signature.unwrap_or_default())
        .ok_or("only Ed25519, P-256 and P-384 keys are supported")
}

fn signed_text(record: &Object) -> String {
    let mut text = String::new();
    record.write_part(&mut text, Style::JCS, |key| key != "signature");
    text
}

fn check_links(record: &Json, checks: &mut Checks) {
    let appraisal = &record["appraisal"];
    let status = STRING.check("appraisal.status", &appraisal["status"]);
    checks.record("appraisal", status.and(URI.check("appraisal.verifier", &appraisal["verifier"])));
    let mut if_present = |name: &str, rule: fn(&Json) -> Result<(), String>| match record.get(name)
    {
        Some(member) => drop(checks.record(name, rule(member))),
        None => checks.push(name, Outcome::Skipped, format!("the record has no {name}")),
    };
    if_present("delegation", |link| {
        schema::DIGEST.check("parent_record_hash", &link["parent_record_hash"])?;
        NON_EMPTY.check("credential_id", &link["credential_id"])
    });
    if_present("references", |references| {
        references.as_array().ok_or("references must be an array")?.iter().try_for_each(reference)
    });
    let (outcome, detail) = if has_astral_key(record) {
        (Outcome::Ok, "keys beyond U+FFFF were sorted by UTF-16 code units")
    } else {
        (Outcome::Skipped, "no key has a character beyond U+FFFF")
    };
    checks.push("canonicalization", outcome, detail);
}

fn reference(reference: &Json) -> Result<(), String> {
    ["rel", "id", "resolver"].iter().try_for_each(|key| NON_EMPTY.check(key, &reference[key]))?;
    reference.get("digest").map_or(Ok(()), |digest| schema::DIGEST.check("digest", digest))
}

/// Whether any key sorts differently by code points than by UTF-16 units.
fn has_astral_key(value: &Json) -> bool {
    match value {
        Json::Array(items) => items.iter().any(has_astral_key),
        Json::Object(object) => object
            .iter()
            .any(|(key, member)| key.chars().any(|it| it > '\u{ffff}') || has_astral_key(member)),
        _ => false,
    }
}

fn summary(record: &Json) -> Object {
    object! {
        "subject": &record["subject"],
        "eat_profile": &record["eat_profile"],
        "iat": &record["iat"],
        "model_id": &record["model"]["model_id"],
        "provider": &record["model"]["provider"],
        "data_class": &record["data_class"],
        "key_thumbprint": jwk::thumbprint(&record["cnf"]["jwk"]).unwrap_or_default(),
        "has_delegation": record.get("delegation").is_some(),
        "references": record["references"].items().len(),
        "tool_calls": &record["tool_transcript"]["call_count"],
    }
}
