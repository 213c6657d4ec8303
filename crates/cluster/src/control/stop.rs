//! Revokes, suspends and resumes resources by changing their status, which gateways watch directly.

use std::collections::HashSet;

use custody_api::conditions::{self, reason};
use custody_api::{AgentGrant, CustodyPolicy};
use futures_util::{StreamExt, stream};
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;

use super::{Cluster, ClusterError, Result, id, resource};

const MAX_CONCURRENT_PATCHES: usize = 16;

/// The change to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Stop permanently.
    Revoke,
    /// Stop until resumed.
    Suspend,
    /// End a suspension.
    Resume,
}

impl Action {
    /// The past tense of the action, for messages.
    pub fn done(self) -> &'static str {
        match self {
            Self::Revoke => "revoked",
            Self::Suspend => "suspended",
            Self::Resume => "resumed",
        }
    }
}

/// The resources to change.
#[derive(Clone, Debug)]
pub enum Selection {
    /// The AgentGrants with these names.
    Grants(Vec<String>),
    /// Every AgentGrant of an agent.
    Agent {
        /// The agent's name.
        name: String,
        /// Whether to look in all namespaces.
        everywhere: bool,
    },
    /// One CustodyPolicy.
    Policy(String),
    /// Every CustodyPolicy in the cluster.
    AllPolicies,
}

/// The outcome of changing one resource's status.
#[derive(Clone, Debug)]
pub struct StatusChange {
    /// The resource's kind.
    pub kind: String,
    /// The resource's namespace.
    pub namespace: String,
    /// The resource's name.
    pub name: String,
    /// The namespace and name of the policy whose gateways enforce the change.
    pub(super) policy: (String, String),
    /// The agent of an AgentGrant.
    agent: Option<String>,
    /// Why the change was not made.
    pub failure: Option<String>,
}

impl StatusChange {
    /// `namespace/name`.
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// The policy whose gateways enforce the change, as `namespace/name`.
    pub fn policy_id(&self) -> String {
        format!("{}/{}", self.policy.0, self.policy.1)
    }

    pub(super) fn is_grant(&self) -> bool {
        self.kind == "AgentGrant"
    }
}

impl Cluster {
    /// Changes the status of everything in `selection`. If one change fails, the others are still made.
    pub async fn stop(
        &self,
        selection: &Selection,
        action: Action,
        reason: Option<&str>,
    ) -> Result<Vec<StatusChange>> {
        let (resource, objects) = self.select(selection).await?;
        let patch = Patch::Merge(match action {
            Action::Revoke => json!({"status": {"revoked": true, "reason": reason}}),
            Action::Suspend => json!({"status": {"suspended": true, "reason": reason}}),
            Action::Resume => json!({"status": {"suspended": null, "reason": reason}}),
        });
        let change = async |object: DynamicObject| {
            let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
            let api = self.untyped(&resource, Some(&namespace));
            let failure = if action != Action::Revoke && object.data["status"]["revoked"] == true {
                Some("it is revoked, and that cannot be undone".to_owned())
            } else {
                let patched = api.patch_status(&name, &PatchParams::default(), &patch).await;
                patched.err().map(|error| ClusterError::from(error).to_string())
            };
            let (policy, agent) = (policy_of(&object), agent_of(&object));
            StatusChange { kind: resource.kind.clone(), namespace, name, policy, agent, failure }
        };
        Ok(stream::iter(objects).map(change).buffered(MAX_CONCURRENT_PATCHES).collect().await)
    }

    /// The other AgentGrants with which the agents of `changes` can still call the same gateways.
    /// Each is an agent's name and a `namespace/name`. Other namespaces are searched only if the
    /// user may list them.
    pub async fn grants_left(&self, changes: &[StatusChange]) -> Result<Vec<(String, String)>> {
        if !changes.iter().any(StatusChange::is_grant) {
            return Ok(Vec::new());
        }
        let grants = match self.list(&resource::<AgentGrant>(), true).await {
            Err(ClusterError::Refused(_)) => self.list(&resource::<AgentGrant>(), false).await?,
            everywhere => everywhere?,
        };
        let stopped: HashSet<_> =
            changes.iter().filter_map(|it| Some((it.agent.clone()?, it.policy.clone()))).collect();
        let left = |grant: &DynamicObject| {
            let (agent, status) = (agent_of(grant)?, &grant.data["status"]);
            let conditions = Vec::deserialize(&status["conditions"]).unwrap_or_default();
            let ready = conditions::find(&conditions, conditions::READY);
            let has_ended = status["revoked"] == true
                || status["suspended"] == true
                || ready
                    .is_some_and(|it| [reason::EXPIRED, reason::REVOKED].contains(&&*it.reason));
            (!has_ended && stopped.contains(&(agent.clone(), policy_of(grant))))
                .then(|| (agent, id(grant)))
        };
        Ok(grants.iter().filter_map(left).collect())
    }

    /// Resources are read untyped, so that one of a newer version can be stopped too.
    async fn select(&self, selection: &Selection) -> Result<(ApiResource, Vec<DynamicObject>)> {
        let (grants, policies) = (resource::<AgentGrant>(), resource::<CustodyPolicy>());
        let (resource, objects, wanted) = match selection {
            Selection::Grants(names) => return self.named(grants, names).await,
            Selection::Policy(name) => {
                return self.named(policies, std::slice::from_ref(name)).await;
            }
            Selection::AllPolicies => {
                (policies.clone(), self.list(&policies, true).await?, "CustodyPolicy".to_owned())
            }
            Selection::Agent { name, everywhere } => {
                let mut objects = self.list(&grants, *everywhere).await?;
                objects.retain(|grant| {
                    agent_of(grant).as_ref() == Some(name)
                        && grant.data["status"]["revoked"] != true
                });
                (grants, objects, format!("unrevoked AgentGrant of the agent {name:?}"))
            }
        };
        if objects.is_empty() {
            return Err(ClusterError::Unready(format!("there is no {wanted}")));
        }
        Ok((resource, objects))
    }

    async fn named(
        &self,
        resource: ApiResource,
        names: &[String],
    ) -> Result<(ApiResource, Vec<DynamicObject>)> {
        let (api, mut objects) = (self.untyped(&resource, Some(&self.namespace)), Vec::new());
        for name in names {
            objects.push(api.get_opt(name).await?.ok_or_else(|| ClusterError::NotFound {
                kind: resource.kind.clone(),
                namespace: self.namespace.clone(),
                name: name.clone(),
            })?);
        }
        Ok((resource, objects))
    }
}

/// The namespace and name of the policy that a grant names, or that `object` is.
fn policy_of(object: &DynamicObject) -> (String, String) {
    let reference = &object.data["spec"]["policyRef"];
    let part = |key, own: String| reference[key].as_str().map_or(own, str::to_owned);
    (part("namespace", object.namespace().unwrap_or_default()), part("name", object.name_any()))
}

/// The agent of a grant. It is read from the spec, because a status may be missing or edited.
fn agent_of(grant: &DynamicObject) -> Option<String> {
    let spec = &grant.data["spec"];
    let signed = || {
        let envelope = custody_evidence::Envelope::parse(spec["envelope"].as_str()?).ok()?;
        Some(custody_evidence::grant::Claims::read(&envelope).ok()?.agent)
    };
    spec["agent"].as_str().map(str::to_owned).or_else(signed)
}
