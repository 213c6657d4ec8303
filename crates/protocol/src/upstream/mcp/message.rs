//! Builds requests to an MCP server, and parses the result of its handshake.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use custody_evidence::{Json, Object, object};
use uuid::Uuid;

use super::inbox::Subscriber;
use crate::upstream::endpoint::Actor;
use crate::upstream::{CallError, Party, Request, Tool};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc;
use crate::{Capabilities, Client, Method, Progress};

const NAME: &str = "custody";
/// Some legacy servers never answer a method that they do not know.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// A request id of our own, which is also the progress token. Clients' ids never travel upstream.
///
/// The count starts at random, because replicas share a session and a server routes its answers by
/// id. It starts low enough for servers that keep ids in 32 bits.
pub fn next_id() -> u64 {
    static NEXT: LazyLock<AtomicU64> =
        LazyLock::new(|| u64::from((Uuid::new_v4().as_fields().0 >> 3) + 1).into());
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// The result of the handshake.
#[derive(Clone, Copy)]
pub struct Negotiated {
    pub version: &'static str,
    /// Whether the server says when any of its lists changes.
    pub announces_changes: bool,
    /// Whether the server is `custody bridge`, which is told the party of each call.
    pub is_bridge: bool,
}

impl Negotiated {
    /// The values for sending `server/discover` and `initialize`, before the handshake has ended.
    pub const PROBE: Self =
        Self { version: mcp::MODERN, announces_changes: false, is_bridge: false };
    pub const OFFER: Self = Self { version: mcp::LEGACY[0], ..Self::PROBE };

    pub fn is_modern(self) -> bool {
        self.version == mcp::MODERN
    }

    /// From the result of `server/discover`, if the server speaks our modern version.
    pub fn discovered(result: &Json) -> Option<Self> {
        let supported =
            result["supportedVersions"].items().iter().any(|version| *version == mcp::MODERN);
        supported.then(|| Self::new(mcp::MODERN, result))
    }

    /// From the result of `initialize`.
    pub fn initialized(result: &Json) -> Result<Self, CallError> {
        let chosen = &result["protocolVersion"];
        match mcp::LEGACY.into_iter().find(|version| chosen == version) {
            Some(version) => Ok(Self::new(version, result)),
            None => Err(CallError::NotSent(format!(
                "it speaks MCP version {chosen}, which Custody does not know; use a release of the \
                 server that speaks one from 2024-11-05 to {}",
                mcp::MODERN
            ))),
        }
    }

    /// As much of a result of `initialize` as [`initialized`](Self::initialized) needs.
    pub fn to_object(self) -> Object {
        let tools = object! {"listChanged": self.announces_changes};
        object! {"protocolVersion": self.version, "capabilities": object! {"tools": tools}}
            .with_some("serverInfo", self.is_bridge.then(|| object! {"name": mcp::BRIDGE}))
    }

    fn new(version: &'static str, result: &Json) -> Self {
        let servers = [&result["serverInfo"], &result["_meta"][meta::SERVER]];
        Self {
            version,
            announces_changes: ["tools", "resources", "prompts"]
                .into_iter()
                .any(|list| result["capabilities"][list]["listChanged"].is_true()),
            is_bridge: servers.iter().any(|server| server["name"] == mcp::BRIDGE),
        }
    }
}

/// The error for a server that fails the probe, where falling back is ruled out.
pub fn not_modern() -> CallError {
    CallError::NotSent(format!(
        "it does not speak MCP {}; remove `protocol: modern` from the upstream",
        mcp::MODERN
    ))
}

/// A request that can be written for either era.
pub struct McpRequest<'a> {
    pub method: &'static str,
    params: Object,
    /// The client's request that it passes on, and the tool that the request is for.
    pub call: Option<(&'a Tool, &'a Request<'a>)>,
    pub party: Option<Party>,
    actor: Actor<'a>,
    /// What a modern server is told that the client can do.
    capabilities: Capabilities,
    /// Whose subscription it holds open.
    pub subscriber: Option<Arc<Subscriber>>,
}

impl<'a> McpRequest<'a> {
    pub fn new(method: &'static str, params: Object) -> Self {
        let (actor, capabilities) = (Actor::Gateway, Capabilities::NONE);
        Self { method, params, call: None, party: None, actor, capabilities, subscriber: None }
    }

    pub fn call(tool: &'a Tool, request: &'a Request<'a>, party: Option<Party>) -> Self {
        let name = request.arguments["name"].as_str().and_then(|name| tool.own_key(name));
        let params = match (request.method, name) {
            (Method::CallTool, _) => object! {"name": &tool.own_name},
            (Method::GetPrompt, Some(name)) => request.arguments.clone().with("name", name),
            _ => request.arguments.clone(),
        };
        Self { call: Some((tool, request)), ..Self::new(request.method.as_str(), params) }
            .on_behalf_of(party, Actor::Caller(request.subject_token))
    }

    pub fn discover() -> Self {
        Self::new(mcp::DISCOVER, Object::new())
    }

    pub fn initialize(capabilities: Capabilities) -> Self {
        let mut declaration = capabilities.declaration();
        if capabilities.has_any(Capabilities::ROOTS) {
            declaration.child("roots").insert("listChanged", true);
        }
        let params = object! {
            "protocolVersion": Negotiated::OFFER.version,
            "capabilities": declaration,
            "clientInfo": mcp::implementation(NAME),
        };
        Self::new(mcp::INITIALIZE, params)
    }

    /// Asks to be told when any list changes.
    pub fn listen() -> Self {
        let lists: Object = mcp::LISTS.into_iter().map(|(key, _)| (key, true)).collect();
        Self::new(mcp::LISTEN, object! {"notifications": lists})
    }

    /// Asks to be told when the resource of `subscriber` changes.
    pub fn listen_to(subscriber: Arc<Subscriber>) -> Self {
        let resources = Object::new().with(mcp::WATCHED_RESOURCES, vec![subscriber.uri.as_str()]);
        let listen = Self::new(mcp::LISTEN, object! {"notifications": resources});
        Self { subscriber: Some(subscriber), ..listen }
    }

    pub fn on_behalf_of(self, party: Option<Party>, actor: Actor<'a>) -> Self {
        Self { party, actor, ..self }
    }

    pub fn with_capabilities(self, capabilities: Capabilities) -> Self {
        Self { capabilities, ..self }
    }

    pub fn is_handshake(&self) -> bool {
        matches!(self.method, mcp::DISCOVER | mcp::INITIALIZE)
    }

    /// Whether the server works on it until it answers or is told to stop.
    pub fn is_cancellable(&self) -> bool {
        self.call.is_some() || self.subscriber.is_some()
    }

    /// The tool and its arguments, if it is a `tools/call`.
    pub fn tool_call(&self) -> Option<(&'a Tool, &'a Object)> {
        let (tool, request) = self.call?;
        (request.method == Method::CallTool).then_some((tool, request.arguments))
    }

    /// The tool, prompt, resource or task that it is about.
    pub fn subject(&self) -> Option<&str> {
        self.params[self.call?.1.method.subject()?].as_str()
    }

    pub fn progress(&self) -> Option<&'a Progress> {
        self.call?.1.relay.progress.as_ref()
    }

    pub fn client(&self) -> Option<&'a Client> {
        self.call?.1.relay.client.as_ref()
    }

    pub fn actor(&self) -> Actor<'a> {
        self.actor
    }

    /// The message as text. Only a tool's arguments are canonical, so they are spliced in as text.
    pub fn write(&self, id: u64, negotiated: Negotiated) -> String {
        let message = rpc::request(id, self.method, self.params(id, negotiated));
        let mut text = String::with_capacity(1024);
        message.write_to(&mut text);
        if let Some((_, arguments)) = self.tool_call() {
            text.truncate(text.len() - "}}".len());
            text.extend([r#","arguments":"#, &arguments.to_exact(), "}}"]);
        }
        text
    }

    fn params(&self, id: u64, negotiated: Negotiated) -> Object {
        let (mut params, mut keys) = (self.params.clone(), Object::new());
        if let Some((_, Request { meta, relay, .. })) = self.call {
            keys =
                meta.clone().with_some(meta::PROGRESS_TOKEN, relay.progress.as_ref().map(|_| id));
            params = match negotiated.is_modern() {
                true => params
                    .with_some("requestState", relay.round.state.as_ref())
                    .with_some("inputResponses", relay.round.responses.as_ref()),
                false => params.with_some("task", relay.task.as_ref()),
            };
        }
        if let Some(party) = self.party.filter(|_| negotiated.is_bridge) {
            keys.insert(Object::key(meta::PARTY), party.to_object());
        }
        if negotiated.is_modern() {
            keys.insert(Object::key(meta::VERSION), mcp::MODERN);
            keys.insert(Object::key(meta::CAPABILITIES), self.capabilities.declaration());
            keys.insert(Object::key(meta::CLIENT), mcp::implementation(NAME));
            if let Some(level) = self.client().and_then(Client::lowest_log_level) {
                keys.insert(Object::key(meta::LOG_LEVEL), level.as_str());
            }
        }
        params.with_some("_meta", (!keys.is_empty()).then_some(keys))
    }
}

pub fn initialized() -> Object {
    rpc::notification(mcp::INITIALIZED, Object::new())
}

pub fn cancelled(id: u64) -> Object {
    rpc::notification(mcp::CANCELLED, object! {"requestId": id})
}
