//! Handlers for members and invitations.

use axum::Json;
use axum::extract::Path;
use serde_json::json;

use super::authorization::{Caller, SignedIn};
use super::extract::Fields;
use super::{App, JsonResult};
use crate::error::AtField;
use crate::{Email, PortalError, Role, User};

pub async fn list(portal: App, member: Caller) -> JsonResult {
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
    let members = portal.accounts.members(&member.tenant.id).await?;
    let members: Vec<_> = members.iter().map(describe).collect();
    let invites = portal.accounts.invitations(&member.tenant.id).await?;
    Ok(Json(json!({ "members": members, "invites": invites })))
}

pub async fn invite(portal: App, member: Caller, fields: Fields) -> JsonResult {
    member.require_enabled()?;
    let (email, role): (Email, Role) = (fields.parsed("email")?, fields.parsed("role")?);
    let path = portal.accounts.invite(&member.actor(), &email, role).await.map_err(|error| {
        let field = if let PortalError::Forbidden(_) = error { "role" } else { "email" };
        error.at(field)
    })?;
    let link = portal.link(&path);
    Ok(Json(json!({ "invited": email, "role": role, "emailSent": false, "link": link })))
}

pub async fn withdraw_invitation(portal: App, member: Caller, fields: Fields) -> JsonResult {
    let removed =
        portal.accounts.withdraw_invitation(&member.actor(), &fields.parsed("email")?).await?;
    Ok(Json(json!({ "removed": removed })))
}

pub async fn accept(portal: App, session: SignedIn, fields: Fields) -> JsonResult {
    let tenant = fields.text("tenant")?;
    let role = portal.accounts.accept(&session.user, tenant, &fields.secret("invitation")?).await?;
    Ok(Json(json!({ "tenant": tenant, "role": role })))
}

pub async fn set_role(portal: App, member: Caller, id: Path<String>, fields: Fields) -> JsonResult {
    let role = fields.parsed("role")?;
    portal.accounts.set_role(&member.actor(), &id, role).await.at("role")?;
    Ok(Json(json!({ "id": *id, "role": role })))
}

pub async fn remove(portal: App, member: Caller, id: Path<String>) -> JsonResult {
    portal.accounts.remove_member(&member.actor(), &id).await?;
    Ok(Json(json!({ "removed": true })))
}
