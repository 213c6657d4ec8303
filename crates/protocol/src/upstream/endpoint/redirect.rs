//! Which redirects are followed.

use http::header::LOCATION;
use http::{Response, StatusCode, Uri};
use url::{Position, Url};

use super::Purpose;
use crate::wire::headers;

/// Where `response` leads, if it is a redirect of the request to `from`.
pub fn location<B>(from: &Uri, response: &Response<B>) -> Option<Url> {
    let location = response.status().is_redirection().then(|| response.headers())?;
    resolve(from, headers::text(location, &LOCATION)?)
}

/// The address that `reference` stands for in an answer from `base`.
pub fn resolve(base: &Uri, reference: &str) -> Option<Url> {
    Url::parse(&base.to_string()).ok()?.join(reference).ok()
}

/// An address as it is shown in a message. Its query may hold a credential.
pub fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

/// A server also answers 302 and 303 after it has done the work, to show the result.
pub fn was_not_processed(status: StatusCode) -> bool {
    matches!(status.as_u16(), 301 | 307 | 308)
}

/// The address on the same origin to which a request for `from` is sent again after `response`.
pub fn target<B>(from: &Uri, purpose: Purpose, response: &Response<B>) -> Option<Url> {
    let (to, from) = (location(from, response)?, resolve(from, "")?);
    let was_not_processed = was_not_processed(response.status());
    let is_same_route = from.path().trim_end_matches('/') == to.path().trim_end_matches('/')
        && from.path() != to.path()
        && from.query_pairs().eq(to.query_pairs());
    // Behind a proxy that ends TLS, a framework names its own scheme when it corrects a slash.
    let is_behind_tls = (from.scheme(), to.scheme()) == ("https", "http")
        && (from.host(), from.port()) == (to.host(), to.port());
    let is_here = to.origin() == from.origin() || (is_behind_tls && is_same_route);
    let may_follow = match purpose {
        Purpose::Route => was_not_processed && is_same_route,
        Purpose::Message => was_not_processed,
        Purpose::Harmless => true,
    };
    (is_here && may_follow).then_some(to)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_is_followed_only_where_its_purpose_allows() {
        let from = Uri::from_static("https://tools.test/a?q=1");
        for (status, location, expected) in [
            (307, "/a/?q=1", [true, true, true]),
            (301, "http://tools.test/a/?q=1", [true, true, true]),
            (308, "/a/?q=2", [false, true, true]),
            (307, "https://TOOLS.test:443/b", [false, true, true]),
            (302, "/a/?q=1", [false, false, true]),
            (303, "b", [false, false, true]),
            (307, "http://tools.test/b", [false; 3]),
            (307, "https://tools.test:8443/a/?q=1", [false; 3]),
            (307, "//other.test/a/?q=1", [false; 3]),
            (201, "/a/?q=1", [false; 3]),
        ] {
            let response = Response::builder().status(status).header(LOCATION, location);
            let response = response.body(()).unwrap();
            let followed = [Purpose::Route, Purpose::Message, Purpose::Harmless]
                .map(|purpose| target(&from, purpose, &response).is_some());
            assert_eq!(followed, expected, "{status} {location}");
        }
    }
}
