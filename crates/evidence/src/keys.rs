//! Ed25519 keys and their PEM files.
//!
//! AWS-LC signs and verifies, because it is the faster library. `ed25519-dalek` reads and writes the
//! files, and recognises weak keys.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, UnparsedPublicKey};

use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes,
};
use ed25519_dalek::{SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Digest, Secret};

/// Text that is not the key that was asked for. It never quotes the text.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// A private key was expected.
    #[error(
        "not an Ed25519 private key in unencrypted PKCS#8 PEM (BEGIN PRIVATE KEY); `custody keygen` makes one"
    )]
    NotPrivate,
    /// A public key was expected.
    #[error(
        "not an Ed25519 public key in PEM (BEGIN PUBLIC KEY); use the .pub file that `custody keygen` made"
    )]
    NotPublic,
    /// One key was expected.
    #[error("it holds several keys; give each in a file of its own")]
    Several,
}

/// A key that checks signatures. It serializes as its PEM text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PublicKey {
    key: VerifyingKey,
    id: Digest,
    /// Whether the key has small order, so that anybody can make its signatures.
    is_weak: bool,
}

/// A key that signs.
#[derive(Clone)]
pub struct PrivateKey {
    key: SigningKey,
    /// The same key, in the form with which AWS-LC signs.
    signer: Arc<Ed25519KeyPair>,
    public: PublicKey,
}

impl PublicKey {
    fn new(key: VerifyingKey) -> Self {
        let spki = key.to_public_key_der().expect("an Ed25519 key has a DER form");
        Self { key, id: Digest::of(spki.as_bytes()), is_weak: key.is_weak() }
    }

    /// Reads the text of a `.pub` file.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        let key = VerifyingKey::from_public_key_der(&der(text, "PUBLIC KEY")?);
        key.map(Self::new).map_err(|_| KeyError::NotPublic)
    }

    /// Reads the raw 32 bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, KeyError> {
        VerifyingKey::try_from(bytes).map(Self::new).map_err(|_| KeyError::NotPublic)
    }

    /// The text of a `.pub` file.
    pub fn to_pem(&self) -> String {
        self.key.to_public_key_pem(LineEnding::LF).expect("an Ed25519 key has a PEM form")
    }

    /// The raw 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        self.key.as_bytes()
    }

    /// The key id: SHA-256 of the key's SPKI DER.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// Whether `signature` is this key's over `message`.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        !self.is_weak
            && UnparsedPublicKey::new(&ED25519, self.as_bytes()).verify(message, signature).is_ok()
    }
}

impl PrivateKey {
    fn new(key: SigningKey) -> Self {
        let signer =
            Ed25519KeyPair::from_seed_unchecked(key.as_bytes()).expect("any 32 bytes are a seed");
        Self { public: PublicKey::new(key.verifying_key()), signer: Arc::new(signer), key }
    }

    /// A fresh random key.
    pub fn generate() -> Self {
        Self::from_seed(&rand::random())
    }

    /// The key for a 32-byte seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self::new(SigningKey::from_bytes(seed))
    }

    /// Reads the text of a `.key` file.
    pub fn from_pem(text: &str) -> Result<Self, KeyError> {
        SigningKey::from_pkcs8_der(&der(text, "PRIVATE KEY")?)
            .map(Self::new)
            .map_err(|_| KeyError::NotPrivate)
    }

    /// The text of a `.key` file.
    pub fn to_pem(&self) -> Secret {
        // Without the public half this is PKCS#8 version 1, the only one that OpenSSL reads.
        let seed_only = KeypairBytes { secret_key: self.key.to_bytes(), public_key: None };
        Secret::new(
            seed_only.to_pkcs8_pem(LineEnding::LF).expect("an Ed25519 key has a PEM form").as_str(),
        )
    }

    /// The secret bytes, as input for a key derivation function.
    pub fn seed(&self) -> &[u8; 32] {
        self.key.as_bytes()
    }

    /// The key that checks this one's signatures.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// The id of the public key.
    pub fn id(&self) -> Digest {
        self.public.id
    }

    /// Signs `message` as it is.
    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.signer.sign(message).as_ref().try_into().expect("an Ed25519 signature has 64 bytes")
    }
}

