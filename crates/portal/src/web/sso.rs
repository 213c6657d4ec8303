//! Single sign-on, as the browser goes through it.
//!
//! A browser that comes back from the provider withholds our strict cookies. So the callback is
//! only a page, which posts what it was given from our own site.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use serde::Deserialize;
use serde_json::json;

use super::cookies::{ATTEMPT, SESSION};
use super::extract::{Address, Fields, Params};
use super::limits::Counted;
use super::{Answer, App, Portal};
use crate::accounts::Method;
use crate::error::Blame;
use crate::oidc::{Attempt, RelyingParty};
use crate::{Email, PortalError, Result, Sso};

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
        let redirect_uri = self.link(&format!("/auth/sso/{tenant}/callback"));
        RelyingParty { client: &self.client, sso, redirect_uri }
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
    let attempt = Attempt::new(tenant);
    let url = portal.relying_party(&attempt.tenant, &sso).authorization_url(&attempt).await?;
    Ok(([portal.cookies.set(ATTEMPT, attempt)?], Redirect::to(url.as_str())))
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
    let attempt = portal.cookies.get::<Attempt>(ATTEMPT, &headers);
    let attempt =
        attempt.filter(|it| it.tenant == tenant && it.state == state).ok_or_else(|| {
            PortalError::Unauthorized(
                "this sign-in has expired, or began elsewhere; start again".into(),
            )
        })?;
    let sso = portal.accounts.existing_sso(&tenant).await?;
    let secret = portal.accounts.client_secret(&tenant, &sso, &portal.key).await?;
    let identity = portal
        .relying_party(&tenant, &sso)
        .identify(&attempt, fields.text("code")?, &secret)
        .await?;
    let present = portal.session(SESSION, &headers).await?.map(|session| session.user);
    let user = portal.accounts.admit(&tenant, &sso, &identity, present.as_ref()).await?;
    let (mut cookies, answer) = portal.admit(&user, Method::Sso).await?;
    cookies.push(portal.cookies.clear(ATTEMPT));
    Ok((AppendHeaders(cookies), Json(answer)))
}
