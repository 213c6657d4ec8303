//! `custody connect`: serves a remote gateway over stdio.

use std::convert::Infallible;
use std::time::Duration;

use custody_evidence::{Digest, Json, Object, Secret};
use custody_settings::{Endpoint, Transport};
use tokio::sync::{Mutex, watch};
use url::Url;

use super::LIMITS;
use crate::upstream::{Party, Upstreams};
use crate::{AuthError, AuthInfo, Call, Description, Limits, Profile, RpcError, ToolServer};

const TOKEN_POLL: Duration = Duration::from_secs(10);

type ReadToken = Box<dyn Fn() -> Result<Secret, String> + Send + Sync>;

/// Serves the tools of a remote gateway, with a token that is read again for every request.
pub struct Connector {
    url: Url,
    ca: Option<String>,
    read_token: ReadToken,
    token: Mutex<Option<Secret>>,
    upstreams: Upstreams,
}

impl Connector {
    /// For the MCP endpoint at `url`, also trusting the PEM certificates in `ca`.
    pub fn new(
        url: Url,
        ca: Option<String>,
        read_token: impl Fn() -> Result<Secret, String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            url,
            ca,
            read_token: Box::new(read_token),
            token: Mutex::default(),
            upstreams: Upstreams::default(),
        }
    }

    /// Keeps the token fresh while no request comes, for the stream that announces new tools.
    pub async fn follow_token(&self) -> Infallible {
        loop {
            if let Err(problem) = self.refresh().await {
                tracing::warn!("{problem}");
            }
            tokio::time::sleep(TOKEN_POLL).await;
        }
    }

    async fn refresh(&self) -> Result<(), String> {
        let mut current = self.token.lock().await;
        let token = match (self.read_token)() {
            Ok(token) if current.as_ref() != Some(&token) => token,
            // The file may be in the middle of being replaced.
            Err(problem) if current.is_none() => return Err(problem),
            _ => return Ok(()),
        };
        let headers =
            [("authorization".into(), Secret::new(format!("Bearer {}", token.expose())))].into();
        let endpoint =
            Endpoint { url: self.url.clone(), headers, oauth: None, ca: self.ca.clone() };
        self.upstreams
            .configure(&[super::upstream("gateway", Transport::Mcp(endpoint))], LIMITS)
            .await;
        *current = Some(token);
        Ok(())
    }
}

impl ToolServer for Connector {
    type Caller = ();

    const NAME: &'static str = "custody-connect";
    const IS_RELAY: bool = true;

    /// A host shows why a request failed, but not why a list is empty.
    async fn authenticate(&self, _: AuthInfo<'_>) -> Result<(), AuthError> {
        self.refresh().await.map_err(AuthError::forbidden)?;
        match super::problem(&self.upstreams) {
            Some(problem) if self.upstreams.tools().is_empty() => Err(AuthError::forbidden(
                format!("cannot use the gateway at {}: {problem}", self.url),
            )),
            _ => Ok(()),
        }
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        super::definitions(&self.upstreams)
    }

    async fn tools_for(&self, (): &(), client: Profile) -> Vec<Json> {
        super::definitions_for(&self.upstreams, client).await
    }

    fn description(&self, (): &()) -> Description {
        super::description(&self.upstreams)
    }

    fn notifies(&self) -> bool {
        self.upstreams.features(|_| true).notifies()
    }

    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        let host = Party::new(Digest::of(Self::NAME));
        let party = Party { is_alone: true, client: call.profile, ..host };
        super::forward(&self.upstreams, call, Some(party)).await
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.upstreams.changed())
    }

    fn limits(&self) -> Limits {
        LIMITS
    }
}
