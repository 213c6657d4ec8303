//! A bounded cache of the results of checks.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::Digest;

/// This bounds memory, and is enough for the grants and heads that neighbouring receipts share.
const CAPACITY: usize = 8192;

/// The results of earlier checks, by the digest of what was checked.
#[derive(Debug)]
pub(super) struct Cache<T>(Mutex<HashMap<Digest, T>>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    /// The cached result for `key`, or else that of `check`. The lock is not held while `check` runs.
    pub fn get_or_insert_with(&self, key: Digest, check: impl FnOnce() -> T) -> T {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(verdict) = lock().get(&key) {
            return verdict.clone();
        }
        let verdict = check();
        let mut known = lock();
        if known.len() >= CAPACITY {
            known.clear();
        }
        known.insert(key, verdict.clone());
        verdict
    }
}
