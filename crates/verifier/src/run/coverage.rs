//! Finds the members of a run receipt that its signature does not cover.

use std::collections::BTreeSet;

use custody_evidence::{Json, Object};

use super::binding::AUDIT_WINDOW;
use super::{Receipt, SCHEMA_VERSION};
use crate::chain::{journal, spine};
use crate::receipt::member_path;

/// The paths of the members that this receipt has and its signature does not cover.
pub(super) fn unsigned_fields(receipt: &Receipt<'_>) -> Vec<String> {
    let json = receipt.json;
    let has_range = !json["audit_range"].is_null();
    let mut found = BTreeSet::new();
    let mut add_uncovered =
        |prefix: &str, objects: &[&Object], is_covered: &dyn Fn(&str) -> bool| {
            let keys = objects.iter().flat_map(|object| object.keys());
            let distinct: BTreeSet<_> = keys.filter(|key| !is_covered(key)).collect();
            found.extend(distinct.into_iter().map(|key| member_path(prefix, key)));
        };
    let is_link = |key: &str| key == "prev_hash" || key == "event_hash";
    add_uncovered("journal.events[].", &receipt.events, &|key| {
        journal::is_payload(key) || is_link(key)
    });
    add_uncovered("spine.entries[].", &receipt.entries, &spine::is_covered);

    let mut top = vec!["receipt_type", "run_id", "hash_profile", "journal", "spine", "audit_range"];
    top.extend(["subject", "signing"]);
    // The versions differ only in what they sign of an audit range.
    top.extend(has_range.then_some("schema_version"));
    let mut range = vec!["events", "head_sha256", "event_count", "head_hmac"];
    if json["schema_version"] == SCHEMA_VERSION {
        range.extend(AUDIT_WINDOW);
    }
    let blocks: [(&str, &[&str]); 8] = [
        ("", &top),
        ("journal.", &["events", "head_hash", "event_count"]),
        ("spine.", &["entries", "head_hash", "entry_count"]),
        ("audit_range.", &range),
        ("subject.", &["digest"]),
        ("subject.digest.", &["sha256"]),
        ("signing.", &["payload_type", "public_key_jwk", "signature_b64"]),
        ("signing.public_key_jwk.", &["kty", "crv", "x"]),
    ];
    for (prefix, covered) in blocks {
        let block = json.at(prefix.split_terminator('.')).and_then(Json::as_object);
        add_uncovered(prefix, block.as_slice(), &|key| covered.contains(&key));
    }
    found.into_iter().collect()
}
