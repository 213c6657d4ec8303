//! Keeps a log's tenants in step with the policies that name it, through its admin API.

use std::collections::BTreeSet;

use custody_api::conditions::reason;
use custody_api::{CustodyLog, CustodyLogStatus, CustodyPolicy, names};
use custody_evidence::Secret;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::json;

use super::{ADMIN_TOKEN, key_of, log_id};
use crate::fault::Fault;
use crate::kinds::{Key, Kind};
use crate::runtime::Pass;
use crate::server::Server;
use crate::status::Outcome;
use crate::tokens::Tokens;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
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

/// Whether `policy` names `log`, which is at `key`, and may.
pub fn appends_to(policy: &CustodyPolicy, log: &CustodyLog, key: &Key) -> bool {
    let own = Kind::CustodyPolicy.key_of(&policy.metadata);
    policy.spec.log.reference.as_ref().is_some_and(|named| key_of(named, &own) == *key)
        && log.admits(&own.namespace)
}

/// Gives each policy its tenant, and takes the token of each whose namespace is no longer allowed.
/// A deleted policy keeps its token, since its last pods still have receipts to log.
pub async fn reconcile(
    pass: &Pass<'_>,
    log: &CustodyLog,
    server: &Server,
    tokens: &Tokens,
    status: &mut CustodyLogStatus,
) -> Result<Outcome, Fault> {
    let key = &pass.owner.key;
    let wanted = BTreeSet::from_iter(pass.context.policies.pick(|policy| {
        appends_to(policy, log, key)
            .then(|| names::tenant(&policy.namespace().unwrap_or_default(), &policy.name_any()))
    }));
    let api = server.client(pass.context)?.with_token(tokens.get(ADMIN_TOKEN));
    let listed: Vec<Listed> = api.get("/admin/tenants").await?;
    let live = listed
        .iter()
        .filter(|tenant| tenant.tokens > 0 && tenant.log_id == log_id(key, Some(&tenant.id)));
    let live: BTreeSet<_> = live.map(|tenant| &tenant.id).collect();
    let expelled = live.iter().copied().filter(|tenant| {
        tenant.split_once('.').is_some_and(|(namespace, _)| !log.admits(namespace))
    });

    let admitted = wanted.iter().map(|tenant| (tenant, Some(token(tokens, tenant).hash())));
    let terms: Vec<_> = admitted.chain(expelled.map(|tenant| (tenant, None))).collect();
    for (tenant, token_hash) in terms {
        let terms = json!({
            "logId": log_id(key, Some(tenant)),
            "plan": "enterprise",
            "quota": log.spec.monthly_quota,
            "rateLimit": log.spec.rate_limit.unwrap_or(0),
            "tokenHashes": Vec::from_iter(token_hash),
        });
        let place = (key.clone(), tenant.clone());
        if !live.contains(tenant) || pass.context.tenants.lock().get(&place) != Some(&terms) {
            api.put(&format!("/admin/tenants/{tenant}"), &terms).await?;
            pass.context.tenants.lock().insert(place, terms);
        }
    }
    (status.tenants, status.tenant_names) = (Some(wanted.len()), wanted.into_iter().collect());

    let Health { frozen } = api.get("/health").await?;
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
