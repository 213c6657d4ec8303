//! Members and invitations.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use serde_json::json;

use super::extract::Fields;
use super::guard::Member;
use super::{Answer, App};
use crate::accounts::Session;
use crate::error::Blame;
use crate::{Email, PortalError, Role, User};

type Caller = Extension<Member>;

pub async fn list(State(portal): App, Extension(Member { tenant, .. }): Caller) -> Answer {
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
    Ok(Json(
        json!({ "members": members, "invites": portal.accounts.invitations(&tenant.id).await? }),
    ))
}

pub async fn invite(State(portal): App, Extension(member): Caller, fields: Fields) -> Answer {
    member.require_enabled()?;
    let (email, role): (Email, Role) = (fields.parsed("email")?, fields.parsed("role")?);
    let path = portal.accounts.invite(&member.actor(), &email, role).await.map_err(|error| {
        let field = if let PortalError::Forbidden(_) = error { "role" } else { "email" };
        error.at(field)
    })?;
    Ok(Json(
        json!({ "invited": email, "role": role, "emailSent": false, "link": portal.link(&path) }),
    ))
}

pub async fn uninvite(State(portal): App, Extension(member): Caller, fields: Fields) -> Answer {
    let removed = portal.accounts.uninvite(&member.actor(), &fields.parsed("email")?).await?;
    Ok(Json(json!({ "removed": removed })))
}

pub async fn accept(
    State(portal): App,
    Extension(session): Extension<Session>,
    fields: Fields,
) -> Answer {
    let tenant = fields.text("tenant")?;
    let role = portal.accounts.accept(&session.user, tenant, &fields.secret("invitation")?).await?;
    Ok(Json(json!({ "tenant": tenant, "role": role })))
}

pub async fn set_role(
    State(portal): App,
    Extension(member): Caller,
    Path(id): Path<String>,
    fields: Fields,
) -> Answer {
    let role = fields.parsed("role")?;
    portal.accounts.set_role(&member.actor(), &id, role).await.at("role")?;
    Ok(Json(json!({ "id": id, "role": role })))
}

pub async fn remove(
    State(portal): App,
    Extension(member): Caller,
    Path(id): Path<String>,
) -> Answer {
    portal.accounts.remove_member(&member.actor(), &id).await?;
    Ok(Json(json!({ "removed": true })))
}
