//! Keeps a log's tenants in step with the policies that name it, through its admin API.

use std::collections::BTreeSet;

use custody_api::conditions::reason;
use custody_api::{CustodyLog, CustodyLogStatus, CustodyPolicy, names};
use custody_evidence::Secret;
use kube::ResourceExt;
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{ADMIN_TOKEN, key_of, log_id};
use crate::error::Result;
use crate::object_key::{Kind, ObjectKey};
use crate::runtime::Pass;
use crate::service_client::Endpoint;
use crate::status::Outcome;
use crate::tokens::Tokens;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tenant {
    id: String,
    log_id: String,
    /// How many tokens it has.
    tokens: u32,
}

#[derive(Deserialize)]
struct Health {
    #[serde(default)]
    frozen: Vec<String>,
}

/// The token that `tenant` appends with. It is derived, so that neither reconciler waits for the other.
pub fn token(tokens: &Tokens, tenant: &str) -> Secret {
    tokens.derive(&format!("tenant {tenant}"))
}

/// Whether `policy` refers to `log`, which is at `key`, and is allowed to.
pub fn appends_to(policy: &CustodyPolicy, log: &CustodyLog, key: &ObjectKey) -> bool {
    let own = Kind::CustodyPolicy.key_of(&policy.metadata);
    policy.spec.log.reference.as_ref().is_some_and(|named| key_of(named, &own) == *key)
        && log.allows_namespace(&own.namespace)
}

/// Creates a tenant for each policy, and revokes the token of each whose namespace is no longer
/// allowed. A deleted policy keeps its token, since its last pods still have receipts to log.
pub async fn reconcile(
    pass: &Pass<'_>,
    log: &CustodyLog,
    server: &Endpoint,
    tokens: &Tokens,
    status: &mut CustodyLogStatus,
) -> Result<Outcome> {
    let key = &pass.owner.key;
    let wanted = BTreeSet::from_iter(pass.context.policies.filter_map(|policy| {
        appends_to(policy, log, key)
            .then(|| names::tenant(&policy.namespace().unwrap_or_default(), &policy.name_any()))
    }));
    let admin = |method, path: &str| {
        let request = server.request(pass.context, method, path);
        request.map(|request| request.bearer_auth(tokens.get(ADMIN_TOKEN).expose()))
    };
    let listed: Vec<Tenant> = server.send(admin(Method::GET, "/admin/tenants")?).await?;
    let live = listed
        .iter()
        .filter(|tenant| tenant.tokens > 0 && tenant.log_id == log_id(key, Some(&tenant.id)));
    let live: BTreeSet<_> = live.map(|tenant| &tenant.id).collect();
    let disallowed = live.iter().copied().filter(|tenant| {
        tenant.split_once('.').is_some_and(|(namespace, _)| !log.allows_namespace(namespace))
    });

    let admitted = wanted.iter().map(|tenant| (tenant, Some(token(tokens, tenant).hash())));
    let settings: Vec<_> = admitted.chain(disallowed.map(|tenant| (tenant, None))).collect();
    for (tenant, token_hash) in settings {
        let settings = json!({
            "logId": log_id(key, Some(tenant)),
            "plan": "enterprise",
            "quota": log.spec.monthly_quota,
            "rateLimit": log.spec.rate_limit.unwrap_or(0),
            "tokenHashes": Vec::from_iter(token_hash),
        });
        let cache_key = (key.clone(), tenant.clone());
        if !live.contains(tenant) || pass.context.tenants.lock().get(&cache_key) != Some(&settings)
        {
            let request = admin(Method::PUT, &format!("/admin/tenants/{tenant}"))?;
            server.send::<IgnoredAny>(request.json(&settings)).await?;
            pass.context.tenants.lock().insert(cache_key, settings);
        }
    }
    (status.tenants, status.tenant_names) = (Some(wanted.len()), wanted.into_iter().collect());

    let Health { frozen } = server.send(admin(Method::GET, "/health")?).await?;
    Ok(if frozen.is_empty() {
        Outcome::new(reason::SERVING, "the log and its signer are up")
    } else {
        let message = format!(
            "the trees of {} are frozen, because the log once signed heads that its data no longer has; restore newer data",
            frozen.join(", ")
        );
        Outcome::new(reason::DATA_MISSING, message)
    })
}
