//! The HTTP client for a log, a signer or a witness, with its errors and retries.

use std::time::Duration;

use bytes::Bytes;
use custody_evidence::Secret;
use custody_plumbing::http::{self, describe, read_response};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::wire::ErrorResponse;

const MAX_RESPONSE_BYTES: usize = 64 << 20;
const MAX_QUOTED_CHARS: usize = 400;
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(400)];
const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// A failed request.
#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    /// The URL or the TLS settings are invalid.
    #[error("{0}")]
    Setup(String),
    /// The connection failed or timed out.
    #[error("no answer from {url}: {cause}")]
    Network {
        /// The request's URL.
        url: String,
        /// The cause.
        cause: String,
    },
    /// The answer was not 200.
    #[error("{url} answered {status}: {message}")]
    Status {
        /// The request's URL.
        url: String,
        /// The HTTP status.
        status: u16,
        /// The server's error message.
        message: String,
        /// Its `Retry-After`.
        retry_after: Option<Duration>,
        /// The position in the batch of the leaf that caused the error.
        leaf: Option<usize>,
    },
    /// The answer was 200, but not what the API describes.
    #[error("the answer of {url} cannot be read: {cause}")]
    Malformed {
        /// The request's URL.
        url: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl FetchError {
    /// The HTTP status, if that is what went wrong.
    pub fn status(&self) -> Option<u16> {
        if let Self::Status { status, .. } = self { Some(*status) } else { None }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Network { .. } | Self::Status { status: 429 | 500.., .. })
    }

    /// The time to wait before another attempt, unless that is pointless.
    fn retry_delay(&self, usual: Duration) -> Option<Duration> {
        match self {
            // A monthly quota will not be renewed in time for a retry.
            Self::Status { status: 429, retry_after: Some(wait), .. }
                if *wait > MAX_RETRY_DELAY =>
            {
                None
            }
            Self::Status { retry_after: Some(wait), .. } if self.is_transient() => {
                Some(MAX_RETRY_DELAY.min(*wait))
            }
            _ => self.is_transient().then_some(usual),
        }
    }
}

/// A base URL and a pool of connections to it. Clones share the pool.
#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    base: Url,
}

impl Endpoint {
    /// The time allowed for a request, unless there is a reason for another.
    pub const TIMEOUT: Duration = Duration::from_secs(10);

    /// Paths are resolved beneath `base`, whether or not it ends in a slash.
    pub fn new(base: Url, timeout: Duration) -> Result<Self, FetchError> {
        Self::with_ca(base, timeout, None)
    }

    /// As [`Self::new`], but also trusts the PEM certificates in `ca`.
    pub fn with_ca(base: Url, timeout: Duration, ca: Option<&str>) -> Result<Self, FetchError> {
        let setup = |error: &(dyn std::error::Error + 'static)| FetchError::Setup(describe(error));
        let builder = http::client(ca).map_err(|error| setup(&error))?;
        let client = builder.timeout(timeout).build().map_err(|error| setup(&error))?;
        Self { client, base: base.clone() }.with_base(base)
    }

    /// The same pool with another base.
    pub fn with_base(&self, mut base: Url) -> Result<Self, FetchError> {
        if !base.username().is_empty() || base.password().is_some() {
            let problem = "a log's URL must not hold a user name or password; give a token instead";
            return Err(FetchError::Setup(problem.to_owned()));
        }
        if !matches!(base.scheme(), "http" | "https") {
            return Err(FetchError::Setup(format!("{base} must start with http:// or https://")));
        }
        if !base.path().ends_with('/') {
            base.set_path(&format!("{}/", base.path()));
        }
        Ok(Self { client: self.client.clone(), base })
    }

    /// The same pool with its base at `directory`, which ends in a slash.
    pub fn subdirectory(&self, directory: &str) -> Self {
        Self { client: self.client.clone(), base: self.url(directory) }
    }

    /// The base, with its closing slash.
    pub fn base(&self) -> &Url {
        &self.base
    }

    fn url(&self, path: &str) -> Url {
        self.base.join(path).expect("a path can be joined to an HTTP URL")
    }

    /// Fetches a document.
    pub async fn get(&self, path: &str, token: Option<&Secret>) -> Result<Bytes, FetchError> {
        self.send(path, self.client.get(self.url(path)), token).await
    }

    /// Fetches and reads a JSON document.
    pub async fn get_json<T: DeserializeOwned>(
        &self,
        path: &str,
        token: Option<&Secret>,
    ) -> Result<T, FetchError> {
        self.decode(path, &self.get(path, token).await?)
    }

    /// Posts plain text.
    pub async fn post_text(&self, path: &str, text: String) -> Result<Bytes, FetchError> {
        let request = self.client.post(self.url(path)).header(CONTENT_TYPE, "text/plain");
        self.send(path, request.body(text), None).await
    }

    /// Posts JSON and reads the JSON answer.
    pub async fn post_json<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &(impl Serialize + Sync),
        token: Option<&Secret>,
    ) -> Result<T, FetchError> {
        self.decode(
            path,
            &self.send(path, self.client.post(self.url(path)).json(body), token).await?,
        )
    }

