use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use crate::Digest;

/// Enough for the grants and heads that neighbouring receipts share, and a bound on memory.
const CAPACITY: usize = 8192;

/// Verdicts that were reached before, by the digest of what was checked.
#[derive(Debug)]
pub(super) struct Memo<T>(Mutex<HashMap<Digest, T>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    /// The verdict on `key`. The lock is not held while `check` runs.
    pub fn get_or(&self, key: Digest, check: impl FnOnce() -> T) -> T {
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
