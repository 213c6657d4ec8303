//! Verifies the spine, a hash chain with one entry for each file that a run wrote.

use custody_evidence::json::Style;
use custody_evidence::{Digest, Json, Object};

use super::ChainResult;
use crate::check::require;
use crate::prefixed;

const STRING_MEMBERS: [&str; 6] =
    ["prev_hash", "artifact_path", "content_hash", "actor", "step_id", "model"];
const OTHER_MEMBERS: [&str; 3] = ["v", "timestamp", "entry_hash"];
const OPTIONAL_MEMBERS: [&str; 3] = ["traceparent", "tracestate", "baggage"];
const V2_PREFIX: &str = "bernstein:lineage:v2";

/// Whether an entry's hash depends on its member `key`.
pub(crate) fn is_covered(key: &str) -> bool {
    STRING_MEMBERS.contains(&key) || OTHER_MEMBERS.contains(&key) || OPTIONAL_MEMBERS.contains(&key)
}

/// Recomputes every hash.
pub fn walk(entries: &[&Object]) -> ChainResult {
    ChainResult::walk(entries, "", "spine entry", |_, entry, prev| {
        require_members(entry)?;
        require(entry["prev_hash"] == prev, "prev_hash break")?;
        let hash = entry_hash(entry)?;
        require(entry["entry_hash"] == *hash, "entry_hash mismatch")?;
        Ok(hash)
    })
}

/// The `entry_hash` that an entry should have, or why it can have none.
pub fn entry_hash(entry: &Object) -> Result<String, String> {
    let prefix = match (&entry["v"], entry["v"].as_i64()) {
        (Json::Null, _) | (_, Some(1)) => "",
        (_, Some(2)) => V2_PREFIX,
        (version, _) => return Err(format!("unsupported scheme version {version}")),
    };
    let mut text = String::from(prefix);
    hashed_fields(entry)
        .ok_or("unhashable field types")?
        .write_as(&mut text, Style::PYTHON_UNICODE);
    Ok(prefixed(Digest::of(text)))
}

fn require_members(entry: &Object) -> Result<(), String> {
    let mut missing: Vec<_> = STRING_MEMBERS
        .into_iter()
        .chain(OTHER_MEMBERS)
        .filter(|key| entry.get(key).is_none())
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    missing.sort_unstable();
    Err(format!("missing fields ['{}']", missing.join("', '")))
}

fn hashed_fields(entry: &Object) -> Option<Object> {
    let texts =
        STRING_MEMBERS.into_iter().map(|key| entry[key].as_str().map(|_| (key, &entry[key])));
    let present = OPTIONAL_MEMBERS.into_iter().filter(|key| !entry[key].is_null());
    let fields: Option<Object> = texts.chain(present.map(|key| Some((key, &entry[key])))).collect();
    Some(fields?.with("timestamp", python_int(&entry["timestamp"])?))
}

/// A timestamp as Python's `int` reads it: a fraction is cut off, and digits in a string count.
fn python_int(timestamp: &Json) -> Option<Json> {
    match timestamp {
        Json::Number(number) if !number.as_str().contains(['.', 'e', 'E']) => {
            Some(timestamp.clone())
        }
        Json::Number(number) => Json::parse(format!("{:.0}", number.as_f64().trunc())).ok(),
        _ => timestamp.parse_str::<i64>().map(Json::from),
    }
}
