//! The table of all routes, with the access that each requires.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{self, MethodRouter};
use custody_web::{ConnectSrc, script, security_headers, stylesheet};

use super::authorization::Access::{self, Account, Anyone, Member, Stripe};
use super::authorization::authorize_request;
use super::{Portal, account, billing, members, pages, register, sign_in, sso, tenant};
use crate::PortalError;
use crate::Role::{Admin, Owner, Readonly, Reviewer};

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    access: Access,
    handler: MethodRouter<Arc<Portal>>,
}

pub fn api() -> Vec<Route> {
    vec![
        get("/health", Anyone, tenant::health),
        post("/api/register", Anyone, register::register),
        post("/api/onboard", Account, register::onboard),
        post("/api/login", Anyone, sign_in::password),
        post("/api/login/mfa", Anyone, sign_in::code),
        post("/api/login/sso", Anyone, sso::find),
        post("/auth/sso/{tenant}/callback", Anyone, sso::finish),
        post("/api/logout", Anyone, sign_in::sign_out),
        get("/api/me", Account, account::me),
        post("/api/password", Account, account::change_password),
        post("/api/mfa/setup", Account, account::set_up_mfa),
        post("/api/mfa/enable", Account, account::enable_mfa),
        post("/api/mfa/disable", Account, account::disable_mfa),
        post("/api/mfa/recovery", Account, account::renew_recovery_codes),
        get("/api/overview", Member(Readonly), tenant::overview),
        get("/api/audit", Member(Readonly), tenant::audit),
        get("/api/keys", Member(Readonly), tenant::keys),
        post("/api/keys", Member(Admin), tenant::mint_key),
        post("/api/keys/{prefix}/revoke", Member(Admin), tenant::revoke_key),
        get("/api/policies", Member(Readonly), tenant::policies),
        get("/api/policies/{id}", Member(Readonly), tenant::policy),
        post("/api/policies", Member(Reviewer), tenant::publish_policy),
        post("/api/policies/{id}/remove", Member(Reviewer), tenant::remove_policy),
        get("/api/members", Member(Readonly), members::list),
        post("/api/members", Member(Admin), members::invite),
        post("/api/members/{id}/role", Member(Admin), members::set_role),
        post("/api/members/{id}/remove", Member(Admin), members::remove),
        post("/api/invites/accept", Account, members::accept),
        post("/api/invites/remove", Member(Admin), members::withdraw_invitation),
        post("/api/checkout", Member(Owner), billing::checkout),
        post("/api/billing-portal", Member(Owner), billing::customer_portal),
        post("/stripe/webhook", Stripe, billing::webhook),
    ]
}

pub fn pages() -> Vec<Route> {
    vec![
        get("/", Member(Readonly), pages::overview),
        get("/keys", Member(Readonly), pages::keys),
        get("/members", Member(Readonly), pages::members),
        get("/policies", Member(Readonly), pages::policies),
        get("/activity", Member(Readonly), pages::activity),
        get("/account", Account, pages::account),
        get("/login", Anyone, pages::login),
        get("/register", Anyone, pages::register),
        get("/join", Anyone, pages::join),
        get("/auth/sso", Anyone, sso::start_by_email),
        get("/auth/sso/{tenant}", Anyone, sso::start),
        get("/auth/sso/{tenant}/callback", Anyone, pages::callback),
        get("/style.css", Anyone, stylesheet),
        get("/assets/portal.js", Anyone, async || script(include_str!("../../assets/portal.js"))),
    ]
}

pub fn router(portal: Arc<Portal>) -> Router {
    let mount = |routes: Vec<Route>| {
        routes.into_iter().fold(Router::new(), |router, route| {
            let state = (portal.clone(), route.access, route.method);
            router.route(
                route.path,
                route.handler.route_layer(from_fn_with_state(state, authorize_request)),
            )
        })
    };
    let routes = mount(api())
        .merge(mount(pages()).layer(map_response(pages::show_errors)))
        .fallback(async || PortalError::NotFound("there is nothing at this address".into()));
    security_headers(routes, ConnectSrc::SameOrigin).with_state(portal)
}

fn get<T: 'static>(path: &'static str, access: Access, to: impl Handler<T, Arc<Portal>>) -> Route {
    Route { method: Method::GET, path, access, handler: routing::get(to) }
}

fn post<T: 'static>(path: &'static str, access: Access, to: impl Handler<T, Arc<Portal>>) -> Route {
    Route { method: Method::POST, path, access, handler: routing::post(to) }
}
