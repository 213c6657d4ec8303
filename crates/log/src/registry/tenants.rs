//! Stores tenants and their plans.

use std::fmt;
use std::str::FromStr;

use custody_evidence::Time;
use custody_evidence::note::is_key_name;
use custody_evidence::published::{DEFAULT_TENANT, is_tenant_name};
use custody_sql::{Statement, sql};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Registry;
use crate::signer::is_within;
use crate::{LogError, Result};

const SELECT: &str = "SELECT *, (
    SELECT COUNT(*) FROM custody_log_tokens WHERE tenant_id = id AND revoked_at IS NULL) AS tokens
    FROM custody_log_tenants";
const MAX_LOG_ID_BYTES: usize = 600;

/// A plan, which sets how many leaves a tenant may append in a calendar month.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plan {
    /// Ten thousand leaves.
    #[default]
    Free,
    /// A million leaves.
    Team,
    /// Any number of leaves.
    Enterprise,
}

impl Plan {
    /// Every plan, smallest first.
    pub const ALL: [Self; 3] = [Self::Free, Self::Team, Self::Enterprise];

    /// The monthly allowance, if there is one.
    pub fn quota(self) -> Option<u64> {
        match self {
            Self::Free => Some(10_000),
            Self::Team => Some(1_000_000),
            Self::Enterprise => None,
        }
    }

    /// Its name in commands and in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Free => "free",
            Self::Team => "team",
            Self::Enterprise => "enterprise",
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Plan {
    type Err = LogError;

    fn from_str(name: &str) -> Result<Self> {
        let plan = Self::ALL.into_iter().find(|plan| plan.name() == name);
        plan.ok_or_else(|| LogError::invalid("a plan is free, team or enterprise"))
    }
}

/// The owner of one tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Tenant {
    /// Its name, as in `/t/<id>/`.
    pub id: String,
    /// The id in its heads. Only the default tenant can be without one.
    pub log_id: Option<String>,
    /// Its plan.
    pub plan: Plan,
    /// A monthly allowance in place of the plan's.
    pub quota: Option<u64>,
    /// Appends a second for each token, in place of the server's limit. 0 is no limit.
    pub rate_limit: Option<u64>,
    /// When it was made.
    pub created_at: Time,
    /// When it was disabled, if it is.
    pub disabled_at: Option<Time>,
    /// How many of its tokens are not revoked.
    pub tokens: u64,
}

impl Tenant {
    /// The leaves that it may append in a month, if there is a limit.
    pub fn allowance(&self) -> Option<u64> {
        self.quota.or(self.plan.quota())
    }
}

/// The settings of a [`Tenant`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TenantSettings {
    /// The default is the tenant's name, below the signer's `--log-id` if it has one. It never
    /// changes, since verifiers pin it.
    pub log_id: Option<String>,
    /// See [`Tenant::plan`].
    pub plan: Plan,
    /// See [`Tenant::quota`].
    pub quota: Option<u64>,
    /// See [`Tenant::rate_limit`].
    pub rate_limit: Option<u64>,
}

impl TenantSettings {
    /// The settings for a tenant of the log's own operator, with no quota and no rate limit.
    pub fn unlimited(log_id: Option<String>) -> Self {
        Self { log_id, plan: Plan::Enterprise, quota: None, rate_limit: Some(0) }
    }
}

impl Registry {
    /// All tenants by name, disabled ones included.
    pub async fn tenants(&self) -> Result<Vec<Tenant>> {
        Ok(self.db.rows(sql!(format!("{SELECT} ORDER BY id"))).await?)
    }

    /// The tenant of that name, disabled or not.
    pub async fn tenant(&self, id: &str) -> Result<Option<Tenant>> {
        if !is_tenant_name(id) {
            return Ok(None);
        }
        Ok(self.db.row(sql!(format!("{SELECT} WHERE id = $1"), id)).await?)
    }

    /// Like [`Registry::tenant`], where a missing one is an error.
    pub async fn existing_tenant(&self, id: &str) -> Result<Tenant> {
        self.tenant(id).await?.ok_or_else(|| LogError::no_tenant(id))
    }

    /// Creates a tenant. If several processes race for a name or a log id, one wins.
    pub async fn add_tenant(
        &self,
        actor: &str,
        id: &str,
        settings: &TenantSettings,
    ) -> Result<Tenant> {
        if !self.insert_tenant(actor, id, settings).await? {
            return Err(taken(id));
        }
        self.existing_tenant(id).await
    }

    /// Creates a tenant unless it exists, in which case only its log id is compared.
    pub async fn ensure_tenant(
        &self,
        actor: &str,
        id: &str,
        settings: &TenantSettings,
    ) -> Result<Tenant> {
        if !self.insert_tenant(actor, id, settings).await? && settings.log_id.is_some() {
            // An import can make the default tenant before any server has said what it is called.
            let name = "UPDATE custody_log_tenants SET log_id = $2 WHERE id = $1 AND log_id IS NULL
                        AND NOT EXISTS (SELECT 1 FROM custody_log_latest WHERE tenant_id = $1)
                        AND NOT EXISTS (SELECT 1 FROM custody_log_months WHERE tenant_id = $1)";
            let audit =
                Self::audited(actor, "tenant.update", id, json!({ "logId": settings.log_id }));
            self.db.change(sql!(name, id, settings.log_id.clone()), audit).await?;
        }
        let tenant = self.tenant(id).await?.ok_or_else(|| taken(id))?;
        match &settings.log_id {
            Some(wanted) if tenant.log_id.as_ref() != Some(wanted) => {
                let stored =
                    tenant.log_id.map_or("none".to_owned(), |log_id| format!("{log_id:?}"));
                Err(LogError::Invalid(format!(
                    "the log id of tenant {id} is {stored} and cannot become {wanted:?}, because \
                     witnesses and verifiers pin it; keep it, or make a new tenant"
                )))
            }
            _ => Ok(tenant),
        }
    }

