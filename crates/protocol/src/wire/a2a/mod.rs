//! A2A's names, in versions 1.0 and 0.3.

pub mod translate;

use custody_evidence::{Json, Object, object};
use http::HeaderName;
use uuid::Uuid;

pub const VERSION: HeaderName = HeaderName::from_static("a2a-version");
pub const CARD_PATHS: [&str; 2] = ["/.well-known/agent-card.json", "/.well-known/agent.json"];
pub const JSONRPC: &str = "JSONRPC";

pub const TASK_NOT_FOUND: i64 = -32001;
pub const UNSUPPORTED_OPERATION: i64 = -32004;
pub const UNSUPPORTED_VERSION: i64 = -32009;

/// The key in a result's `_meta` that holds the events of a streamed task.
pub const STREAM: &str = "agent-custody/a2a-stream";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V1,
    V03,
}

/// One of the four ways to send a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendMethod {
    pub version: Version,
    pub streams: bool,
}

impl SendMethod {
    pub fn all() -> impl Iterator<Item = Self> {
        [Version::V1, Version::V03]
            .into_iter()
            .flat_map(|version| [false, true].map(|streams| Self { version, streams }))
    }

    pub fn of(method: &str) -> Option<Self> {
        Self::all().find(|send_method| send_method.method() == method)
    }

    pub fn method(self) -> &'static str {
        match (self.version, self.streams) {
            (Version::V1, false) => "SendMessage",
            (Version::V1, true) => "SendStreamingMessage",
            (Version::V03, false) => "message/send",
            (Version::V03, true) => "message/stream",
        }
    }
}

impl Version {
    /// From a version number, whose patch level does not count.
    pub fn parse(number: &str) -> Option<Self> {
        match number.trim().split('.').take(2).collect::<Vec<_>>()[..] {
            ["1"] | ["1", "0"] => Some(Self::V1),
            ["0", "3"] => Some(Self::V03),
            _ => None,
        }
    }

    /// The one of two things that belongs to this version.
    pub fn choose<T>(self, v1: T, v03: T) -> T {
        if self == Self::V1 { v1 } else { v03 }
    }

    pub fn number(self) -> &'static str {
        self.choose("1.0", "0.3")
    }

    /// A task as the result of sending a message.
    pub fn task_result(self, task: Object) -> Json {
        match self {
            Self::V1 => object! {"task": task}.into(),
            Self::V03 => task.with("kind", "task").into(),
        }
    }

    /// A message of one text part, from the role `user` or `agent`.
    pub fn message(self, role: &str, text: impl Into<Json>) -> Object {
        let (message, part) =
            (object! {"messageId": Uuid::new_v4()}, object! {"text": text.into()});
        match self {
            Self::V1 => message
                .with("role", format!("ROLE_{}", role.to_uppercase()))
                .with("parts", vec![part]),
            Self::V03 => message
                .with("kind", "message")
                .with("role", role)
                .with("parts", vec![part.with("kind", "text")]),
        }
    }
}

/// The ids that the send tool takes beside a message, as well as in it.
pub const IDS: [&str; 2] = ["taskId", "contextId"];

/// The argument that holds what the agent is sent in place of a `contextId` that the caller made up.
/// Only the gateway sets it.
pub const AGENT_CONTEXT: &str = "agentContextId";

/// Whether an agent may take `key` for `name`. They also read `task_id`, and some read any case.
pub fn is_spelling(key: &str, name: &str) -> bool {
    let letters = key.chars().filter(|letter| *letter != '_').flat_map(char::to_uppercase);
    letters.eq(name.chars().flat_map(char::to_uppercase))
}

/// The members that an agent may read as `name`.
fn members<'a>(value: &'a Json, name: &'static str) -> impl Iterator<Item = &'a Json> {
    let all = value.members();
    all.filter(move |(key, member)| is_spelling(key, name) && !member.is_null())
        .map(|(_, member)| member)
}

/// The text parts of a message, joined by line breaks.
pub fn text_of(message: &Json) -> String {
    let parts = members(message, "parts").flat_map(Json::items);
    let texts = parts.flat_map(|part| members(part, "text")).filter_map(Json::as_str);
    texts.collect::<Vec<_>>().join("\n")
}

/// Whether a message has a part with content that [`text_of`] leaves out.
pub fn has_parts_beside_text(message: &Json) -> bool {
    let mut parts = members(message, "parts").flat_map(Json::items);
    parts.any(|part| {
        ["data", "file", "raw", "url"].into_iter().any(|it| members(part, it).count() > 0)
    })
}

/// The context that the send tool's arguments name, beside their `message` or else in it.
pub fn context_of(arguments: &Object) -> Option<&Json> {
    let mut ids =
        [&arguments["contextId"]].into_iter().chain(members(&arguments["message"], "contextId"));
    ids.find(|id| id.as_str().is_some_and(|id| !id.is_empty()))
}

/// Adds to the send tool's arguments the text and the ids that only their `message` states, so that
/// a rule on `text` holds however the task is given.
pub fn copy_message_fields(mut arguments: Object) -> Object {
    let Some(message) = arguments.get("message") else { return arguments };
    let ids = IDS.into_iter().filter_map(|key| Some((key, members(message, key).next()?.clone())));
    let stated: Vec<_> = ids.chain([("text", Json::from(text_of(message)))]).collect();
    for (key, value) in stated {
        if arguments[key].is_null() {
            arguments.insert(key, value);
        }
    }
    arguments
}

/// The JSON-RPC addresses in an agent card, with the version that each speaks.
pub fn interfaces(card: &Json) -> impl Iterator<Item = (Version, &str)> {
    let is_jsonrpc =
        |binding: &Json| binding.as_str().is_none_or(|name| name.eq_ignore_ascii_case(JSONRPC));
    let listed = |list: &str, binding: &'static str| {
        card[list].items().iter().filter(move |entry| is_jsonrpc(&entry[binding]))
    };
    let current = listed("supportedInterfaces", "protocolBinding").filter_map(|entry| {
        let version =
            entry["protocolVersion"].as_str().map_or(Some(Version::V1), Version::parse)?;
        Some((version, entry["url"].as_str()?))
    });
    let preferred = is_jsonrpc(&card["preferredTransport"]).then_some(card);
    let older = preferred.into_iter().chain(listed("additionalInterfaces", "transport"));
    current.chain(older.filter_map(|entry| Some((Version::V03, entry["url"].as_str()?))))
}

/// What a result or an event is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Task,
    Message,
    Status,
    Artifact,
}

impl Kind {
    const ALL: [Self; 4] = [Self::Task, Self::Message, Self::Status, Self::Artifact];

    /// The member that wraps it in 1.0, and its `kind` in 0.3.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Task => ("task", "task"),
            Self::Message => ("message", "message"),
            Self::Status => ("statusUpdate", "status-update"),
            Self::Artifact => ("artifactUpdate", "artifact-update"),
        }
    }
}

/// The task, message or update in a result of either version.
pub fn payload(result: &mut Json) -> Option<(Kind, &mut Object)> {
    let result = result.as_object_mut()?;
    if let Some(kind) = Kind::ALL.into_iter().find(|kind| result["kind"] == kind.names().1) {
        return Some((kind, result));
    }
    let kind = Kind::ALL.into_iter().find(|kind| result.get(kind.names().0).is_some())?;
    Some((kind, result.get_mut(kind.names().0)?.as_object_mut()?))
}
