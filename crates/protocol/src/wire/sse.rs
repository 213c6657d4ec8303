//! Server-sent events.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use custody_evidence::Object;
use custody_plumbing::http::{BodyError, describe};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::HeaderValue;
use tokio::io::{AsyncBufRead, AsyncReadExt};
use tokio::time::timeout;

use super::headers::EVENTS;
use super::lines::{self, Line};
use crate::budget::{self, Reservation};

/// Well within the 30 or 60 seconds after which proxies give up on a silent response.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const COMMENT: &str = ": keep-alive\n\n";
/// An event that goes on for this much beyond the limit is taken to be endless.
const MAX_SKIPPED_BYTES: u64 = 64 << 20;
/// The room for a line beside the data: a field's name, or an event's id.
const FIELD_BYTES: usize = 1024;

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

/// An event that has data.
pub struct Event {
    pub kind: EventKind,
    pub data: Line,
}

/// What an event's name says of its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventKind {
    /// It has no name, or the name `message`.
    #[default]
    Message,
    /// It tells a client of MCP's HTTP+SSE transport where to post.
    Endpoint,
    /// It has another name, or the stream ended in the middle of it.
    Other,
}

/// Reads the events of a response.
pub struct Events {
    input: Pin<Box<dyn AsyncBufRead + Send>>,
    limit: usize,
    /// Where a broken stream can be resumed. Only an event that has arrived whole counts.
    pub last_id: Option<HeaderValue>,
    /// How long the server wants its client to wait before that.
    pub retry: Option<Duration>,
}

/// The fields of an event that is being read.
#[derive(Default)]
struct Fields {
    kind: EventKind,
    id: Option<Vec<u8>>,
    retry: Option<Duration>,
    data: Vec<u8>,
    is_too_long: bool,
}

impl Events {
    /// Each event may hold up to `limit` bytes. Of a longer one, only the ends are kept.
    pub fn new(body: Body, limit: usize) -> Self {
        let chunks = body.into_data_stream().map_err(io::Error::other);
        Self { input: Box::pin(lines::with_any_breaks(chunks)), limit, last_id: None, retry: None }
    }

    /// The next event that has data. `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Event>, BodyError> {
        loop {
            let mut fields = Fields::default();
            if !self.read_fields(&mut fields).await? {
                return Ok(Fields { kind: EventKind::Other, ..fields }.into_event());
            }
            if let Some(id) = &fields.id {
                self.last_id = HeaderValue::from_bytes(id).ok().filter(|id| !id.is_empty());
            }
            self.retry = fields.retry.or(self.retry);
            if let Some(event) = fields.into_event() {
                return Ok(Some(event));
            }
        }
    }

    /// Reads up to the next empty line, and returns whether there was one.
    async fn read_fields(&mut self, fields: &mut Fields) -> Result<bool, BodyError> {
        let mut input = (&mut self.input).take(self.limit as u64 + MAX_SKIPPED_BYTES);
        loop {
            let room = self.limit.saturating_sub(fields.data.len()) + FIELD_BYTES;
            match lines::read(&mut input, room).await {
                Ok(_) if input.limit() == 0 => return Err(BodyError::TooLarge(self.limit)),
                Ok(Some(line)) if line.bytes().is_empty() => return Ok(true),
                Ok(Some(line)) => fields.add(&line, self.limit),
                Ok(None) => return Ok(false),
                Err(error) => return Err(BodyError::Broken(describe(&error))),
            }
            let covered =
                Reservation::current().cover(budget::cost_of_text(fields.data.len())).await;
            covered.map_err(|overload| BodyError::Broken(overload.to_string()))?;
        }
    }

    /// Reads to the end in the background, so that the connection can be used again.
    pub fn finish(mut self) {
        tokio::spawn(timeout(Duration::from_secs(1), async move { self.next().await.ok() }));
    }
}

impl Fields {
    fn add(&mut self, line: &Line, limit: usize) {
        // A stream may begin with a byte order mark.
        let text = line.bytes().strip_prefix("\u{feff}".as_bytes()).unwrap_or(line.bytes());
        let mut parts = text.splitn(2, |byte| *byte == b':');
        let (name, value) = (parts.next(), parts.next().unwrap_or_default().trim_ascii());
        match (name.unwrap_or_default(), value) {
            (b"data", b"") => {}
            (b"data", _) => {
                self.data.extend((!self.data.is_empty()).then_some(b'\n'));
                self.data.extend_from_slice(value);
                self.is_too_long |= matches!(line, Line::TooLong(_)) || self.data.len() > limit;
                if self.is_too_long {
                    lines::keep_ends(&mut self.data);
                }
            }
            (b"event", b"" | b"message") => self.kind = EventKind::Message,
            (b"event", b"endpoint") => self.kind = EventKind::Endpoint,
            (b"event", _) => self.kind = EventKind::Other,
            (b"id", _) if value.len() <= FIELD_BYTES => self.id = Some(value.into()),
            (b"retry", _) => {
                let millis = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                self.retry = millis.map(Duration::from_millis);
            }
            _ => {}
        }
    }

    fn into_event(self) -> Option<Event> {
        let line = if self.is_too_long { Line::TooLong } else { Line::Whole };
        (!self.data.is_empty()).then(|| Event { kind: self.kind, data: line(self.data) })
    }
}