    /// Makes up to three attempts while the failure is transient. `attempt` is told whether it is a
    /// retry.
    pub async fn retrying<T, F: Future<Output = Result<T, FetchError>>>(
        attempt: impl Fn(bool) -> F,
    ) -> Result<T, FetchError> {
        let mut outcome = attempt(false).await;
        for usual in RETRY_DELAYS {
            let Some(delay) = outcome.as_ref().err().and_then(|error| error.retry_delay(usual))
            else {
                break;
            };
            tokio::time::sleep(delay).await;
            outcome = attempt(true).await;
        }
        outcome
    }

    /// The error for a response from `path` that cannot be parsed.
    pub fn malformed(&self, path: &str, cause: impl ToString) -> FetchError {
        FetchError::Malformed { url: self.url(path).into(), cause: cause.to_string() }
    }

    fn decode<T: DeserializeOwned>(&self, path: &str, body: &[u8]) -> Result<T, FetchError> {
        serde_json::from_slice(body).map_err(|error| self.malformed(path, error))
    }

    async fn send(
        &self,
        path: &str,
        request: RequestBuilder,
        token: Option<&Secret>,
    ) -> Result<Bytes, FetchError> {
        let network = |cause| FetchError::Network { url: self.url(path).into(), cause };
        let request = match token {
            Some(token) => request.bearer_auth(token.expose()),
            None => request,
        };
        let response =
            request.send().await.map_err(|error| network(describe(&error.without_url())))?;
        let status = response.status();
        let retry_after = response.headers().get(RETRY_AFTER);
        let retry_after = retry_after.and_then(|value| value.to_str().ok()?.parse().ok());
        let body = read_response(response, MAX_RESPONSE_BYTES).await;
        let body = body.map_err(|error| network(error.to_string()))?;
        if status == StatusCode::OK {
            return Ok(body);
        }
        let ErrorResponse { error, leaf } = serde_json::from_slice(&body).unwrap_or_else(|_| {
            ErrorResponse { error: String::from_utf8_lossy(&body).into_owned(), leaf: None }
        });
        Err(FetchError::Status {
            url: self.url(path).into(),
            status: status.as_u16(),
            // The message is shown on terminals and in log lines, so it is sanitized and shortened.
            message: error.chars().filter(|c| !c.is_control()).take(MAX_QUOTED_CHARS).collect(),
            retry_after: retry_after.map(Duration::from_secs),
            leaf,
        })
    }
}

/// Turns a 404 into `None`.
pub(crate) fn if_present<T>(outcome: Result<T, FetchError>) -> Result<Option<T>, FetchError> {
    match outcome {
        Err(error) if error.status() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
