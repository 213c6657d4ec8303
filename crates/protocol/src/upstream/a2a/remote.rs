//! Access to an A2A upstream for the requests that are not tool calls.

use std::sync::Arc;

use custody_evidence::{Json, Object, Secret};
use custody_settings::Upstream;
use smol_str::SmolStr;

use super::Agent;
use super::results::Results;
use crate::secrets;
use crate::upstream::backend::Backend;
use crate::upstream::endpoint::Actor;
use crate::upstream::{CallError, Upstreams, deadline};
use crate::wire::a2a::Version;

/// The agent behind an A2A front, for the requests that are not tool calls.
pub struct RemoteAgent {
    /// The name of the tool that delegates to it.
    pub send_tool: SmolStr,
    agent: Arc<Agent>,
    backend: Arc<Backend>,
}

impl RemoteAgent {
    /// The one A2A upstream among `upstreams`.
    pub fn among(upstreams: &Upstreams) -> Result<Self, String> {
        let members = upstreams.0.members.lock();
        let mut agents =
            members.iter().filter_map(|member| Some((&member.backend, member.backend.agent()?)));
        let (Some((backend, agent)), None) = (agents.next(), agents.next()) else {
            return Err("MCP is served at /mcp. This address is for A2A, which needs exactly one usable `a2a` upstream".into());
        };
        Ok(Self {
            send_tool: backend.exposed_name(&agent.send_tool()),
            agent: agent.clone(),
            backend: backend.clone(),
        })
    }

    pub fn settings(&self) -> &Upstream {
        &self.backend.settings
    }

    pub async fn card(&self) -> Result<Json, CallError> {
        let mut card = self.in_time(self.agent.card()).await?;
        secrets::known().mask_json(&mut card);
        Ok(card)
    }

    /// Sends a request on, and returns its first result with the means to read any others.
    pub async fn forward(
        &self,
        version: Version,
        method: &str,
        params: Object,
        streams: bool,
        subject: Option<&Secret>,
        filter: Option<Arc<dyn secrets::Filter>>,
    ) -> Result<(Json, Results), CallError> {
        self.in_time(async {
            let actor = Actor::Caller(subject);
            let results = self.agent.post(version, method, params, streams, actor).await;
            let mut results =
                results.map_err(|it| it.filtered(filter.as_deref()))?.filtered(filter);
            Ok((results.next().await?.unwrap_or_default(), results))
        })
        .await
    }

    async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let limit = self.settings().call_timeout();
        let outcome =
            deadline::within(limit, work).await.map_err(|_| CallError::timed_out(limit))?;
        outcome.map_err(|error| error.masked(&secrets::known()))
    }
}
