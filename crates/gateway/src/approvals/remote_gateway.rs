//! The HTTP client for a remote gateway's approvals and operations.

use std::time::Duration;

use custody_evidence::{Json, Secret};
use custody_plumbing::http;
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::ActionError;

/// Long enough for a provider's read.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(180);

/// A client of one gateway.
pub struct Client {
    origin: Url,
    token: Option<Secret>,
}

impl Client {
    /// For the gateway at `origin`. A `token` is for a tunnel to its read API.
    pub fn new(origin: Url, token: Option<Secret>) -> Self {
        Self { origin, token }
    }

    /// Sends `request` to `path`, and reads the answer.
    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        request: &impl Serialize,
    ) -> Result<T, ActionError> {
        let builder = http::client(None).map_err(failed)?.timeout(REQUEST_TIMEOUT);
        let client = if self.token.is_some() { builder.no_proxy() } else { builder }.build();
        // Relative, so that it stays under an ingress's prefix and takes the place of a last `mcp`.
        let url = self.origin.join(path.trim_start_matches('/')).map_err(failed)?;
        let mut request = client.map_err(failed)?.post(url).json(request);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let response = request.send().await.map_err(failed)?;
        let (status, text) = (response.status(), response.text().await.map_err(failed)?);
        if !status.is_success() {
            let reason = custody_plumbing::text::printable(&text);
            return Err(ActionError::Other(format!("the gateway answered {status}: {reason}")));
        }
        Json::parse(text).map_err(failed)?.decode().map_err(failed)
    }
}

fn failed(error: impl std::error::Error + 'static) -> ActionError {
    ActionError::Other(format!("cannot ask the gateway: {}", http::describe(&error)))
}
