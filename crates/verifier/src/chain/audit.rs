//! Verifies a range of the producer's audit log. Its HMACs need the producer's secret, so only their
//! links and the range's content are checked.

use custody_evidence::json::Style;
use custody_evidence::{Digest, Object};

use super::ChainResult;
use crate::check::require;

/// Checks that each event names the HMAC of the one before.
pub fn walk(events: &[&Object]) -> ChainResult {
    ChainResult::walk(events, &"0".repeat(64), "event", |_, event, prev| {
        require(event["prev_hmac"] == prev, "prev_hmac != prior hmac")?;
        Ok(event["hmac"].as_str().ok_or("hmac is missing")?.to_owned())
    })
}

/// The digest of the events as JSON lines.
pub fn content_digest(events: &[&Object]) -> Digest {
    let mut lines = String::new();
    for event in events {
        event.write_as(&mut lines, Style::PYTHON);
        lines.push('\n');
    }
    Digest::of(lines)
}
