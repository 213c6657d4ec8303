//! Custody's evidence formats, and the checks that an auditor runs on them. Nothing here does I/O.
//!
//! A principal signs a [`grant`]. A gateway records each call made under it in a [`receipt`], which
//! it signs as a [`dsse`] envelope. The envelope's canonical [`json`] is a leaf of a [`merkle`] tree,
//! whose [`head`] the log signs.

pub mod approval;
pub mod capture;
pub mod dsse;
pub mod encoding;
pub mod grant;
pub mod head;
pub mod history;
pub mod intent;
pub mod json;
pub mod keys;
pub mod merkle;
pub mod note;
pub mod operation;
pub mod pattern;
pub mod published;
pub mod receipt;
pub mod statement;
pub mod trust;
pub mod upstream;
pub mod verify;

mod digest;
mod keyword;
mod refusal;
mod secret;
mod time;

pub use digest::{Digest, DigestError};
pub use dsse::Envelope;
pub use json::{Json, Object};
pub use keys::{PrivateKey, PublicKey};
pub use refusal::Refusal;
pub use secret::Secret;
pub use time::{Time, TimeError};
