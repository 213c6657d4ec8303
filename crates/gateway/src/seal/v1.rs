//! Reads version 1 of the sealed format, whose keys were derived from the signing key.
//!
//! Nothing is stored in this format any more. Its keys are derived once and kept with the
//! [`SealingSecret`](super::SealingSecret), so that its data too opens after a key rotation.

use std::collections::BTreeMap;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use custody_evidence::encoding::{base64url, from_base64url};
use custody_evidence::{Digest, PrivateKey};
use serde::{Deserialize, Serialize};

use super::Purpose;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    cipher: Digest,
    nonces: Digest,
}

/// The keys of those purposes whose data outlives an upgrade.
pub fn derive_keys(key: &PrivateKey) -> BTreeMap<Purpose, Keys> {
    let keys = |purpose: Purpose| {
        let derive = |part| format!("custody seal: {}: {part}", purpose.label());
        let derive = |part| Digest::of(key.sign(derive(part).as_bytes()));
        (purpose, Keys { cipher: derive("cipher"), nonces: derive("nonces") })
    };
    [Purpose::ApprovalRequests, Purpose::Facts, Purpose::Operations, Purpose::Rounds]
        .map(keys)
        .into()
}

impl Keys {
    pub fn open(self, sealed: &str) -> Option<String> {
        let mut bytes = from_base64url(sealed).ok()?;
        let (nonce, ciphertext) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let text = self.cipher().open_in_place(Nonce::from(&*nonce), Aad::empty(), ciphertext);
        str::from_utf8(text.ok()?).ok().map(str::to_owned)
    }

    /// The hash of the sealed digest, whose nonce was the HMAC of its text.
    pub fn blind(self, digest: Digest) -> Digest {
        let mut bytes = digest.to_string().into_bytes();
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.nonces.0), &bytes);
        let nonce: &[u8; NONCE_LEN] = mac.as_ref().first_chunk().expect("an HMAC is longer");
        let sealed = self.cipher().seal_in_place_append_tag(nonce.into(), Aad::empty(), &mut bytes);
        sealed.expect("a digest is short");
        Digest::of(base64url([nonce.as_slice(), &bytes].concat()))
    }

    fn cipher(self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.cipher.0).expect("it has 32 bytes"))
    }
}
