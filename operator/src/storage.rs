//! Creates and resizes a workload's volume, and refuses changes that would lose its data: a new
//! volume in place of a lost one, or another backend without a migration.

use custody_api::names::{self, annotation};
use custody_api::{Storage, Volume};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::apply;
use crate::error::{Error, Result};
use crate::fetch::annotation_of;
use crate::keyring::StoredKeyring;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Pass;

const VOLUME: &str = "volume";
const POSTGRES: &str = "postgres";
const DEFAULT_SIZE: &str = "10Gi";
const SIZE_ANNOTATION: &str = "custody.dev/size";

/// Where one workload keeps its data.
pub struct WorkloadStorage<'a> {
    pub workload: &'a str,
    pub component: &'a str,
    pub storage: Option<&'a Storage>,
    /// The resource's metadata, whose annotations confirm a migration.
    pub metadata: &'a ObjectMeta,
}

impl WorkloadStorage<'_> {
    /// Makes sure that the workload will find its data. The backend is recorded in `keyring`, whose
    /// Secret outlives the resource as the data does.
    pub async fn prepare(&self, pass: &Pass<'_>, keyring: &mut StoredKeyring) -> Result<()> {
        let backend = backend(self.storage, self.metadata, keyring)?;
        if backend == VOLUME {
            self.claim(pass, keyring).await?;
        }
        keyring.set_backend(pass, backend).await
    }

    /// Requests the size that the spec names. The workload can run whether or not that is granted.
    pub async fn resize(&self, pass: &Pass<'_>) -> Result<()> {
        let Some(size) = self.volume().size else { return Ok(()) };
        let key = self.claim_key(pass);
        let Some(claim) = pass.get::<PersistentVolumeClaim>(&key).await? else { return Ok(()) };
        pass.check_managed(&key, &claim.metadata)?;
        // The API server normalizes quantities, so an annotation keeps the size as it was written.
        if annotation_of(&claim.metadata, SIZE_ANNOTATION) == Some(&size) {
            return Ok(());
        }
        let spec = json!({"resources": {"requests": {"storage": size}}});
        let patch = json!({"metadata": {"annotations": {SIZE_ANNOTATION: size}}, "spec": spec});
        apply::merge(pass.context, &key, patch).await.map(drop)
    }

    async fn claim(&self, pass: &Pass<'_>, keyring: &StoredKeyring) -> Result<()> {
        let key = self.claim_key(pass);
        if let Some(claim) = pass.get::<PersistentVolumeClaim>(&key).await? {
            return pass.check_managed(&key, &claim.metadata);
        }
        if keyring.backend() == Some(VOLUME) {
            return Err(Error::DataMissing(format!(
                "{key} is gone, and an empty one would begin a second history; restore it, or make a claim with its name and labels to restore a backup into, or to begin anew delete this resource and {}",
                keyring.secret()
            )));
        }
        let Volume { size, storage_class_name } = self.volume();
        let resources = json!({"requests": {"storage": size.as_deref().unwrap_or(DEFAULT_SIZE)}});
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class_name, "resources": resources});
        let body = json!({"metadata": {"annotations": {SIZE_ANNOTATION: size}}, "spec": spec});
        let manifest = pass.owner.retained(key.kind, &key.name, self.component, body);
        apply::create(pass.context, &manifest).await.map(drop)
    }

    fn volume(&self) -> Volume {
        self.storage.and_then(|storage| storage.volume.clone()).unwrap_or_default()
    }

    fn claim_key(&self, pass: &Pass<'_>) -> ObjectKey {
        pass.owner.sibling(Kind::PersistentVolumeClaim, &names::volume(self.workload))
    }
}

/// The backend that `storage` asks for, unless the data has yet to be moved there.
pub fn backend(
    storage: Option<&Storage>,
    metadata: &ObjectMeta,
    keyring: &StoredKeyring,
) -> Result<&'static str> {
    let on_postgres = storage.is_some_and(|storage| storage.postgres.is_some());
    let wanted = if on_postgres { POSTGRES } else { VOLUME };
    let migrated_to = annotation_of(metadata, annotation::MIGRATED_TO);
    check_backend(keyring.backend(), wanted, migrated_to).map(|()| wanted)
}

fn check_backend(current: Option<&str>, wanted: &str, migrated_to: Option<&str>) -> Result<()> {
    match current {
        Some(current) if current != wanted && migrated_to != Some(wanted) => {
            Err(Error::MigrationNeeded(format!(
                "the data is on the backend {current}, and the spec asks for {wanted}; change the spec back, or move the data with `custody store migrate` and then annotate this resource with {}={wanted}",
                annotation::MIGRATED_TO
            )))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backend_with_data_changes_only_after_a_migration_to_the_new_one() {
        assert!(check_backend(None, POSTGRES, None).is_ok());
        assert!(check_backend(Some(VOLUME), VOLUME, None).is_ok());
        assert!(check_backend(Some(VOLUME), POSTGRES, Some(POSTGRES)).is_ok());
        for (current, wanted, migrated) in
            [(VOLUME, POSTGRES, None), (POSTGRES, VOLUME, Some(POSTGRES))]
        {
            assert!(matches!(
                check_backend(Some(current), wanted, migrated),
                Err(Error::MigrationNeeded(_))
            ));
        }
    }
}
