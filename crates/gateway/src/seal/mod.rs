//! Encrypts and authenticates what the gateway keeps in its store or hands to clients.
//!
//! HKDF-SHA256 derives an AES-256-GCM-SIV key and an HMAC-SHA256 key for each [`Purpose`] from the
//! gateway's [`SealingSecret`], which does not change when the signing key does.

mod secret;
#[cfg(test)]
mod tests;
mod v1;

use std::collections::HashSet;

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{hkdf, hmac};
use custody_evidence::encoding::{base64url, from_base64url};
use custody_evidence::{Digest, Json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use secret::SealingSecret;

/// Starts every sealed text, and names the version of its format. Version 1 has no prefix.
const PREFIX: &str = "v2.";

/// What is sealed for one purpose does not open for another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Purpose {
    ApprovalRequests,
    Catalogs,
    Facts,
    History,
    Notes,
    Operations,
    Owners,
    Rounds,
    Secret,
    Sessions,
    Tasks,
}

impl Purpose {
    /// Keys are derived from this text, so it must never change.
    fn label(self) -> &'static str {
        match self {
            Self::ApprovalRequests => "approval requests",
            Self::Catalogs => "catalogs",
            Self::Facts => "facts",
            Self::History => "history",
            Self::Notes => "notes",
            Self::Operations => "operations",
            Self::Owners => "owners",
            Self::Rounds => "rounds",
            Self::Secret => "secret",
            Self::Sessions => "sessions",
            Self::Tasks => "tasks",
        }
    }

    /// The store or a client compares these without opening them, so equal texts must seal alike.
    /// Under a repeated nonce, GCM-SIV reveals that two texts are equal and nothing else (RFC 8452).
    fn nonce(self) -> [u8; NONCE_LEN] {
        if matches!(self, Self::Facts | Self::Sessions | Self::Tasks) {
            [0; NONCE_LEN]
        } else {
            rand::random()
        }
    }
}

/// The keys of one purpose.
pub struct Sealer {
    purpose: Purpose,
    cipher: LessSafeKey,
    mac: hmac::Key,
    v1: Option<v1::Keys>,
}

impl Sealer {
    pub fn new(secret: &SealingSecret, purpose: Purpose) -> Self {
        Self {
            v1: secret.v1.get(&purpose).copied(),
            ..Self::derive(secret.text.as_bytes(), purpose)
        }
    }

    fn derive(secret: &[u8], purpose: Purpose) -> Self {
        let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"custody seal v2").extract(secret);
        let info = |usage: &'static str| [usage.as_bytes(), purpose.label().as_bytes()];
        let cipher = root.expand(&info("cipher: "), &AES_256_GCM_SIV).map(UnboundKey::from);
        let mac = root.expand(&info("mac: "), hmac::HMAC_SHA256).map(hmac::Key::from);
        let (cipher, mac) = cipher.ok().zip(mac.ok()).expect("HKDF can expand to 32 bytes");
        Self { purpose, cipher: LessSafeKey::new(cipher), mac, v1: None }
    }

    pub fn seal(&self, text: &str) -> String {
        let nonce = self.purpose.nonce();
        let mut bytes = [&nonce, text.as_bytes()].concat();
        let tag = self.cipher.seal_in_place_separate_tag(
            Nonce::from(&nonce),
            Aad::empty(),
            &mut bytes[NONCE_LEN..],
        );
        bytes.extend(tag.expect("the text is far below the limit of 64 GiB").as_ref());
        format!("{PREFIX}{}", base64url(bytes))
    }

    /// The text, if it was sealed under this secret and for this purpose.
    pub fn open(&self, sealed: &str) -> Option<String> {
        let Some(encoded) = sealed.strip_prefix(PREFIX) else { return self.v1?.open(sealed) };
        let mut bytes = from_base64url(encoded).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = self.cipher.open_in_place(Nonce::from(&*nonce), Aad::empty(), ciphertext);
        str::from_utf8(text.ok()?).ok().map(str::to_owned)
    }

    /// Opens a list of distinct sealed texts. One that both versions have sealed is returned once.
    pub fn open_distinct(&self, sealed: &[String]) -> Vec<String> {
        let mut texts: Vec<_> = sealed.iter().filter_map(|sealed| self.open(sealed)).collect();
        if !sealed.iter().all(|sealed| sealed.starts_with(PREFIX)) {
            let mut seen = HashSet::new();
            texts.retain(|text| seen.insert(text.clone()));
        }
        texts
    }

    /// Seals `value` as JSON.
    pub fn seal_value(&self, value: &impl Serialize) -> String {
        self.seal(&Json::encode(value).to_compact())
    }

    /// Reverses [`Self::seal_value`].
    pub fn open_value<T: DeserializeOwned>(&self, sealed: &str) -> Option<T> {
        Json::parse(self.open(sealed)?).ok()?.decode().ok()
    }

    /// The HMAC of `digest`. Without the secret, nobody can confirm a guess at what was hashed.
    pub fn blind(&self, digest: Digest) -> Digest {
        let tag = hmac::sign(&self.mac, &digest.0);
        Digest(tag.as_ref().try_into().expect("HMAC-SHA256 has 32 bytes"))
    }

    /// What version 1 stored in place of [`Self::blind`]. A stored hash cannot be converted, so a
    /// lookup has to try both.
    pub fn blind_v1(&self, digest: Digest) -> Option<Digest> {
        Some(self.v1?.blind(digest))
    }
}
