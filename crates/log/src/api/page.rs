//! The administration page. It consists of plain forms, and runs no script.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use custody_evidence::Secret;
use serde::Deserialize;

use super::Log;
use super::admin::{Auth, welcome};
use super::extract::Params;
use super::read::Query;
use crate::registry::{AuditEntry, Plan, TenantSettings, Token, Usage};
use crate::{LogError, Month, Result, Service};

const ACTIVITY_ROWS: u64 = 50;

#[derive(Template)]
#[template(path = "admin.html")]
struct Page {
    month: Month,
    tenants: Vec<(Usage, Vec<Token>)>,
    frozen: Vec<String>,
    activity: Vec<AuditEntry>,
    minted: Option<Minted>,
    error: Option<String>,
}

struct Minted {
    tenant: String,
    token: Secret,
    welcome: Option<String>,
}

/// The action that a submitted form requests.
#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub enum Action {
    Add { tenant: String, log_id: String },
    Plan { tenant: String, plan: Plan },
    Disable { tenant: String },
    Enable { tenant: String },
    Mint { tenant: String, label: String },
    Revoke { tenant: String, hash: String },
}

pub async fn show(State(log): Log, Params(query): Params<Query>) -> Result<Response> {
    render(&log, query.month(), None, None).await
}

pub async fn act(admin: Auth, Form(action): Form<Action>) -> Result<Response> {
    match perform(&admin.log, &admin.actor, action).await {
        Ok(None) => Ok(Redirect::to("/admin").into_response()),
        Ok(minted) => render(&admin.log, Month::current(), minted, None).await,
        Err(error @ (LogError::Invalid(_) | LogError::NotFound(_))) => {
            let page = render(&admin.log, Month::current(), None, Some(error.to_string())).await?;
            Ok((StatusCode::BAD_REQUEST, page).into_response())
        }
        Err(error) => Err(error),
    }
}

async fn perform(log: &Service, actor: &str, action: Action) -> Result<Option<Minted>> {
    let registry = &log.registry;
    match action {
        Action::Add { tenant, log_id } => {
            let log_id = Some(log_id.trim().to_owned()).filter(|log_id| !log_id.is_empty());
            let settings = TenantSettings { log_id, ..TenantSettings::default() };
            registry.add_tenant(actor, tenant.trim(), &settings).await?;
        }
        Action::Plan { tenant, plan } => drop(registry.set_plan(actor, &tenant, plan).await?),
        Action::Disable { tenant } => registry.disable_tenant(actor, &tenant).await?,
        Action::Enable { tenant } => registry.enable_tenant(actor, &tenant).await?,
        Action::Revoke { tenant, hash } => {
            registry.revoke_tokens(actor, &tenant, &hash).await.map(drop)?
        }
        Action::Mint { tenant, label } => {
            let welcome = welcome(log, &registry.existing_tenant(&tenant).await?).await;
            let token = registry.mint_token(actor, &tenant, label.trim()).await?;
            return Ok(Some(Minted { tenant, token, welcome }));
        }
    }
    Ok(None)
}

async fn render(
    log: &Service,
    month: Month,
    minted: Option<Minted>,
    error: Option<String>,
) -> Result<Response> {
    let mut tenants = Vec::new();
    for usage in log.registry.usage_of_all(month).await? {
        let tokens = log.registry.tokens(&usage.id).await?;
        tenants.push((usage, tokens));
    }
    let activity = log.registry.audit(None, ACTIVITY_ROWS).await?;
    let page = Page { month, tenants, frozen: log.frozen_tenants(), activity, minted, error };
    Ok(Html(custody_web::render(&page)).into_response())
}
