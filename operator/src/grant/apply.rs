//! Writes a grant's Secret, its token label and its start time.

use custody_api::AgentGrant;
use custody_api::names::label;
use kube::api::ObjectMeta;
use serde_json::json;

use super::render::{Changes, SecretChange};
use super::{creation_times, fetch};
use crate::apply;
use crate::error::Result;
use crate::object_key::ObjectKey;
use crate::runtime::{ManagedObject, Pass};

pub async fn apply(pass: &Pass<'_>, grant: &AgentGrant, changes: Changes) -> Result<()> {
    let (context, key) = (pass.context, fetch::secret_key(&pass.owner));
    let written = write_secret(pass, &key, changes.secret).await?;
    if let Some(mut token) = changes.token {
        token.secret = written.as_ref().and_then(ManagedObject::of).or(token.secret);
        context.grant_state.tokens.lock().insert(key, token);
    }
    if let Some(value) = changes.label {
        let patch = json!({"metadata": {"labels": {label::TOKEN: value}}});
        apply::merge(context, &pass.owner.key, patch).await?;
    }
    changes.start.into_iter().for_each(|start| creation_times::queue(context, grant, start));
    Ok(())
}

async fn write_secret(
    pass: &Pass<'_>,
    key: &ObjectKey,
    change: Option<SecretChange>,
) -> Result<Option<ObjectMeta>> {
    match change {
        None => Ok(None),
        Some(SecretChange::Delete) => apply::delete(pass.context, key).await.map(|()| None),
        Some(SecretChange::Patch(patch)) => apply::merge(pass.context, key, patch).await.map(Some),
        Some(SecretChange::Create(manifest)) => {
            let created = apply::create(pass.context, &manifest).await;
            if created.as_ref().is_err_and(|error| error.has_code(409)) {
                // A Secret of somebody else's is reported. After a conflict with our own, we retry.
                pass.managed_secret(&key.name).await?;
            }
            created.map(Some)
        }
    }
}
