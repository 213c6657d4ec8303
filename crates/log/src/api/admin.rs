//! The `/admin` routes: their authentication, and the JSON API.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, Path, Request, State};
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::middleware::{Next, from_fn_with_state, map_response_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post, put};
use axum::{Extension, Json, Router};
use custody_evidence::encoding::from_base64;
use custody_evidence::{Digest, Secret};
use custody_log_client::wire::MAX_APPEND_BYTES;
use custody_plumbing::http::{bearer, client_address, limit_bodies, network};
use custody_plumbing::throttle::{Rate, Throttle};
use custody_web::{ConnectSrc, check_csrf, error_pages, security_headers, stylesheet};
use serde::Deserialize;
use serde_json::{Value, json};

use super::extract::{Params, read_json};
use super::read::{Query, audit_entries};
use super::{JsonResult, Log, Welcome, no_route, page};
use crate::registry::{Plan, Tenant, TenantSettings, Token, usage_csv};
use crate::{LogError, Result, Service};

const WRONG_TOKEN_RATE: Rate = Rate { interval: Duration::from_secs(60), burst: 5 };

/// An authenticated request: the log, and the administrator's name for the audit trail.
#[derive(Clone)]
pub struct Admin {
    pub log: Arc<Service>,
    pub actor: String,
}

pub type Auth = Extension<Admin>;

pub fn router(service: Arc<Service>) -> Router<Arc<Service>> {
    let page =
        get(page::show).post(page::act).layer(map_response_with_state("/admin/", error_pages));
    let pages = Router::new().route("/admin", page.clone()).route("/admin/", page);
    let routes = limit_bodies(pages, MAX_APPEND_BYTES)
        .route("/admin/style.css", get(stylesheet))
        .route("/admin/info", get(info))
        .route("/admin/tenants", get(tenants).post(add_tenant))
        .route("/admin/tenants/{id}", put(set_tenant))
        .route("/admin/tenants/{id}/plan", post(set_plan))
        .route("/admin/tenants/{id}/disable", post(disable))
        .route("/admin/tenants/{id}/enable", post(enable))
        .route("/admin/tenants/{id}/tokens", get(tokens).post(mint))
        .route("/admin/tenants/{id}/tokens/{prefix}/revoke", post(revoke))
        .route("/admin/usage", get(usage))
        .route("/admin/usage.csv", get(usage_as_csv))
        .route("/admin/audit", get(audit))
        .route("/admin/{*other}", any(no_route))
        .route_layer(from_fn_with_state((service, Arc::default()), authenticate));
    security_headers(routes, ConnectSrc::SameOrigin)
}

