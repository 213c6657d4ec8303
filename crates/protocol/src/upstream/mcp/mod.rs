//! An MCP client for either era, over [`http`] or to a [`child`].

mod child;
mod connection;
mod http;
mod message;
mod sessions;

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;

use custody_evidence::{Json, Object};
use custody_settings::{Endpoint, Program, Upstream};
use tokio::sync::Notify;

use self::child::Launcher;
use self::connection::{Failure, Server};
use self::http::Dialer;
use self::message::Ask;
use self::sessions::Sessions;
pub use self::sessions::{Claim, Directory, Swept};
use super::endpoint::Acting;
use super::{CallError, Request, Tool};
use crate::Limits;
use crate::wire::mcp::{self, meta};

/// An upstream that invents a new cursor for every page is not followed for ever.
const MAX_PAGES: usize = 1000;

pub struct Client(Arc<Sessions>);

impl Client {
    /// `stale` is notified when the tools may have changed, or a child has ended.
    pub fn stdio(
        settings: &Upstream,
        program: &Program,
        limits: Limits,
        stale: Arc<Notify>,
    ) -> Self {
        let server = Server::Stdio(Launcher::new(settings, program, limits, stale));
        Self(Arc::new(Sessions::new(settings, server, None)))
    }

    pub fn http(
        settings: &Upstream,
        endpoint: &Endpoint,
        limits: Limits,
        stale: Arc<Notify>,
        directory: Option<Arc<dyn Directory>>,
    ) -> Result<Self, String> {
        let server = Server::Http(Dialer::new(endpoint, limits, stale)?);
        Ok(Self(Arc::new(Sessions::new(settings, server, directory))))
    }

    /// Connects if need be, and follows every page of the list. Together they count as one answer.
    pub async fn list(&self, limits: Limits) -> Result<Vec<Json>, CallError> {
        let (mut tools, mut seen) = (Vec::new(), HashSet::new());
        let (mut cursor, mut bytes, limit) = (None, 0, limits.max_result_bytes as usize);
        loop {
            if seen.len() == MAX_PAGES {
                let problem =
                    format!("its list of tools goes on past the limit of {MAX_PAGES} pages");
                return Err(CallError::NotSent(problem));
            }
            let mut page = self
                .request(&Ask::new(mcp::LIST, Object::new().with_some("cursor", cursor)))
                .await?;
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

    pub async fn call(&self, tool: &Tool, request: Request<'_>) -> Result<Object, CallError> {
        let party = self.0.party(request.party, Acting::ForCaller(request.subject_token));
        let mut result =
            self.request(&Ask::call(tool, &request, party)).await.map_err(|error| match error {
                CallError::Rpc(error) if error.code == mcp::OUTCOME_UNKNOWN => {
                    CallError::Unknown(error.message)
                }
                other => other,
            })?;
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
    async fn request(&self, ask: &Ask<'_>) -> Result<Object, CallError> {
        let mut first_try = true;
        loop {
            let in_use = match ask.call {
                Some((_, request)) => self.0.for_call(request.party, ask.acting()).await?,
                None => Box::pin(self.0.for_listing()).await?,
            };
            let error = match in_use.connection.request(ask).await {
                Ok(Json::Object(result)) => return Ok(result),
                Ok(_) => return Err(CallError::unreadable("the result is not an object")),
                // A server that has changed era can refuse a listing in any number of ways.
                Err(Failure::Other(error @ CallError::Rpc(_))) if ask.method == mcp::LIST => error,
                Err(Failure::Other(CallError::Rpc(error)))
                    if error.code == mcp::NOT_SENT && in_use.connection.terms().is_bridge =>
                {
                    return Err(CallError::NotSent(error.message));
                }
                Err(Failure::Stale(error)) => error.before_call(),
                Err(Failure::Other(error)) => return Err(error),
            };
            let Some(remote) = in_use.connection.remote() else { return Err(error) };
            remote.retire();
            if !remote.was_joined && !std::mem::take(&mut first_try) {
                return Err(error);
            }
        }
    }

    /// Ends idle sessions, for ever.
    pub async fn expire_sessions(&self) -> Infallible {
        self.0.expire().await
    }

    pub async fn close(&self) {
        self.0.close().await;
    }
}
