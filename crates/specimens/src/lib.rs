//! Evidence for tests, made without a gateway.
//!
//! A [`World`] has every key and a log. It makes a sound receipt of each [`Kind`], and [`FLAWS`] has a
//! way to break one for each check. What cannot be made is a bug in a test, and panics.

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
