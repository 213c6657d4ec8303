//! Reads the results of an A2A response, which is one message or an event stream.

use std::sync::Arc;

use axum::body::Body;
use custody_evidence::Json;
use http::Response;

use crate::secrets::{CallerSecrets, Filter};
use crate::upstream::{CallError, answer};
use crate::wire::a2a::{Version, translate};
use crate::wire::headers::{self, EVENTS};
use crate::wire::lines::Line;
use crate::wire::rpc::{self, Message, REFUSED};
use crate::wire::sse::Events;
use crate::{Limits, RpcError};

/// Reads the JSON-RPC results of an answer, whose total size is bounded.
pub struct Results {
    source: Option<Source>,
    limits: Limits,
    secrets: CallerSecrets,
    bytes: usize,
    translation: Option<(bool, Version)>,
}

enum Source {
    Single(Response<Body>),
    Stream(Events),
}

impl Results {
    pub(super) fn new(response: Response<Body>, limits: Limits, secrets: CallerSecrets) -> Self {
        let is_stream =
            response.status().is_success() && headers::has_type(response.headers(), EVENTS);
        let source = match is_stream {
            true => {
                Source::Stream(Events::new(response.into_body(), limits.max_result_bytes as usize))
            }
            false => Source::Single(response),
        };
        Self { source: Some(source), limits, secrets, bytes: 0, translation: None }
    }

    /// Has each result put through [`translate::result`].
    pub(super) fn translated(self, wrapped: bool, to: Version) -> Self {
        Self { translation: Some((wrapped, to)), ..self }
    }

    /// Has each result and error put through `filter`.
    pub(super) fn filtered(mut self, filter: Option<Arc<dyn Filter>>) -> Self {
        self.secrets.filter = filter;
        self
    }

    /// The next result, with credentials masked. Nothing follows an error.
    pub async fn next(&mut self) -> Result<Option<Json>, CallError> {
        let (outcome, matcher) = (self.read().await, self.secrets.matcher());
        let filter = self.secrets.filter.as_deref();
        let mut result = outcome.map_err(|error| error.masked(&matcher).filtered(filter))?;
        result.iter_mut().for_each(|result| _ = matcher.mask_json(result));
        if let Some((filter, result)) = filter.zip(result.as_mut().and_then(Json::as_object_mut)) {
            filter.filter_object(result);
        }
        Ok(match (result, self.translation) {
            (Some(result), Some((wrapped, to))) => Some(translate::result(result, wrapped, to)),
            (result, _) => result,
        })
    }

    async fn read(&mut self) -> Result<Option<Json>, CallError> {
        match self.source.take() {
            None => Ok(None),
            Some(Source::Single(response)) => {
                let status = response.status();
                let body = answer::read(response.into_body(), self.limits).await?;
                match parse_result(&body, self.limits).await {
                    outcome @ Err(CallError::Rpc(_)) => outcome,
                    outcome if status.is_success() => outcome,
                    _ => Err(RpcError::new(REFUSED, format!("the agent answered {status}"))
                        .with_data(&*String::from_utf8_lossy(&body))
                        .into()),
                }
            }
            Some(Source::Stream(mut events)) => {
                let result = self.next_in(&mut events).await?;
                // A 0.3 agent marks its last event, and need not close the stream.
                if result.as_ref().is_some_and(|event| !event["final"].is_true()) {
                    self.source = Some(Source::Stream(events));
                }
                Ok(result)
            }
        }
    }

    /// Agents name their events as they please, so only its data shows that an event is a result.
    async fn next_in(&mut self, events: &mut Events) -> Result<Option<Json>, CallError> {
        let limit = self.limits.max_result_bytes as usize;
        while let Some(event) = events.next().await? {
            let data = match event.data {
                Line::Whole(data) if self.bytes + data.len() <= limit => data,
                _ => return Err(CallError::TooLarge(limit)),
            };
            match parse_result(&data, self.limits).await {
                Err(CallError::Unknown(_)) if !rpc::resembles_response(&data) => {}
                outcome => {
                    self.bytes += data.len();
                    return outcome;
                }
            }
        }
        Ok(None)
    }
}

async fn parse_result(bytes: &[u8], limits: Limits) -> Result<Option<Json>, CallError> {
    match answer::parse_message(bytes, limits).await? {
        Message::Response { outcome, .. } => Ok(Some(outcome?)),
        _ => Err(CallError::unreadable("it is not a JSON-RPC response")),
    }
}
