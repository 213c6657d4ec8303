//! What a policy or a witness needs to know of the CustodyLog that it names.

use custody_api::names::{self, port};
use custody_api::{CustodyLog, KeyRole, ResourceRef};
use custody_evidence::{PublicKey, Secret};
use k8s_openapi::api::core::v1::Secret as SecretObject;

use super::{key_of, log_id, tenants};
use crate::fault::Fault;
use crate::keyring::Keyring;
use crate::kinds::{Key, Kind};
use crate::runtime::Pass;
use crate::server::Server;
use crate::tokens::Tokens;

/// A CustodyLog, as a policy or a witness that names it needs to know it.
pub struct Referred {
    pub key: Key,
    pub resource: CustodyLog,
    pub server: Server,
    pub keys: Vec<PublicKey>,
}

impl Referred {
    /// The log that `field` names.
    pub async fn fetch(
        pass: &Pass<'_>,
        field: &str,
        reference: &ResourceRef,
    ) -> Result<Self, Fault> {
        let key = key_of(reference, &pass.owner.key);
        let resource: CustodyLog = pass.resource(field, &key.namespace, &key.name)?;
        let keyring = Keyring::of(pass, &key, KeyRole::Log).await?;
        let keys = keyring.ok_or_else(|| not_set_up(&key))?.pins(pass.now);
        let server = Server::of(
            pass,
            &key,
            &names::log(&key.name),
            port::LOG,
            resource.spec.network.as_ref(),
        )
        .await?;
        Ok(Self { key, resource, server, keys })
    }

    /// The log id and the token of `tenant`.
    pub async fn tenant(&self, pass: &Pass<'_>, tenant: &str) -> Result<(String, Secret), Fault> {
        let workload = names::log(&self.key.name);
        let key = Kind::Secret.key(&self.key.namespace, &Tokens::secret_name(&workload));
        let secret: SecretObject = pass.get(&key).await?.ok_or_else(|| not_set_up(&self.key))?;
        let token = tenants::token(&Tokens::read(&workload, Some(&secret), &[]), tenant);
        Ok((log_id(&self.key, Some(tenant)), token))
    }
}

fn not_set_up(log: &Key) -> Fault {
    Fault::Waiting(format!("{log} has no keys yet; see its status"))
}