async fn authenticate(
    State((log, throttle)): State<(Arc<Service>, Arc<Throttle<IpAddr>>)>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let address = client_address(peer, request.headers(), log.options.trust_proxy);
    let offered = credentials(request.headers());
    let is_wrong =
        offered.as_ref().is_some_and(|(_, token)| Some(token) != log.options.admin_token.as_ref());
    // While throttled, the right token is refused too. Otherwise the response would still confirm a
    // guess.
    if let Err(retry_after) = throttle.take_if(network(address), WRONG_TOKEN_RATE, is_wrong) {
        let reason = "too many wrong tokens from this address; wait a minute".to_owned();
        return LogError::Limited { reason, retry_after }.into_response();
    }
    let Some((user, _)) = offered.filter(|_| !is_wrong) else {
        return ([(WWW_AUTHENTICATE, r#"Basic realm="Custody log""#)], LogError::Unauthorized)
            .into_response();
    };
    if let Err(error) = check_csrf(request.method(), request.headers(), None) {
        return error.into_response();
    }
    let is_change = !request.method().is_safe();
    let actor = format!("admin:{user}@{address}");
    request.extensions_mut().insert(Admin { log: log.clone(), actor });
    let response = next.run(request).await;
    if is_change {
        log.invalidate_cache();
    }
    response
}

fn credentials(headers: &HeaderMap) -> Option<(String, Secret)> {
    if let Some(token) = bearer(headers) {
        return Some(("bearer".to_owned(), Secret::new(token)));
    }
    let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(from_base64(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    // The token may be pasted into both fields, and must not reach the audit trail, which tenants read.
    let user = if user.contains(password) { "browser" } else { user };
    Some((user.chars().take(64).collect(), Secret::new(password)))
}

async fn current_key(log: &Service) -> Option<Digest> {
    log.keys().await.ok()?.keys.first().map(|key| key.public_key_pem.id())
}

/// The tenant's welcome sheet, if the log knows its own address.
pub async fn welcome(log: &Service, tenant: &Tenant) -> Option<String> {
    let (public_url, checkpoints_url) =
        (log.options.public_url.as_ref()?, log.options.checkpoints_url.as_ref());
    Some(Welcome { tenant, public_url, checkpoints_url, keyid: current_key(log).await }.to_string())
}

async fn info(State(log): Log) -> Json<Value> {
    let (public_url, checkpoints_url) = (&log.options.public_url, &log.options.checkpoints_url);
    let keyid = current_key(&log).await;
    Json(json!({ "publicUrl": public_url, "checkpointsUrl": checkpoints_url, "keyid": keyid }))
}

async fn tenants(State(log): Log) -> JsonResult<Vec<Tenant>> {
    log.registry.tenants().await.map(Json)
}

async fn add_tenant(admin: Auth, request: Request) -> JsonResult<Tenant> {
    #[derive(Deserialize)]
    struct Body {
        id: String,
        #[serde(flatten)]
        settings: TenantSettings,
    }
    let Body { id, settings } = read_json(request, MAX_APPEND_BYTES).await?;
    admin.log.registry.add_tenant(&admin.actor, &id, &settings).await.map(Json)
}

async fn set_tenant(admin: Auth, Path(id): Path<String>, request: Request) -> JsonResult<Tenant> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Body {
        token_hashes: Option<Vec<Digest>>,
        #[serde(flatten)]
        settings: TenantSettings,
    }
    let Body { token_hashes, settings } = read_json(request, MAX_APPEND_BYTES).await?;
    admin.log.registry.set_tenant(&admin.actor, &id, &settings).await?;
    if let Some(hashes) = token_hashes {
        admin.log.registry.declare_tokens(&admin.actor, &id, &hashes).await?;
    }
    admin.log.registry.existing_tenant(&id).await.map(Json)
}

async fn set_plan(admin: Auth, Path(id): Path<String>, request: Request) -> JsonResult<Tenant> {
    #[derive(Deserialize)]
    struct Body {
        plan: Plan,
    }
    let Body { plan } = read_json(request, MAX_APPEND_BYTES).await?;
    admin.log.registry.set_plan(&admin.actor, &id, plan).await.map(Json)
}

async fn disable(admin: Auth, Path(id): Path<String>) -> JsonResult<Value> {
    admin.log.registry.disable_tenant(&admin.actor, &id).await?;
    Ok(Json(json!({ "disabled": id })))
}

async fn enable(admin: Auth, Path(id): Path<String>) -> JsonResult<Value> {
    admin.log.registry.enable_tenant(&admin.actor, &id).await?;
    Ok(Json(json!({ "enabled": id })))
}

async fn tokens(State(log): Log, Path(id): Path<String>) -> JsonResult<Vec<Token>> {
    log.registry.tokens(&id).await.map(Json)
}

async fn mint(admin: Auth, Path(id): Path<String>, request: Request) -> JsonResult<Value> {
    #[derive(Deserialize)]
    struct Body {
        label: Option<String>,
    }
    let Body { label } = read_json(request, MAX_APPEND_BYTES).await?;
    let welcome = welcome(&admin.log, &admin.log.registry.existing_tenant(&id).await?).await;
    let label = label.as_deref().unwrap_or("fleet");
    let token = admin.log.registry.mint_token(&admin.actor, &id, label).await?;
    Ok(Json(json!({ "token": token.expose(), "tokenHash": token.hash(), "welcome": welcome })))
}

async fn revoke(admin: Auth, Path((id, prefix)): Path<(String, String)>) -> JsonResult<Value> {
    Ok(Json(
        json!({ "revoked": admin.log.registry.revoke_tokens(&admin.actor, &id, &prefix).await? }),
    ))
}

async fn usage(State(log): Log, Params(query): Params<Query>) -> JsonResult<Value> {
    let month = query.month();
    Ok(Json(json!({ "month": month, "tenants": log.registry.usage_of_all(month).await? })))
}

async fn usage_as_csv(State(log): Log, Params(query): Params<Query>) -> Result<Response> {
    let csv =
        usage_csv(&log.registry.usage_of_all(query.month()).await?).map_err(LogError::storage)?;
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], csv).into_response())
}

async fn audit(State(log): Log, Params(query): Params<Query>) -> JsonResult<Value> {
    audit_entries(&log, query.tenant.as_deref().filter(|name| !name.is_empty()), query.limit).await
}
