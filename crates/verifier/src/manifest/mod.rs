//! Agent Manifests v0.2: what an agent was built from, signed by its issuer.
//!
//! An envelope names its key only by a hash, so a manifest is `valid` only for a reader who has
//! that key.

mod artifacts;
mod cose;
mod schema;

use custody_evidence::encoding::{from_base64, from_base64url};
use custody_evidence::json::Style;
use custody_evidence::{Digest, Json, Object, PublicKey};
use serde::Serialize;

use self::cose::{Algorithm, Envelope, Signer};
use crate::check::{require, require_equal};
use crate::input::trim_input;
use crate::{Checks, Input, Limits, Outcome, Verdict, prefixed, trace};

const CONTEXT: &str = "https://manifest.agentrust-io.com/v0.2/context.json";
const CITATION: &str = "record_cites_manifest";
const NO_ENVELOPE: &str = "the manifest was given without its COSE envelope";

/// The result of checking one manifest.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The overall result.
    pub verdict: Verdict,
    /// The first check that failed. A failed citation takes precedence.
    pub failing_check: Option<String>,
    /// The digest by which a Trust Record cites it; empty if it cannot be read.
    pub manifest_sha256: String,
    /// Every check.
    pub checks: Checks,
    /// What the manifest says, if it has the right shape.
    pub summary: Json,
    /// What the verdict does not cover.
    pub note: Option<&'static str>,
}

/// Checks a manifest: a COSE envelope in base64, or bare JSON. With a `trust_record`, that record
/// must cite it.
pub fn verify(
    input: Input<'_>,
    keys: &[PublicKey],
    trust_record: Option<&Json>,
    limits: &Limits,
) -> Report {
    let mut report = Report::default();
    let envelope = envelope_bytes(input);
    let is_complete = match &envelope {
        Some(bytes) => report.check_envelope(bytes, keys, limits),
        None => report.check_bare(input, limits),
    };
    if is_complete.is_some() {
        report.check_citation(trust_record);
        report.note = Some("Expiry and revocation are not checked, and no artifact is fetched.");
    }
    report.failing_check = report.failing_check.or(report.checks.failing_name());
    // Input that is neither an envelope nor an object is unverifiable, not invalid.
    if envelope.is_some() || is_complete.is_some() {
        report.verdict = report.checks.verdict();
    }
    report
}

fn envelope_bytes(input: Input<'_>) -> Option<Vec<u8>> {
    let Input::Text(text) = input else { return None };
    let unwrapped: Vec<u8> =
        trim_input(text).iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    let bytes = from_base64(&unwrapped).or_else(|_| from_base64url(&unwrapped)).ok()?;
    (cose::is_tagged(&bytes) || cose::is_untagged(&bytes)).then_some(bytes)
}

impl Report {
    /// Returns `None` if a failure ended the checks early.
    fn check_envelope(&mut self, bytes: &[u8], keys: &[PublicKey], limits: &Limits) -> Option<()> {
        self.checks.require(
            "parse",
            cose::is_tagged(bytes),
            "the envelope must have CBOR tag 18 or 98",
        )?;
        let envelope = self.checks.record("cose_structure", Envelope::read(bytes))?;
        self.manifest_sha256 = prefixed(Digest::of(envelope.payload));
        let signers = self.checks.record("protected_header", envelope.signers())?;

        let parsed = Json::parse_to_depth(envelope.payload, limits.max_depth);
        let problem =
            parsed.as_ref().err().map(|error| format!("the payload cannot be read: {error}"));
        let manifest = parsed.unwrap_or_default();
        self.check_content(&manifest, problem, signers.first());
        let is_canonical = manifest.to_text(Style::JCS).as_bytes() == envelope.payload;
        self.checks.require(
            "canonicalization",
            is_canonical,
            "the payload is not in RFC 8785 form",
        );
        let (outcome, detail) = signature(&signers, &manifest, keys);
        self.checks.push("signature", outcome, detail);
        Some(())
    }

