//! Handlers for members and invitations.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use serde_json::json;

use super::authorization::{Caller, Member};
use super::extract::Fields;
use super::{App, JsonResult};
use crate::accounts::Session;
use crate::error::AtField;
use crate::{Email, PortalError, Role, User};

pub async fn list(State(portal): App, Extension(Member { tenant, .. }): Caller) -> JsonResult {
    let describe = |user: &User| {
        json!({
            "id": user.id,
            "email": user.email,
            "name": user.name,
            "role": user.role,
            "mfa": user.has_mfa(),
            "sso": user.issuer.is_some(),
            "createdAt": user.created_at,
        })
    };
    let members: Vec<_> = portal.accounts.members(&tenant.id).await?.iter().map(describe).collect();
    let invites = portal.accounts.invitations(&tenant.id).await?;
    Ok(Json(json!({ "members": members, "invites": invites })))
}

pub async fn invite(State(portal): App, Extension(member): Caller, fields: Fields) -> JsonResult {
    member.require_enabled()?;
    let (email, role): (Email, Role) = (fields.parsed("email")?, fields.parsed("role")?);
    let path = portal.accounts.invite(&member.actor(), &email, role).await.map_err(|error| {
        let field = if let PortalError::Forbidden(_) = error { "role" } else { "email" };
        error.at(field)
    })?;
    let link = portal.link(&path);
    Ok(Json(json!({ "invited": email, "role": role, "emailSent": false, "link": link })))
}

pub async fn withdraw_invitation(
    State(portal): App,
    Extension(member): Caller,
    fields: Fields,
) -> JsonResult {
    let removed =
        portal.accounts.withdraw_invitation(&member.actor(), &fields.parsed("email")?).await?;
    Ok(Json(json!({ "removed": removed })))
}

pub async fn accept(
    State(portal): App,
    Extension(session): Extension<Session>,
    fields: Fields,
) -> JsonResult {
    let tenant = fields.text("tenant")?;
    let role = portal.accounts.accept(&session.user, tenant, &fields.secret("invitation")?).await?;
    Ok(Json(json!({ "tenant": tenant, "role": role })))
}

pub async fn set_role(
    State(portal): App,
    Extension(member): Caller,
    Path(id): Path<String>,
    fields: Fields,
) -> JsonResult {
    let role = fields.parsed("role")?;
    portal.accounts.set_role(&member.actor(), &id, role).await.at("role")?;
    Ok(Json(json!({ "id": id, "role": role })))
}

pub async fn remove(
    State(portal): App,
    Extension(member): Caller,
    Path(id): Path<String>,
) -> JsonResult {
    portal.accounts.remove_member(&member.actor(), &id).await?;
    Ok(Json(json!({ "removed": true })))
}
