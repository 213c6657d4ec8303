//! Access control: the console's token and session, and the check of `Host` on loopback.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::post;
use axum::{Form, Router};
use custody_evidence::Secret;
use custody_plumbing::http::{bearer, is_local_host};
use custody_web::{CookieSpec, HttpError, SignedCookies, check_csrf, render};
use serde::Deserialize;

/// A browser sends a cookie to every port of a host, so this one does not hold the token.
const SESSION: CookieSpec =
    CookieSpec { name: "custody_console", lifetime: Duration::from_hours(720), persistent: false };
const NEEDS_TOKEN: &str = "This console needs its token.";

struct Auth {
    token: Secret,
    /// Their key is random, so sessions end with the process.
    cookies: SignedCookies,
}

#[derive(Deserialize)]
struct Login {
    token: Secret,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    message: &'static str,
}

pub async fn local_names_only(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let authority = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if authority.is_some_and(|authority| is_local_host(authority.host())) {
        return next.run(request).await;
    }
    let advice = "Open this console as localhost, or serve it on another --host.";
    HttpError(StatusCode::FORBIDDEN, advice.into()).into_page("/")
}

/// Puts `router` behind `token`, which a browser gives once in a form.
pub fn require_token(router: Router, token: Secret) -> Router {
    let cookies = SignedCookies::new(&Secret::generate(), false).expect("the key is long enough");
    let auth = Arc::new(Auth { token, cookies });
    router
        .layer(middleware::from_fn_with_state(auth.clone(), authenticate))
        .route("/login", post(log_in).with_state(auth))
}

async fn authenticate(State(auth): State<Arc<Auth>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let has_token = bearer(headers).is_some_and(|token| Secret::new(token) == auth.token);
    let has_session = auth.cookies.get::<()>(SESSION, headers).is_some();
    if has_token || (has_session && check_csrf(request.method(), headers, None).is_ok()) {
        return next.run(request).await;
    }
    match request.uri().path() {
        "/" => sign_in_page(StatusCode::OK, NEEDS_TOKEN),
        path if path.starts_with("/api/") => {
            HttpError(StatusCode::UNAUTHORIZED, NEEDS_TOKEN.into()).into_response()
        }
        _ => sign_in_page(StatusCode::UNAUTHORIZED, NEEDS_TOKEN),
    }
}

async fn log_in(State(auth): State<Arc<Auth>>, Form(login): Form<Login>) -> Response {
    if login.token != auth.token {
        return sign_in_page(StatusCode::UNAUTHORIZED, "That is not the token.");
    }
    ([auth.cookies.set(SESSION, ())], Redirect::to("/")).into_response()
}

fn sign_in_page(status: StatusCode, message: &'static str) -> Response {
    (status, Html(render(&SignInPage { message }))).into_response()
}
