//! Run receipts: a run's hash chains, and one signature over their heads.

mod binding;
mod checks;
mod coverage;

use custody_evidence::dsse::pre_authentication_encoding;
use custody_evidence::encoding::base64;
use custody_evidence::json::Style;
use custody_evidence::{Digest, Envelope, Json, Object, PrivateKey, object};

pub(crate) use checks::appraise;

use crate::chain::{journal, objects};
use crate::check::{require, require_equal};
use crate::jwk;

/// A run receipt's `receipt_type`.
pub const RECEIPT_TYPE: &str = "https://bernstein.run/attestations/run-receipt/v1";
/// The DSSE payload type of its signature.
pub const PAYLOAD_TYPE: &str = "application/vnd.bernstein.run-receipt+json";
/// The `schema_version` of the receipts that we write.
pub const SCHEMA_VERSION: &str = "1.1.0";
/// The earlier version, which does not sign the window of its audit range.
const FIRST_VERSION: &str = "1.0.0";

/// A value that is not a run receipt.
#[derive(Debug, thiserror::Error)]
#[error("not a run receipt: {0}")]
pub struct NotARunReceipt(String);

/// A value with the shape of a run receipt. Nothing about it has been verified.
pub struct Receipt<'a> {
    json: &'a Json,
    pub(crate) events: Vec<&'a Object>,
    entries: Vec<&'a Object>,
    /// How the signed bytes are written.
    style: Style,
}

impl<'a> Receipt<'a> {
    /// Checks that `json` has the members of a run receipt.
    pub fn read(json: &'a Json) -> Result<Self, NotARunReceipt> {
        Self::validated(json).map_err(NotARunReceipt)
    }

    fn validated(json: &'a Json) -> Result<Self, String> {
        let rows = |chain: &str, list: &str| {
            let rows = json[chain][list].as_array().and_then(objects);
            rows.ok_or_else(|| format!("{chain}.{list} must be an array of objects"))
        };
        let version = &json["schema_version"];
        require(json.as_object().is_some(), "it must be a JSON object")?;
        require_equal("receipt_type", &json["receipt_type"], RECEIPT_TYPE)?;
        let has_id = json["run_id"].as_str().is_some_and(|id| !id.is_empty());
        require(has_id, "run_id must be a non-empty string")?;
        let is_known = version == SCHEMA_VERSION || version == FIRST_VERSION;
        require(is_known, "schema_version must be 1.1.0 or 1.0.0")?;
        require_equal("signing.payload_type", &json["signing"]["payload_type"], PAYLOAD_TYPE)?;
        let style = journal::profile_style(json.get("hash_profile"))
            .ok_or("hash_profile must be py-json-v1 or jcs-v2")?;
        let (events, entries) = (rows("journal", "events")?, rows("spine", "entries")?);
        require(!events.is_empty(), "the journal is empty, so it attests nothing")?;
        Ok(Self { json, events, entries, style })
    }

    /// The rows that record `event`, in order.
    pub fn rows_of(&self, event: &str) -> impl DoubleEndedIterator<Item = &'a Object> {
        self.events.iter().copied().filter(move |row| row["event"] == event)
    }

    /// The signed bytes, if the spine is as it is stated.
    pub fn binding(&self) -> String {
        let spine_head = self.json["spine"]["head_hash"].as_str().unwrap_or_default();
        binding::bytes(self, spine_head, self.audit_range().and_then(Result::ok).as_ref())
    }

    /// The receipt's signature as a DSSE envelope over [`Receipt::binding`]. It is small enough to
    /// log, and covers exactly what is signed.
    pub fn envelope(&self) -> Envelope {
        let signing = &self.json["signing"];
        let keyid = jwk::ed25519(&signing["public_key_jwk"]).map(|key| key.id());
        let envelope = object! {
            "payloadType": PAYLOAD_TYPE,
            "payload": base64(self.binding()),
            "signatures": vec![object! { "keyid": keyid, "sig": &signing["signature_b64"] }],
        };
        Envelope::from_json(envelope.into()).expect("the envelope has every member")
    }

    /// `None` without an audit range.
    fn audit_range(&self) -> Option<Result<binding::AuditRange<'a>, String>> {
        let stated = &self.json["audit_range"];
        (!stated.is_null()).then(|| binding::AuditRange::read(stated))
    }
}

/// The digest that names a receipt, however its file is formatted.
pub fn digest(receipt: &Json) -> Digest {
    Digest::of_parts(&[receipt.to_text(Style::PYTHON).as_bytes(), b"\n"])
}

/// Completes a receipt that has all but its `subject` and `signing`.
pub fn sign(
    draft: Object,
    subject_name: &str,
    key_name: &str,
    key: &PrivateKey,
) -> Result<Json, NotARunReceipt> {
    let signing = object! {
        "alg": "EdDSA",
        "key_id": key_name,
        "payload_type": PAYLOAD_TYPE,
        "public_key_jwk": jwk::with_key_id(&key.public()),
    };
    let mut receipt = Json::from(
        draft.with("subject", object! { "name": subject_name }).with("signing", signing),
    );
    let binding = Receipt::read(&receipt)?.binding();
    let signature = key.sign(&pre_authentication_encoding(PAYLOAD_TYPE, binding.as_bytes()));
    if let Some(members) = receipt.as_object_mut() {
        members.child("subject").insert("digest", object! { "sha256": Digest::of(binding) });
        members.child("signing").insert("signature_b64", base64(signature));
    }
    Ok(receipt)
}
