//! `custody bridge`: serves a stdio MCP server over HTTP.

use axum::Router;
use axum::routing::get;
use custody_evidence::{Json, Object, Secret, object};
use custody_settings::{Program, Protocol, Sessions, Transport, Upstream};
use http::StatusCode;
use tokio::sync::watch;

use super::LIMITS;
use crate::front::json;
use crate::upstream::{Party, Upstreams};
use crate::wire::mcp::{self, meta};
use crate::{AuthError, AuthInfo, Call, Description, Limits, Profile, RpcError, ToolServer};

/// Serves the tools of a stdio MCP server to whoever holds a token.
///
/// A gateway names the party of each call, and each party gets a process of its own. So all replicas
/// of the gateway reach the same one. Calls that name none share a process.
pub struct Bridge {
    upstreams: Upstreams,
    token: Secret,
}

impl Bridge {
    /// Starts `program`, and starts it again whenever it ends.
    pub async fn start(
        program: Program,
        sessions: Sessions,
        protocol: Option<Protocol>,
        token: Secret,
    ) -> Self {
        let server = super::upstream(&program.command.clone(), Transport::Stdio(program));
        let upstreams = Upstreams::default();
        upstreams.configure(&[Upstream { sessions, protocol, ..server }], LIMITS).await;
        Self { upstreams, token }
    }

    /// The route `/health`, which answers 503 while the program is not serving.
    pub fn health(&self) -> Router {
        let upstreams = self.upstreams.clone();
        let report = async move || {
            let serving = super::problem(&upstreams).is_none();
            let status = if serving { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
            json(status, &object! {"ok": serving})
        };
        Router::new().route("/health", get(report))
    }

    /// Ends the program.
    pub async fn close(&self) {
        self.upstreams.close().await;
    }
}

/// The gateway has decided whether this client's roots are passed on.
fn trusted(client: Profile) -> Profile {
    Profile { is_local: true, ..client }
}

impl ToolServer for Bridge {
    type Caller = ();

    const NAME: &'static str = mcp::BRIDGE;
    const CHECKS_TOKENS: bool = true;
    const IS_RELAY: bool = true;

    async fn authenticate(&self, auth: AuthInfo<'_>) -> Result<(), AuthError> {
        match auth.bearer.map(Secret::new) {
            Some(token) if token == self.token => Ok(()),
            _ => Err(AuthError::forbidden("send the bridge's token as Authorization: Bearer")),
        }
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        super::definitions(&self.upstreams)
    }

    async fn tools_for(&self, (): &(), client: Profile) -> Vec<Json> {
        super::definitions_for(&self.upstreams, trusted(client)).await
    }

    fn description(&self, (): &()) -> Description {
        super::description(&self.upstreams)
    }

    fn notifies(&self) -> bool {
        self.upstreams.features(|_| true).notifies()
    }

    async fn call(&self, (): &(), mut call: Call) -> Result<Object, RpcError> {
        let unreadable = || RpcError::new(mcp::NOT_SENT, "the bridge cannot read the call's party");
        let named = call.meta.remove(meta::PARTY);
        let party =
            named.map(|party| Party::from_json(&party).ok_or_else(unreadable)).transpose()?;
        // A gateway's only caller need not be ours.
        let party =
            party.map(|party| Party { is_alone: false, client: trusted(party.client), ..party });
        super::forward(&self.upstreams, call, party).await
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.upstreams.changed())
    }

    fn limits(&self) -> Limits {
        LIMITS
    }
}
