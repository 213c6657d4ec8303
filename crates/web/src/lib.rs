//! What the portal, the verifier, the log's admin page and the review console share.
//!
//! A crate that serves pages lists `../web/templates` in its `askama.toml`, and extends
//! `layout.html`. It serves [`STYLESHEET`] as `style.css` beside its start page, puts its routes
//! behind [`security_headers`], and calls [`check_csrf`] wherever it authenticates a request.

mod cookies;
mod csrf;
mod error;
mod headers;
pub mod oidc;

use askama::Template;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

pub use cookies::{CookieSpec, SetCookie, SignedCookies};
pub use csrf::check_csrf;
pub use error::{HttpError, error_pages};
pub use headers::{ConnectSrc, security_headers};

/// The stylesheet of every page.
pub const STYLESHEET: &str = include_str!("../assets/style.css");

/// The handler that serves [`STYLESHEET`].
pub async fn stylesheet() -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/css; charset=utf-8")], STYLESHEET)
}

/// A response with a page's script.
pub fn script(source: &'static str) -> impl IntoResponse + Clone {
    ([(CONTENT_TYPE, "text/javascript; charset=utf-8")], source)
}

/// The HTML of `page`.
pub fn render(page: &impl Template) -> String {
    page.render().expect("formatting a page's values does not fail")
}
