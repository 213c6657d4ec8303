//! The public keys that resources show, and their rotation.

use std::time::Duration;

use custody_api::{
    CustodyLog, CustodyPolicy, KeyRole, KeyState, KeyStatus, Witness, conditions, names,
    public_keys,
};
use custody_evidence::trust::{Role, Trust, TrustedKey};
use custody_evidence::{PublicKey, Time};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::stop::resource;
use super::{Cluster, ClusterError, Result};

const PAUSE: Duration = Duration::from_millis(500);

impl Cluster {
    /// The keys that verify the receipts of `policies`, or of all policies in the namespace.
    pub async fn trust(&self, policies: &[String]) -> Result<Trust> {
        let mut found = Vec::new();
        for name in policies {
            found.push(self.get::<CustodyPolicy>(&self.namespace, name).await?);
        }
        if policies.is_empty() {
            found = self.api(&self.namespace).list(&ListParams::default()).await?.items;
        }
        if found.is_empty() {
            let problem = format!("there is no CustodyPolicy in namespace {}", self.namespace);
            return Err(ClusterError::Unready(problem));
        }
        let mut trust = Trust::default();
        for policy in &found {
            self.add_policy(&mut trust, policy).await?;
        }
        Ok(trust)
    }

    async fn add_policy(&self, trust: &mut Trust, policy: &CustodyPolicy) -> Result<()> {
        let (spec, status) = (&policy.spec, policy.status.clone().unwrap_or_default());
        add_held(trust, policy, &status.keys)?;
        let approvers = spec.approvals.as_ref().map_or(&[][..], |it| &it.trusted_keys);
        for (role, field, texts) in [
            (Role::Principal, "spec.trustedPrincipalKeys", &spec.trusted_principal_keys[..]),
            (Role::Approval, "spec.approvals.trustedKeys", approvers),
            (Role::Log, "spec.log.keys", &spec.log.keys),
        ] {
            let keys = public_keys(field, texts).map_err(|error| unusable(policy, error))?;
            keys.into_iter().for_each(|key| add(trust, role, policy, key));
        }
        trust.log_ids.extend(status.log.and_then(|log| log.log_id));

        let Some(reference) = &spec.log.reference else { return Ok(()) };
        let (namespace, name) = (reference.namespace_or(&self.namespace), &reference.name);
        let log = self.get::<CustodyLog>(namespace, name).await?;
        add_held(trust, &log, &log.status.clone().unwrap_or_default().keys)?;
        for (witness, _) in self.within(namespace).witnesses_of(name).await? {
            add_held(trust, &witness, &witness.status.clone().unwrap_or_default().keys)?;
        }
        Ok(())
    }

    /// Has the operator replace the key of `role` of the resource `name`, and waits until the new
    /// one signs. Returns its id.
    pub async fn rotate(&self, role: KeyRole, name: &str, patience: Duration) -> Result<String> {
        let resource = match role {
            KeyRole::Gateway | KeyRole::Principal => resource::<CustodyPolicy>(),
            KeyRole::Log => resource::<CustodyLog>(),
            KeyRole::Witness => resource::<Witness>(),
        };
        let api = self.untyped(&resource, Some(&self.namespace));
        let object = api.get(name).await?;
        let field = if role == KeyRole::Principal { "principalKeyFrom" } else { "keyFrom" };
        if !object.data["spec"][field].is_null() {
            return Err(unusable(
                &object,
                format!("its key is your own; put a new one in the Secret that spec.{field} names"),
            ));
        }
        let old = key_in_state(&object, role, KeyState::Active)
            .ok_or_else(|| unusable(&object, "it has no key yet"))?;
        // Asking again while a rotation is under way would start a second one after it.
        if key_in_state(&object, role, KeyState::Next).is_none() {
            let annotations = json!({names::annotation::rotate(role): Time::now()});
            let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
            api.patch(name, &PatchParams::default(), &patch).await?;
        }
        let began = Instant::now();
        while began.elapsed() < patience {
            let object = api.get(name).await?;
            let found = Vec::deserialize(&object.data["status"]["conditions"]).unwrap_or_default();
            let has_settled = conditions::is_ready(&found, object.metadata.generation)
                && conditions::find(&found, conditions::ROTATING).is_none();
            match key_in_state(&object, role, KeyState::Active) {
                Some(new) if new != old && has_settled => return Ok(new),
                _ => sleep(PAUSE).await,
            }
        }
        let namespace = &self.namespace;
        Err(unusable(
            &object,
            format!("the rotation goes on; `custody status -n {namespace}` says what it waits for"),
        ))
    }
}

fn key_in_state(object: &DynamicObject, role: KeyRole, state: KeyState) -> Option<String> {
    let keys = Vec::<KeyStatus>::deserialize(&object.data["status"]["keys"]).ok()?;
    keys.into_iter().find(|key| key.role == role && key.state == state).map(|key| key.id)
}

/// Adds the keys that the operator holds for `owner`, retired ones too.
fn add_held(trust: &mut Trust, owner: &impl ResourceExt, keys: &[KeyStatus]) -> Result<()> {
    if keys.is_empty() {
        return Err(unusable(owner, "it shows no keys yet; wait until it is Ready"));
    }
    for status in keys {
        let role = match status.role {
            KeyRole::Gateway => Role::Issuer,
            KeyRole::Principal => Role::Principal,
            KeyRole::Log => Role::Log,
            KeyRole::Witness => Role::Witness,
        };
        let key =
            PublicKey::from_pem(&status.public_key).map_err(|error| unusable(owner, error))?;
        add(trust, role, owner, key);
    }
    Ok(())
}

fn add(trust: &mut Trust, role: Role, owner: &impl ResourceExt, key: PublicKey) {
    if trust.in_role(role).all(|known| known.key != key) {
        trust.keys.push(TrustedKey { name: Some(id(owner)), ..TrustedKey::new(role, key) });
    }
}

fn id(object: &impl ResourceExt) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}

fn unusable(object: &impl ResourceExt, problem: impl std::fmt::Display) -> ClusterError {
    ClusterError::Unready(format!("{}: {problem}", id(object)))
}
