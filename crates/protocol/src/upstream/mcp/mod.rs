//! An MCP client for either era, over [`http`] or to a [`child`].

mod child;
mod http;
mod message;
mod process;

use std::collections::HashSet;
use std::future::pending;
use std::sync::Arc;

use custody_evidence::{Json, Object};
use custody_policy::settings::{self, Program};
use tokio::sync::Notify;

use self::child::Stdio;
use self::http::Http;
use self::message::Ask;
use super::{CallError, Request, Tool};
use crate::Limits;
use crate::wire::mcp::{self, meta};

/// An upstream that invents a new cursor for every page is not followed for ever.
const MAX_PAGES: usize = 1000;

pub enum Client {
    Stdio(Box<Stdio>),
    Http(Box<Http>),
}

impl Client {
    /// `stale` is notified when the tools may have changed, or the child has ended.
    pub fn stdio(name: &str, program: &Program, limits: Limits, stale: Arc<Notify>) -> Self {
        Self::Stdio(Box::new(Stdio::new(name, program, limits, stale)))
    }

    pub fn http(
        endpoint: &settings::Endpoint,
        limits: Limits,
        stale: Arc<Notify>,
    ) -> Result<Self, String> {
        Ok(Self::Http(Box::new(Http::new(endpoint, limits, stale)?)))
    }

    /// Connects if need be, and follows every page of the list. Together they count as one answer.
    pub async fn list(&self, limits: Limits) -> Result<Vec<Json>, CallError> {
        if let Self::Stdio(stdio) = self {
            stdio.start().await?;
        }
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
        let mut result =
            self.request(&Ask::call(tool, &request)).await.map_err(|error| match error {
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

    async fn request(&self, ask: &Ask<'_>) -> Result<Object, CallError> {
        let result = match self {
            Self::Stdio(stdio) => stdio.request(ask).await,
            Self::Http(http) => http.request(ask).await,
        };
        result?.into_object().ok_or_else(|| CallError::unreadable("the result is not an object"))
    }

    /// Waits for announcements of changed tools, for ever.
    pub async fn listen(&self) {
        match self {
            // A child's announcements arrive among its answers.
            Self::Stdio(_) => pending().await,
            Self::Http(http) => http.listen().await,
        }
    }

    pub async fn close(&self) {
        match self {
            Self::Stdio(stdio) => stdio.stop().await,
            Self::Http(http) => http.close().await,
        }
    }
}
