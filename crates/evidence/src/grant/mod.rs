//! Grants: a principal's signed statement of which tools an agent may use, and until when.
//!
//! [`Claims`] are the payload of one grant. A [`Grant`] is a chain of them that was verified back to
//! a trusted principal key. A [`Credential`] is what an agent presents: a grant's envelope, and the
//! secret that proves that the agent is its holder. Only the envelope ever becomes evidence.

mod chain;
mod claims;
mod credential;
#[cfg(test)]
mod tests;

pub use chain::{Grant, Link, MAX_LINKS, Validity};
pub use claims::{Claims, Holder, Limits, Subject};
pub use credential::{Credential, SECRET_FIELD};

use crate::dsse::EnvelopeError;

/// The `payloadType` of a grant.
pub const PAYLOAD_TYPE: &str = "application/vnd.agent-custody.delegation+json";

/// Why something is not a valid grant.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    /// The envelope is malformed.
    #[error(transparent)]
    Envelope(#[from] EnvelopeError),
    /// A header value is not a grant file's encoding.
    #[error("the credential is neither a known token nor a grant file in base64url")]
    NotAHeader,
    /// The envelope holds something else.
    #[error("the envelope is of type {0:?}, not a grant")]
    WrongType(String),
    /// The payload does not follow the format.
    #[error("the grant's payload is invalid: {0}")]
    Payload(String),
    /// No trusted principal key signed the first link.
    #[error("the grant is not signed by a trusted principal key")]
    Untrusted,
    /// The chain has too many links.
    #[error("the delegation chain is longer than {MAX_LINKS} grants")]
    TooLong,
    /// The parent's agent has no key to delegate with.
    #[error(
        "the grant of {0:?} names no agentKey, so it cannot be delegated; issue it with --agent-key"
    )]
    NotDelegable(String),
    /// Another key than the parent's signed a link.
    #[error("the grant of {0:?} is not signed by the agentKey that its parent names")]
    WrongSigner(String),
    /// A link names another principal.
    #[error("the grant of {0:?} names another principal than its parent")]
    OtherPrincipal(String),
    /// A link has a scope that its parent lacks.
    #[error("scope {0:?} is not held by the parent grant")]
    WiderScope(String),
    /// A link starts before its parent or ends after it.
    #[error("the window of the grant of {0:?} is not inside its parent's")]
    WiderWindow(String),
    /// Another tool embedded a whole grant file, whose secret every receipt would then show.
    #[error(
        "the embedded parent grant carries its holder's secret; delegate with `custody delegate`"
    )]
    EmbeddedSecret,
}
