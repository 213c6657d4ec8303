//! Parses the trusted keys that a caller pins, in each of the accepted formats.

use custody_evidence::trust::{Role, Trust, TrustError};
use custody_evidence::{Json, PublicKey};

use crate::jwk;

/// Each key is tried against each signature, so their number is bounded.
const MAX_KEYS: usize = 256;

/// Why the pinned keys are unusable. They are never ignored, since that would weaken the check.
#[derive(Debug, thiserror::Error)]
pub enum PinError {
    /// One of them is not a key.
    #[error(
        "a trusted key is not an Ed25519 public key; give it as PEM, as a JWK, or as its 32 bytes in base64url"
    )]
    NotAKey,
    /// A member names no role.
    #[error("{0:?} is not a role; use issuer, principal, approval, upstream, log or witness")]
    Role(String),
    /// A trust file is malformed.
    #[error(transparent)]
    Trust(#[from] TrustError),
    /// There are too many.
    #[error("there are more trusted keys than the limit of {MAX_KEYS}")]
    TooMany,
}

/// Reads one issuer's key, a list of them, a keys document, lists of keys by role, or a trust file.
/// Each may also be given as its text.
pub fn read(pins: &Json) -> Result<Trust, PinError> {
    let parsed = pins.as_str().and_then(|text| Json::parse(text).ok());
    let pins = parsed.as_ref().unwrap_or(pins);
    let trust = match pins.as_object().filter(|_| pins.get("kty").is_none()) {
        Some(_) if pins.get("version").is_some() => Trust::parse(pins.to_compact())?,
        Some(roles) => roles.iter().try_fold(Trust::default(), |trust, (name, list)| {
            let role = if name == "keys" { Ok(Role::Issuer) } else { Json::from(name).decode() };
            Ok::<_, PinError>(
                trust.with(role.map_err(|_| PinError::Role(name.to_string()))?, keys(list)?),
            )
        })?,
        None if pins.is_null() => Trust::default(),
        None => Trust::default().with(Role::Issuer, keys(pins)?),
    };
    if trust.keys.len() > MAX_KEYS { Err(PinError::TooMany) } else { Ok(trust) }
}

/// The Ed25519 keys in a list, or in a map from key ids. Other kinds of key are skipped. That is safe
/// for manifests, which are never valid without their key.
pub fn usable(pins: &Json) -> Vec<PublicKey> {
    let values = pins.members().map(|(_, key)| key);
    values.chain(pins.items()).take(MAX_KEYS).filter_map(key).collect()
}

fn keys(one_or_more: &Json) -> Result<Vec<PublicKey>, PinError> {
    let list = one_or_more.as_array().unwrap_or(std::slice::from_ref(one_or_more));
    if list.len() > MAX_KEYS {
        return Err(PinError::TooMany);
    }
    list.iter().map(key).collect::<Option<_>>().ok_or(PinError::NotAKey)
}

fn key(pin: &Json) -> Option<PublicKey> {
    pin.parse_str().or_else(|| jwk::ed25519(pin)).or_else(|| jwk::raw_key(pin))
}
