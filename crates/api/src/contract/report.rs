//! The report that each gateway replica writes, and the tombstone of a revoked grant.

use std::collections::{BTreeMap, BTreeSet};

use custody_evidence::grant::Claims;
use custody_evidence::{Digest, Envelope, Time};
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::{DocumentError, read, write};
use crate::{AgentGrant, ChangedTool, UpstreamStatus};

const TOMBSTONE: &str = "tombstone.json";

/// What one replica enforces, and what it has noticed. It holds no credential, and nothing that
/// changes by itself, such as a count of calls or the time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The [`super::Publication::revision`] that the replica has loaded. It is set once the grants
    /// of all namespaces are listed.
    pub revision: Option<String>,
    /// The guards that keep that revision's settings and rules from being enforced. Its grants and
    /// keys are enforced anyway.
    pub unknown_tools: Option<UnknownTools>,
    /// Why the replica does not serve, or refuses the latest publication.
    pub problem: Option<String>,
    /// Whether it refuses all calls, because the policy is suspended.
    pub suspended: bool,
    /// The grants that it has seen suspended, as `namespace/name`.
    pub suspended_grants: BTreeSet<String>,
    /// How many tombstones it has read. They are never removed, so this confirms a revocation.
    pub tombstones: usize,
    /// The revocations that it enforces and has seen no tombstone for.
    pub revoked: Vec<Tombstone>,
    /// The state of each upstream.
    pub upstreams: Vec<UpstreamStatus>,
    /// For each name that two upstreams offer, a sentence that names both and the remedy.
    pub conflicts: Vec<String>,
    /// The pinned tools that it withholds.
    pub changed_tools: Vec<ChangedTool>,
    /// For each rule that can never match, a sentence that says why.
    pub warnings: Vec<String>,
    /// The ids of the financial operations that have stayed open for too long.
    pub stuck_operations: Vec<String>,
}

/// Guards that match no tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct UnknownTools {
    /// A message that names the guards and the remedy.
    pub message: String,
    /// Whether every upstream has listed its tools, so that waiting will not help.
    pub is_certain: bool,
    /// Whether the replica denies every call, because it has no earlier settings to fall back on.
    pub denies_all: bool,
}

impl Report {
    /// Whether all of `revision` is in force.
    pub fn enforces(&self, revision: &str) -> bool {
        self.revision.as_deref() == Some(revision) && self.unknown_tools.is_none()
    }

    /// The text under the pod's name in the ConfigMap [`crate::names::reports`].
    pub fn to_text(&self) -> String {
        write(self)
    }

    /// The readable reports in that ConfigMap, by pod.
    pub fn all(reports: &ConfigMap) -> BTreeMap<String, Self> {
        let entries = reports.data.iter().flatten();
        entries
            .filter_map(|(pod, text)| {
                Some((pod.clone(), read("report", Some(text.as_bytes())).ok()?))
            })
            .collect()
    }
}

/// The record that a grant is revoked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tombstone {
    /// The AgentGrant, as `namespace/name`.
    pub grant: String,
    /// The digest of the signed grant, which stays revoked under any other name too.
    pub digest: Option<Digest>,
    /// The reason that the revoker gave.
    pub reason: Option<String>,
    /// When the revocation was first seen.
    pub at: Time,
}

impl Tombstone {
    /// The tombstone of a grant whose status says that it is revoked.
    pub fn of(resource: &AgentGrant, at: Time) -> Self {
        // Anybody can copy an envelope from a receipt into a resource that they may write. That
        // must not revoke somebody else's grant. So the envelope counts only if it was signed for
        // this resource, or if the resource is in the policy's own namespace.
        let id = resource.id();
        let own = |envelope: &Envelope| {
            Claims::read(envelope).is_ok_and(|claims| match claims.resource {
                Some(signed_for) => signed_for == id,
                None => {
                    resource.spec.envelope.is_some()
                        && resource.own_namespace() == resource.policy().0
                }
            })
        };
        let envelope = resource.envelope().and_then(|text| Envelope::parse(text).ok()).filter(own);
        Self {
            digest: envelope.map(|envelope| Digest::of(envelope.payload())),
            reason: resource.status.as_ref().and_then(|status| status.reason.clone()),
            grant: id,
            at,
        }
    }

    /// Reads the ConfigMap [`crate::names::tombstone`].
    pub fn from_config_map(object: &ConfigMap) -> Result<Self, DocumentError> {
        let text = object.data.as_ref().and_then(|data| data.get(TOMBSTONE));
        read(TOMBSTONE, text.map(String::as_bytes))
    }

    /// The data of that ConfigMap.
    pub fn to_data(&self) -> BTreeMap<String, String> {
        [(TOMBSTONE.to_owned(), write(self))].into()
    }
}
