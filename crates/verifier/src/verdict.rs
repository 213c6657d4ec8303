//! Signs and opens verdicts. One states what this verifier concluded about a receipt, and when.

use custody_evidence::dsse::pre_authentication_encoding;
use custody_evidence::encoding::{base64, from_base64};
use custody_evidence::json::Style;
use custody_evidence::{Envelope, Json, Object, PrivateKey, PublicKey, Time, object};

use crate::receipt::Appraisal;
use crate::{Verdict, jwk};

/// The DSSE payload type of a verdict.
pub const PAYLOAD_TYPE: &str = "application/vnd.bernstein.verdict+json";
/// Where a verifier publishes its key.
pub const KEYS_PATH: &str = "/.well-known/bernstein-mcp/keys.json";
const STATEMENT_TYPE: &str = "https://bernstein.run/attestations/verdict/v1";

/// Why a signed verdict is rejected.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum VerdictError {
    /// It is not a signed verdict.
    #[error("not a signed verdict: expected a DSSE envelope of type {PAYLOAD_TYPE}")]
    Malformed,
    /// It was changed, or another key signed it.
    #[error(
        "none of the given keys signed this verdict; the verifier publishes its key at {KEYS_PATH}"
    )]
    Signature,
}

/// What the verifier at `base_url` states about a receipt.
pub fn statement(appraisal: &Appraisal, base_url: &str, version: &str, now: Time) -> Object {
    let issued_at = now.millis() / 1000;
    let status = match appraisal.verdict {
        Verdict::Valid => "affirming",
        Verdict::Invalid => "contraindicated",
        Verdict::Unverifiable => "none",
    };
    let ear_appraisal = object! {
        "status": status,
        "verifier": base_url,
        "timestamp": issued_at,
        "policy_ref": format!("{base_url}/#checks"),
    };
    appraisal
        .to_object()
        .with("statement_type", STATEMENT_TYPE)
        .with("verifier", base_url)
        .with("verifier_version", version)
        .with("issued_at", issued_at)
        .with("appraisal", ear_appraisal)
}

/// Signs a statement. Unlike a gateway's envelopes, this one names its key by the JWK thumbprint.
pub fn sign(statement: &Object, key: &PrivateKey) -> Object {
    let payload = statement.to_text(Style::JCS);
    let signature = key.sign(&pre_authentication_encoding(PAYLOAD_TYPE, payload.as_bytes()));
    object! {
        "payloadType": PAYLOAD_TYPE,
        "payload": base64(payload),
        "signatures": vec![object! { "keyid": jwk::key_id(&key.public()), "sig": base64(signature) }],
    }
}

/// The statement in a verdict that one of `keys` signed.
pub fn open(signed: &Json, keys: &[PublicKey]) -> Result<Json, VerdictError> {
    let envelope = Envelope::from_json(signed.clone()).ok();
    let envelope =
        envelope.filter(|it| it.payload_type() == PAYLOAD_TYPE).ok_or(VerdictError::Malformed)?;
    let message = pre_authentication_encoding(PAYLOAD_TYPE, envelope.payload());
    let has_signed = |key: &PublicKey| {
        let id = jwk::key_id(key);
        let entry = envelope.signatures().iter().find(|entry| entry["keyid"] == *id);
        let signature = entry.and_then(|entry| from_base64(entry["sig"].as_str()?).ok());
        signature.is_some_and(|signature| key.verifies(&message, &signature))
    };
    if !keys.iter().any(has_signed) {
        return Err(VerdictError::Signature);
    }
    envelope.payload_json().map_err(|_| VerdictError::Malformed)
}

/// The document at [`KEYS_PATH`].
pub fn keys_document(key: Option<&PublicKey>) -> Object {
    object! { "keys": key.map(|key| jwk::with_key_id(key).with("use", "sig")).into_iter().collect::<Json>() }
}
