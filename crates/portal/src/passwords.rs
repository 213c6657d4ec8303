//! Password hashes: Argon2id, at the library's default cost.

use std::sync::LazyLock;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use custody_evidence::Secret;
use tokio::sync::Semaphore;

use crate::{PortalError, Result};

/// A hash takes 19 MiB and one core, so only two are computed at a time.
static HASH_PERMITS: Semaphore = Semaphore::const_new(2);

/// Passwords of unknown accounts are checked against this, so the timing reveals nothing.
static DUMMY_HASH: LazyLock<Result<String>> = LazyLock::new(|| hash_blocking(&Secret::generate()));

/// The text to store for `password`.
pub async fn hash(password: Secret) -> Result<String> {
    run_blocking(move || hash_blocking(&password)).await
}

/// Whether `password` matches the `stored` hash.
pub async fn matches(password: Secret, stored: Option<Secret>) -> Result<bool> {
    run_blocking(move || {
        let stored =
            stored.map_or_else(|| DUMMY_HASH.clone(), |hash| Ok(hash.expose().to_owned()))?;
        let stored = PasswordHash::new(&stored).map_err(PortalError::internal)?;
        Ok(Argon2::default().verify_password(password.expose().as_bytes(), &stored).is_ok())
    })
    .await
}

fn hash_blocking(password: &Secret) -> Result<String> {
    let salt = rand::random::<[u8; 16]>();
    let hash = Argon2::default().hash_password_with_salt(password.expose().as_bytes(), &salt);
    Ok(hash.map_err(PortalError::internal)?.to_string())
}

async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let permit = HASH_PERMITS.acquire().await.map_err(PortalError::internal)?;
    // The task holds the permit, because it continues even if the client disconnects.
    let done = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    done.await.map_err(PortalError::internal)?
}
