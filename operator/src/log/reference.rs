//! Resolves a policy's or a witness's reference to a CustodyLog into its URL, keys and token.

use custody_api::names::{self, port};
use custody_api::{CustodyLog, KeyRole, ResourceRef};
use custody_evidence::{PublicKey, Secret};
use k8s_openapi::api::core::v1::Secret as SecretObject;

use super::{key_of, log_id, tenants};
use crate::error::{Error, Result};
use crate::keyring::Keyring;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Pass;
use crate::service_client::Endpoint;
use crate::tokens::Tokens;

/// A CustodyLog that another resource refers to.
pub struct ReferencedLog {
    pub key: ObjectKey,
    pub resource: CustodyLog,
    pub server: Endpoint,
    pub keys: Vec<PublicKey>,
}

impl ReferencedLog {
    /// The log that `field` names.
    pub async fn fetch(pass: &Pass<'_>, field: &str, reference: &ResourceRef) -> Result<Self> {
        let key = key_of(reference, &pass.owner.key);
        let resource: CustodyLog = pass.resource(field, &key.namespace, &key.name)?;
        let keyring = Keyring::of(pass, &key, KeyRole::Log).await?;
        let keys = keyring.ok_or_else(|| not_set_up(&key))?.trusted_keys(pass.now);
        let (service, network) = (names::log(&key.name), resource.spec.network.as_ref());
        let server = Endpoint::of(pass, &key, &service, port::LOG, network).await?;
        Ok(Self { key, resource, server, keys })
    }

    /// The log id and the token of `tenant`.
    pub async fn tenant(&self, pass: &Pass<'_>, tenant: &str) -> Result<(String, Secret)> {
        let workload = names::log(&self.key.name);
        let key = Kind::Secret.key(&self.key.namespace, &Tokens::secret_name(&workload));
        let secret: SecretObject = pass.get(&key).await?.ok_or_else(|| not_set_up(&self.key))?;
        let token = tenants::token(&Tokens::read(&workload, Some(&secret), &[]), tenant);
        Ok((log_id(&self.key, Some(tenant)), token))
    }
}

fn not_set_up(log: &ObjectKey) -> Error {
    Error::Waiting(format!("{log} has no keys yet; see its status"))
}
