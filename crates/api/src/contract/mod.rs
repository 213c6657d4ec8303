//! How the operator and a policy's gateways talk to each other: through the API server, never directly.
//!
//! A gateway watches four things, and its ServiceAccount may read nothing else but its namespace's
//! ConfigMaps. If they have all been silent for `maxStaleness`, it denies.
//!
//! | What | Where | Written by |
//! |---|---|---|
//! | Settings, Cedar, keys, credentials | a [`Publication`] in the Secret [`names::published`] | the operator |
//! | Grants, `status.revoked`, `status.suspended` | AgentGrants in [`Published::grant_namespaces`], selected by [`names::grants_of`] | users; the operator signs |
//! | The policy's `status.suspended` | the CustodyPolicy, by name | users |
//! | Past revocations | a [`Tombstone`] in each ConfigMap of the component [`names::component::TOMBSTONE`] | the operator |
//!
//! **The publication** is replaced whole, and only by one that has passed validation, so a pod that
//! restarts finds the last good one. The operator copies into it the values that the gateway needs
//! and no others; a rotated Secret is thus one more atomic swap. It is a Secret, not a ConfigMap, so
//! that whoever may edit the Cedar text cannot also send a credential to another address.
//!
//! Only a gateway can tell whether a guard's tool exists. So after an edit of the guards, the Secret
//! also holds the last enforced publication as a fallback, until a replica reports that it has taken the edit.
//!
//! **A grant's status is not trusted**, since whoever may revoke may write all of it. The gateway
//! serves a grant only if [`Published::admit`] passes: the envelope is signed for this very resource,
//! says what its spec says now, and names its holder. In a delegated chain, each link that has a
//! `resource` must likewise be an AgentGrant that exists, is not stopped and [`says`] those claims.
//!
//! **Stopping needs no operator.** A gateway that sees `status.revoked` keeps the grant's name and
//! digest in its store. The operator adds a tombstone without an owner, from the status or from a
//! gateway's report, and never signs that name again. Either record is enough. Since all of them
//! may be down, the chart's admission policy keeps a revoked grant until the operator has written
//! the tombstone and said so in `status.revocationRecorded`.
//!
//! **Each replica reports** under its pod's name in the ConfigMap [`names::reports`], by merge patch,
//! whenever its [`Report`] changes and never otherwise. A policy is `Ready` when every replica
//! reports the published revision. The operator removes the reports of pods that are gone.
//!
//! [`says`]: crate::AgentGrant::says

mod admit;
mod issue;
mod publication;
mod report;
mod settings;
#[cfg(test)]
mod tests;

pub use admit::*;
pub use issue::*;
pub use publication::*;
pub use report::*;
pub use settings::*;

#[cfg(doc)]
use crate::names;

/// The version of every document in this module.
const VERSION: u32 = 1;

/// An object that does not hold the document that it should.
#[derive(Debug, thiserror::Error)]
pub enum DocumentError {
    /// A key is absent.
    #[error("it has no key {0}")]
    Missing(&'static str),
    /// The text is wrong. It is not quoted, since it may hold credentials.
    #[error(
        "its {0} is damaged, or was written by a newer operator; use the operator's own gateway image"
    )]
    Unreadable(&'static str),
}

fn read<T: serde::de::DeserializeOwned>(
    key: &'static str,
    text: Option<&[u8]>,
) -> Result<T, DocumentError> {
    let value = serde_json::from_slice(text.ok_or(DocumentError::Missing(key))?);
    value
        .ok()
        .filter(|value: &serde_json::Value| value["version"] == VERSION)
        .and_then(|value| serde_json::from_value(value).ok())
        .ok_or(DocumentError::Unreadable(key))
}

fn write(document: &impl serde::Serialize) -> String {
    let mut value = serde_json::to_value(document).expect("a document has only strings as keys");
    drop_unset(&mut value);
    value["version"] = VERSION.into();
    value.to_string()
}

/// Leaves out unset fields, so that during an upgrade an older gateway can read what does not use a newer one.
fn drop_unset(value: &mut serde_json::Value) {
    if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(drop_unset);
    } else if let Some(members) = value.as_object_mut() {
        members.retain(|_, member| !member.is_null());
        let ours = members.iter_mut().filter(|(key, _)| *key != "inputSchema");
        ours.for_each(|(_, member)| drop_unset(member));
    }
}

/// Whether `list` has `item` or `"*"`.
pub(crate) fn lists(list: &[String], item: &str) -> bool {
    list.iter().any(|entry| entry == item || entry == "*")
}
