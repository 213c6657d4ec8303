//! Guards a resource's data: its volume is made once and never replaced, and its backend changes only after a migration.

use custody_api::names::{self, annotation};
use custody_api::{Storage, Volume};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::apply;
use crate::fault::Fault;
use crate::keyring::StoredKeyring;
use crate::kinds::{Key, Kind};
use crate::runtime::Pass;

const VOLUME: &str = "volume";
const POSTGRES: &str = "postgres";
const DEFAULT_SIZE: &str = "10Gi";

/// The data of one workload.
pub struct Data<'a> {
    pub workload: &'a str,
    pub component: &'a str,
    pub storage: Option<&'a Storage>,
    /// The resource's, for its annotations.
    pub metadata: &'a ObjectMeta,
}

impl Data<'_> {
    /// Makes sure that the workload will find its data. `keyring` remembers where that is, since
    /// it outlives the resource as the data does.
    pub async fn prepare(&self, pass: &Pass<'_>, keyring: &mut StoredKeyring) -> Result<(), Fault> {
        let backend = backend(self.storage, self.metadata, keyring)?;
        if backend == VOLUME {
            self.claim(pass, keyring).await?;
        }
        keyring.set_backend(pass, backend).await
    }

    /// Asks for the size in the spec. The workload has its data whether or not that is granted.
    pub async fn resize(&self, pass: &Pass<'_>) -> Result<(), Fault> {
        let Some(size) = self.volume().size else { return Ok(()) };
        let key = self.claim_key(pass);
        let Some(claim) = pass.get::<PersistentVolumeClaim>(&key).await? else { return Ok(()) };
        pass.check_own(&key, &claim.metadata)?;
        // The API server respells sizes, so the one that was last asked for is kept as it was written.
        let asked = claim.metadata.annotations.as_ref().and_then(|all| all.get(ASKED_SIZE));
        if asked == Some(&size) {
            return Ok(());
        }
        let spec = json!({"resources": {"requests": {"storage": size}}});
        let patch = json!({"metadata": {"annotations": {ASKED_SIZE: size}}, "spec": spec});
        apply::merge(pass.context, &key, patch).await.map(drop)
    }

    async fn claim(&self, pass: &Pass<'_>, keyring: &StoredKeyring) -> Result<(), Fault> {
        let key = self.claim_key(pass);
        if let Some(claim) = pass.get::<PersistentVolumeClaim>(&key).await? {
            return pass.check_own(&key, &claim.metadata);
        }
        if keyring.backend() == Some(VOLUME) {
            return Err(Fault::DataMissing(format!(
                "{key} is gone, and an empty one would begin a second history; restore it, or make a claim with its name and labels to restore a backup into, or to begin anew delete this resource and {}",
                keyring.secret()
            )));
        }
        let Volume { size, storage_class_name } = self.volume();
        let resources = json!({"requests": {"storage": size.as_deref().unwrap_or(DEFAULT_SIZE)}});
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": storage_class_name, "resources": resources});
        let body = json!({"metadata": {"annotations": {ASKED_SIZE: size}}, "spec": spec});
        let manifest = pass.owner.lasting(key.kind, &key.name, self.component, body);
        apply::create(pass.context, &manifest).await.map(drop)
    }

    fn volume(&self) -> Volume {
        self.storage.and_then(|storage| storage.volume.clone()).unwrap_or_default()
    }

    fn claim_key(&self, pass: &Pass<'_>) -> Key {
        pass.owner.sibling(Kind::PersistentVolumeClaim, &names::volume(self.workload))
    }
}

/// The backend that `storage` asks for, unless the data has yet to be moved there.
pub fn backend(
    storage: Option<&Storage>,
    metadata: &ObjectMeta,
    keyring: &StoredKeyring,
) -> Result<&'static str, Fault> {
    let on_postgres = storage.is_some_and(|storage| storage.postgres.is_some());
    let wanted = if on_postgres { POSTGRES } else { VOLUME };
    let migrated_to =
        metadata.annotations.as_ref().and_then(|all| all.get(annotation::MIGRATED_TO));
    check_backend(keyring.backend(), wanted, migrated_to.map(String::as_str)).map(|()| wanted)
}

const ASKED_SIZE: &str = "custody.dev/size";

fn check_backend(
    holding: Option<&str>,
    wanted: &str,
    migrated_to: Option<&str>,
) -> Result<(), Fault> {
    match holding {
        Some(holding) if holding != wanted && migrated_to != Some(wanted) => {
            Err(Fault::MigrationNeeded(format!(
                "the data is on the backend {holding}, and the spec asks for {wanted}; change the spec back, or move the data with `custody store migrate` and then annotate this resource with {}={wanted}",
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
        for (holding, wanted, migrated) in
            [(VOLUME, POSTGRES, None), (POSTGRES, VOLUME, Some(POSTGRES))]
        {
            assert!(matches!(
                check_backend(Some(holding), wanted, migrated),
                Err(Fault::MigrationNeeded(_))
            ));
        }
    }
}