    /// Returns `None` if the input is not a JSON object.
    fn check_bare(&mut self, input: Input<'_>, limits: &Limits) -> Option<()> {
        const EXPECTED: &str = "expected a COSE envelope in base64, or a JSON object";
        let parsed = input.strict(limits).map_err(|error| format!("{EXPECTED}: {error}"));
        let parsed =
            parsed.and_then(|json| require(json.as_object().is_some(), EXPECTED).map(|()| json));
        let manifest = self.checks.record("parse", parsed)?;
        self.manifest_sha256 = trace::digest(&manifest);
        self.checks.push("cose_structure", Outcome::Skipped, NO_ENVELOPE);
        self.checks.push("protected_header", Outcome::Skipped, NO_ENVELOPE);
        self.check_content(&manifest, None, None);
        self.checks.push("canonicalization", Outcome::Skipped, NO_ENVELOPE);
        self.checks.push("signature", Outcome::Unverifiable, NO_ENVELOPE);
        Some(())
    }

    fn check_content(
        &mut self,
        manifest: &Json,
        unreadable: Option<String>,
        signer: Option<&Signer<'_>>,
    ) {
        let validated =
            unreadable.map_or_else(|| schema::MANIFEST.check("manifest", manifest), Err);
        if self.checks.record("schema", validated).is_some() {
            self.summary = summary(manifest, &self.manifest_sha256, signer).into();
        }
        self.checks.record("profile", require_equal("@context", &manifest["@context"], CONTEXT));
        self.checks.require("version", manifest["version"] == "0.2", "version must be \"0.2\"");
    }

    fn check_citation(&mut self, trust_record: Option<&Json>) {
        let Some(record) = trust_record else {
            return self.checks.push(CITATION, Outcome::Skipped, "no trustRecord was given");
        };
        let cites =
            |it: &Json| it["rel"] == "agent-manifest" && it["digest"] == *self.manifest_sha256;
        let is_cited = record["references"].items().iter().any(cites);
        self.checks.require(
            CITATION,
            is_cited,
            "no agent-manifest reference has this manifest's digest",
        );
        self.failing_check = (!is_cited).then(|| CITATION.to_owned());
    }
}

/// Every signature must hold, so one that cannot be checked leaves the manifest unverified.
fn signature(signers: &[Signer<'_>], manifest: &Json, keys: &[PublicKey]) -> (Outcome, String) {
    let by = |algorithm| signers.iter().find(|signer| signer.algorithm == algorithm);
    let is_post_quantum = by(Algorithm::MlDsa65).is_some();
    if manifest["crypto_profile"] == "post-quantum" && !is_post_quantum {
        return (Outcome::Fail, "a post-quantum manifest needs an ML-DSA-65 signature".into());
    }
    if let Some(signer) = by(Algorithm::Ed25519) {
        let Some(key) = keys.iter().find(|key| Digest::of(key.as_bytes()).0 == signer.kid) else {
            let kid = const_hex::encode(signer.kid);
            let advice =
                format!("the envelope holds no key; put the one with kid {kid} in trusted_keys");
            return (Outcome::Unverifiable, advice);
        };
        if !key.verifies(&signer.message, signer.signature) {
            return (Outcome::Fail, "the key that kid names did not sign this envelope".into());
        }
    }
    if is_post_quantum {
        return (Outcome::Unverifiable, "ML-DSA-65 signatures cannot be checked".into());
    }
    (Outcome::Ok, "signed by a pinned key".into())
}

fn summary(manifest: &Json, digest: &str, signer: Option<&Signer<'_>>) -> Object {
    let kind = signer.map_or("", |signer| signer.algorithm.as_str());
    let stated = ["manifest_id", "agent_id", "version", "issued_at", "expires_at", "issuer"];
    Object::from_iter(stated.map(|key| (key, &manifest[key])))
        .with("crypto_profile", manifest["crypto_profile"].as_str().unwrap_or("standard"))
        .with("manifest_hash", digest)
        .with("key_kind", kind)
        .with("key_kid", const_hex::encode(signer.map_or(&[][..], |signer| signer.kid)))
}
