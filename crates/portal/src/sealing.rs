//! Encryption of the secrets that the portal must be able to read again.
//!
//! It is HPKE (RFC 9180), under a key pair that is derived from the portal's secret. So a command
//! can seal a secret with the public key alone, and only the portal can open it.

use aws_lc_rs::agreement::{PrivateKey, X25519};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use custody_evidence::Secret;
use custody_evidence::encoding::{base64url, from_base64url};
use rustls::crypto::aws_lc_rs::hpke::DH_KEM_X25519_HKDF_SHA256_AES_256 as SUITE;
use rustls::crypto::hpke::{EncapsulatedSecret, Hpke, HpkePrivateKey, HpkePublicKey};

use crate::{PortalError, Result};

const MIN_SECRET_CHARS: usize = 32;
const KEY_BYTES: usize = 32;
const PURPOSE: &[u8] = b"custody portal: stored secrets";
/// What a sealed value begins with. It names the format's version.
const PREFIX: &str = "custody-sealed-v1:";

/// The public half, which the database holds.
pub struct SealingKey(HpkePublicKey);

/// The private half, which is never stored.
pub struct OpeningKey {
    private: HpkePrivateKey,
    pub public: SealingKey,
}

/// Whether a stored value is sealed. Those of a database from before sealing are not.
pub fn is_sealed(stored: &Secret) -> bool {
    stored.expose().starts_with(PREFIX)
}

impl SealingKey {
    pub fn from_text(text: &str) -> Result<Self> {
        Ok(Self(HpkePublicKey(from_base64url(text).map_err(PortalError::internal)?)))
    }

    pub fn to_text(&self) -> String {
        base64url(&self.0.0)
    }

    /// The result opens only for the same `context`, so it cannot be moved to another row.
    pub fn seal(&self, context: &str, secret: &Secret) -> Result<String> {
        let sealed = SUITE.seal(PURPOSE, context.as_bytes(), secret.expose().as_bytes(), &self.0);
        let (EncapsulatedSecret(key), ciphertext) = sealed.map_err(PortalError::internal)?;
        Ok(format!("{PREFIX}{}", base64url([key, ciphertext].concat())))
    }
}

impl OpeningKey {
    pub fn derive(secret: &Secret) -> Result<Self> {
        if secret.expose().chars().count() < MIN_SECRET_CHARS {
            return Err(PortalError::Invalid(format!(
                "the portal's secret needs {MIN_SECRET_CHARS} characters or more; \
                 `openssl rand -hex 32` makes one"
            )));
        }
        let mut bytes = vec![0; KEY_BYTES];
        let extracted = Salt::new(HKDF_SHA256, PURPOSE).extract(secret.expose().as_bytes());
        let expanded = extracted.expand(&[b"X25519"], HKDF_SHA256);
        expanded.and_then(|output| output.fill(&mut bytes)).map_err(PortalError::internal)?;
        let key = PrivateKey::from_private_key(&X25519, &bytes).map_err(PortalError::internal)?;
        let public = key.compute_public_key().map_err(PortalError::internal)?.as_ref().to_vec();
        Ok(Self { private: bytes.into(), public: SealingKey(HpkePublicKey(public)) })
    }

    /// The secret in `stored`, unless that was sealed under another key or for another `context`.
    pub fn open(&self, context: &str, stored: &Secret) -> Option<Secret> {
        let Some(text) = stored.expose().strip_prefix(PREFIX) else { return Some(stored.clone()) };
        let bytes = from_base64url(text).ok()?;
        let (key, ciphertext) = bytes.split_at_checked(KEY_BYTES)?;
        let key = EncapsulatedSecret(key.to_vec());
        let opened = SUITE.open(&key, PURPOSE, context.as_bytes(), ciphertext, &self.private);
        String::from_utf8(opened.ok()?).ok().map(Secret::new)
    }
}
