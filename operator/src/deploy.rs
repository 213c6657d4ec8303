//! Makes a resource's volume and objects. A step that fails holds up only what cannot do without it,
//! and never the rest of the pass: rules, credentials and stops must get through.

use custody_api::conditions::reason;

use crate::apply;
use crate::fault::Fault;
use crate::keyring::StoredKeyring;
use crate::kinds::{Key, Kind};
use crate::render::Rendered;
use crate::rollout::Rollout;
use crate::runtime::{Made, Pass};
use crate::status::Outcome;
use crate::storage::Data;

/// How far a resource's objects have come.
pub struct Deployed {
    /// One for each of the rendered workloads.
    pub rollouts: Vec<Rollout>,
    /// The first step that failed.
    pub fault: Option<Fault>,
}

impl Deployed {
    /// Why the first workload that is not done is not.
    pub fn obstacle(&self) -> Option<Outcome> {
        self.rollouts.iter().find_map(|rollout| rollout.obstacle.clone())
    }
}

impl Pass<'_> {
    /// Prepares `data`, applies what is `rendered`, and deletes what was made earlier and is not.
    pub async fn deploy(
        &self,
        rendered: &Rendered,
        data: &Data<'_>,
        keyring: &mut StoredKeyring,
    ) -> Deployed {
        // The names of the workloads that stay as they are.
        let (mut held, mut faults) = (Vec::new(), Vec::new());
        if let Err(fault) = data.prepare(self, keyring).await {
            held.push(data.workload);
            faults.push(fault);
        }
        for manifest in &rendered.manifests {
            let key = &manifest.key;
            if key.kind.is_workload() && held.contains(&key.name.as_str()) {
                continue;
            }
            let Err(fault) = self.apply(manifest).await else { continue };
            // No pod may run without the policy that confines it.
            if key.kind.is_workload() || key.kind == Kind::NetworkPolicy {
                held.push(&key.name);
            }
            faults.push(fault);
        }
        faults.extend(self.prune(rendered, &held).await.err());
        faults.extend(data.resize(self).await.err());
        let rollout = |key: &Key| {
            let mut rollout = self.rollout(key);
            if held.contains(&key.name.as_str()) {
                let waiting = format!("{key} cannot be updated");
                rollout.obstacle = Some(Outcome::new(reason::PROGRESSING, waiting));
            }
            rollout
        };
        Deployed {
            rollouts: rendered.workloads.iter().map(rollout).collect(),
            fault: faults.into_iter().next(),
        }
    }

    async fn prune(&self, rendered: &Rendered, held: &[&str]) -> Result<(), Fault> {
        let unwanted = |key: &Key, made: &Made| {
            made.disposable
                && key.namespace == self.owner.key.namespace
                && rendered.manifests.iter().all(|manifest| manifest.key != *key)
                && !rendered.kept.contains(&key.name)
                && !held.contains(&key.name.as_str())
        };
        apply::prune(self.context, &self.owner.key, unwanted).await
    }
}
