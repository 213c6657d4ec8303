//! Applies a resource's volume and manifests, and prunes the objects that it no longer needs.
//!
//! A step that fails blocks only the workloads that depend on it. The pass goes on, because new
//! rules, credentials and revocations must reach the pods that are running.

use custody_api::conditions::reason;

use crate::apply;
use crate::error::{Error, Result};
use crate::keyring::StoredKeyring;
use crate::object_key::{Kind, ObjectKey};
use crate::render::Rendered;
use crate::rollout::Rollout;
use crate::runtime::{ManagedObject, Pass};
use crate::status::Outcome;
use crate::storage::WorkloadStorage;

/// The result of [`Pass::deploy`].
pub struct Deployed {
    /// One for each of the rendered workloads.
    pub rollouts: Vec<Rollout>,
    /// The first step that failed.
    pub error: Option<Error>,
}

impl Deployed {
    /// What blocks the first rollout that is not complete.
    pub fn blocker(&self) -> Option<Outcome> {
        self.rollouts.iter().find_map(|rollout| rollout.blocker.clone())
    }
}

impl Pass<'_> {
    /// Prepares `storage`, applies what is `rendered`, and deletes the objects that are not in it.
    pub async fn deploy(
        &self,
        rendered: &Rendered,
        storage: &WorkloadStorage<'_>,
        keyring: &mut StoredKeyring,
    ) -> Deployed {
        // The names of the workloads that stay as they are.
        let (mut blocked, mut errors) = (Vec::new(), Vec::new());
        if let Err(error) = storage.prepare(self, keyring).await {
            blocked.push(storage.workload);
            errors.push(error);
        }
        for manifest in &rendered.manifests {
            let key = &manifest.key;
            if key.kind.is_workload() && blocked.contains(&key.name.as_str()) {
                continue;
            }
            let Err(error) = self.apply(manifest).await else { continue };
            // No pod may run without the policy that confines it.
            if key.kind.is_workload() || key.kind == Kind::NetworkPolicy {
                blocked.push(&key.name);
            }
            errors.push(error);
        }
        errors.extend(self.prune(rendered, &blocked).await.err());
        errors.extend(storage.resize(self).await.err());
        let rollout = |key: &ObjectKey| {
            let mut rollout = self.rollout(key);
            if blocked.contains(&key.name.as_str()) {
                let waiting = format!("{key} cannot be updated");
                rollout.blocker = Some(Outcome::new(reason::PROGRESSING, waiting));
            }
            rollout
        };
        Deployed {
            rollouts: rendered.workloads.iter().map(rollout).collect(),
            error: errors.into_iter().next(),
        }
    }

    async fn prune(&self, rendered: &Rendered, blocked: &[&str]) -> Result<()> {
        let unwanted = |key: &ObjectKey, managed: &ManagedObject| {
            managed.has_owner_reference
                && key.namespace == self.owner.key.namespace
                && rendered.manifests.iter().all(|manifest| manifest.key != *key)
                && !rendered.kept.contains(&key.name)
                && !blocked.contains(&key.name.as_str())
        };
        apply::prune(self.context, &self.owner.key, unwanted).await
    }
}
