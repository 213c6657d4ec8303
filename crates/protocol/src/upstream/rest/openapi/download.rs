//! Downloads a document that is pinned by its digest.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use custody_evidence::Digest;
use custody_plumbing::http::{BodyError, read_body};
use custody_settings as settings;
use http::header::LOCATION;
use http::{Method, Response, StatusCode};
use tokio::time::timeout;
use url::{Position, Url};

use crate::upstream::CallError;
use crate::upstream::endpoint::{Actor, Endpoint, Outgoing};
use crate::wire::headers;

const TIMEOUT: Duration = Duration::from_secs(45);
/// The largest public documents have about 13 MB.
const MAX_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;

/// The end of the sentence "the document at its url ...". A URL may hold a credential, so none is shown.
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("cannot be downloaded: {0}; check the url, and that the gateway can reach it")]
    Unreachable(String),
    #[error(
        "was answered with {0}; check the url, and note that only the origin of baseUrl gets the upstream's credentials"
    )]
    Status(StatusCode),
    #[error("redirects more than {MAX_REDIRECTS} times, or from https to http; give its final url")]
    Redirect,
    #[error(
        "did not arrive within {TIMEOUT:?}; serve it from nearby, or use `custody openapi trim`"
    )]
    TimedOut,
    #[error("is larger than {} MiB; use `custody openapi trim`", MAX_BYTES >> 20)]
    TooLarge,
    #[error(
        "has the sha256 {found}, and not {pinned}; review the document, and then set sha256 to the new value"
    )]
    WrongDigest { found: Digest, pinned: Digest },
    #[error(
        "is a web page; give the url of the file itself, which a code host links to as \"raw\""
    )]
    Html,
}

/// Fetches documents for the upstream at `api`.
pub struct Downloader<'a> {
    pub api: &'a Endpoint,
    /// The certificates that the upstream trusts beside the public roots.
    pub ca: Option<&'a str>,
}

impl Downloader<'_> {
    pub async fn download(&self, url: &Url, pinned: Digest) -> Result<Bytes, DownloadError> {
        let read = timeout(TIMEOUT, self.read(url.clone()));
        let bytes = read.await.map_err(|_| DownloadError::TimedOut)??;
        match Digest::of(&bytes) {
            found if found == pinned => Ok(bytes),
            _ if bytes.trim_ascii_start().starts_with(b"<") => Err(DownloadError::Html),
            found => Err(DownloadError::WrongDigest { found, pinned }),
        }
    }

    async fn read(&self, mut url: Url) -> Result<Bytes, DownloadError> {
        // Another server must not be able to redirect the upstream's credentials to a path of its choice.
        let mut is_at_api = true;
        for _ in 0..=MAX_REDIRECTS {
            is_at_api &= url.origin() == self.api.url.origin();
            let (head, body) =
                self.get(&url, is_at_api).await.map_err(DownloadError::Unreachable)?.into_parts();
            if head.status.is_success() {
                return read_body(body, MAX_BYTES).await.map_err(|error| match error {
                    BodyError::TooLarge(_) => DownloadError::TooLarge,
                    BodyError::Broken(_) => DownloadError::Unreachable(error.to_string()),
                });
            }
            let location =
                headers::text(&head.headers, &LOCATION).filter(|_| head.status.is_redirection());
            let next = location
                .and_then(|it| url.join(it).ok())
                .ok_or(DownloadError::Status(head.status))?;
            if url.scheme() == "https" && next.scheme() != "https" {
                break;
            }
            url = next;
        }
        Err(DownloadError::Redirect)
    }

    /// Only a request to the upstream's own origin carries its headers and its token.
    async fn get(&self, url: &Url, is_at_api: bool) -> Result<Response<Body>, String> {
        let anonymous;
        let endpoint = if is_at_api {
            self.api
        } else {
            let (url, ca) = (url.clone(), self.ca.map(String::from));
            let settings = settings::Endpoint { url, headers: BTreeMap::new(), oauth: None, ca };
            anonymous = Endpoint::new(&settings, self.api.limits)?;
            &anonymous
        };
        let uri = endpoint
            .at(&url[Position::BeforePath..Position::AfterQuery])
            .map_err(CallError::cause)?;
        let request = Outgoing::new(Method::GET, uri, "*/*");
        endpoint.send(request, Actor::Gateway).await.map_err(CallError::cause)
    }
}
