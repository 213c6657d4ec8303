//! MCP's names.

use custody_evidence::{Object, object};

pub const MODERN: &str = "2026-07-28";
/// Newest first.
pub const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub const INITIALIZE: &str = "initialize";
pub const DISCOVER: &str = "server/discover";
pub const PING: &str = "ping";
pub const LIST: &str = "tools/list";
pub const CALL: &str = "tools/call";
pub const LISTEN: &str = "subscriptions/listen";
pub const UNSUBSCRIBE: &str = "resources/unsubscribe";
pub const SET_LOG_LEVEL: &str = "logging/setLevel";
pub const LIST_ROOTS: &str = "roots/list";
pub const INITIALIZED: &str = "notifications/initialized";
pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";
pub const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";
pub const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";
pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";
pub const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub const LOG_MESSAGE: &str = "notifications/message";
pub const TASK_STATUS: &str = "notifications/tasks/status";
pub const ELICITATION_COMPLETE: &str = "notifications/elicitation/complete";
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

/// The lists that a modern client can watch: the key of each in a filter, and its notification.
pub const LISTS: [(&str, &str); 3] = [
    ("toolsListChanged", TOOLS_CHANGED),
    ("resourcesListChanged", RESOURCES_CHANGED),
    ("promptsListChanged", PROMPTS_CHANGED),
];
/// The key under which a filter lists resources.
pub const WATCHED_RESOURCES: &str = "resourceSubscriptions";

pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// The legacy code for a resource that does not exist. The modern revision forbids it.
pub const RESOURCE_NOT_FOUND: i64 = -32002;
pub const URL_ELICITATION_REQUIRED: i64 = -32042;
/// Our own: a relay lost its upstream after it had passed the call on.
pub const OUTCOME_UNKNOWN: i64 = 1001;
/// Our own: a bridge did not pass the call on.
pub const NOT_SENT: i64 = 1002;
/// Our own: a gateway has refused a read or a prompt.
pub const DENIED: i64 = 1003;

/// The name under which `custody bridge` introduces itself.
pub const BRIDGE: &str = "custody-bridge";

/// Keys of `_meta`.
pub mod meta {
    pub const PREFIX: &str = "io.modelcontextprotocol/";
    pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
    pub const PROGRESS_TOKEN: &str = "progressToken";
    /// Our own: tells a bridge whose process a call is for.
    pub const PARTY: &str = "agent-custody/party";
}

/// Whether only a modern server would answer with this code.
pub fn is_modern_error(code: i64) -> bool {
    (UNSUPPORTED_VERSION..=HEADER_MISMATCH).contains(&code)
}

/// A `clientInfo` or `serverInfo`.
pub fn implementation(name: &'static str) -> Object {
    object! {"name": Object::key(name), "version": env!("CARGO_PKG_VERSION")}
}
