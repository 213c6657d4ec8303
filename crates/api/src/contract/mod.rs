//! The documents through which the operator and a policy's gateways communicate. They use only the
//! API server, and never call each other.
//!
//! A gateway watches the four things below. Apart from those, its ServiceAccount may read only the
//! ConfigMaps of its namespace. If a watch has not been current for `maxStaleness`, the gateway
//! denies every call.
//!
//! | What | Where | Written by |
//! |---|---|---|
//! | Settings, Cedar, keys, credentials | a [`Publication`] in the Secret [`names::published`] | the operator |
//! | Grants, `status.revoked`, `status.suspended` | AgentGrants in [`Published::grant_namespaces`], selected by [`names::grants_of`] | users; the operator signs |
//! | The policy's `status.suspended` | the CustodyPolicy, by name | users |
//! | Past revocations | a [`Tombstone`] in each ConfigMap of the component [`names::component::TOMBSTONE`] | the operator |
//!
//! **The publication** is replaced as a whole, and only after validation, so a pod that restarts
//! finds the last valid one. The operator copies into it exactly the values that the gateway needs,
//! so a rotated Secret is applied atomically too. It is a Secret and not a ConfigMap, so that
//! whoever may edit the Cedar text cannot also redirect a credential to another address.
//!
//! Only a gateway can tell whether a guard's tool exists. So after an edit of the guards, the
//! Secret also holds the last enforced publication as a fallback, until a replica reports that it
//! enforces the edit.
//!
//! **A grant's status is not trusted**, because whoever may revoke a grant may write its whole
//! status. The gateway serves a grant only if [`Published::verify_grant`] passes: the envelope is signed
//! for this resource, matches its current spec, and names its holder. In a delegated chain, each
//! link that has a `resource` must also be an AgentGrant that exists, is not stopped and [matches]
//! its claims.
//!
//! **Stopping a grant needs no operator.** A gateway that sees `status.revoked` records the grant's
//! name and digest in its store. The operator learns of the revocation from the status or from a
//! gateway's report. It creates a tombstone, which is a ConfigMap without an owner, and never signs
//! that name again. Either record is enough. In case the operator and all gateways are down, the
//! chart's admission policy blocks the deletion of a revoked grant until the operator has set
//! `status.revocationRecorded`.
//!
//! **Each replica reports** under its pod's name in the ConfigMap [`names::reports`], by merge patch,
//! whenever its [`Report`] changes and never otherwise. A policy is `Ready` when every replica
//! reports the published revision. The operator removes the reports of pods that are gone.
//!
//! [matches]: crate::AgentGrant::matches_claims

mod grant_signing;
mod grant_validation;
mod publication;
mod report;
mod settings;
#[cfg(test)]
mod tests;

pub use grant_signing::*;
pub use grant_validation::*;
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
    /// The text does not parse. It is not quoted, because it may hold credentials.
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

/// Whether `list` contains `item` or the wildcard `"*"`.
pub(crate) fn list_allows(list: &[String], item: &str) -> bool {
    list.iter().any(|entry| entry == item || entry == "*")
}
