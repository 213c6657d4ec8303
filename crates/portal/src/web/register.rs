//! New accounts and new tenants.

use std::net::IpAddr;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use custody_log::registry::Tenant;
use serde_json::{Value, json};

use super::extract::{Address, Fields};
use super::limits::Counted;
use super::sign_in::SESSION;
use super::{Answer, App, Portal};
use crate::accounts::{Method, Session};
use crate::error::Blame;
use crate::{Email, PortalError, Result, User, input};

const FIRST_KEY: &str = "first key";

pub async fn register(
    State(portal): App,
    Address(address): Address,
    fields: Fields,
) -> Result<impl IntoResponse> {
    let (user, answer) = if fields.has("invitation") {
        portal.register_invited(&fields).await?
    } else {
        portal.register_openly(address, &fields).await?
    };
    Ok(([portal.start(SESSION, &user, Method::Password).await?], Json(answer)))
}

pub async fn onboard(
    State(portal): App,
    Extension(Session { user, .. }): Extension<Session>,
    Address(address): Address,
    fields: Fields,
) -> Answer {
    portal.require_open()?;
    let id = fields.checked("tenant", input::tenant_id)?;
    portal.limits.take(&Counted::RegistrationsFrom(address))?;
    let tenant = portal.accounts.found_tenant(&user, id).await.at("tenant")?;
    portal.welcome_sheet(&user, &tenant).await.map(Json)
}

impl Portal {
    pub(super) fn require_open(&self) -> Result<()> {
        let closed = "registration is by invitation; ask your team or the log's operator for one";
        self.options
            .open_registration
            .then_some(())
            .ok_or_else(|| PortalError::Forbidden(closed.into()))
    }

    async fn register_openly(&self, address: IpAddr, fields: &Fields) -> Result<(User, Value)> {
        self.require_open()?;
        let name = fields.checked("name", input::line)?;
        let company = fields.checked("company", input::line)?;
        let email: Email = fields.parsed("email")?;
        let password = fields.checked("password", input::new_password)?;
        let id =
            fields.has("tenant").then(|| fields.checked("tenant", input::tenant_id)).transpose()?;
        self.limits.take(&Counted::RegistrationsFrom(address))?;

        let user = self.accounts.add_user(&email, name, Some(company), password).await?;
        let Some(id) = id else { return Ok((user, json!({ "email": email, "tenant": null }))) };
        let tenant = self.or_undo(&user, self.accounts.found_tenant(&user, id).await).await;
        let sheet = self.welcome_sheet(&user, &tenant.at("tenant")?).await?;
        Ok((user, sheet))
    }

    async fn register_invited(&self, fields: &Fields) -> Result<(User, Value)> {
        let code = fields.secret("invitation")?;
        let invitation = self.accounts.invitation_with(&code).await?;
        let (email, tenant) = (&invitation.email, &invitation.tenant_id);
        let name = fields.checked("name", input::line)?;
        let password = fields.checked("password", input::new_password)?;
        self.limits.take(&Counted::PasswordsFor(email.clone()))?;

        let user = self.accounts.add_user(email, name, None, password).await?;
        let role = self.or_undo(&user, self.accounts.accept(&user, tenant, &code).await).await?;
        Ok((user, json!({ "email": email, "tenant": tenant, "role": role })))
    }

    /// Takes a new account back if it got no tenant, so that the form can be sent again.
    async fn or_undo<T>(&self, user: &User, joined: Result<T>) -> Result<T> {
        if joined.is_err() {
            self.accounts.remove_user(&user.actor(), user).await?;
        }
        joined
    }

    async fn welcome_sheet(&self, owner: &User, tenant: &Tenant) -> Result<Value> {
        let token = self.registry().mint_token(&owner.actor(), &tenant.id, FIRST_KEY).await?;
        let welcome = self.welcome(tenant);
        Ok(json!({
            "email": owner.email,
            "tenant": tenant.id,
            "logId": tenant.log_id,
            "plan": tenant.plan,
            "token": token.expose(),
            "tokenHash": token.hash().short(),
            "welcome": welcome.to_string(),
            "setup": welcome.settings(),
            "exportCommand": welcome.export_command(),
        }))
    }
}
