//! An MCP client for either era, over [`http`] or to a [`child`].

mod child;
mod connection;
mod http;
mod incoming;
mod message;
mod multiplexer;
mod sessions;

use std::collections::HashSet;
use std::sync::Arc;

use custody_evidence::{Json, Object};

pub use self::child::Launcher;
use self::connection::RequestError;
pub use self::connection::Server;
pub use self::http::HttpConnector;
use self::message::McpRequest;
pub use self::sessions::{Claim, SessionDirectory, Sessions, SweepResult};
use super::endpoint::Actor;
use super::{CallError, Request, Tool};
use crate::Limits;
use crate::wire::mcp::{self, meta};

/// An upstream that invents a new cursor for every page is not followed for ever.
const MAX_PAGES: usize = 1000;

impl Sessions {
    /// Connects if need be, and follows every page of the list. Together they count as one answer.
    pub async fn list(self: &Arc<Self>, limits: Limits) -> Result<Vec<Json>, CallError> {
        let (mut tools, mut seen) = (Vec::new(), HashSet::new());
        let (mut cursor, mut bytes, limit) = (None, 0, limits.max_result_bytes as usize);
        loop {
            if seen.len() == MAX_PAGES {
                let problem =
                    format!("its list of tools goes on past the limit of {MAX_PAGES} pages");
                return Err(CallError::NotSent(problem));
            }
            let params = Object::new().with_some("cursor", cursor);
            let mut page = self.request(&McpRequest::new(mcp::LIST, params)).await?;
            bytes += page.to_compact().len();
            if bytes > limit {
                return Err(CallError::TooLarge(limit));
            }
            let Some(Json::Array(listed)) = page.remove("tools") else {
                return Err(CallError::unreadable("the result of tools/list has no `tools`"));
            };
            tools.extend(listed);
            cursor = page["nextCursor"].as_str().filter(|next| !next.is_empty()).map(String::from);
            if cursor.clone().is_none_or(|next| !seen.insert(next)) {
                break;
            }
        }
        // A page that came twice is no conflict.
        let mut names = HashSet::new();
        tools.retain(|tool| names.insert(tool["name"].to_compact()));
        Ok(tools)
    }

    pub async fn call(
        self: &Arc<Self>,
        tool: &Tool,
        request: Request<'_>,
    ) -> Result<Object, CallError> {
        let party = self.party(request.party, Actor::Caller(request.subject_token));
        let mut result = self.request(&McpRequest::call(tool, &request, party)).await?;
        match result["resultType"].as_str() {
            None | Some("complete") => drop(result.remove("resultType")),
            Some("input_required") => {}
            Some(other) => {
                return Err(CallError::unreadable(format!(
                    "we did not ask for a result of type {other:?}"
                )));
            }
        }
        if let Some(Json::Object(keys)) = result.get_mut("_meta") {
            keys.remove(meta::SERVER);
            if keys.is_empty() {
                result.remove("_meta");
            }
        }
        Ok(result)
    }

    /// Sends a request, and sends it once more if the server turned it away for a stale session.
    async fn request(self: &Arc<Self>, rpc: &McpRequest<'_>) -> Result<Object, CallError> {
        let mut first_try = true;
        loop {
            let guard = match rpc.call {
                Some((_, request)) => self.for_call(request.party, rpc.actor()).await?,
                None => Box::pin(self.for_listing()).await?,
            };
            let error = match guard.connection.request(rpc).await {
                Ok(Json::Object(result)) => return Ok(result),
                Ok(_) => return Err(CallError::unreadable("the result is not an object")),
                // A server that has changed era can refuse a listing in any number of ways.
                Err(RequestError::Other(error @ CallError::Rpc(_))) if rpc.method == mcp::LIST => {
                    error
                }
                Err(RequestError::Other(CallError::Rpc(error)))
                    if error.code == mcp::NOT_SENT && guard.connection.negotiated().is_bridge =>
                {
                    return Err(CallError::NotSent(error.message));
                }
                Err(RequestError::Other(CallError::Rpc(error)))
                    if error.code == mcp::OUTCOME_UNKNOWN =>
                {
                    return Err(CallError::Unknown(error.message));
                }
                Err(RequestError::Stale(error)) => error.before_call(),
                Err(RequestError::Other(error)) => return Err(error),
            };
            let was_joined = guard.connection.http().is_some_and(|http| http.was_joined);
            if !guard.connection.retire() || (!was_joined && !std::mem::take(&mut first_try)) {
                return Err(error);
            }
        }
    }
}
