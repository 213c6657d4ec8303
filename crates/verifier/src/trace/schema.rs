//! The schema of a TRACE v0.2 Trust Record.

use custody_evidence::Json;

use super::{PROFILE, SOFTWARE_ONLY};
use crate::schema::Member::{Optional, Required};
use crate::schema::Schema::{self, All, Between, OneOf, Predicate, Record};
use crate::schema::{
    COUNT, MAX_SAFE_INTEGER, NON_EMPTY, STRING, URI, is_hash, is_text, list, text_is,
};

pub const RECORD: Schema = All(&[
    Record(&[
        Required("eat_profile", OneOf(&[PROFILE])),
        Required("iat", UNIX_TIME),
        Required(
            "subject",
            Predicate("a spiffe:// or did: URI", |value| text_is(value, is_workload)),
        ),
        Required("model", MODEL),
        Required("runtime", RUNTIME),
        Required("policy", POLICY),
        Required("data_class", STRING),
        Required("build_provenance", BUILD),
        Required("appraisal", APPRAISAL),
        Required("cnf", Record(&[Required("jwk", KEY)])),
        Optional("tool_transcript", TRANSCRIPT),
        Optional(
            "delegation",
            Record(&[Required("parent_record_hash", DIGEST), Required("credential_id", NON_EMPTY)]),
        ),
        Optional("origin", ORIGIN),
        Optional("references", list(&REFERENCE)),
        Optional("reproducibility", REPRODUCIBILITY),
        Optional("transparency", URI),
        Optional(
            "signature",
            Predicate("base64url without padding", |value| text_is(value, is_base64url)),
        ),
    ]),
    // Whoever only saw a run from outside cannot vouch for its hardware.
    Predicate("on a software-only runtime unless its origin.kind is self", |record| {
        let kind = &record["origin"]["kind"];
        kind.is_null() || kind == "self" || record["runtime"]["platform"] == SOFTWARE_ONLY
    }),
]);

pub const DIGEST: Schema = Predicate("sha256: or sha384: followed by lowercase hex", is_digest);
const UNIX_TIME: Schema = Between(1_700_000_000, MAX_SAFE_INTEGER);
const DEPTH: Schema = OneOf(&["surface", "builder", "transitive"]);

const MODEL: Schema = Record(&[
    Required("provider", STRING),
    Required("model_id", STRING),
    Optional("version", STRING),
    Optional("weights_digest", DIGEST),
    Optional("aibom_uri", URI),
]);

const RUNTIME: Schema = Record(&[
    Required("platform", PLATFORM),
    Required("measurement", DIGEST),
    Optional("rim_uri", URI),
    Optional("nonce", STRING),
    Optional("firmware_version", STRING),
]);

const PLATFORM: Schema = OneOf(&[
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

const POLICY: Schema = Record(&[
    Required("bundle_hash", DIGEST),
    Required("enforcement_mode", OneOf(&["enforce", "advisory", "silent", "declared"])),
    Optional("version", STRING),
    Optional("policy_uri", URI),
]);

const TRANSCRIPT: Schema = Record(&[
    Required("hash", DIGEST),
    Optional("call_count", COUNT),
    Optional("transcript_uri", URI),
]);

const ORIGIN: Schema = Record(&[
    Required("kind", OneOf(&["self", "third-party-control-plane", "log-import"])),
    Required("producer", NON_EMPTY),
    Optional("source_event_id", NON_EMPTY),
    Optional("ingested_at", UNIX_TIME),
]);

const REFERENCE: Schema = Record(&[
    Required("rel", NON_EMPTY),
    Required("id", NON_EMPTY),
    Required("resolver", NON_EMPTY),
    Optional("retention", Predicate("an ISO 8601 duration", |value| text_is(value, is_duration))),
    Optional("digest", DIGEST),
]);

const REPRODUCIBILITY: Schema = Record(&[
    Required("function", NON_EMPTY),
    Required("code_identity", DIGEST),
    Required(
        "input_closure",
        list(&Record(&[
            Required("id", NON_EMPTY),
            Required("digest", DIGEST),
            Required("resolver", NON_EMPTY),
        ])),
    ),
    Required("transcript_digest", DIGEST),
    Optional("code_resolver", NON_EMPTY),
]);

const BUILD: Schema = Record(&[
    Required("slsa_level", Between(0, 3)),
    Required("digest", DIGEST),
    Optional("builder", STRING),
    Optional("provenance_uri", URI),
    Optional("provenance_depth", DEPTH),
]);

const APPRAISAL: Schema = All(&[
    Record(&[
        Required("status", OneOf(&["affirming", "warning", "contraindicated", "none"])),
        Required("verifier", URI),
        Optional("policy_ref", URI),
        Optional("timestamp", Between(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER)),
        Optional("provenance_depth_verified", DEPTH),
        Optional("method", OneOf(&["re-execution"])),
        Optional("re_execution", RE_EXECUTION),
    ]),
    Predicate("given with both method and re_execution, or with neither", |appraisal| {
        appraisal["method"].is_null() == appraisal["re_execution"].is_null()
    }),
]);

const RE_EXECUTION: Schema = All(&[
    Record(&[
        Required("outcome", OneOf(&["reproduced", "diverged", "not-attempted"])),
        Optional("observed_digest", DIGEST),
        Optional("reason", NON_EMPTY),
        Optional("verifier_code_identity", DIGEST),
    ]),
    Predicate("given with an observed_digest if it diverged", |run| {
        run["outcome"] != "diverged" || !run["observed_digest"].is_null()
    }),
    Predicate("given with a reason if it was not attempted", |run| {
        run["outcome"] != "not-attempted" || !run["reason"].is_null()
    }),
]);

const KEY: Schema = All(&[
    Predicate("a JWK with the string members that its kty needs", is_jwk),
    Predicate("a public key", is_public),
    Predicate("free of fractions and of integers beyond 2^53", has_only_safe_integers),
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
        Json::Number(_) => value
            .as_i64()
            .is_some_and(|number| (-MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER).contains(&number)),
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
