//! Creates, revokes, deletes and re-applies AgentGrants, and gives their tokens to the agents.

use anyhow::{Context, Result, ensure};
use custody_api::names::{self, grant_key};
use custody_e2e::cluster::Namespace;
use custody_e2e::{Agent, Run};
use serde_json::json;

use crate::traffic::{HolderId, Traffic};

/// One for each of the faults that are injected together.
const SPARE: usize = 2;

#[derive(Default)]
pub struct Grants {
    made: usize,
    /// The grants that are in force, and that the next faults may revoke or delete.
    spare: Vec<(String, HolderId)>,
    /// The grants that were applied since the cluster was last healthy.
    applied: Vec<Applied>,
    /// How often the API server has kept a revoked grant from being deleted.
    pub refused_deletions: usize,
}

struct Applied {
    name: String,
    expectation: Expectation,
    /// Who held the grant that had this name before.
    former_holder: Option<HolderId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Expectation {
    Permanent,
    Spare,
    Revoked,
    /// It is revoked, and the API server has not let it be deleted.
    DeletionRefused,
}

impl Grants {
    /// Applies the grant that lasts, and the first spare ones.
    pub fn new(namespace: &Namespace) -> Self {
        let mut grants = Self::default();
        grants.make(namespace, Expectation::Permanent);
        (0..SPARE).for_each(|_| grants.make(namespace, Expectation::Spare));
        grants
    }

    /// Deletes a grant, and applies it again.
    pub fn replace(&mut self, namespace: &Namespace) -> Result<()> {
        let (name, holder) = self.spare.pop().context("no grant is left")?;
        namespace.kubectl(&format!("delete agentgrant/{name}")).ok();
        self.apply(
            namespace,
            Applied { name, expectation: Expectation::Spare, former_holder: Some(holder) },
        );
        Ok(())
    }

    /// Revokes a grant, does what a careless GitOps tool would, and makes another.
    pub fn revoke(&mut self, namespace: &Namespace, traffic: &Traffic) -> Result<()> {
        let (name, holder) = self.spare.pop().context("no grant is left")?;
        let run = namespace.custody(&format!("revoke {name} --reason soak --timeout 2")).finish();
        ensure!(run.stdout.contains(&format!("/{name} revoked")), "{run:?}");
        // After a timeout a gateway may not know yet, and has until the cluster is healthy again.
        if run.code == 0 {
            traffic.revoked(holder);
        }
        let run = namespace.kubectl(&format!("delete agentgrant/{name}")).finish();
        let is_refused = run.stderr.contains("yet to record");
        ensure!(run.code == 0 || is_refused, "{run:?}");
        self.refused_deletions += usize::from(is_refused);
        let expectation =
            if is_refused { Expectation::DeletionRefused } else { Expectation::Revoked };
        self.apply(namespace, Applied { name, expectation, former_holder: Some(holder) });
        self.make(namespace, Expectation::Spare);
        Ok(())
    }

    /// Gives each new token to the agents, even one that should not exist. Call it once the
    /// operator has reconciled every grant. Returns `false` if it has applied more grants.
    pub fn distribute_tokens(&mut self, namespace: &Namespace, traffic: &Traffic) -> bool {
        for Applied { name, expectation, former_holder } in std::mem::take(&mut self.applied) {
            former_holder.into_iter().for_each(|holder| traffic.revoked(holder));
            let secret = names::grant_secret(&name);
            let add = |is_revoked| {
                let [url, token] =
                    [grant_key::URL, grant_key::TOKEN].map(|key| namespace.secret(&secret, key));
                traffic.add(vec![Agent::new(url, &token)], &token, is_revoked)
            };
            match expectation {
                Expectation::Permanent => _ = add(false),
                Expectation::Spare => self.spare.push((name, add(false))),
                Expectation::Revoked
                    if namespace.readiness(&format!("agentgrant/{name}"))["status"] == "True" =>
                {
                    _ = add(true)
                }
                Expectation::Revoked => {}
                Expectation::DeletionRefused => {
                    namespace.kubectl(&format!("delete agentgrant/{name}")).ok();
                    self.apply(
                        namespace,
                        Applied { name, expectation: Expectation::Revoked, former_holder },
                    );
                }
            }
        }
        self.applied.is_empty()
    }

    fn make(&mut self, namespace: &Namespace, expectation: Expectation) {
        self.made += 1;
        let name = format!("agent-{}", self.made);
        self.apply(namespace, Applied { name, expectation, former_holder: None });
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