/// The bytes of the PEM block `label`; none if it is missing or damaged. A PEM reader would refuse
/// the text that OpenSSL prints after it, and the lines as editors, mail and JSON strings leave them.
fn der(text: &str, label: &str) -> Result<Vec<u8>, KeyError> {
    let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
    let mut blocks = text.split(&begin);
    // A block begins its line. One inside a trust file has a role and a window, which would be lost.
    let before = blocks.next().unwrap_or_default().trim_end_matches([' ', '\t', '\u{feff}']);
    if !before.is_empty() && !before.ends_with(['\n', '\r']) {
        return Ok(Vec::new());
    }
    let body = blocks.next().and_then(|block| block.split_once(&end)).unwrap_or_default().0;
    if blocks.next().is_some() {
        return Err(KeyError::Several);
    }
    let digits: String = body.split("\\n").flat_map(str::split_whitespace).collect();
    Ok(crate::encoding::from_base64(digits).unwrap_or_default())
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::from_pem(text)
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_pem())
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::encoding::from_text(deserializer)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({})", self.id.short())
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.id().short())
    }
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;
    use curve25519_dalek::{EdwardsPoint, Scalar};
    use ed25519_dalek::{Signature, Verifier};
    use sha2::{Digest as _, Sha512};

    use super::*;

    #[test]
    fn key_files_read_back_however_they_were_saved() {
        let key = PrivateKey::generate();
        let (private, public) = (key.to_pem(), key.public().to_pem());
        for line_end in [" \r\n", "\n\n", "\r", " ", "\\n", "\n    "] {
            let saved =
                |pem: &str| format!("\u{feff}# ours\n{}pub:\n", pem.replace('\n', line_end));
            assert_eq!(PrivateKey::from_pem(&saved(private.expose())).unwrap().id(), key.id());
            assert_eq!(PublicKey::from_pem(&saved(&public)).unwrap(), key.public());
        }
        assert!(matches!(PublicKey::from_pem(&public.repeat(2)), Err(KeyError::Several)));
        assert!(PublicKey::from_pem(&format!(r#"{{"publicKeyPem": {public:?}}}"#)).is_err());
    }

    #[test]
    fn a_private_key_is_written_in_the_48_byte_form() {
        let pem = PrivateKey::from_seed(&[7; 32]).to_pem();
        let der = crate::encoding::from_base64(pem.expose().lines().nth(1).unwrap()).unwrap();
        assert_eq!(
            const_hex::encode(der),
            format!("302e020100300506032b657004220420{}", "07".repeat(32))
        );
    }

    #[test]
    fn a_weak_key_verifies_nothing() {
        let mut identity = [0; 32];
        identity[0] = 1;
        let fits_any_message = [identity, [0; 32]].concat();
        assert!(
            !PublicKey::from_bytes(&identity).unwrap().verifies(b"anything", &fits_any_message)
        );
    }

    #[test]
    fn a_signature_with_any_changed_bit_or_another_length_is_rejected() {
        let key = PrivateKey::from_seed(&[7; 32]);
        let signature = key.sign(b"text");
        assert!(key.public().verifies(b"text", &signature));
        assert!(!key.public().verifies(b"other", &signature));
        assert!(!key.public().verifies(b"text", &signature[..63]));
        assert!(!key.public().verifies(b"text", &[&signature[..], &[0]].concat()));
        for bit in 0..512 {
            let mut changed = signature;
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(!key.public().verifies(b"text", &changed));
        }
    }

    #[test]
    fn a_signature_whose_scalar_has_the_group_order_added_is_rejected() {
        let key = PrivateKey::from_seed(&[7; 32]);
        let (mut signature, mut carry) = (key.sign(b""), 1);
        for (byte, of_order) in signature[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
            let sum = u16::from(*byte) + u16::from(of_order) + carry;
            (*byte, carry) = (sum as u8, sum >> 8);
        }
        assert!(!key.public().verifies(b"", &signature));
    }

    /// Libraries are known to disagree where the key or `R` has a component of small order. Version
    /// 0.1 verified with `ed25519-dalek`, and evidence must keep the verdict that it had then.
    #[test]
    fn crafted_signatures_get_the_same_verdict_as_from_ed25519_dalek() {
        let (secret, mut verdicts) = (Scalar::from(5_u8), [0, 0]);
        for (key_torsion, nonce) in EIGHT_TORSION.into_iter().flat_map(|it| [(it, 0_u8), (it, 11)])
        {
            let point = (EdwardsPoint::mul_base(&secret) + key_torsion).compress();
            let (key, nonce) =
                (PublicKey::from_bytes(point.as_bytes()).unwrap(), Scalar::from(nonce));
            let commitments =
                EIGHT_TORSION.map(|it| (EdwardsPoint::mul_base(&nonce) + it).compress().0);
            // These two spell the neutral point in a way that is not canonical.
            let (mut signed_zero, mut above_prime) = ([0; 32], [0xff; 32]);
            (signed_zero[0], signed_zero[31], above_prime[0], above_prime[31]) =
                (1, 0x80, 0xee, 0x7f);
            let commitments = commitments.into_iter().chain([signed_zero, above_prime]);
            for (r, message) in commitments.flat_map(|r| (0..4).map(move |n| (r, [n]))) {
                let hash = Sha512::digest([&r[..], key.as_bytes(), &message].concat());
                let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.into()) * secret;
                let signature = Signature::from_components(r, s.to_bytes());
                let expected = key.key.verify(&message, &signature).is_ok();
                assert_eq!(key.verifies(&message, &signature.to_bytes()), expected);
                verdicts[usize::from(expected)] += 1;
            }
        }
        assert!(verdicts.iter().all(|count| *count > 0), "{verdicts:?}");
    }

    #[test]
    fn the_wrong_half_of_a_pair_is_refused() {
        let key = PrivateKey::generate();
        assert!(matches!(PublicKey::from_pem(key.to_pem().expose()), Err(KeyError::NotPublic)));
        assert!(matches!(PrivateKey::from_pem(&key.public().to_pem()), Err(KeyError::NotPrivate)));
    }
}
