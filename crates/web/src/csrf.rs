//! The check against cross-site request forgery.

use axum::http::{HeaderMap, Method, StatusCode};
use custody_plumbing::http::has_type;
use url::Url;

use crate::HttpError;

/// Rejects a write that a page of another origin made a browser send.
///
/// A browser attaches a remembered password to any site's form, and a `SameSite` cookie to a form
/// on another port or subdomain. It also says where the form was, in `Sec-Fetch-Site` or at least in
/// `Origin`. `public_url` is the server's own URL, for when a proxy in front of it rewrites `Host`.
pub fn check_csrf(
    method: &Method,
    headers: &HeaderMap,
    public_url: Option<&Url>,
) -> Result<(), HttpError> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let is_same_origin = match (header("sec-fetch-site"), header("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| header("host") == Some(host))
                || public_url.is_some_and(|url| url.origin().ascii_serialization() == origin)
        }
        // This is a program, or a browser too old to send either header. Another site's page can
        // make that browser send cookies, but not together with JSON.
        (None, None) => header("cookie").is_none() || has_type(headers, "application/json"),
    };
    if method.is_safe() || is_same_origin {
        return Ok(());
    }
    Err(HttpError(StatusCode::FORBIDDEN, "another site's page may not make changes here".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(method: Method, headers: &[(&'static str, &'static str)]) -> bool {
        let headers = [("host", "backend:8080")].iter().chain(headers);
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let public_url = "http://portal.example".parse().unwrap();
        check_csrf(&method, &headers.collect(), Some(&public_url)).is_ok()
    }

    #[test]
    fn a_write_passes_from_a_program_or_from_our_own_page() {
        assert!(passes(Method::POST, &[]));
        assert!(passes(Method::POST, &[("sec-fetch-site", "same-origin")]));
        assert!(passes(Method::POST, &[("origin", "http://backend:8080")]));
        assert!(passes(Method::POST, &[("origin", "http://portal.example")]));
    }

    #[test]
    fn a_form_with_a_cookie_must_say_where_it_was() {
        let cookie = ("cookie", "session=1");
        assert!(!passes(Method::POST, &[cookie]));
        assert!(!passes(Method::POST, &[cookie, ("content-type", "text/plain")]));
        assert!(passes(Method::POST, &[cookie, ("content-type", "application/json")]));
        assert!(passes(Method::POST, &[cookie, ("origin", "http://backend:8080")]));
    }

    #[test]
    fn a_page_of_another_origin_may_only_read() {
        for header in [
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
            ("origin", "http://backend:8081"),
            ("origin", "http://portal.example.other.example"),
            ("origin", "null"),
        ] {
            assert!(passes(Method::GET, &[header]), "{header:?}");
            assert!(!passes(Method::POST, &[header]) && !passes(Method::PUT, &[header]));
        }
    }
}
