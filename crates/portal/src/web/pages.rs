//! Handlers for the HTML pages. They hide what the caller's role forbids, and the API enforces it.

use askama::Template;
use axum::http::HeaderMap;
use axum::response::{Html, IntoResponse, Redirect, Response};
use custody_evidence::{Secret, Time};
use custody_log::registry::{Plan, Policy};
use custody_web::HttpError;
use serde::Deserialize;

use super::App;
use super::authorization::{Caller, Member, SignedIn};
use super::chart::Chart;
use super::extract::Params;
use super::sign_in::{CHALLENGE, SESSION};
use super::tenant::{ApiKey, AuditPage, Overview, PageQuery};
use crate::accounts::Invitation;
use crate::{PortalError, Result, Role, User};

type Page = Result<Response>;

fn render(page: impl Template) -> Page {
    Ok(Html(custody_web::render(&page)).into_response())
}

/// Formats a time to the minute.
fn format_time(time: &Time) -> String {
    time.timestamp().strftime("%F %R UTC").to_string()
}

/// Formats a number with thousands separators.
fn format_count(number: &u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", format_count(&thousands), number % 1000),
    }
}

pub async fn overview(portal: App, member: Caller) -> Page {
    #[derive(Template)]
    #[template(path = "overview.html")]
    struct View<'a> {
        user: User,
        role: Role,
        disabled: bool,
        overview: &'a Overview,
        chart: Chart<'a>,
    }
    let Member { user, tenant, role } = member.0;
    let overview = &portal.overview(&tenant).await?;
    let (disabled, chart) =
        (tenant.disabled_at.is_some(), Chart::new(&overview.months, overview.quota));
    render(View { user, role, disabled, overview, chart })
}

pub async fn keys(portal: App, member: Caller) -> Page {
    #[derive(Template)]
    #[template(path = "keys.html")]
    struct View {
        user: User,
        role: Role,
        keys: Vec<ApiKey>,
    }
    let Member { user, tenant, role } = member.0;
    render(View { user, role, keys: portal.keys(&tenant.id).await? })
}

pub async fn members(portal: App, member: Caller) -> Page {
    #[derive(Template)]
    #[template(path = "members.html")]
    struct View {
        user: User,
        /// The roles that the caller may give and take.
        managed: Vec<Role>,
        members: Vec<User>,
        invitations: Vec<Invitation>,
    }
    let Member { user, tenant, role } = member.0;
    render(View {
        user,
        managed: Role::ALL.into_iter().filter(|other| role >= Role::Admin.max(*other)).collect(),
        members: portal.accounts.members(&tenant.id).await?,
        invitations: portal.accounts.invitations(&tenant.id).await?,
    })
}

pub async fn policies(portal: App, member: Caller) -> Page {
    #[derive(Template)]
    #[template(path = "policies.html")]
    struct View {
        user: User,
        role: Role,
        policies: Vec<Policy>,
    }
    let Member { user, tenant, role } = member.0;
    render(View { user, role, policies: portal.registry().policies(&tenant.id).await? })
}

pub async fn activity(portal: App, member: Caller, Params(paging): Params<PageQuery>) -> Page {
    #[derive(Template)]
    #[template(path = "activity.html")]
    struct View {
        user: User,
        audit_page: AuditPage,
    }
    let Member { user, tenant, .. } = member.0;
    render(View { user, audit_page: portal.audit_page(&tenant.id, paging).await? })
}

pub async fn account(portal: App, session: SignedIn) -> Page {
    #[derive(Template)]
    #[template(path = "account.html")]
    struct View {
        user: User,
        open_registration: bool,
        /// The issuer of the tenant's single sign-on.
        issuer: Option<String>,
    }
    let user = session.0.user;
    let sso = portal.accounts.sso(user.tenant_id.as_deref().unwrap_or_default()).await?;
    let open_registration = portal.options.open_registration;
    render(View { user, open_registration, issuer: sso.map(|sso| sso.issuer) })
}

pub async fn login(portal: App, headers: HeaderMap) -> Page {
    #[derive(Template)]
    #[template(path = "login.html")]
    struct View {
        wants_code: bool,
        open_registration: bool,
    }
    if portal.session(SESSION, &headers).await?.is_some() {
        return Ok(Redirect::to("/").into_response());
    }
    let wants_code = portal.session(CHALLENGE, &headers).await?.is_some();
    render(View { wants_code, open_registration: portal.options.open_registration })
}

pub async fn register(portal: App) -> Page {
    #[derive(Template)]
    #[template(path = "register.html")]
    struct View;
    portal.require_open_registration()?;
    render(View)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LinkQuery {
    code: String,
    state: String,
}

pub async fn join(portal: App, headers: HeaderMap, Params(link): Params<LinkQuery>) -> Page {
    #[derive(Template)]
    #[template(path = "join.html")]
    struct View {
        code: String,
        invitation: Invitation,
        is_signed_in: bool,
        /// Whether the tenant has single sign-on, and if so whether it allows nothing else.
        sso_enforced: Option<bool>,
    }
    let invitation = portal.accounts.invitation_by_code(&Secret::new(&link.code)).await?;
    let session = portal.session(SESSION, &headers).await?;
    let is_signed_in = session.is_some_and(|session| session.user.email == invitation.email);
    let sso_enforced = portal.accounts.sso(&invitation.tenant_id).await?.map(|sso| sso.enforced);
    render(View { code: link.code, invitation, is_signed_in, sso_enforced })
}

pub async fn callback(Params(link): Params<LinkQuery>) -> Page {
    #[derive(Template)]
    #[template(path = "callback.html")]
    struct View {
        link: LinkQuery,
    }
    if link.code.is_empty() {
        // Anybody can put an `error_description` in this URL, so it is not shown.
        return Err(PortalError::Forbidden("your identity provider did not sign you in".into()));
    }
    render(View { link })
}

/// Replaces the JSON error of a page's route with a page or a redirect.
pub async fn show_errors(mut response: Response) -> Page {
    /// A link from another site arrives without our `SameSite=Strict` cookies, and so would a
    /// redirect. This page navigates by itself, so the browser sends them.
    #[derive(Template)]
    #[template(path = "to_login.html")]
    struct ToLogin;
    let status = response.status();
    Ok(match response.extensions_mut().remove() {
        None => response,
        Some(PortalError::NoTenant) => Redirect::to("/account").into_response(),
        Some(PortalError::Unauthorized(_)) => (status, render(ToLogin)?).into_response(),
        Some(error) => HttpError(status, error.public_message() + ".").into_page("/"),
    })
}
