//! Public keys as JSON Web Keys.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, UnparsedPublicKey};
use custody_evidence::encoding::{base64url, from_base64url};
use custody_evidence::json::Style;
use custody_evidence::{Digest, Json, Object, PublicKey, object};

/// The JWK of `key`, with only the members that define it.
pub fn of(key: &PublicKey) -> Object {
    object! { "kty": "OKP", "crv": "Ed25519", "x": base64url(key.as_bytes()) }
}

/// The JWK of `key`, named by its thumbprint.
pub fn with_key_id(key: &PublicKey) -> Object {
    of(key).with("kid", key_id(key)).with("alg", "EdDSA")
}

/// The RFC 7638 thumbprint of `key`.
pub fn key_id(key: &PublicKey) -> String {
    thumbprint(&of(key).into()).expect("an Ed25519 key has a thumbprint")
}

/// The RFC 7638 thumbprint, if the key's type is known.
pub fn thumbprint(jwk: &Json) -> Option<String> {
    let defining: &[&str] = match jwk["kty"].as_str()? {
        "OKP" => &["crv", "kty", "x"],
        "EC" => &["crv", "kty", "x", "y"],
        "RSA" => &["e", "kty", "n"],
        _ => return None,
    };
    let mut text = String::new();
    jwk.as_object()?.write_part(&mut text, Style::JCS, |key| defining.contains(&key));
    Some(base64url(Digest::of(text).0))
}

/// The key in an Ed25519 JWK.
pub fn ed25519(jwk: &Json) -> Option<PublicKey> {
    let is_ed25519 = jwk["kty"] == "OKP" && jwk["crv"] == "Ed25519";
    raw_key(&jwk["x"]).filter(|_| is_ed25519)
}

/// The key whose 32 bytes `text` spells in base64url.
pub(crate) fn raw_key(text: &Json) -> Option<PublicKey> {
    PublicKey::from_bytes(&decoded(text)?).ok()
}

fn decoded(text: &Json) -> Option<Vec<u8>> {
    from_base64url(text.as_str()?).ok()
}

/// Whether `signature` is the key's over `message`; `None` for a kind of key that is not supported.
pub(crate) fn verifies(jwk: &Json, message: &[u8], signature: &[u8]) -> Option<bool> {
    let ecdsa = |algorithm| {
        let key = point(jwk).map(|point| UnparsedPublicKey::new(algorithm, point));
        key.is_some_and(|key| key.verify(message, signature).is_ok())
    };
    match (jwk["kty"].as_str()?, jwk["crv"].as_str()?) {
        ("OKP", "Ed25519") => {
            Some(ed25519(jwk).is_some_and(|key| key.verifies(message, signature)))
        }
        ("EC", "P-256") => Some(ecdsa(&ECDSA_P256_SHA256_FIXED)),
        ("EC", "P-384") => Some(ecdsa(&ECDSA_P384_SHA384_FIXED)),
        _ => None,
    }
}

/// The uncompressed SEC 1 form of an elliptic-curve key.
fn point(jwk: &Json) -> Option<Vec<u8>> {
    let (x, y) = (decoded(&jwk["x"])?, decoded(&jwk["y"])?);
    (x.len() == y.len()).then(|| [vec![4], x, y].concat())
}
