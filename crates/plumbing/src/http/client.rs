//! Builds HTTP clients with the proxy, TLS and timeout settings that all of ours share.

use std::error::Error;
use std::time::Duration;
use std::{env, iter};

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{ClientBuilder, NoProxy, Proxy, redirect};

use super::{TlsError, client_tls};

/// How we introduce ourselves.
pub const USER_AGENT: &str = concat!("custody/", env!("CARGO_PKG_VERSION"));
/// Without this header, HTTP lets a server answer in any content coding.
pub const NO_COMPRESSION: (HeaderName, HeaderValue) =
    (ACCEPT_ENCODING, HeaderValue::from_static("identity"));
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Node and uvicorn close a connection after five idle seconds. A request that meets that moment is
/// lost with no way to tell whether it ran, so we let go first.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A client that trusts the host's roots and the PEM certificates in `ca`, honours `HTTPS_PROXY`,
/// `HTTP_PROXY` and `NO_PROXY`, and follows no redirect. The caller sets the request timeout.
pub fn client(ca: Option<&str>) -> Result<ClientBuilder, TlsError> {
    let Proxies { http, https, exempt } = Proxies::from_env();
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(client_tls(ca)?)
        .redirect(redirect::Policy::none())
        .user_agent(USER_AGENT)
        .default_headers(HeaderMap::from_iter([NO_COMPRESSION]))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .no_proxy();
    let proxies = [Proxy::http(http), Proxy::https(https)].into_iter().flatten();
    Ok(proxies
        .map(|proxy| proxy.no_proxy(NoProxy::from_string(&exempt)))
        .fold(builder, ClientBuilder::proxy))
}

/// The proxy variables. One that is not set is empty.
pub(super) struct Proxies {
    pub http: String,
    pub https: String,
    pub exempt: String,
}

impl Proxies {
    pub fn from_env() -> Self {
        let read = |name: &str| {
            env::var(name).or_else(|_| env::var(name.to_lowercase())).unwrap_or_default()
        };
        Self {
            http: read("HTTP_PROXY"),
            https: read("HTTPS_PROXY"),
            // To a proxy, loopback means its own host.
            exempt: format!("localhost,127.0.0.0/8,::1,{}", read("NO_PROXY")),
        }
    }
}

/// An error with its causes, on one line. An HTTP error alone rarely says what went wrong.
pub fn describe(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<_> =
        iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
