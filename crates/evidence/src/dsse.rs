//! DSSE envelopes: a typed payload and signatures over both.

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::Digest as _;
use smol_str::SmolStr;

use crate::encoding::{base64, base64_pieces, from_base64};
use crate::json::ParseError;
use crate::{Digest, Json, Object, PrivateKey, PublicKey, merkle, object};

/// A value that is not an envelope.
#[derive(Debug, thiserror::Error)]
pub enum EnvelopeError {
    /// A required member is missing or of the wrong type.
    #[error("not a DSSE envelope: `{0}` must be {1}")]
    Field(&'static str, &'static str),
    /// The text is not JSON.
    #[error(transparent)]
    Json(#[from] ParseError),
}

/// A signed payload.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    payload_type: SmolStr,
    payload: Vec<u8>,
    /// The entries as they were read. Unknown members are kept here and in `extra`, because they are
    /// part of the leaf.
    signatures: Vec<Json>,
    extra: Object,
}

impl Envelope {
    /// Signs the canonical form of `payload`, in which long integers keep their digits.
    pub fn sign(payload_type: &str, payload: &Object, key: &PrivateKey) -> Self {
        Self::sign_bytes(payload_type, payload.to_exact().into_bytes(), key)
    }

    /// Signs `payload` as it is.
    pub fn sign_bytes(payload_type: &str, payload: Vec<u8>, key: &PrivateKey) -> Self {
        let mut envelope = Self {
            payload_type: payload_type.into(),
            payload,
            signatures: vec![],
            extra: object! {},
        };
        envelope.countersign(key);
        envelope
    }

    /// Adds a signature by `key`, in place of any earlier one of its own.
    pub fn countersign(&mut self, key: &PrivateKey) {
        let keyid = Json::from(key.id());
        let sig = base64(key.sign(&self.signed_bytes()));
        self.signatures.retain(|entry| entry["keyid"] != keyid);
        self.signatures.push(object! { "keyid": keyid, "sig": sig }.into());
    }

    /// Reads an envelope's text.
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, EnvelopeError> {
        Self::from_json(Json::parse(text)?)
    }

    /// Reads an envelope's JSON. No signature is checked.
    pub fn from_json(json: Json) -> Result<Self, EnvelopeError> {
        let mut extra = json.into_object().unwrap_or_default();
        let Some(Json::String(payload_type)) = extra.remove("payloadType") else {
            return Err(EnvelopeError::Field("payloadType", "a string"));
        };
        let payload = extra.remove("payload").and_then(|text| from_base64(text.as_str()?).ok());
        let payload = payload.ok_or(EnvelopeError::Field("payload", "standard, padded base64"))?;
        let Some(Json::Array(signatures)) = extra.remove("signatures") else {
            return Err(EnvelopeError::Field("signatures", "a list"));
        };
        Ok(Self { payload_type, payload, signatures, extra })
    }

    /// The envelope as JSON.
    pub fn to_json(&self) -> Json {
        let known = object! {
            "payload": base64(&self.payload),
            "payloadType": &self.payload_type,
            "signatures": Json::Array(self.signatures.clone()),
        };
        Json::Object(known.into_iter().chain(self.extra.clone()).collect())
    }

    /// Takes the payload out, so that it can be stored as bytes. The rest is the text of an
    /// envelope with an empty payload.
    pub fn split(mut self) -> (Vec<u8>, String) {
        (std::mem::take(&mut self.payload), self.to_json().to_exact())
    }

    pub(crate) fn replace_payload(&mut self, payload: Vec<u8>) -> Vec<u8> {
        std::mem::replace(&mut self.payload, payload)
    }

    /// Undoes [`Envelope::split`].
    pub fn join(payload: Vec<u8>, rest: &str) -> Result<Self, EnvelopeError> {
        Ok(Self { payload, ..Self::parse(rest)? })
    }

    /// What kind of thing the payload is.
    pub fn payload_type(&self) -> &str {
        &self.payload_type
    }

    /// The signed bytes.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The payload, parsed. No signature is checked.
    pub fn payload_json(&self) -> Result<Json, ParseError> {
        Json::parse(&self.payload)
    }

    /// The signature entries as they were read.
    pub fn signatures(&self) -> &[Json] {
        &self.signatures
    }

    /// The members that DSSE does not define.
    pub fn extra(&self) -> &Object {
        &self.extra
    }

