//! The capture key, which encrypts withheld values with AES-256-GCM.

use std::fmt;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};

use crate::encoding::{base64, from_base64};
use crate::{Digest, Json, Object, Secret, object};

const TAG_BYTES: usize = 16;

/// The key under which the mode `encrypted` keeps values.
#[derive(Clone)]
pub struct Key {
    bytes: [u8; 32],
    id: Digest,
}

/// Text that is not a capture key. It never quotes the text.
#[derive(Debug, thiserror::Error)]
#[error("a capture key is 32 random bytes as hex or base64; `openssl rand -hex 32` makes one")]
pub struct KeyError;

impl Key {
    /// Reads 64 hex or 44 base64 characters.
    pub fn parse(text: &Secret) -> Result<Self, KeyError> {
        let text = text.expose().trim();
        let bytes = const_hex::decode(text).or_else(|_| from_base64(text)).map_err(|_| KeyError)?;
        Ok(Self { id: Digest::of(&bytes), bytes: bytes.try_into().map_err(|_| KeyError)? })
    }

    /// The hash of the key, by which a commitment names it.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// The members of a commitment that carry `plaintext`, bound to `context`.
    pub(super) fn encrypt(&self, plaintext: &str, context: &str) -> Object {
        let iv: [u8; 12] = rand::random();
        let payload = Payload { msg: plaintext.as_bytes(), aad: context.as_bytes() };
        let sealed = self.cipher().encrypt(&iv.into(), payload).expect("a value is under 64 GiB");
        let (ciphertext, tag) = sealed.split_at(sealed.len() - TAG_BYTES);
        object! {
            "alg": "A256GCM",
            "ciphertext": base64(ciphertext),
            "iv": base64(iv),
            "keyid": self.id,
            "tag": base64(tag),
        }
    }

    /// The plaintext in `commitment`, if this key sealed it for `context`.
    pub(super) fn decrypt(&self, commitment: &Json, context: &str) -> Option<Vec<u8>> {
        let part = |name| from_base64(commitment[name].as_str()?).ok();
        let iv: [u8; 12] = part("iv")?.try_into().ok()?;
        let sealed = [part("ciphertext")?, part("tag")?].concat();
        self.cipher().decrypt(&iv.into(), Payload { msg: &sealed, aad: context.as_bytes() }).ok()
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new(&self.bytes.into())
    }
}

/// Whether `commitment` has what [`Key::encrypt`] gives one.
pub(super) fn is_encrypted(commitment: &Json) -> bool {
    let length = |name| Some(from_base64(commitment[name].as_str()?).ok()?.len());
    commitment["alg"] == "A256GCM"
        && commitment["keyid"].parse_str::<Digest>().is_some()
        && (length("iv"), length("tag")) == (Some(12), Some(TAG_BYTES))
        && length("ciphertext").is_some()
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.id.short())
    }
}
