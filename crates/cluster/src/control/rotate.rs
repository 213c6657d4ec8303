//! Asks the operator to rotate a key, and waits for the new one.

use std::time::Duration;

use custody_api::{
    CustodyLog, CustodyPolicy, KeyRole, KeyState, KeyStatus, Witness, conditions, names,
};
use custody_evidence::Time;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Cluster, Result, not_ready, resource};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Cluster {
    /// Has the operator replace the key of `role` of the resource `name`, and waits until the new
    /// one signs. Returns its id.
    pub async fn rotate(&self, role: KeyRole, name: &str, timeout: Duration) -> Result<String> {
        let resource = match role {
            KeyRole::Gateway | KeyRole::Principal => resource::<CustodyPolicy>(),
            KeyRole::Log => resource::<CustodyLog>(),
            KeyRole::Witness => resource::<Witness>(),
        };
        let api = self.untyped(&resource, Some(&self.namespace));
        let object = api.get(name).await?;
        let field = if role == KeyRole::Principal { "principalKeyFrom" } else { "keyFrom" };
        if !object.data["spec"][field].is_null() {
            return Err(not_ready(
                &object,
                format!("its key is your own; put a new one in the Secret that spec.{field} names"),
            ));
        }
        let old = key_in_state(&object, role, KeyState::Active)
            .ok_or_else(|| not_ready(&object, "it has no key yet"))?;
        // Asking again while a rotation is under way would start a second one after it.
        if key_in_state(&object, role, KeyState::Next).is_none() {
            let annotations = json!({names::annotation::rotate(role): Time::now()});
            let patch = Patch::Merge(json!({"metadata": {"annotations": annotations}}));
            api.patch(name, &PatchParams::default(), &patch).await?;
        }
        let start = Instant::now();
        while start.elapsed() < timeout {
            let object = api.get(name).await?;
            let found = Vec::deserialize(&object.data["status"]["conditions"]).unwrap_or_default();
            let is_done = conditions::is_ready(&found, object.metadata.generation)
                && conditions::find(&found, conditions::ROTATING).is_none();
            match key_in_state(&object, role, KeyState::Active) {
                Some(new) if new != old && is_done => return Ok(new),
                _ => sleep(POLL_INTERVAL).await,
            }
        }
        let namespace = &self.namespace;
        Err(not_ready(
            &object,
            format!("the rotation goes on; `custody status -n {namespace}` says what it waits for"),
        ))
    }
}

fn key_in_state(object: &DynamicObject, role: KeyRole, state: KeyState) -> Option<String> {
    let keys = Vec::<KeyStatus>::deserialize(&object.data["status"]["keys"]).ok()?;
    keys.into_iter().find(|key| key.role == role && key.state == state).map(|key| key.id)
}
