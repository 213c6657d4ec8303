//! Handlers for a tenant's data in the log: its tree, keys, audit trail and published policies.

use axum::Json;
use axum::extract::Path;
use custody_evidence::published::{Checkpoint, DEFAULT_TENANT};
use custody_evidence::{Digest, Time};
use custody_log::Month;
use custody_log::registry::{AuditEntry, Plan, Policy, Tenant, Token};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::authorization::Caller;
use super::extract::{Fields, Params};
use super::{App, JsonResult, Portal};
use crate::error::AtField;
use crate::{PortalError, Result, input};

const MONTHS_SHOWN: usize = 6;

/// The dashboard, for the page and for the API.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub tenant: String,
    pub log_id: Option<String>,
    pub plan: Plan,
    pub used: u64,
    pub quota: Option<u64>,
    pub tree_size: u64,
    pub root_hash: Digest,
    pub latest_checkpoint: Option<Checkpoint>,
    /// Oldest first.
    pub months: Vec<MonthlyAppends>,
    pub keys: Vec<ApiKey>,
    pub audit: Vec<AuditEntry>,
    /// Whether Stripe knows this tenant as a customer.
    pub billing: bool,
    pub urls: Urls,
    pub export_command: String,
    pub welcome: String,
    pub setup: Value,
    /// Whether plans are sold here.
    pub stripe: bool,
}

#[derive(Serialize)]
pub struct MonthlyAppends {
    pub month: Month,
    pub appends: u64,
}

#[derive(Serialize)]
pub struct Urls {
    pub log: String,
    pub keys: String,
    pub checkpoint: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiKey {
    pub label: String,
    pub hash: String,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
    pub last_used_at: Option<Time>,
}

#[derive(Deserialize)]
pub struct PageQuery {
    limit: Option<u64>,
    before: Option<u64>,
}

/// A page of the audit trail.
#[derive(Serialize)]
pub struct AuditPage {
    pub entries: Vec<AuditEntry>,
    /// The `before` of the next page, if there is one.
    pub next: Option<u64>,
}

#[derive(Deserialize)]
pub struct DigestQuery {
    digest: Option<String>,
}

impl Portal {
    pub(super) async fn overview(&self, tenant: &Tenant) -> Result<Overview> {
        let (registry, id, welcome) = (self.registry(), &tenant.id, self.welcome(tenant));
        let (mut months, mut month) = (Vec::new(), Month::current());
        while months.len() < MONTHS_SHOWN {
            let appends = registry.usage(tenant.clone(), month).await?.appends;
            months.insert(0, MonthlyAppends { month, appends });
            month = month.previous();
        }
        let (tree_size, root_hash) = registry.tree(id).await?;
        Ok(Overview {
            tenant: id.clone(),
            log_id: tenant.log_id.clone(),
            plan: tenant.plan,
            used: months.last().map_or(0, |current| current.appends),
            quota: tenant.allowance(),
            tree_size,
            root_hash,
            latest_checkpoint: registry.latest_checkpoint(id).await?,
            months,
            keys: self.keys(id).await?,
            audit: registry.audit(Some(id), 10).await?,
            billing: self.accounts.customer(id).await?.is_some(),
            urls: Urls {
                log: welcome.log_url(),
                keys: welcome.keys_url(),
                checkpoint: welcome.checkpoint_url(),
            },
            export_command: welcome.export_command(),
            welcome: welcome.to_string(),
            setup: welcome.settings(),
            stripe: self.options.stripe.is_some(),
        })
    }

    pub(super) async fn keys(&self, tenant: &str) -> Result<Vec<ApiKey>> {
        let key = |Token { label, token_hash, created_at, revoked_at, last_used_at, .. }| ApiKey {
            label,
            hash: token_hash.short(),
            created_at,
            revoked_at,
            last_used_at,
        };
        Ok(self.registry().tokens(tenant).await?.into_iter().map(key).collect())
    }

