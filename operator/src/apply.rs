//! Applies, creates, patches and deletes the objects that the operator manages.

use custody_api::names;
use custody_evidence::Digest;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::object_key::ObjectKey;
use crate::render::Manifest;
use crate::runtime::{Context, ManagedObject, Pass};

impl Pass<'_> {
    /// Applies `manifest` server-side, unless it was applied before and the object is unchanged.
    pub async fn apply(&self, Manifest { key, body }: &Manifest) -> Result<()> {
        let context = self.context;
        let digest = Digest::of(body.to_string());
        let seen = context.managed.lock().get(key).cloned();
        if seen.is_some()
            && context.applied.lock().get(key).cloned() == seen.clone().map(|seen| (digest, seen))
        {
            return Ok(());
        }
        let api = key.api(&context.client);
        if seen.is_none_or(|seen| seen.owner != self.owner.key)
            && let Some(existing) =
                api.get_metadata_opt(&key.name).await.map_err(Error::api(key))?
        {
            self.check_managed(key, &existing.metadata)?;
        }
        let parameters = patch_parameters().force();
        let applied = api.patch_metadata(&key.name, &parameters, &Patch::Apply(body)).await;
        if let Some(managed) = ManagedObject::of(&applied.map_err(Error::api(key))?.metadata) {
            context.applied.lock().insert(key.clone(), (digest, managed));
        }
        Ok(())
    }

    /// Fails unless the operator created the object at `key` for a resource of this name.
    pub fn check_managed(&self, key: &ObjectKey, metadata: &ObjectMeta) -> Result<()> {
        let own = ObjectKey::owner_of(metadata).is_some_and(|owner| owner == self.owner.key);
        if own { Ok(()) } else { Err(Error::NameTaken(key.clone())) }
    }
}

/// Creates an object. Fails if it exists.
pub async fn create(context: &Context, manifest: &Manifest) -> Result<ObjectMeta> {
    let Manifest { key, body } = manifest;
    let object: DynamicObject =
        serde_json::from_value(body.clone()).expect("a manifest has metadata");
    let parameters =
        PostParams { field_manager: Some(names::OPERATOR.into()), ..Default::default() };
    let created = key.api(&context.client).create(&parameters, &object).await;
    Ok(created.map_err(Error::api(key))?.metadata)
}

/// Creates an object, and leaves alone one that exists.
pub async fn create_unless_present(context: &Context, manifest: &Manifest) -> Result<()> {
    match create(context, manifest).await {
        Err(error) if error.has_code(409) => Ok(()),
        created => created.map(drop),
    }
}

/// Sends a JSON merge patch. With a `metadata.resourceVersion` in it, it is a compare-and-swap.
pub async fn merge(context: &Context, key: &ObjectKey, patch: Value) -> Result<ObjectMeta> {
    let (api, patch) = (key.api(&context.client), Patch::Merge(patch));
    let patched = api.patch_metadata(&key.name, &patch_parameters(), &patch).await;
    Ok(patched.map_err(Error::api(key))?.metadata)
}

/// Names the operator as the field manager.
pub fn patch_parameters() -> PatchParams {
    PatchParams::apply(names::OPERATOR)
}

/// Deletes the objects that are managed for `owner` and are `unwanted`.
pub async fn prune(
    context: &Context,
    owner: &ObjectKey,
    unwanted: impl Fn(&ObjectKey, &ManagedObject) -> bool,
) -> Result<()> {
    let keys: Vec<ObjectKey> = (context.managed.lock().iter())
        .filter(|(key, managed)| managed.owner == *owner && unwanted(key, managed))
        .map(|(key, _)| key.clone())
        .collect();
    for key in keys {
        delete(context, &key).await?;
    }
    Ok(())
}

/// Deletes an object, unless it is gone already.
pub async fn delete(context: &Context, key: &ObjectKey) -> Result<()> {
    match key.api(&context.client).delete(&key.name, &DeleteParams::background()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        deleted => deleted.map(drop).map_err(Error::api(key)),
    }
}
