//! Writes manifests: only our fields, only to our objects, and only when something changed.

use custody_api::names;
use custody_evidence::Digest;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::Value;

use crate::fault::Fault;
use crate::kinds::Key;
use crate::render::Manifest;
use crate::runtime::{Context, Made, Pass};

impl Pass<'_> {
    /// Applies one manifest, unless the object is as this very manifest last left it.
    pub async fn apply(&self, Manifest { key, body }: &Manifest) -> Result<(), Fault> {
        let context = self.context;
        let digest = Digest::of(body.to_string());
        let seen = context.made.lock().get(key).cloned();
        if seen.is_some()
            && context.applied.lock().get(key).cloned() == seen.clone().map(|seen| (digest, seen))
        {
            return Ok(());
        }
        let api = key.api(&context.client);
        if seen.is_none_or(|seen| seen.owner != self.owner.key)
            && let Some(existing) =
                api.get_metadata_opt(&key.name).await.map_err(Fault::api(key))?
        {
            self.check_own(key, &existing.metadata)?;
        }
        let parameters = PatchParams::apply(names::OPERATOR).force();
        let applied = api.patch_metadata(&key.name, &parameters, &Patch::Apply(body)).await;
        if let Some(made) = Made::of(&applied.map_err(Fault::api(key))?.metadata) {
            context.applied.lock().insert(key.clone(), (digest, made));
        }
        Ok(())
    }

    /// Refuses the object at `key` unless it was made for this resource, or an earlier one of its name.
    pub fn check_own(&self, key: &Key, metadata: &ObjectMeta) -> Result<(), Fault> {
        let own = Key::owner_of(metadata).is_some_and(|owner| owner == self.owner.key);
        if own { Ok(()) } else { Err(Fault::NameTaken(key.clone())) }
    }
}

/// Creates an object. Fails if it exists.
pub async fn create(context: &Context, manifest: &Manifest) -> Result<ObjectMeta, Fault> {
    let Manifest { key, body } = manifest;
    let object: DynamicObject =
        serde_json::from_value(body.clone()).expect("a manifest has metadata");
    let parameters =
        PostParams { field_manager: Some(names::OPERATOR.into()), ..Default::default() };
    Ok(key
        .api(&context.client)
        .create(&parameters, &object)
        .await
        .map_err(Fault::api(key))?
        .metadata)
}

/// Creates an object, and leaves alone one that exists.
pub async fn create_unless_present(context: &Context, manifest: &Manifest) -> Result<(), Fault> {
    match create(context, manifest).await {
        Err(fault) if fault.has_code(409) => Ok(()),
        created => created.map(drop),
    }
}

/// Sends a JSON merge patch. With a `metadata.resourceVersion` in it, it is a compare-and-swap.
pub async fn merge(context: &Context, key: &Key, patch: Value) -> Result<ObjectMeta, Fault> {
    let parameters =
        PatchParams { field_manager: Some(names::OPERATOR.into()), ..Default::default() };
    let api = key.api(&context.client);
    Ok(api
        .patch_metadata(&key.name, &parameters, &Patch::Merge(patch))
        .await
        .map_err(Fault::api(key))?
        .metadata)
}

/// Deletes the objects that were made for `owner` and are `unwanted`.
pub async fn prune(
    context: &Context,
    owner: &Key,
    unwanted: impl Fn(&Key, &Made) -> bool,
) -> Result<(), Fault> {
    let doomed: Vec<Key> = (context.made.lock().iter())
        .filter(|(key, made)| made.owner == *owner && unwanted(key, made))
        .map(|(key, _)| key.clone())
        .collect();
    for key in doomed {
        delete(context, &key).await?;
    }
    Ok(())
}

/// Deletes an object, unless it is gone already.
pub async fn delete(context: &Context, key: &Key) -> Result<(), Fault> {
    match key.api(&context.client).delete(&key.name, &DeleteParams::background()).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        deleted => deleted.map(drop).map_err(Fault::api(key)),
    }
}