    /// Creates or updates the tenant, and enables it. The audit trail records only actual changes.
    pub async fn set_tenant(&self, actor: &str, id: &str, settings: &TenantSettings) -> Result<()> {
        let now = self.ensure_tenant(actor, id, settings).await?;
        let TenantSettings { plan, quota, rate_limit, .. } = *settings;
        if (now.plan, now.quota, now.rate_limit, now.disabled_at) != (plan, quota, rate_limit, None)
        {
            let update = "UPDATE custody_log_tenants
                          SET plan = $2, quota = $3, rate_limit = $4, disabled_at = NULL WHERE id = $1";
            let audit = Self::audited(actor, "tenant.update", id, json!(settings));
            self.db.change(sql!(update, id, plan.name(), quota, rate_limit), audit).await?;
        }
        Ok(())
    }

    /// Moves the tenant to `plan`, whose allowance then applies.
    pub async fn set_plan(&self, actor: &str, id: &str, plan: Plan) -> Result<Tenant> {
        self.existing_tenant(id).await?;
        let (update, audit) = Self::plan_change(actor, id, plan);
        self.db.change(update, audit).await?;
        self.existing_tenant(id).await
    }

    /// The statement behind [`Registry::set_plan`] and those that record it, for a larger transaction.
    pub fn plan_change(actor: &str, id: &str, plan: Plan) -> (Statement, Vec<Statement>) {
        let update = "UPDATE custody_log_tenants SET plan = $2, quota = NULL
                      WHERE id = $1 AND (plan <> $2 OR quota IS NOT NULL)";
        let audit = Self::audited(actor, "tenant.plan", id, json!({ "plan": plan }));
        (sql!(update, id, plan.name()), audit)
    }

    /// Stops serving the tenant. Its tree stays.
    pub async fn disable_tenant(&self, actor: &str, id: &str) -> Result<()> {
        let update =
            "UPDATE custody_log_tenants SET disabled_at = $2 WHERE id = $1 AND disabled_at IS NULL";
        self.existing_tenant(id).await?;
        let audit = Self::audited(actor, "tenant.disable", id, json!({}));
        self.db.change(sql!(update, id, Time::now()), audit).await?;
        Ok(())
    }

    /// Serves a disabled tenant again.
    pub async fn enable_tenant(&self, actor: &str, id: &str) -> Result<()> {
        let update = "UPDATE custody_log_tenants SET disabled_at = NULL
                      WHERE id = $1 AND disabled_at IS NOT NULL";
        self.existing_tenant(id).await?;
        let audit = Self::audited(actor, "tenant.enable", id, json!({}));
        self.db.change(sql!(update, id), audit).await?;
        Ok(())
    }

    /// Stores the log id that the signer is limited to, so that every program that creates a tenant
    /// gives it a log id that the signer accepts.
    pub(crate) async fn set_signer_scope(&self, scope: Option<String>) -> Result<()> {
        if self.scope().await? != scope {
            self.db.execute(sql!("UPDATE custody_log_signer SET scope = $1", scope)).await?;
        }
        Ok(())
    }

    async fn scope(&self) -> Result<Option<String>> {
        Ok(self.db.scalar(sql!("SELECT scope FROM custody_log_signer")).await?.flatten())
    }

    async fn choose_log_id(&self, id: &str, wanted: Option<String>) -> Result<Option<String>> {
        if id == DEFAULT_TENANT || self.tenant(id).await?.is_some() {
            return Ok(wanted);
        }
        match (self.scope().await?, wanted) {
            (Some(scope), Some(wanted)) if !is_within(&scope, &wanted) => Err(LogError::Invalid(
                format!("this log's signer signs only log ids that begin with {scope}/"),
            )),
            (Some(scope), None) => Ok(Some(format!("{scope}/{id}"))),
            (_, wanted) => Ok(wanted.or(Some(id.to_owned()))),
        }
    }

    async fn insert_tenant(
        &self,
        actor: &str,
        id: &str,
        settings: &TenantSettings,
    ) -> Result<bool> {
        if !is_tenant_name(id) {
            return Err(LogError::invalid(
                "a tenant's id is 1 to 200 letters, digits, '_', '.' or '-', and starts with no '.'",
            ));
        }
        let log_id = self.choose_log_id(id, settings.log_id.clone()).await?;
        let log_id = log_id.as_deref();
        if log_id.is_some_and(|log_id| !is_key_name(log_id) || log_id.len() > MAX_LOG_ID_BYTES) {
            return Err(LogError::invalid("a log id is 1 to 600 bytes with no space and no '+'"));
        }
        // That name is the origin in the notes of a default tenant that has no log id.
        if log_id == Some(DEFAULT_TENANT) && id != DEFAULT_TENANT {
            return Err(taken(id));
        }
        let TenantSettings { plan, quota, rate_limit, .. } = *settings;
        let insert = "INSERT INTO custody_log_tenants VALUES ($1, $2, $3, $4, $5, $6, NULL)
                      ON CONFLICT DO NOTHING";
        let insert = sql!(insert, id, log_id, plan.name(), quota, rate_limit, Time::now());
        let audit =
            Self::audited(actor, "tenant.add", id, json!({ "logId": log_id, "plan": plan }));
        Ok(self.db.change(insert, audit).await? > 0)
    }
}

fn taken(id: &str) -> LogError {
    LogError::Invalid(format!("the name {id}, or its log id, is taken; choose another"))
}
