//! AgentGrants that are made, revoked, deleted and applied again, and the tokens that come of that.

use anyhow::{Context, Result, ensure};
use custody_api::names::{self, grant_key};
use custody_e2e::cluster::Namespace;
use custody_e2e::{Agent, Run};
use serde_json::json;

use crate::traffic::{HolderId, Traffic};

/// One for each of the faults that strike together.
const SPARE: usize = 2;

#[derive(Default)]
pub struct Grants {
    made: usize,
    /// Those that are in force, and are there to be struck.
    spare: Vec<(String, HolderId)>,
    /// Those that were applied since all was last well.
    applied: Vec<Applied>,
    /// How often the API server has kept a revoked grant from being deleted.
    pub refusals: usize,
}

struct Applied {
    name: String,
    fate: Fate,
    /// Who held the grant that had this name before.
    former_holder: Option<HolderId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Lasting,
    Spare,
    Revoked,
    /// It is revoked, and the API server has not let it be deleted.
    Held,
}

impl Grants {
    /// Applies the grant that lasts, and the first spare ones.
    pub fn new(namespace: &Namespace) -> Self {
        let mut grants = Self::default();
        grants.make(namespace, Fate::Lasting);
        (0..SPARE).for_each(|_| grants.make(namespace, Fate::Spare));
        grants
    }

    /// Deletes a grant, and applies it again.
    pub fn replace(&mut self, namespace: &Namespace) -> Result<()> {
        let (name, holder) = self.spare.pop().context("no grant is left")?;
        namespace.kubectl(&format!("delete agentgrant/{name}")).ok();
        self.apply(namespace, Applied { name, fate: Fate::Spare, former_holder: Some(holder) });
        Ok(())
    }

    /// Revokes a grant, does what a careless GitOps tool would, and makes another.
    pub fn revoke(&mut self, namespace: &Namespace, traffic: &Traffic) -> Result<()> {
        let (name, holder) = self.spare.pop().context("no grant is left")?;
        let run = namespace.custody(&format!("revoke {name} --reason soak --timeout 2")).finish();
        ensure!(run.stdout.contains(&format!("/{name} revoked")), "{run:?}");
        // Otherwise a gateway may be out of touch, and has until all is well again.
        if run.code == 0 {
            traffic.revoked(holder);
        }
        let run = namespace.kubectl(&format!("delete agentgrant/{name}")).finish();
        let is_held = run.stderr.contains("yet to record");
        ensure!(run.code == 0 || is_held, "{run:?}");
        self.refusals += usize::from(is_held);
        let fate = if is_held { Fate::Held } else { Fate::Revoked };
        self.apply(namespace, Applied { name, fate, former_holder: Some(holder) });
        self.make(namespace, Fate::Spare);
        Ok(())
    }

    /// Once the operator has seen every grant: hands each new token to the agents, also one that
    /// should not exist. Returns whether that was all, or there is more for the operator to see.
    pub fn hand_out(&mut self, namespace: &Namespace, traffic: &Traffic) -> bool {
        for Applied { name, fate, former_holder } in std::mem::take(&mut self.applied) {
            former_holder.into_iter().for_each(|holder| traffic.revoked(holder));
            let secret = names::grant_secret(&name);
            let add = |is_revoked| {
                let [url, token] =
                    [grant_key::URL, grant_key::TOKEN].map(|key| namespace.secret(&secret, key));
                traffic.add(vec![Agent::new(url, &token)], &token, is_revoked)
            };
            match fate {
                Fate::Lasting => _ = add(false),
                Fate::Spare => self.spare.push((name, add(false))),
                Fate::Revoked
                    if namespace.readiness(&format!("agentgrant/{name}"))["status"] == "True" =>
                {
                    _ = add(true)
                }
                Fate::Revoked => {}
                Fate::Held => {
                    namespace.kubectl(&format!("delete agentgrant/{name}")).ok();
                    self.apply(namespace, Applied { name, fate: Fate::Revoked, former_holder });
                }
            }
        }
        self.applied.is_empty()
    }

    fn make(&mut self, namespace: &Namespace, fate: Fate) {
        self.made += 1;
        let name = format!("agent-{}", self.made);
        self.apply(namespace, Applied { name, fate, former_holder: None });
    }

    fn apply(&mut self, namespace: &Namespace, applied: Applied) {
        let manifest = json!({
            "apiVersion": "custody.dev/v1alpha1",
            "kind": "AgentGrant",
            "metadata": {"name": applied.name},
            "spec": {
                "policyRef": {"name": super::POLICY},
                "principal": "user_456",
                "agent": applied.name,
                "scopes": ["customer.lookup", "stripe.refund"],
            },
        });
        namespace.apply(&manifest.to_string());
        self.applied.push(applied);
    }
}
