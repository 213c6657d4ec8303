//! What is checked before any handler runs: the session, the role, and a write's body and origin.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::Response;
use custody_log::registry::Tenant;
use custody_plumbing::http::{BodyError, has_type, read_request};
use custody_web::check_csrf;
use serde_json::{Map, Value};

use super::Portal;
use super::sign_in::SESSION;
use crate::accounts::Actor;
use crate::{PortalError, Result, Role, User};

const LARGEST_BODY: usize = 64 << 10;
/// An event holds a whole subscription, which is not ours to keep small.
const LARGEST_EVENT: usize = 1 << 20;

/// Who may use a route.
#[derive(Clone, Copy)]
pub enum Access {
    Anyone,
    /// Anyone, since the handler checks Stripe's signature.
    Stripe,
    /// Somebody who is signed in. The handler can extract their `Session`.
    Account,
    /// A member with at least this role. The handler can extract the [`Member`].
    Member(Role),
}

/// The caller in their tenant. Handlers take the tenant from here, and never from the request.
#[derive(Clone)]
pub struct Member {
    pub user: User,
    pub tenant: Tenant,
    pub role: Role,
}

impl Member {
    pub fn actor(&self) -> Actor<'_> {
        Actor {
            name: self.user.actor(),
            user_id: Some(&self.user.id),
            tenant: &self.tenant.id,
            role: self.role,
        }
    }

    /// A disabled tenant can still read, revoke and cancel, but adds nothing.
    pub fn require_enabled(&self) -> Result<()> {
        let refusal = "this tenant is disabled; ask the log's operator";
        self.tenant.disabled_at.map_or(Ok(()), |_| Err(PortalError::Forbidden(refusal.into())))
    }
}

impl Portal {
    pub(super) async fn member(&self, user: &User) -> Result<Option<Member>> {
        let Some((tenant, role)) = user.tenant_id.as_ref().zip(user.role) else { return Ok(None) };
        let tenant = self.registry().existing_tenant(tenant).await?;
        Ok(Some(Member { user: user.clone(), tenant, role }))
    }

    /// Refuses a caller who lacks `access`, and adds what is known of any other to the request.
    async fn authorize(&self, access: Access, request: &mut Parts) -> Result<()> {
        if let Access::Anyone | Access::Stripe = access {
            return Ok(());
        }
        let session = self.session(SESSION, &request.headers).await?;
        let session = session.ok_or_else(|| PortalError::Unauthorized("sign in first".into()))?;
        if let Access::Member(needed) = access {
            let member = self.member(&session.user).await?.ok_or(PortalError::NoTenant)?;
            member.role.require(needed)?;
            request.extensions.insert(member);
        }
        request.extensions.insert(session);
        Ok(())
    }
}

pub async fn guard(
    State((portal, access, method)): State<(Arc<Portal>, Access, Method)>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, mut body) = request.into_parts();
    portal.authorize(access, &mut parts).await?;
    if !method.is_safe() {
        let limit = if let Access::Stripe = access { LARGEST_EVENT } else { LARGEST_BODY };
        body = json_body(&parts.headers, body, limit).await?;
        check_csrf(&method, &parts.headers, Some(&portal.options.portal_url))
            .map_err(|error| PortalError::Forbidden(error.1))?;
        // A caller can hold the body back until after their removal.
        portal.authorize(access, &mut parts).await?;
    }
    Ok(next.run(Request::from_parts(parts, body)).await)
}

async fn json_body(headers: &HeaderMap, body: Body, limit: usize) -> Result<Body> {
    if !has_type(headers, "application/json") {
        return Err(PortalError::invalid("a write needs `Content-Type: application/json`"));
    }
    let bytes = match read_request(body, limit).await {
        Err(BodyError::TooLarge(limit)) => return Err(PortalError::TooLarge(limit)),
        other => other.map_err(PortalError::invalid)?,
    };
    serde_json::from_slice::<Map<String, Value>>(&bytes).map_err(|error| {
        PortalError::Invalid(format!("the body must be a JSON object: {error}"))
    })?;
    Ok(bytes.into())
}
