//! Who is calling, when the proof is a JSON Web Token: a ServiceAccount, or a user of an OIDC provider.
//!
//! Tokens are checked here against their issuer's published keys, so a call waits on no other server.

mod groups;
mod issuer;
mod oidc;
#[cfg(test)]
mod tests;

use custody_plumbing::http::TlsError;

pub use groups::Groups;
pub use issuer::{Issuer, KeySource, PublishedKeys};
pub(crate) use oidc::{METADATA_PATH, provider, resource_metadata};

/// Why a token identifies nobody.
#[derive(Debug, thiserror::Error)]
enum TokenError {
    /// It names a key that its issuer does not publish.
    #[error("it is not signed with a key of its issuer")]
    UnknownKey,
    /// The issuer's keys could not be fetched.
    #[error("the keys of its issuer cannot be fetched; the gateway's log has the cause")]
    NoKeys,
    /// It was made for something else.
    #[error("it is for another audience; ask for one with the audience {0:?}")]
    Audience(String),
    /// Its time is over.
    #[error("it has expired")]
    Expired,
    /// It lacks the claim that names its user.
    #[error("it has no usable {0:?} claim")]
    MissingClaim(String),
    /// It is malformed, or its signature is wrong.
    #[error("it is invalid: {0}")]
    Invalid(#[from] jsonwebtoken::errors::Error),
}

/// Why the identity settings cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum IdentityError {
    /// A token for any other service would be accepted.
    #[error("set publicUrl or oidc.audience, which tokens must name")]
    NoAudience,
    /// The certificates cannot be read.
    #[error(transparent)]
    Tls(#[from] TlsError),
    /// No HTTP client can be made.
    #[error(transparent)]
    Client(#[from] reqwest::Error),
}
