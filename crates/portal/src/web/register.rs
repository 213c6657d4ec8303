//! Handlers that create accounts and tenants.

use std::net::IpAddr;

use axum::Json;
use axum::response::IntoResponse;
use custody_log::registry::Tenant;
use serde_json::{Value, json};

use super::authorization::SignedIn;
use super::extract::{ClientAddress, Fields};
use super::rate_limits::RateKey;
use super::sign_in::SESSION;
use super::{App, JsonResult, Portal};
use crate::accounts::Method;
use crate::error::AtField;
use crate::{Email, PortalError, Result, User, input};

const FIRST_KEY_LABEL: &str = "first key";

pub async fn register(
    portal: App,
    client: ClientAddress,
    fields: Fields,
) -> Result<impl IntoResponse> {
    let (user, answer) = if fields.has("invitation") {
        portal.register_invited(&fields).await?
    } else {
        portal.register_uninvited(client.0, &fields).await?
    };
    Ok(([portal.start_session(SESSION, &user, Method::Password).await?], Json(answer)))
}

pub async fn onboard(
    portal: App,
    session: SignedIn,
    client: ClientAddress,
    fields: Fields,
) -> JsonResult {
    portal.require_open_registration()?;
    let id = fields.checked("tenant", input::tenant_id)?;
    portal.limits.take(&RateKey::RegistrationsFrom(client.0))?;
    let tenant = portal.accounts.create_tenant(&session.user, id).await.at("tenant")?;
    portal.issue_first_key(&session.user, &tenant).await.map(Json)
}

impl Portal {
    pub(super) fn require_open_registration(&self) -> Result<()> {
        let closed = "registration is by invitation; ask your team or the log's operator for one";
        self.options.open_registration.then_some(()).ok_or(PortalError::Forbidden(closed.into()))
    }

    async fn register_uninvited(&self, address: IpAddr, fields: &Fields) -> Result<(User, Value)> {
        self.require_open_registration()?;
        let name = fields.checked("name", input::line)?;
        let company = fields.checked("company", input::line)?;
        let email: Email = fields.parsed("email")?;
        let password = fields.checked("password", input::new_password)?;
        let id =
            fields.has("tenant").then(|| fields.checked("tenant", input::tenant_id)).transpose()?;
        self.limits.take(&RateKey::RegistrationsFrom(address))?;

        let user = self.accounts.add_user(&email, name, Some(company), password).await?;
        let Some(id) = id else { return Ok((user, json!({ "email": email, "tenant": null }))) };
        let tenant =
            self.remove_user_on_error(&user, self.accounts.create_tenant(&user, id).await).await;
        let welcome = self.issue_first_key(&user, &tenant.at("tenant")?).await?;
        Ok((user, welcome))
    }

    async fn register_invited(&self, fields: &Fields) -> Result<(User, Value)> {
        let code = fields.secret("invitation")?;
        let invitation = self.accounts.invitation_by_code(&code).await?;
        let (email, tenant) = (&invitation.email, &invitation.tenant_id);
        let name = fields.checked("name", input::line)?;
        let password = fields.checked("password", input::new_password)?;
        self.limits.take(&RateKey::PasswordsFor(email.clone()))?;

        let user = self.accounts.add_user(email, name, None, password).await?;
        let role = self
            .remove_user_on_error(&user, self.accounts.accept(&user, tenant, &code).await)
            .await?;
        Ok((user, json!({ "email": email, "tenant": tenant, "role": role })))
    }

    /// Deletes a new account if it got no tenant, so that the form can be sent again.
    async fn remove_user_on_error<T>(&self, user: &User, joined: Result<T>) -> Result<T> {
        if joined.is_err() {
            self.accounts.remove_user(&user.actor(), user).await?;
        }
        joined
    }

    async fn issue_first_key(&self, owner: &User, tenant: &Tenant) -> Result<Value> {
        let token = self.registry().mint_token(&owner.actor(), &tenant.id, FIRST_KEY_LABEL).await?;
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
