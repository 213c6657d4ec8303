//! A connection pool to one origin, for the requests that are made on every call.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::client::{CONNECT_TIMEOUT, IDLE_TIMEOUT, Proxies};
use super::{TlsError, client, describe};

/// These are the values that reqwest uses.
const TCP_KEEPALIVE: Duration = Duration::from_secs(15);
const TCP_KEEPALIVE_RETRIES: u32 = 3;

/// Kept connections to one origin, for requests that are made on every call.
///
/// It behaves as [`client`] does. Where neither TLS nor a proxy is involved it goes to hyper
/// directly, which saves parsing the URL and copying the headers for each request.
pub struct Pool(Route);

enum Route {
    Plain(Box<Client<HttpConnector, Full<Bytes>>>),
    General(reqwest::Client),
}

/// A request that got no answer. The text never shows its URL, which may hold a credential.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// It never left.
    #[error("cannot connect: {0}")]
    Unsent(String),
    /// It may have arrived.
    #[error("the connection broke: {0}")]
    Broken(String),
}

impl Pool {
    /// A pool for the origin of `uri` that also trusts the PEM certificates in `ca`.
    pub fn new(uri: &Uri, ca: Option<&str>) -> Result<Self, TlsError> {
        let Proxies { http, exempt, .. } = Proxies::from_env();
        let proxied =
            Matcher::builder().http(http).no(exempt).build_lossy().intercept(uri).is_some();
        if proxied || uri.scheme_str() != Some("http") {
            let client = client(ca)?.build().map_err(super::tls::about("the HTTP client"))?;
            return Ok(Self(Route::General(client)));
        }
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        // Otherwise a quiet stream that a load balancer has forgotten would seem open for ever.
        connector.set_keepalive(Some(TCP_KEEPALIVE));
        connector.set_keepalive_interval(Some(TCP_KEEPALIVE));
        connector.set_keepalive_retries(Some(TCP_KEEPALIVE_RETRIES));
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        Ok(Self(Route::Plain(Box::new(client))))
    }

    /// Sends a request and waits for the head of its answer, for as long as that takes.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Body>, SendError> {
        match &self.0 {
            Route::Plain(client) => match client.request(request.map(Full::new)).await {
                Ok(response) => Ok(response.map(Body::new)),
                Err(error) => Err(SendError::new(error.is_connect(), describe(&error))),
            },
            Route::General(client) => Box::pin(send_with(client, request)).await.map_err(|error| {
                SendError::new(
                    error.is_connect() || error.is_builder(),
                    describe(&error.without_url()),
                )
            }),
        }
    }
}

async fn send_with(
    client: &reqwest::Client,
    request: Request<Bytes>,
) -> reqwest::Result<Response<Body>> {
    Ok(Response::from(client.execute(request.try_into()?).await?).map(Body::new))
}

impl SendError {
    fn new(unsent: bool, cause: String) -> Self {
        if unsent { Self::Unsent(cause) } else { Self::Broken(cause) }
    }
}
