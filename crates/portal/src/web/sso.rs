//! Handlers for single sign-on.
//!
//! A browser that returns from the provider does not send our `SameSite=Strict` cookies. So the
//! callback is only a page, which posts its parameters back to us from our own origin.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use custody_web::CookieSpec;
use custody_web::oidc::{RelyingParty, SignInAttempt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::extract::{ClientAddress, Fields, Params};
use super::rate_limits::RateKey;
use super::sign_in::SESSION;
use super::{App, JsonResult, Portal};
use crate::accounts::{Identity, Method};
use crate::error::AtField;
use crate::{Email, PortalError, Result, Sso};

/// Holds a [`PendingSignIn`] while the browser is at the provider.
const PENDING_SIGN_IN: CookieSpec =
    CookieSpec { name: "custody_sso", lifetime: Duration::from_mins(10), persistent: true };

#[derive(Serialize, Deserialize)]
struct PendingSignIn {
    tenant: String,
    #[serde(flatten)]
    attempt: SignInAttempt,
}

#[derive(Deserialize)]
pub struct EmailQuery {
    email: String,
}

impl Portal {
    /// The path at which a user with this address starts single sign-on.
    async fn sso_path(&self, email: &Email) -> Result<String> {
        let domain = email.domain();
        let tenant = self.accounts.tenant_of_domain(domain).await?.ok_or_else(|| {
            PortalError::NotFound(format!("{domain} has no single sign-on; use your password"))
        })?;
        Ok(format!("/auth/sso/{tenant}"))
    }

    fn relying_party<'a>(&'a self, tenant: &str, sso: &'a Sso) -> RelyingParty<'a> {
        let mut redirect_uri = self.options.portal_url.clone();
        redirect_uri.set_path(&format!("/auth/sso/{tenant}/callback"));
        let Sso { issuer, client_id, .. } = sso;
        RelyingParty { http: &self.client, issuer, client_id, redirect_uri }
    }
}

pub async fn find(portal: App, fields: Fields) -> JsonResult {
    Ok(Json(json!({ "url": portal.sso_path(&fields.parsed("email")?).await.at("email")? })))
}

pub async fn start_by_email(portal: App, Params(query): Params<EmailQuery>) -> Result<Redirect> {
    Ok(Redirect::to(&portal.sso_path(&query.email.parse()?).await?))
}

pub async fn start(
    portal: App,
    client: ClientAddress,
    Path(tenant): Path<String>,
) -> Result<impl IntoResponse> {
    portal.limits.take(&RateKey::RedirectsFrom(client.0))?;
    let sso = portal.accounts.existing_sso(&tenant).await?;
    let (url, attempt) = portal.relying_party(&tenant, &sso).start().await?;
    Ok((
        [portal.cookies.set(PENDING_SIGN_IN, PendingSignIn { tenant, attempt })],
        Redirect::to(url.as_str()),
    ))
}

pub async fn finish(
    portal: App,
    client: ClientAddress,
    Path(tenant): Path<String>,
    headers: HeaderMap,
    fields: Fields,
) -> Result<impl IntoResponse> {
    portal.limits.take(&RateKey::RedirectsFrom(client.0))?;
    let state = fields.text("state")?;
    let pending = portal.cookies.get::<PendingSignIn>(PENDING_SIGN_IN, &headers);
    let expired = "this sign-in has expired, or began elsewhere; start again";
    let PendingSignIn { attempt, .. } = pending
        .filter(|it| it.tenant == tenant && it.attempt.state == state)
        .ok_or_else(|| PortalError::Unauthorized(expired.into()))?;
    let sso = portal.accounts.existing_sso(&tenant).await?;
    let secret = portal.accounts.client_secret(&tenant, &sso, &portal.key).await?;
    let provider = portal.relying_party(&tenant, &sso);
    let claims = provider.finish(attempt, fields.text("code")?, &secret).await?;
    let identity = Identity::try_from(claims)?;
    let present = portal.session(SESSION, &headers).await?.map(|session| session.user);
    let user = portal.accounts.sign_in_by_sso(&tenant, &sso, &identity, present.as_ref()).await?;
    let (mut cookies, answer) = portal.sign_in(&user, Method::Sso).await?;
    cookies.push(portal.cookies.clear(PENDING_SIGN_IN));
    Ok((AppendHeaders(cookies), Json(answer)))
}
