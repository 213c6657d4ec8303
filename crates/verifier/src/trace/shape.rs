//! The members that a TRACE v0.2 Trust Record may have.

use custody_evidence::Json;

use super::{PROFILE, SOFTWARE_ONLY};
use crate::shape::Member::{May, Must};
use crate::shape::Shape::{self, All, Between, OneOf, Record, Such};
use crate::shape::{COUNT, MAX_SAFE, TEXT, URI, WORDS, is_hash, is_text, list, text_is};

pub const RECORD: Shape = All(&[
    Record(&[
        Must("eat_profile", OneOf(&[PROFILE])),
        Must("iat", RECENT),
        Must("subject", Such("a spiffe:// or did: URI", |value| text_is(value, is_workload))),
        Must("model", MODEL),
        Must("runtime", RUNTIME),
        Must("policy", POLICY),
        Must("data_class", TEXT),
        Must("build_provenance", BUILD),
        Must("appraisal", APPRAISAL),
        Must("cnf", Record(&[Must("jwk", KEY)])),
        May("tool_transcript", TRANSCRIPT),
        May(
            "delegation",
            Record(&[Must("parent_record_hash", DIGEST), Must("credential_id", WORDS)]),
        ),
        May("origin", ORIGIN),
        May("references", list(&REFERENCE)),
        May("reproducibility", REPRODUCIBILITY),
        May("transparency", URI),
        May("signature", Such("base64url without padding", |value| text_is(value, is_base64url))),
    ]),
    // Whoever only saw a run from outside cannot vouch for its hardware.
    Such("on a software-only runtime unless its origin.kind is self", |record| {
        let kind = &record["origin"]["kind"];
        kind.is_null() || kind == "self" || record["runtime"]["platform"] == SOFTWARE_ONLY
    }),
]);

pub const DIGEST: Shape = Such("sha256: or sha384: followed by lowercase hex", is_digest);
const RECENT: Shape = Between(1_700_000_000, MAX_SAFE);
const DEPTH: Shape = OneOf(&["surface", "builder", "transitive"]);

const MODEL: Shape = Record(&[
    Must("provider", TEXT),
    Must("model_id", TEXT),
    May("version", TEXT),
    May("weights_digest", DIGEST),
    May("aibom_uri", URI),
]);

const RUNTIME: Shape = Record(&[
    Must("platform", PLATFORM),
    Must("measurement", DIGEST),
    May("rim_uri", URI),
    May("nonce", TEXT),
    May("firmware_version", TEXT),
]);

const PLATFORM: Shape = OneOf(&[
    SOFTWARE_ONLY,
    "amd-sev-snp",
    "arm-cca",
    "aws-nitro",
    "azure-cvm-sev-snp",
    "google-confidential-space",
    "intel-tdx",
    "nvidia-blackwell",
    "nvidia-h100",
    "tpm2",
]);

const POLICY: Shape = Record(&[
    Must("bundle_hash", DIGEST),
    Must("enforcement_mode", OneOf(&["enforce", "advisory", "silent", "declared"])),
    May("version", TEXT),
    May("policy_uri", URI),
]);

const TRANSCRIPT: Shape =
    Record(&[Must("hash", DIGEST), May("call_count", COUNT), May("transcript_uri", URI)]);

const ORIGIN: Shape = Record(&[
    Must("kind", OneOf(&["self", "third-party-control-plane", "log-import"])),
    Must("producer", WORDS),
    May("source_event_id", WORDS),
    May("ingested_at", RECENT),
]);

const REFERENCE: Shape = Record(&[
    Must("rel", WORDS),
    Must("id", WORDS),
    Must("resolver", WORDS),
    May("retention", Such("an ISO 8601 duration", |value| text_is(value, is_duration))),
    May("digest", DIGEST),
]);

const REPRODUCIBILITY: Shape = Record(&[
    Must("function", WORDS),
    Must("code_identity", DIGEST),
    Must(
        "input_closure",
        list(&Record(&[Must("id", WORDS), Must("digest", DIGEST), Must("resolver", WORDS)])),
    ),
    Must("transcript_digest", DIGEST),
    May("code_resolver", WORDS),
]);

