//! The middleware that checks a request's session and role, and a write's body and origin.

use std::sync::Arc;

use axum::Extension;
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
use crate::accounts::{Actor, Session};
use crate::{PortalError, Result, Role, User};

const MAX_BODY_BYTES: usize = 64 << 10;
/// A Stripe event contains a whole subscription, whose size we do not control.
const MAX_WEBHOOK_BYTES: usize = 1 << 20;

/// Who may use a route.
#[derive(Clone, Copy)]
pub enum Access {
    Anyone,
    /// Anyone, since the handler checks Stripe's signature.
    Stripe,
    /// Somebody who is signed in.
    Account,
    /// A member with at least this role.
    Member(Role),
}

/// The caller and their tenant. Handlers take the tenant from here, never from the request.
#[derive(Clone)]
pub struct Member {
    pub user: User,
    pub tenant: Tenant,
    pub role: Role,
}

/// The extractor for a route with [`Access::Member`].
pub type Caller = Extension<Member>;
/// The extractor for a route with [`Access::Account`].
pub type SignedIn = Extension<Session>;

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
        let reason = "this tenant is disabled; ask the log's operator";
        self.tenant.disabled_at.map_or(Ok(()), |_| Err(PortalError::Forbidden(reason.into())))
    }
}

impl Portal {
    pub(super) async fn member(&self, user: &User) -> Result<Option<Member>> {
        let Some((tenant, role)) = user.tenant_id.as_ref().zip(user.role) else { return Ok(None) };
        let tenant = self.registry().existing_tenant(tenant).await?;
        Ok(Some(Member { user: user.clone(), tenant, role }))
    }

    /// Fails if the caller lacks `access`. Otherwise adds their session and membership to the
    /// request.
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

pub async fn authorize_request(
    State((portal, access, method)): State<(Arc<Portal>, Access, Method)>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, mut body) = request.into_parts();
    portal.authorize(access, &mut parts).await?;
    if !method.is_safe() {
        let limit = if let Access::Stripe = access { MAX_WEBHOOK_BYTES } else { MAX_BODY_BYTES };
        body = json_body(&parts.headers, body, limit).await?;
        check_csrf(&method, &parts.headers, Some(&portal.options.portal_url))
            .map_err(|error| PortalError::Forbidden(error.1))?;
        // The caller may have been removed while the body was arriving.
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
