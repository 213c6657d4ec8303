//! Who may ask.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::post;
use axum::{Form, Router};
use custody_evidence::Secret;
use custody_plumbing::http::{bearer, is_local_host};
use serde::Deserialize;

use super::api::Failure;
use super::server::{Answer, Refusal};

const COOKIE: &str = "custody_console=";

struct Gate {
    token: Secret,
    /// What a browser gets for the token. Cookies go to every port of a host, so it is not the token.
    session: Secret,
}

#[derive(Deserialize)]
struct Login {
    token: Secret,
}

fn text(headers: &HeaderMap, name: header::HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub async fn local_names_only(request: Request, next: Next) -> Response {
    let authority = text(request.headers(), header::HOST).parse::<Authority>();
    if authority.is_ok_and(|authority| is_local_host(authority.host())) {
        return next.run(request).await;
    }
    Refusal(
        StatusCode::FORBIDDEN,
        "Open this console as localhost, or serve it on another --host.".into(),
    )
    .into_response()
}

/// Puts `router` behind `token`, which a browser gives once in a form.
pub fn guard(router: Router, token: Secret) -> Router {
    let gate = Arc::new(Gate { token, session: Secret::generate() });
    router
        .layer(middleware::from_fn_with_state(gate.clone(), admit))
        .route("/login", post(log_in).with_state(gate))
}

impl Gate {
    fn admits(&self, request: &Request) -> bool {
        let headers = request.headers();
        let mut cookies = text(headers, header::COOKIE)
            .split(';')
            .filter_map(|cookie| cookie.trim().strip_prefix(COOKIE));
        // Another port of this host is the same site, so the cookie alone does not show where a form was.
        let origin = text(headers, header::ORIGIN).split_once("://").map(|(_, host)| host);
        let is_from_here =
            *request.method() == Method::GET || origin == Some(text(headers, header::HOST));
        bearer(headers).is_some_and(|token| Secret::new(token) == self.token)
            || (is_from_here && cookies.any(|session| Secret::new(session) == self.session))
    }
}

async fn admit(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    if gate.admits(&request) {
        return next.run(request).await;
    }
    let refusal = Refusal(StatusCode::UNAUTHORIZED, "This console needs its token.".into());
    match request.uri().path() {
        "/" => (StatusCode::OK, refusal).into_response(),
        path if path.starts_with("/api/") => Failure(refusal).into_response(),
        _ => refusal.into_response(),
    }
}

async fn log_in(State(gate): State<Arc<Gate>>, Form(login): Form<Login>) -> Answer<Response> {
    if login.token != gate.token {
        return Err(Refusal(StatusCode::UNAUTHORIZED, "That is not the token.".into()));
    }
    let cookie = format!("{COOKIE}{}; Path=/; HttpOnly; SameSite=Strict", gate.session.expose());
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}
