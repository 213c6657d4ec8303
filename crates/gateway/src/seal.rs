//! Text that passes through other hands, or rests in the store, and that only this gateway may read or make.

use aes_gcm::aead::Aead;
use aes_gcm::{Aes256Gcm, KeyInit, Nonce};
use custody_evidence::encoding::{base64url, from_base64url};
use custody_evidence::{Digest, Json, PrivateKey};
use hmac::{Hmac, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

const NONCE_BYTES: usize = 12;

/// Seals under keys derived from the gateway's own, so all its replicas agree without sharing more.
pub struct Sealer {
    cipher: Aes256Gcm,
    nonces: Hmac<Sha256>,
}

impl Sealer {
    /// What is sealed for one `purpose` does not open for another.
    pub fn new(key: &PrivateKey, purpose: &str) -> Self {
        // Ed25519 is deterministic, and every signature that is published covers a DSSE header.
        let derive = |part: &str| {
            Digest::of(key.sign(format!("custody seal: {purpose}: {part}").as_bytes())).0
        };
        let nonces =
            Hmac::new_from_slice(&derive("nonces")).expect("HMAC takes a key of any length");
        Self { cipher: Aes256Gcm::new(&derive("cipher").into()), nonces }
    }

    /// Equal texts seal alike, so that the store can tell repeats without reading them.
    pub fn seal(&self, text: &str) -> String {
        let tag = self.nonces.clone().chain_update(text).finalize().into_bytes();
        let nonce = Nonce::try_from(&tag[..NONCE_BYTES]).expect("the slice has a nonce's length");
        let sealed = self
            .cipher
            .encrypt(&nonce, text.as_bytes())
            .expect("the text is far below GCM's limit");
        base64url([nonce.as_slice(), &sealed].concat())
    }

    /// Seals `value` as JSON.
    pub fn seal_value(&self, value: &impl Serialize) -> String {
        self.seal(&Json::encode(value).to_compact())
    }

    /// The value, if this gateway sealed it.
    pub fn open_value<T: DeserializeOwned>(&self, sealed: &str) -> Option<T> {
        Json::parse(self.open(sealed)?).ok()?.decode().ok()
    }

    /// Stands for `digest`, but lets nobody else confirm a guess at what was hashed.
    pub fn blind(&self, digest: Digest) -> Digest {
        Digest::of(self.seal(&digest.to_string()))
    }

    /// The text, if this gateway sealed it.
    pub fn open(&self, sealed: &str) -> Option<String> {
        let bytes = from_base64url(sealed).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        String::from_utf8(self.cipher.decrypt(&Nonce::from(*nonce), ciphertext).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_and_purpose_open_a_seal() {
        let key = PrivateKey::generate();
        let sealed = Sealer::new(&key, "a").seal("text");
        assert_eq!(Sealer::new(&key, "a").open(&sealed).as_deref(), Some("text"));
        assert_eq!(Sealer::new(&key, "b").open(&sealed), None);
        assert_eq!(Sealer::new(&PrivateKey::generate(), "a").open(&sealed), None);
    }
}
