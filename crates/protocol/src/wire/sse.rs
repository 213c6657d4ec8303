//! Server-sent events.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use custody_evidence::Object;
use custody_plumbing::http::{BodyError, describe};
use futures_util::stream::{self, MapErr};
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::HeaderValue;
use tokio::time::timeout;
use tokio_util::io::StreamReader;

use super::headers::EVENTS;
use super::lines::{self, Line};
use crate::budget::{self, Reservation};

/// Well within the 30 or 60 seconds after which proxies give up on a silent response.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const COMMENT: &str = ": keep-alive\n\n";

/// A response that sends each message as an event, and comments while there is none.
pub fn respond(messages: impl Stream<Item = Object> + Send + 'static) -> Response {
    let events = stream::unfold(Box::pin(messages), async |mut messages| {
        let event = match timeout(KEEP_ALIVE, messages.next()).await {
            Ok(message) => format!("event: message\ndata: {}\n\n", message?),
            Err(_) => COMMENT.into(),
        };
        Some((event, messages))
    });
    // Some proxies and clients pass on no headers before the first byte of the body.
    let body = stream::iter([COMMENT.into()]).chain(events).map(Ok::<String, Infallible>);
    let headers =
        [("content-type", EVENTS), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(body)).into_response()
}

type Chunks = MapErr<BodyDataStream, fn(axum::Error) -> io::Error>;

/// Reads the events of a response.
pub struct Events {
    input: StreamReader<Chunks, Bytes>,
    limit: usize,
    /// Where a broken stream can be resumed.
    pub last_id: Option<HeaderValue>,
}

impl Events {
    /// Each event may hold up to `limit` bytes.
    pub fn new(body: Body, limit: usize) -> Self {
        let chunks: Chunks = body.into_data_stream().map_err(io::Error::other);
        Self { input: StreamReader::new(chunks), limit, last_id: None }
    }

    /// The data of the next event that has any. `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, BodyError> {
        let mut data = Vec::new();
        loop {
            let room = self.limit.saturating_sub(data.len()) + "data: ".len();
            let line = match lines::read(&mut self.input, room).await {
                Ok(Some(Line::Whole(line))) if data.len() <= self.limit => line,
                Ok(Some(_)) => return Err(BodyError::TooLarge(self.limit)),
                Ok(None) => return Ok(None),
                Err(error) => return Err(BodyError::Broken(describe(&error))),
            };
            // A stream may begin with a byte order mark.
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
            if let Some(more) = line.strip_prefix(b"data:") {
                data.extend_from_slice(more.trim_ascii());
                let cost = budget::cost_of_text(data.len());
                let covered = Reservation::current().cover(cost).await;
                covered.map_err(|overload| BodyError::Broken(overload.to_string()))?;
                data.extend((!data.is_empty()).then_some(b'\n'));
            } else if let Some(id) = line.strip_prefix(b"id:") {
                self.last_id = HeaderValue::from_bytes(id.trim_ascii()).ok();
            } else if line.is_empty() && data.pop().is_some() {
                return Ok(Some(data));
            }
        }
    }

    /// Reads to the end in the background, so that the connection can be used again.
    pub fn finish(mut self) {
        tokio::spawn(timeout(Duration::from_secs(1), async move { self.next().await.ok() }));
    }
}
