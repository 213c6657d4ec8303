use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use axum::routing::get;
use custody_evidence::{Json, Object, Secret, object};
use custody_policy::settings::{Program, Transport};
use http::StatusCode;
use tokio::sync::watch;

use super::LIMITS;
use crate::front::json;
use crate::upstream::Upstreams;
use crate::{Call, Limits, Presented, Refusal, RpcError, ToolServer};

/// Serves the tools of a stdio MCP server to whoever holds a token.
pub struct Bridge {
    upstreams: Upstreams,
    token: Secret,
}

impl Bridge {
    /// Starts `program`, and starts it again whenever it ends.
    pub async fn start(program: Program, token: Secret) -> Self {
        let upstreams = Upstreams::default();
        upstreams
            .configure(
                &super::upstream(&program.command.clone(), Transport::Stdio(program)),
                LIMITS,
            )
            .await;
        Self { upstreams, token }
    }

    /// The route `/health`, which answers 503 while the program is not serving.
    pub fn health(self: &Arc<Self>) -> Router {
        let bridge = self.clone();
        Router::new().route("/health", get(async move || bridge.report()))
    }

    fn report(&self) -> Response {
        let serving = super::problem(&self.upstreams).is_none();
        json(
            if serving { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
            &object! {"ok": serving},
        )
    }

    /// Ends the program.
    pub async fn close(&self) {
        self.upstreams.close().await;
    }
}

impl ToolServer for Bridge {
    type Caller = ();

    const NAME: &'static str = "custody-bridge";

    async fn authenticate(&self, presented: Presented<'_>) -> Result<(), Refusal> {
        match presented.bearer.map(Secret::new) {
            Some(token) if token == self.token => Ok(()),
            _ => Err(Refusal::forbidden("send the bridge's token as Authorization: Bearer")),
        }
    }

    fn tools(&self, (): &()) -> Vec<Json> {
        super::definitions(&self.upstreams)
    }

    async fn call(&self, (): &(), call: Call) -> Result<Object, RpcError> {
        super::forward(&self.upstreams, call).await
    }

    fn tools_changed(&self) -> Option<watch::Receiver<()>> {
        Some(self.upstreams.changed())
    }

    fn limits(&self) -> Limits {
        LIMITS
    }
}
