//! Handlers for signing in with a password and a one-time code, and for signing out.

use std::time::Duration;

use axum::Json;
use axum::http::HeaderMap;
use axum::response::{AppendHeaders, IntoResponse};
use custody_evidence::Secret;
use custody_web::{CookieSpec, SetCookie};
use serde_json::{Value, json};

use super::extract::{ClientAddress, Fields};
use super::rate_limits::RateKey;
use super::{App, Portal};
use crate::accounts::{Method, Session};
use crate::error::AtField;
use crate::{Email, PortalError, Result, User};

/// Holds the session id of a user who is signed in.
pub const SESSION: CookieSpec =
    CookieSpec { name: "custody_session", lifetime: Duration::from_hours(12), persistent: true };
/// Holds the session id of a user who still has to enter a one-time code.
pub const CHALLENGE: CookieSpec =
    CookieSpec { name: "custody_mfa", lifetime: Duration::from_mins(5), persistent: true };

impl Portal {
    /// The session that the request's `cookie` names.
    pub(super) async fn session(
        &self,
        cookie: CookieSpec,
        headers: &HeaderMap,
    ) -> Result<Option<Session>> {
        let Some(id) = self.cookies.get::<Secret>(cookie, headers) else { return Ok(None) };
        self.accounts.session(&id).await
    }

    pub(super) async fn start_session(
        &self,
        cookie: CookieSpec,
        user: &User,
        method: Method,
    ) -> Result<SetCookie> {
        let id = self.accounts.start_session(user, method, cookie.lifetime).await?;
        Ok(self.cookies.set(cookie, id.expose()))
    }

    /// Signs in somebody who has passed the first step, or asks them for the second.
    pub(super) async fn sign_in(
        &self,
        user: &User,
        method: Method,
    ) -> Result<(Vec<SetCookie>, Value)> {
        Ok(if user.has_mfa() {
            let cookies = vec![
                self.start_session(CHALLENGE, user, method).await?,
                self.cookies.clear(SESSION),
            ];
            (cookies, json!({ "mfa": true }))
        } else {
            (vec![self.start_session(SESSION, user, method).await?], json!({ "email": user.email }))
        })
    }

    /// Consumes the one-time code in `fields`, or fails if it is invalid.
    pub(super) async fn consume_code(&self, user: &User, fields: &Fields) -> Result<()> {
        let wrong = || PortalError::Unauthorized("that code is wrong, or has been used".into());
        let check = async {
            let is_good = self.accounts.consume_code(user, fields.text("code")?, &self.key).await?;
            is_good.then_some(()).ok_or_else(wrong)
        };
        self.limits.attempt(RateKey::CodesFor(user.id.clone()), check).await.at("code")
    }
}

pub async fn password(
    portal: App,
    client: ClientAddress,
    fields: Fields,
) -> Result<impl IntoResponse> {
    let (email, password): (Email, _) = (fields.parsed("email")?, fields.secret("password")?);
    portal.limits.take(&RateKey::LoginsFrom(client.0))?;
    let check = portal.accounts.authenticate(&email, password);
    let user =
        portal.limits.attempt(RateKey::PasswordsFor(email.clone()), check).await.at("password")?;
    let (cookies, answer) = portal.sign_in(&user, Method::Password).await?;
    Ok((AppendHeaders(cookies), Json(answer)))
}

pub async fn code(portal: App, headers: HeaderMap, fields: Fields) -> Result<impl IntoResponse> {
    let expired = || PortalError::Unauthorized("this sign-in has expired; start again".into());
    let challenge = portal.session(CHALLENGE, &headers).await?.ok_or_else(expired)?;
    let user = &challenge.user;
    portal.consume_code(user, &fields).await?;
    portal.accounts.end_session(&challenge).await?;
    let cookies = [
        portal.start_session(SESSION, user, challenge.method).await?,
        portal.cookies.clear(CHALLENGE),
    ];
    Ok((AppendHeaders(cookies), Json(json!({ "email": user.email }))))
}

pub async fn sign_out(portal: App, headers: HeaderMap) -> Result<impl IntoResponse> {
    let cookies = [SESSION, CHALLENGE];
    for cookie in cookies {
        if let Some(session) = portal.session(cookie, &headers).await? {
            portal.accounts.end_session(&session).await?;
        }
    }
    let cleared = cookies.map(|cookie| portal.cookies.clear(cookie));
    Ok((AppendHeaders(cleared), Json(json!({ "ok": true }))))
}
