//! Salted commitments, which stand in a receipt in place of withheld values.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Key, Path, key};
use crate::{Digest, Json, object};

/// The member that marks a commitment or a disclosed value.
pub(super) const MARKER_KEY: &str = "$custody";

/// The random bytes that keep a guess from being checked against a commitment.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Salt(#[serde(with = "const_hex::serde::no_prefix")] [u8; 16]);

/// The salts of a receipt's digest-only commitments, by path as compact JSON. Nothing else holds
/// them, and they are as sensitive as the values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Salts(pub BTreeMap<String, Salt>);

impl Salt {
    pub(super) fn generate() -> Self {
        Self(rand::random())
    }

    pub(super) fn from_json(json: &Json) -> Option<Self> {
        const_hex::decode_to_array(json.as_str()?).ok().map(Self)
    }

    /// The hash in a commitment to `value`.
    pub(super) fn commit(self, value: &Json) -> Digest {
        Digest::of_parts(&[&self.0, value.to_canonical().as_bytes()])
    }

    /// The digest of the whole arguments or result, of which parts are withheld under `salts`.
    pub(super) fn digest(salts: &[Self], value: &Json) -> Digest {
        if salts.is_empty() {
            return value.digest();
        }
        let joined = Digest::of(salts.iter().flat_map(|salt| salt.0).collect::<Vec<_>>());
        Digest::of_parts(&[&joined.0, value.to_canonical().as_bytes()])
    }
}

impl From<Salt> for Json {
    fn from(salt: Salt) -> Self {
        const_hex::encode(salt.0).into()
    }
}

impl fmt::Debug for Salt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<salt>")
    }
}

impl Salts {
    /// Whether there are no salts.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The salt of the commitment at `path`.
    pub fn get(&self, path: &Path) -> Option<Salt> {
        self.0.get(&Json::from(path).to_compact()).copied()
    }

    pub(super) fn insert(&mut self, path: &Path, salt: Salt) {
        self.0.insert(Json::from(path).to_compact(), salt);
    }
}

/// A commitment to `value` at `path` of a receipt. With a `key` it carries the value and the salt.
pub(super) fn make(
    value: &Json,
    salt: Salt,
    path: &Path,
    receipt_id: &Json,
    key: Option<&Key>,
) -> Json {
    let commitment = match key {
        None => object! {}.with(MARKER_KEY, "withheld"),
        Some(key) => {
            let plaintext = object! { "salt": salt, "value": value }.to_exact();
            key.encrypt(&plaintext, &context(path, receipt_id)).with(MARKER_KEY, "encrypted")
        }
    };
    commitment.with("sha256", salt.commit(value)).into()
}

/// Whether `json` has the form of a commitment. Only a receipt's note says whether it is one.
pub fn is_commitment(json: &Json) -> bool {
    hash_in(json).is_some()
}

/// The hash in `json`, if that is a commitment with exactly the expected members.
pub(super) fn hash_in(json: &Json) -> Option<Digest> {
    let members = json.as_object()?.len();
    let well_formed = match json[MARKER_KEY].as_str()? {
        "withheld" => members == 2,
        "encrypted" => members == 7 && key::is_encrypted(json),
        _ => false,
    };
    json["sha256"].parse_str().filter(|_| well_formed)
}

/// The associated data of a ciphertext. It keeps the ciphertext from being moved to another receipt
/// or path.
pub(super) fn context(path: &Path, receipt_id: &Json) -> String {
    object! { "path": path, "receiptId": receipt_id }.to_canonical()
}
