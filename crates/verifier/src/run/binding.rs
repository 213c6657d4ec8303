//! Builds the bytes that a run receipt signs. They are not in the receipt, so a verifier rebuilds
//! them.

use std::collections::BTreeSet;

use custody_evidence::json::Style;
use custody_evidence::{Digest, Json, Object, object};

use super::{Receipt, SCHEMA_VERSION};
use crate::chain::{audit, objects};
use crate::prefixed;

/// The members of an audit range that schema 1.1.0 signs as they are stated.
pub(super) const AUDIT_WINDOW: [&str; 4] = ["event_count", "head_hmac", "since", "until"];

/// An audit range, with the digest that its events really have.
pub(super) struct AuditRange<'a> {
    pub stated: &'a Json,
    pub events: Vec<&'a Object>,
    pub digest: Digest,
}

impl<'a> AuditRange<'a> {
    pub fn read(stated: &'a Json) -> Result<Self, String> {
        let events = stated["events"].as_array().and_then(objects);
        let events = events.ok_or("audit_range.events must be an array of objects")?;
        Ok(Self { stated, digest: audit::content_digest(&events), events })
    }
}

pub(super) fn bytes(
    receipt: &Receipt<'_>,
    spine_head: &str,
    range: Option<&AuditRange<'_>>,
) -> String {
    let endpoints = endpoints(receipt);
    let mut binding = object! {
        "run_id": &receipt.json["run_id"],
        "journal_head": journal_head(receipt),
        "journal_event_count": receipt.events.len(),
        "spine_head": spine_head,
        "spine_entry_count": receipt.entries.len(),
    }
    .with_some(
        "hash_profile",
        receipt.json.get("hash_profile").filter(|_| receipt.style != Style::PYTHON),
    )
    .with_some("endpoints", (!endpoints.is_empty()).then_some(endpoints))
    .with_some("extension_set_digest", extension_set_digest(receipt))
    .with_some("audit_range_head_sha256", range.map(|range| range.digest));
    if let Some(range) = range.filter(|_| receipt.json["schema_version"] == SCHEMA_VERSION) {
        for key in AUDIT_WINDOW.into_iter().filter(|key| !range.stated[key].is_null()) {
            binding.insert(format!("audit_range_{key}"), &range.stated[key]);
        }
    }
    binding.to_text(receipt.style)
}

/// The hash that the last row states.
pub(super) fn journal_head<'a>(receipt: &Receipt<'a>) -> &'a str {
    receipt.events.last().and_then(|row| row["event_hash"].as_str()).unwrap_or_default()
}

/// The distinct model endpoints that the run's agents were started with.
fn endpoints(receipt: &Receipt<'_>) -> Vec<Object> {
    const SOURCES: [&str; 4] =
        ["endpoint_adapter_name", "endpoint_model", "endpoint_base_url", "endpoint_profile_name"];
    let distinct: BTreeSet<_> = receipt
        .rows_of("agent_spawned")
        .map(|row| SOURCES.map(|key| row[key].as_str().unwrap_or_default()))
        .filter(|[adapter, ..]| !adapter.is_empty())
        .collect();
    let endpoint = |[adapter, model, base_url, profile]: [&str; 4]| {
        object! { "adapter": adapter, "model": model, "base_url": base_url, "profile": profile }
    };
    distinct.into_iter().map(endpoint).collect()
}

fn extension_set_digest(receipt: &Receipt<'_>) -> Option<String> {
    let mut sets = receipt.rows_of("loaded_extension_set").map(|row| &row["extensions"]);
    let entries = sets.rfind(|set| set.as_array().and_then(objects).is_some())?;
    let set = object! { "entries": entries, "schema_version": "1.0.0" };
    Some(prefixed(Digest::of(set.to_text(Style::PYTHON))))
}