    /// Whether `key` signed. Only the first entry that names the key is checked, so that added
    /// entries cannot cause more work.
    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        self.signature_of(key).is_some_and(|it| key.verifies(&self.signed_bytes(), &it))
    }

    /// The id of the first of `trusted` that signed.
    pub fn signer(&self, trusted: &[PublicKey]) -> Option<Digest> {
        trusted.iter().find(|key| self.is_signed_by(key)).map(PublicKey::id)
    }

    /// The distinct ids of those of `trusted` that signed.
    pub fn signers(&self, trusted: &[PublicKey]) -> Vec<Digest> {
        let mut ids = Vec::new();
        for key in trusted {
            if !ids.contains(&key.id()) && self.is_signed_by(key) {
                ids.push(key.id());
            }
        }
        ids
    }

    /// A copy with nothing but the payload and the valid signatures of `trusted`.
    pub fn signed_only_by(&self, trusted: &[PublicKey]) -> Self {
        let entry = |id| self.signatures.iter().find(|entry| entry["keyid"] == Json::from(id));
        let bare = |entry: &Json| object! { "keyid": &entry["keyid"], "sig": &entry["sig"] }.into();
        let signatures = self.signers(trusted).into_iter().filter_map(entry).map(bare).collect();
        Self { signatures, extra: Object::new(), ..self.clone() }
    }

    /// The text that stands for this envelope in a log.
    pub fn leaf(&self) -> String {
        self.to_json().to_canonical()
    }

    /// The Merkle hash of [`Envelope::leaf`].
    pub fn leaf_hash(&self) -> Digest {
        if !self.extra.is_empty() {
            return merkle::leaf_hash(self.leaf().as_bytes());
        }
        // `payload` then sorts first, and base64 needs no escapes, so a large one is never copied.
        let others =
            object! { "payloadType": &self.payload_type, "signatures": self.signatures.clone() };
        let mut hasher = merkle::leaf_hasher().chain_update(r#"{"payload":""#);
        base64_pieces(&self.payload, |piece| hasher.update(piece));
        Digest(
            hasher.chain_update("\",").chain_update(&others.to_canonical()[1..]).finalize().into(),
        )
    }

    fn signature_of(&self, key: &PublicKey) -> Option<Vec<u8>> {
        let keyid = Json::from(key.id());
        let entry = self.signatures.iter().find(|entry| entry["keyid"] == keyid)?;
        from_base64(entry["sig"].as_str()?).ok()
    }

    fn signed_bytes(&self) -> Vec<u8> {
        pre_authentication_encoding(&self.payload_type, &self.payload)
    }
}

/// The message that a DSSE signature covers.
pub fn pre_authentication_encoding(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let header = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [header.as_bytes(), payload].concat()
}

impl From<&Envelope> for Json {
    fn from(envelope: &Envelope) -> Self {
        envelope.to_json()
    }
}

/// The same as [`Envelope::to_json`], without a copy of the payload.
impl Serialize for Envelope {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let payload = Base64Display::new(&self.payload, &STANDARD);
        let mut map = serializer.serialize_map(Some(3 + self.extra.len()))?;
        map.serialize_entry("payload", &format_args!("{payload}"))?;
        map.serialize_entry("payloadType", self.payload_type())?;
        map.serialize_entry("signatures", &self.signatures)?;
        self.extra.iter().try_for_each(|(key, value)| map.serialize_entry(&key, value))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Envelope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Json::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changed(envelope: &Envelope, key: &str, value: &str) -> Envelope {
        Envelope::from_json(envelope.to_json().into_object().unwrap().with(key, value).into())
            .unwrap()
    }

    #[test]
    fn a_signature_covers_the_payload_and_its_type() {
        let key = PrivateKey::generate();
        let envelope = Envelope::sign("text/a", &object! { "n": 1 }, &key);
        assert!(envelope.is_signed_by(&key.public()));
        assert!(!envelope.is_signed_by(&PrivateKey::generate().public()));
        assert!(!changed(&envelope, "payloadType", "text/b").is_signed_by(&key.public()));
        assert!(!changed(&envelope, "payload", &base64(r#"{"n":2}"#)).is_signed_by(&key.public()));
    }

    #[test]
    fn the_leaf_hash_is_that_of_the_leaf_whatever_the_size() {
        for size in [0, 1, 3071, 3072, 3073, 10_000] {
            let envelope =
                Envelope::sign_bytes("text/\"a\"", vec![0xfb; size], &PrivateKey::generate());
            assert_eq!(envelope.leaf_hash(), merkle::leaf_hash(envelope.leaf().as_bytes()));
        }
    }

    #[test]
    fn one_key_counts_once() {
        let (first, second) = (PrivateKey::generate(), PrivateKey::generate());
        let mut envelope = Envelope::sign("text/a", &object! {}, &first);
        envelope.countersign(&second);
        envelope.countersign(&first);
        assert_eq!(envelope.signatures().len(), 2);
        assert_eq!(
            envelope.signers(&[first.public(), first.public(), second.public()]),
            [first.id(), second.id()]
        );
    }

    #[test]
    fn unknown_members_are_part_of_the_leaf_until_they_are_stripped() {
        let key = PrivateKey::generate();
        let envelope = Envelope::sign("text/a", &object! {}, &key);
        let annotated = changed(&envelope, "note", "hello");
        assert_eq!(serde_json::to_string(&annotated).unwrap(), annotated.to_json().to_compact());
        assert_ne!(annotated.leaf_hash(), envelope.leaf_hash());
        assert_eq!(annotated.signed_only_by(&[key.public()]), envelope);
    }
}
