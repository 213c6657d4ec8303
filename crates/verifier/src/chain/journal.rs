//! Builds and verifies the journal, a hash chain with one row for each event of a run.

use std::fmt::Write;

use custody_evidence::json::Style;
use custody_evidence::{Digest, Json, Object};

use super::{ChainResult, member_equals};
use crate::check::require;

/// The default hash profile.
pub const PYTHON_PROFILE: &str = "py-json-v1";

/// The JSON style that a `hash_profile` member names, if the profile is known.
pub(crate) fn profile_style(profile: Option<&Json>) -> Option<Style> {
    match profile.map_or(Some(PYTHON_PROFILE), Json::as_str)? {
        PYTHON_PROFILE => Some(Style::PYTHON),
        "jcs-v2" => Some(Style::JCS),
        _ => None,
    }
}

/// Whether a row's member is part of what it records, and not a time or a link.
pub(crate) fn is_payload(key: &str) -> bool {
    !matches!(key, "ts" | "elapsed_s" | "index" | "prev_hash" | "payload_hash" | "event_hash")
}

/// Recomputes every hash. The first row chooses the profile for all.
pub fn walk(rows: &[&Object]) -> ChainResult {
    let style = profile_style(rows.first().and_then(|row| row.get("hash_profile")));
    let mut scratch = String::new();
    ChainResult::walk(rows, "", "step", |index, row, prev| {
        let style = style.ok_or("unknown hash_profile")?;
        require(member_equals(row.get("prev_hash"), prev), "prev_hash break")?;
        let hash = hashes(row, index, prev, style, &mut scratch).event.to_string();
        require(row["event_hash"] == *hash, "event_hash mismatch")?;
        Ok(hash)
    })
}

/// Makes `payload` the row at `index`, after the one whose hash is `prev`. Its keys end up sorted.
pub fn link(payload: Object, index: usize, prev: &str) -> Object {
    let hashes = hashes(&payload, index, prev, Style::PYTHON, &mut String::new());
    let row = payload
        .with("index", index)
        .with("prev_hash", prev)
        .with("payload_hash", hashes.payload)
        .with("event_hash", hashes.event);
    let mut members: Vec<_> = row.into_iter().collect();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    Object::from_distinct(members)
}

struct Hashes {
    payload: Digest,
    event: Digest,
}

fn hashes(row: &Object, index: usize, prev: &str, style: Style, scratch: &mut String) -> Hashes {
    let Some(event) = row.get("event") else {
        return hashes(&row.clone().with("event", ""), index, prev, style, scratch);
    };
    scratch.clear();
    row.write_part(scratch, style, is_payload);
    let payload = Digest::of(&scratch);

    // Apart from the event's name this object is the same in every style, so it is written directly.
    scratch.clear();
    scratch.push_str(r#"{"event_type":"#);
    event.write_as(scratch, style);
    write!(scratch, r#","index":{index},"payload_hash":"{payload}","prev_hash":"{prev}"}}"#)
        .expect("a String takes any text");
    Hashes { payload, event: Digest::of(&scratch) }
}
