//! Builds requests to an MCP server, and parses the result of its handshake.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use custody_evidence::{Json, Object, object};
use uuid::Uuid;

use crate::upstream::endpoint::Actor;
use crate::upstream::{CallError, Party, Request, Tool};
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{self, METHOD_NOT_FOUND};
use crate::{Progress, RpcError};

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

    /// As much of a result of `initialize` as [`initialized`](Self::initialized) needs of a server
    /// that is no bridge.
    pub fn to_object(self) -> Object {
        let tools = object! {"listChanged": self.announces_changes};
        object! {"protocolVersion": self.version, "capabilities": object! {"tools": tools}}
    }

    fn new(version: &'static str, result: &Json) -> Self {
        let servers = [&result["serverInfo"], &result["_meta"][meta::SERVER]];
        Self {
            version,
            announces_changes: result["capabilities"]["tools"]["listChanged"].is_true(),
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
    pub call: Option<(&'a Tool, &'a Request<'a>)>,
    party: Option<Party>,
}

impl<'a> McpRequest<'a> {
    pub fn new(method: &'static str, params: Object) -> Self {
        Self { method, params, call: None, party: None }
    }

    pub fn call(tool: &'a Tool, request: &'a Request<'a>, party: Option<Party>) -> Self {
        Self { method: mcp::CALL, params: Object::new(), call: Some((tool, request)), party }
    }

    pub fn discover() -> Self {
        Self::new(mcp::DISCOVER, Object::new())
    }

    /// We offer no capability. A legacy server would put its questions to the session, and its
    /// call would be tied to this replica while somebody answered.
    pub fn initialize() -> Self {
        let params = object! {
            "protocolVersion": Negotiated::OFFER.version,
            "capabilities": Object::new(),
            "clientInfo": mcp::implementation(NAME),
        };
        Self::new(mcp::INITIALIZE, params)
    }

    pub fn listen() -> Self {
        Self::new(mcp::LISTEN, object! {"notifications": object! {"toolsListChanged": true}})
    }

    pub fn is_handshake(&self) -> bool {
        matches!(self.method, mcp::DISCOVER | mcp::INITIALIZE)
    }

    pub fn progress(&self) -> Option<&'a Progress> {
        self.call?.1.relay.progress.as_ref()
    }

    pub fn actor(&self) -> Actor<'a> {
        self.call.map_or(Actor::Gateway, |(_, request)| Actor::Caller(request.subject_token))
    }

    /// The message as text. Only the arguments are canonical, so they are spliced in as text.
    pub fn write(&self, id: u64, negotiated: Negotiated) -> String {
        let message = rpc::request(id, self.method, self.params(id, negotiated));
        let mut text = String::with_capacity(1024);
        message.write_to(&mut text);
        if let Some((_, request)) = self.call {
            text.truncate(text.len() - "}}".len());
            text.extend([r#","arguments":"#, &request.arguments.to_exact(), "}}"]);
        }
        text
    }

    fn params(&self, id: u64, negotiated: Negotiated) -> Object {
        let (mut params, mut keys, mut capabilities) =
            (self.params.clone(), Object::new(), Object::new());
        if let Some((tool, Request { meta, relay, .. })) = self.call {
            params.insert("name", &tool.own_name);
            keys =
                meta.clone().with_some(meta::PROGRESS_TOKEN, relay.progress.as_ref().map(|_| id));
            if let Some(party) = self.party.filter(|_| negotiated.is_bridge) {
                keys.insert(Object::key(meta::PARTY), party.to_object());
            }
            if negotiated.is_modern() {
                capabilities = relay.capabilities.clone();
                params = params
                    .with_some("requestState", relay.round.state.as_ref())
                    .with_some("inputResponses", relay.round.responses.as_ref());
            }
        }
        if negotiated.is_modern() {
            keys.insert(Object::key(meta::VERSION), mcp::MODERN);
            keys.insert(Object::key(meta::CAPABILITIES), capabilities);
            keys.insert(Object::key(meta::CLIENT), mcp::implementation(NAME));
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

/// Our answer to a legacy server's own request.
pub fn answer(request: rpc::Request) -> Object {
    let outcome = match request.method.as_str() {
        mcp::PING => Ok(Object::new()),
        method => Err(RpcError::new(
            METHOD_NOT_FOUND,
            format!("the gateway does not relay {method} from a legacy server"),
        )),
    };
    rpc::response(request.id, outcome)
}
