//! Password hashes: Argon2id, at the library's default cost.

use std::sync::LazyLock;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use custody_evidence::Secret;
use tokio::sync::Semaphore;

use crate::{PortalError, Result};

/// A hash takes 19 MiB and a core, so a crowd of sign-ins has to queue.
static TURNS: Semaphore = Semaphore::const_new(2);

/// What a password is compared with when there is no account, so that it takes as long.
static DECOY: LazyLock<Result<String>> = LazyLock::new(|| hash_now(&Secret::generate()));

/// The text to store for `password`.
pub async fn hash(password: Secret) -> Result<String> {
    in_turn(move || hash_now(&password)).await
}

/// Whether `password` is the one behind `stored`.
pub async fn matches(password: Secret, stored: Option<Secret>) -> Result<bool> {
    in_turn(move || {
        let stored = stored.map_or_else(|| DECOY.clone(), |hash| Ok(hash.expose().to_owned()))?;
        let stored = PasswordHash::new(&stored).map_err(PortalError::internal)?;
        Ok(Argon2::default().verify_password(password.expose().as_bytes(), &stored).is_ok())
    })
    .await
}

fn hash_now(password: &Secret) -> Result<String> {
    let salt = rand::random::<[u8; 16]>();
    let hash = Argon2::default().hash_password_with_salt(password.expose().as_bytes(), &salt);
    Ok(hash.map_err(PortalError::internal)?.to_string())
}

async fn in_turn<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = TURNS.acquire().await.map_err(PortalError::internal)?;
    // The turn goes with the work, which continues even if the client hangs up.
    let done = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        work()
    });
    done.await.map_err(PortalError::internal)?
}
