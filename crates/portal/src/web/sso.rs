//! Single sign-on, as the browser goes through it.
//!
//! A browser that comes back from the provider withholds our strict cookies. So the callback is
//! only a page, which posts what it was given from our own site.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use custody_web::CookieSpec;
use custody_web::oidc::{RelyingParty, SignInAttempt};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::extract::{Address, Fields, Params};
use super::limits::Counted;
use super::sign_in::SESSION;
use super::{Answer, App, Portal};
use crate::accounts::{Identity, Method};
use crate::error::Blame;
use crate::{Email, PortalError, Result, Sso};

/// Holds a [`Pending`] while the browser is at the provider.
const PENDING: CookieSpec =
    CookieSpec { name: "custody_sso", lifetime: Duration::from_mins(10), persistent: true };

#[derive(Serialize, Deserialize)]
struct Pending {
    tenant: String,
    #[serde(flatten)]
    attempt: SignInAttempt,
}

#[derive(Deserialize)]
pub struct ByEmail {
    email: String,
}

impl Portal {
    /// Where the holder of this address starts.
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

pub async fn find(State(portal): App, fields: Fields) -> Answer {
    Ok(Json(json!({ "url": portal.sso_path(&fields.parsed("email")?).await.at("email")? })))
}

pub async fn start_by_email(
    State(portal): App,
    Params(query): Params<ByEmail>,
) -> Result<Redirect> {
    Ok(Redirect::to(&portal.sso_path(&query.email.parse()?).await?))
}

pub async fn start(
    State(portal): App,
    Address(address): Address,
    Path(tenant): Path<String>,
) -> Result<impl IntoResponse> {
    portal.limits.take(&Counted::RedirectsFrom(address))?;
    let sso = portal.accounts.existing_sso(&tenant).await?;
    let (url, attempt) = portal.relying_party(&tenant, &sso).start().await?;
    Ok(([portal.cookies.set(PENDING, Pending { tenant, attempt })], Redirect::to(url.as_str())))
}

pub async fn finish(
    State(portal): App,
    Address(address): Address,
    Path(tenant): Path<String>,
    headers: HeaderMap,
    fields: Fields,
) -> Result<impl IntoResponse> {
    portal.limits.take(&Counted::RedirectsFrom(address))?;
    let state = fields.text("state")?;
    let pending = portal.cookies.get::<Pending>(PENDING, &headers);
    let expired = "this sign-in has expired, or began elsewhere; start again";
    let Pending { attempt, .. } = pending
        .filter(|it| it.tenant == tenant && it.attempt.state == state)
        .ok_or_else(|| PortalError::Unauthorized(expired.into()))?;
    let sso = portal.accounts.existing_sso(&tenant).await?;
    let secret = portal.accounts.client_secret(&tenant, &sso, &portal.key).await?;
    let provider = portal.relying_party(&tenant, &sso);
    let claims = provider.finish(attempt, fields.text("code")?, &secret).await?;
    let identity = Identity::try_from(claims)?;
    let present = portal.session(SESSION, &headers).await?.map(|session| session.user);
    let user = portal.accounts.admit(&tenant, &sso, &identity, present.as_ref()).await?;
    let (mut cookies, answer) = portal.admit(&user, Method::Sso).await?;
    cookies.push(portal.cookies.clear(PENDING));
    Ok((AppendHeaders(cookies), Json(answer)))
}
