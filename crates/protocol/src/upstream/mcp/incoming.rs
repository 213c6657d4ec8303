//! Tells a server's messages from whatever else it writes: banners, log lines and keep-alives.

use custody_evidence::Json;

use crate::Limits;
use crate::upstream::CallError;
use crate::upstream::answer::parse_json;
use crate::wire::lines::Line;
use crate::wire::rpc::{self, Message};
use crate::wire::sse::{Event, EventKind};

/// How many objects that begin in one line of other text are looked at.
const MAX_OBJECTS_IN_TEXT: usize = 8;

/// Something that a server has sent.
pub enum Incoming {
    Answer(Answer),
    /// A request or a notification.
    Message(Message),
}

/// A response, or what was meant as one.
pub struct Answer {
    /// `None` if it has no id that could be one of ours.
    pub id: Option<u64>,
    pub outcome: Result<Json, CallError>,
    /// Whether it stood where none belongs: amid other text, or in an event of another name. That is
    /// how a log quotes an answer, so it counts only if no proper one comes.
    pub is_misplaced: bool,
}

/// One of our own ids or progress tokens. Some servers hand a number back as a string.
pub fn own_id(id: &Json) -> Option<u64> {
    id.as_u64().or_else(|| id.parse_str())
}

/// The id of the request that `text` answers, without parsing all of it.
pub fn answered_id(text: &[u8]) -> Option<u64> {
    let text = &text[next_object(text)?..];
    rpc::resembles_response(text).then(|| own_id(&rpc::salvage_id(text)))?
}

pub async fn from_event(event: &Event, limits: Limits) -> Vec<Incoming> {
    let found = from_line(&event.data, limits).await;
    match event.kind {
        EventKind::Message => found,
        _ => found.into_iter().filter_map(Incoming::misplaced).collect(),
    }
}

pub async fn from_line(line: &Line, limits: Limits) -> Vec<Incoming> {
    match line {
        Line::Whole(text) => from_text(text, limits).await,
        Line::TooLong(ends) if rpc::salvage(ends).get("method").is_some() => Vec::new(),
        Line::TooLong(ends) => {
            let id = answered_id(ends);
            let outcome = Err(CallError::TooLarge(limits.max_result_bytes as usize));
            vec![Incoming::Answer(Answer { id, outcome, is_misplaced: id.is_none() })]
        }
    }
}

/// The message in `text`, or each message of a batch.
pub async fn from_text(text: &[u8], limits: Limits) -> Vec<Incoming> {
    match parse_json(text, limits).await {
        Ok(Json::Array(batch)) => batch.into_iter().filter_map(Incoming::of).collect(),
        Ok(single) => Incoming::of(single).into_iter().collect(),
        Err(error) => Box::pin(amid_text(text, error, limits)).await,
    }
}

/// The answers in a `text` that is not JSON, for the reason in `error`.
async fn amid_text(text: &[u8], error: CallError, limits: Limits) -> Vec<Incoming> {
    let (mut found, mut rest) = (Vec::new(), text);
    for _ in 0..MAX_OBJECTS_IN_TEXT {
        let Some(start) = next_object(rest) else { break };
        let length = object_length(&rest[start..]);
        let object = &rest[start..][..length.unwrap_or(rest.len() - start)];
        let is_all = object.trim_ascii().len() == text.trim_ascii().len();
        let parsed = if is_all { Err(error.clone()) } else { parse_json(object, limits).await };
        found.extend(match parsed {
            Ok(json) => Incoming::of(json).and_then(Incoming::misplaced),
            Err(error) => answered_id(object).map(|id| {
                Incoming::Answer(Answer {
                    id: Some(id),
                    outcome: Err(error),
                    is_misplaced: !is_all,
                })
            }),
        });
        rest = &rest[start + length.unwrap_or(1)..];
    }
    found
}

/// Where the first object that has a member begins.
fn next_object(text: &[u8]) -> Option<usize> {
    memchr::memchr_iter(b'{', text).find(|at| text[at + 1..].trim_ascii_start().starts_with(b"\""))
}

/// The length of the object at the start of `text`, if its braces are closed.
fn object_length(text: &[u8]) -> Option<usize> {
    let (mut depth, mut is_in_string, mut bytes) = (0_usize, false, text.iter().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{', false) => depth += 1,
            (b'}', false) if depth == 1 => return Some(at + 1),
            (b'}', false) => depth -= 1,
            _ => {}
        }
    }
    None
}

impl Incoming {
    fn of(json: Json) -> Option<Self> {
        // JavaScript leaves out a result that is `undefined`.
        let is_empty_response = json["jsonrpc"] == "2.0" && json.members().count() == 2;
        let bare_id = is_empty_response.then(|| own_id(&json["id"])).flatten();
        let (id, outcome) = match Message::try_from(json) {
            Ok(Message::Response { id, outcome }) => (own_id(&id), outcome.map_err(Into::into)),
            Ok(message) => return Some(Self::Message(message)),
            Err(error) => (Some(bare_id?), Err(CallError::unreadable(error.message))),
        };
        Some(Self::Answer(Answer { id, outcome, is_misplaced: false }))
    }

    /// A request or a notification in the wrong place may be a quote of one of ours, so it is dropped.
    fn misplaced(self) -> Option<Self> {
        let Self::Answer(answer) = self else { return None };
        Some(Self::Answer(Answer { is_misplaced: true, ..answer }))
    }
}

impl Answer {
    /// Whether it can answer the request `id`, on an HTTP response to that request alone. A server
    /// that could not read the request names no id in its error.
    pub fn is_for(&self, id: u64) -> bool {
        self.id.map_or(self.outcome.is_err(), |own| own == id)
    }
}
