//! Checking many signatures of one key, in half the time.
//!
//! Most of a check is two multiplications, of the curve's base point and of the key. With tables of
//! their multiples each is 32 additions. The equation is that of [`PublicKey::verifies`], so the
//! verdicts are the same; a batch check would accept some signatures that it refuses. Everything here
//! is public, so nothing needs to take constant time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::Signature;
use sha2::{Digest as _, Sha512};

use crate::{Digest, PublicKey};

/// A table costs what it saves over about this many checks.
const BUSY_AFTER: usize = 200;
/// Each takes 1.3 MB.
const MOST_TABLES: usize = 16;

static BASE: LazyLock<Multiples> = LazyLock::new(|| Multiples::of(ED25519_BASEPOINT_POINT));

/// Some keys, of which those that sign often get a table.
#[derive(Debug)]
pub(super) struct BusyKeys {
    by_id: HashMap<Digest, Usage>,
    tables: AtomicUsize,
}

#[derive(Debug, Default)]
struct Usage {
    checks: AtomicUsize,
    multiples: OnceLock<Option<Multiples>>,
}

impl BusyKeys {
    pub fn among(keys: impl Iterator<Item = PublicKey>) -> Self {
        let by_id = keys.map(|key| (key.id(), Usage::default())).collect();
        Self { by_id, tables: AtomicUsize::new(0) }
    }

    /// Whether `signature` is `key`'s over `message`.
    pub fn verifies(&self, key: &PublicKey, message: &[u8], signature: &[u8]) -> bool {
        let Some(multiples) = self.multiples(key) else { return key.verifies(message, signature) };
        let Ok(signature) = Signature::from_slice(signature) else { return false };
        let (r, s) = (signature.r_bytes(), Scalar::from_canonical_bytes(*signature.s_bytes()));
        let hash = Sha512::new().chain_update(r).chain_update(key.as_bytes()).chain_update(message);
        let k = Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
        s.into_option()
            .is_some_and(|s| (BASE.times(&s) - multiples.times(&k)).compress().as_bytes() == r)
    }

    fn multiples(&self, key: &PublicKey) -> Option<&Multiples> {
        let Usage { checks, multiples } = self.by_id.get(&key.id())?;
        if multiples.get().is_none() && checks.fetch_add(1, Ordering::Relaxed) < BUSY_AFTER {
            return None;
        }
        let has_room = |_: &_| self.tables.fetch_add(1, Ordering::Relaxed) < MOST_TABLES;
        multiples.get_or_init(|| key.point().filter(has_room).map(Multiples::of)).as_ref()
    }
}

/// A point times each value of each byte of a scalar.
#[derive(Debug)]
struct Multiples(Vec<[EdwardsPoint; 256]>);

impl Multiples {
    fn of(mut unit: EdwardsPoint) -> Self {
        let row = |_| {
            let mut next = EdwardsPoint::default();
            let row = std::array::from_fn(|_| {
                let following = next + unit;
                std::mem::replace(&mut next, following)
            });
            unit = next;
            row
        };
        Self((0..32).map(row).collect())
    }

    fn times(&self, scalar: &Scalar) -> EdwardsPoint {
        // Fetched before any is added, so that their cache misses overlap.
        let terms: [_; 32] = std::array::from_fn(|row| self.0[row][usize::from(scalar[row])]);
        std::hint::black_box(terms).iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;

    use super::*;
    use crate::PrivateKey;

    fn busy(key: PublicKey) -> BusyKeys {
        let keys = BusyKeys::among([key].into_iter());
        (0..BUSY_AFTER).for_each(|_| assert!(keys.multiples(&key).is_none()));
        keys
    }

    #[test]
    fn a_table_accepts_good_signatures_and_none_with_a_changed_bit() {
        let signer = PrivateKey::from_seed(&[7; 32]);
        let (key, keys) = (signer.public(), busy(signer.public()));
        assert!(keys.multiples(&key).is_some());
        for bit in 0..512_usize {
            let message = bit.to_be_bytes();
            let mut signature = signer.sign(&message);
            assert!(keys.verifies(&key, &message, &signature));
            assert!(!keys.verifies(&key, b"another", &signature));
            assert!(!keys.verifies(&key, &message, &signature[..63]));
            signature[bit / 8] ^= 1 << (bit % 8);
            assert!(!keys.verifies(&key, &message, &signature));
        }
    }

    #[test]
    fn a_signature_made_anew_by_adding_the_order_is_refused() {
        let signer = PrivateKey::from_seed(&[7; 32]);
        let (mut signature, mut carry) = (signer.sign(b""), 1);
        for (byte, of_order) in signature[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
            let sum = u16::from(*byte) + u16::from(of_order) + carry;
            (*byte, carry) = (sum as u8, sum >> 8);
        }
        assert!(!busy(signer.public()).verifies(&signer.public(), b"", &signature));
    }

    /// Verifiers are known to differ where a key or a commitment has a part of small order.
    #[test]
    fn crafted_signatures_get_the_verdict_of_a_single_check() {
        let (nonce, mut verdicts) = (Scalar::from(11_u8), [0, 0]);
        for (secret, twist) in [(5_u8, 0), (5, 1), (5, 4), (0, 1)] {
            let secret = Scalar::from(secret);
            let point = (EdwardsPoint::mul_base(&secret) + EIGHT_TORSION[twist]).compress();
            let key = PublicKey::from_bytes(point.as_bytes()).unwrap();
            let keys = busy(key);
            for (message, twist) in (0..4).flat_map(|n| EIGHT_TORSION.map(|twist| ([n], twist))) {
                let r = (EdwardsPoint::mul_base(&nonce) + twist).compress().to_bytes();
                let hash = Sha512::digest([&r[..], key.as_bytes(), &message].concat());
                let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.into()) * secret;
                let signature = [r, s.to_bytes()].concat();
                let verdict = key.verifies(&message, &signature);
                assert_eq!(keys.verifies(&key, &message, &signature), verdict);
                verdicts[usize::from(verdict)] += 1;
            }
        }
        assert!(verdicts.iter().all(|count| *count > 0), "{verdicts:?}");
    }
}
