//! Servers that carry MCP from one transport to the other and decide nothing.

mod bridge;
mod connect;

use std::collections::BTreeMap;
use std::time::Duration;

use custody_evidence::{Json, Object};
use custody_settings::{Transport, Upstream};

pub use self::bridge::Bridge;
pub use self::connect::Connector;
use crate::upstream::{CallError, Kind, Party, Request, Upstreams};
use crate::wire::mcp::{NOT_SENT, OUTCOME_UNKNOWN};
use crate::{Call, Description, Limits, Profile, RpcError};

/// The gateway's limits are the ones that count, so these only keep memory bounded.
const LIMITS: Limits = Limits {
    max_request_bytes: 256 << 20,
    max_result_bytes: 256 << 20,
    max_depth: 200,
    max_bytes_in_flight: None,
};

/// An upstream without a timeout: whoever calls through us has one, and cancels.
fn upstream(name: &str, transport: Transport) -> Upstream {
    Upstream { timeout: Some(Duration::MAX), ..Upstream::new(name, transport) }
}

fn definitions(upstreams: &Upstreams) -> Vec<Json> {
    upstreams.tools().iter().map(|tool| tool.definition.clone()).collect()
}

async fn definitions_for(upstreams: &Upstreams, client: Profile) -> Vec<Json> {
    upstreams.list_variants(client, |_| true).await;
    let tools = upstreams.tools().into_iter().chain(upstreams.variants(client));
    let by_name: BTreeMap<_, _> =
        tools.map(|it| (it.name.clone(), it.definition.clone())).collect();
    by_name.into_values().collect()
}

fn description(upstreams: &Upstreams) -> Description {
    let instructions = upstreams.built_in().into_iter().find(|it| it.kind == Kind::Instructions);
    Description {
        features: upstreams.features(|_| true),
        instructions: instructions.map(|it| it.definition["description"].to_plain_text()),
        sources: Vec::new(),
    }
}

fn problem(upstreams: &Upstreams) -> Option<String> {
    upstreams.status().upstreams.pop()?.problem
}

/// A tool that is not listed is passed on too: refusing it is for the other end, which keeps a record.
async fn forward(
    upstreams: &Upstreams,
    call: Call,
    party: Option<Party>,
) -> Result<Object, RpcError> {
    let variant = party.and_then(|party| upstreams.variant(&call.name, party.client));
    let tool =
        variant.or_else(|| upstreams.tool(&call.name)).or_else(|| upstreams.unlisted(&call.name));
    let tool = tool.ok_or_else(|| RpcError::internal("the server is stopping"))?;
    let request = Request {
        method: call.method,
        meta: call.meta,
        party,
        ..Request::new(&call.arguments, &call.relay)
    };
    let mut result = upstreams.send(&tool, request).await.map_err(|error| match error {
        CallError::Rpc(error) => error,
        CallError::Unknown(cause) => RpcError::new(OUTCOME_UNKNOWN, cause),
        CallError::NotSent(cause) => RpcError::new(NOT_SENT, cause),
        other => RpcError::internal(other.to_string()),
    })?;
    if let Some((client, task)) = call.relay.client.as_ref().zip(call.relay.task_in(&mut result)) {
        client.set_task_id(task["taskId"].clone());
    }
    Ok(result)
}
