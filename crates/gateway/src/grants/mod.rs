//! Finds out who is calling, under which grant, and whether that grant is still in force.

mod caller;
mod credential_scanner;
mod credential_verifier;
mod revocations;
mod session_identity;
mod table;
mod verified;

#[cfg(test)]
pub(crate) use caller::Proof;
pub use caller::{Authenticator, Caller, Identity};
pub(crate) use credential_scanner::CredentialScanner;
pub(crate) use credential_verifier::{CredentialError, CredentialVerifier};
pub(crate) use revocations::{Inactive, Revocations};
pub use table::Grants;
pub(crate) use verified::VerifiedGrant;