    pub(super) async fn audit_page(&self, tenant: &str, paging: PageQuery) -> Result<AuditPage> {
        let limit = Some(paging.limit.unwrap_or(25)).filter(|limit| (1..=100).contains(limit));
        let limit = limit.ok_or_else(|| PortalError::invalid("`limit` is 1 to 100").at("limit"))?;
        let before = paging.before.unwrap_or(u64::MAX);
        let mut entries = self.registry().audit_before(tenant, before, limit + 1).await?;
        let has_more = entries.len() as u64 > limit;
        entries.truncate(limit as usize);
        Ok(AuditPage { next: entries.last().filter(|_| has_more).map(|last| last.id), entries })
    }

    async fn policy(&self, tenant: &str, digest: &str) -> Result<Policy> {
        let policies = self.registry().policies(tenant).await?;
        let wanted = digest.parse().ok();
        let found = policies.into_iter().find(|policy| Some(policy.digest) == wanted);
        found.ok_or_else(|| PortalError::NotFound("there is no such policy".into()))
    }
}

pub async fn health(portal: App) -> JsonResult {
    portal.registry().tenant(DEFAULT_TENANT).await?;
    Ok(Json(json!({ "ok": true, "stripe": portal.options.stripe.is_some() })))
}

pub async fn overview(portal: App, member: Caller) -> JsonResult<Overview> {
    portal.overview(&member.tenant).await.map(Json)
}

pub async fn audit(
    portal: App,
    member: Caller,
    Params(paging): Params<PageQuery>,
) -> JsonResult<AuditPage> {
    portal.audit_page(&member.tenant.id, paging).await.map(Json)
}

pub async fn keys(portal: App, member: Caller) -> JsonResult {
    Ok(Json(json!({ "keys": portal.keys(&member.tenant.id).await? })))
}

pub async fn mint_key(portal: App, member: Caller, fields: Fields) -> JsonResult {
    member.require_enabled()?;
    let (actor, label) = (member.actor(), fields.checked("label", input::line)?);
    let token = portal.registry().mint_token(&actor.name, actor.tenant, label).await.at("label")?;
    Ok(Json(json!({ "token": token.expose(), "tokenHash": token.hash().short(), "label": label })))
}

pub async fn revoke_key(portal: App, member: Caller, prefix: Path<String>) -> JsonResult {
    let actor = member.actor();
    let revoked = portal.registry().revoke_tokens(&actor.name, actor.tenant, &prefix).await?;
    Ok(Json(json!({ "revoked": revoked })))
}

pub async fn policies(portal: App, member: Caller, query: Params<DigestQuery>) -> JsonResult {
    let policies = portal.registry().policies(&member.tenant.id).await?;
    let Some(digest) = query.0.digest else { return Ok(Json(json!({ "policies": policies }))) };
    let digest: Digest = digest.parse().map_err(PortalError::invalid).at("digest")?;
    Ok(Json(json!({ "match": policies.iter().find(|policy| policy.digest == digest) })))
}

pub async fn policy(portal: App, member: Caller, id: Path<String>) -> JsonResult<Policy> {
    portal.policy(&member.tenant.id, &id).await.map(Json)
}

pub async fn publish_policy(portal: App, member: Caller, fields: Fields) -> JsonResult {
    member.require_enabled()?;
    let (actor, name) = (member.actor(), fields.checked("name", input::line)?);
    // A gateway reads a policy file without its byte order mark, and hashes what is left.
    let text = fields.text("text")?.trim_start_matches('\u{feff}');
    let digest =
        portal.registry().add_policy(&actor.name, actor.tenant, name, text).await.at("text")?;
    Ok(Json(json!({ "id": digest, "name": name, "digest": digest })))
}

pub async fn remove_policy(portal: App, member: Caller, id: Path<String>) -> JsonResult {
    let actor = member.actor();
    let digest = portal.policy(actor.tenant, &id).await?.digest;
    let removed = portal.registry().remove_policy(&actor.name, actor.tenant, digest).await?;
    Ok(Json(json!({ "removed": removed })))
}
