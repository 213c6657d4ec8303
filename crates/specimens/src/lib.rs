//! Evidence for tests, made without a gateway.
//!
//! A [`World`] holds the key of every party and a log. It makes a valid receipt of each [`Kind`], and
//! [`FLAWS`] lists for each check an edit that makes it fail. Any error is a bug in a test, and panics.

mod edit;
mod faulty_store;
mod flaws;
mod kinds;
#[cfg(test)]
mod tests;
mod world;

pub use edit::Edit;
pub use faulty_store::FaultyStore;
pub use flaws::{FLAWS, Flaw};
pub use kinds::{Kind, MARKER};
pub use world::{CAPTURE_KEY, LOG_ID, WEBHOOK_SECRET, World};

use custody_evidence::Json;

/// The value of JSON text in a test.
#[track_caller]
pub fn json(text: &str) -> Json {
    Json::parse(text).expect("the text is JSON")
}