const BUILD: Shape = Record(&[
    Must("slsa_level", Between(0, 3)),
    Must("digest", DIGEST),
    May("builder", TEXT),
    May("provenance_uri", URI),
    May("provenance_depth", DEPTH),
]);

const APPRAISAL: Shape = All(&[
    Record(&[
        Must("status", OneOf(&["affirming", "warning", "contraindicated", "none"])),
        Must("verifier", URI),
        May("policy_ref", URI),
        May("timestamp", Between(-MAX_SAFE, MAX_SAFE)),
        May("provenance_depth_verified", DEPTH),
        May("method", OneOf(&["re-execution"])),
        May("re_execution", RE_EXECUTION),
    ]),
    Such("given with both method and re_execution, or with neither", |appraisal| {
        appraisal["method"].is_null() == appraisal["re_execution"].is_null()
    }),
]);

const RE_EXECUTION: Shape = All(&[
    Record(&[
        Must("outcome", OneOf(&["reproduced", "diverged", "not-attempted"])),
        May("observed_digest", DIGEST),
        May("reason", WORDS),
        May("verifier_code_identity", DIGEST),
    ]),
    Such("given with an observed_digest if it diverged", |run| {
        run["outcome"] != "diverged" || !run["observed_digest"].is_null()
    }),
    Such("given with a reason if it was not attempted", |run| {
        run["outcome"] != "not-attempted" || !run["reason"].is_null()
    }),
]);

const KEY: Shape = All(&[
    Such("a JWK with the string members that its kty needs", is_jwk),
    Such("a public key", is_public),
    Such("free of fractions and of integers beyond 2^53", has_only_safe_integers),
]);

pub fn is_digest(value: &Json) -> bool {
    is_hash(value, "sha256:", 64) || is_hash(value, "sha384:", 96)
}

pub fn is_public(jwk: &Json) -> bool {
    ["d", "p", "q", "dp", "dq", "qi", "k", "oth"].iter().all(|private| jwk.get(private).is_none())
}

/// A SPIFFE id with a path, or a DID.
pub fn is_workload(uri: &str) -> bool {
    let parts = |prefix, separator| {
        let (first, rest) = uri.strip_prefix(prefix)?.split_once::<char>(separator)?;
        (!first.is_empty() && !rest.is_empty() && !rest.contains(['\n', '\r'])).then_some(first)
    };
    let is_method = |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
    parts("spiffe://", '/').is_some() || parts("did:", ':').is_some_and(is_method)
}

fn is_jwk(jwk: &Json) -> bool {
    let needed: &[&str] = match jwk["kty"].as_str() {
        Some("OKP") => &["crv", "x"],
        Some("EC") => &["crv", "x", "y"],
        Some("RSA") => &["n", "e"],
        Some(_) => &[],
        None => return false,
    };
    let fits = |key| jwk.get(key).map_or(!needed.contains(&key), is_text);
    ["crv", "x", "y", "n", "e", "kid"].into_iter().all(fits)
}

fn has_only_safe_integers(value: &Json) -> bool {
    match value {
        Json::Number(_) => {
            value.as_i64().is_some_and(|number| (-MAX_SAFE..=MAX_SAFE).contains(&number))
        }
        Json::Array(items) => items.iter().all(has_only_safe_integers),
        Json::Object(object) => object.iter().all(|(_, member)| has_only_safe_integers(member)),
        _ => true,
    }
}

fn is_base64url(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// `P3W`, or whole numbers of units in falling order, such as `P7Y` and `P1DT12H`.
fn is_duration(text: &str) -> bool {
    let Some(period) = text.strip_prefix('P') else { return false };
    match period.split_once('T') {
        Some((date, time)) => (date.is_empty() || has_units(date, "YMD")) && has_units(time, "HMS"),
        None => has_units(period, "YMD") || has_units(period, "W"),
    }
}

fn has_units(text: &str, units: &str) -> bool {
    let after = |rest: &'_ str, unit: char| {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        if digits > 0 && rest[digits..].starts_with(unit) { digits + 1 } else { 0 }
    };
    let read = units.chars().fold(0, |read, unit| read + after(&text[read..], unit));
    read > 0 && read == text.len()
}
