//! A gateway's settings, each defined once for `gateway.json` and for a CustodyPolicy.
//!
//! To add a setting, add a field to [`Settings`] or to a type inside it. The field's comment is the
//! text that `kubectl explain` shows, and its serde name is its key in a CustodyPolicy. The
//! [`Reader`] reads it from either kind of document. Three kinds of field need a `#[schemars(with)]`
//! attribute, because a document does not contain the value itself:
//!
//! | Rust type | `with` | In a CustodyPolicy | In `gateway.json` |
//! |---|---|---|---|
//! | `Secret` | [`SecretValue`] | `tokenFrom: {secretKeyRef: ...}` | `"tokenEnv": "VARIABLE"` |
//! | `String` | [`StoredValue`] | `caFrom: {configMapKeyRef: ...}` | `"caFile": "path"` |
//! | `Duration` | [`Interval`] | `window: 8h` | `"window": "8h"` |
//!
//! Nothing here does I/O.

pub mod presets;
pub mod schema;
pub mod template;
pub mod yaml;

mod approvals;
mod check;
mod error;
mod exports;
mod facts;
mod fixed_args;
mod guards;
mod history;
mod identity;
mod interval;
mod openapi;
mod operations;
mod origins;
mod reader;
mod redact;
mod references;
#[cfg(test)]
mod tests;
mod transport;
mod unresolved;
mod upstream;

use std::collections::BTreeMap;

use custody_evidence::{Digest, Secret, capture};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use approvals::*;
pub use error::*;
pub use exports::*;
pub use facts::*;
pub use fixed_args::*;
pub use guards::*;
pub use history::*;
pub use identity::*;
pub use interval::*;
pub use openapi::*;
pub use operations::*;
pub use origins::*;
pub use reader::*;
pub use redact::*;
pub use references::*;
pub use transport::*;
pub use unresolved::*;
pub use upstream::*;

/// Everything about a gateway that can change while it runs, except its policy and its grants.
/// Every file has been read, and every secret has been looked up.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The servers whose tools the gateway offers. Each kind of document lists them in its own way.
    #[serde(skip)]
    pub upstreams: Vec<Upstream>,
    /// `portable` lists every tool under a name that all hosts accept, such as `stripe_refund` for
    /// `stripe.refund`. Agents may call either name. Grants, rules, pins and receipts keep the
    /// original. Defaults to `original`.
    #[serde(default)]
    #[schemars(with = "Option<ToolNames>", !default)]
    pub tool_names: ToolNames,
    /// Lookups that the gateway makes before the rules decide on a call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    /// What the rules remember of each caller's earlier calls.
    pub history: Option<History>,
    /// The time zone of `context.time.hour` and `context.time.weekday`, such as `Europe/Berlin`.
    /// Defaults to `UTC`.
    pub time_zone: Option<String>,
    /// What is removed from all that upstreams tell agents.
    pub redact: Option<Redact>,
    /// Leave a tool out of a caller's list if no rule could permit that caller any call of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hide_denied_tools: bool,
    /// The tools whose calls are logged before they run. Each entry is a name, or a pattern such as
    /// `write_*`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub precommit: Vec<String>,
    /// `enforce` blocks the calls that the rules deny. `observe` records the decision and forwards
    /// the call anyway.
    #[serde(default)]
    pub mode: Mode,
    /// Log every call before it runs, and answer only after its receipt is in the log.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub strict: bool,
    /// The digests of reviewed tool definitions, from `custody tools list`, by tool name. The
    /// gateway withholds a tool whose definition differs. A pattern pins all matching tools together.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, schema::HexDigest>")]
    pub pins: BTreeMap<String, Digest>,
    /// The calls that a person must approve, and who may approve them.
    pub approvals: Option<Approvals>,
    /// The calls that move money, and the budgets that they draw on.
    pub operations: Option<Operations>,
    /// What receipts keep private, by tool name or pattern. A receipt shows only what every matching
    /// rule shows. The pattern `"*"` covers the tools that no other rule matches.
    #[serde(default)]
    #[schemars(with = "Option<capture::Rules>", !default)]
    pub capture: capture::Rules,
    /// The key for the capture mode `encrypted`, as 32 bytes in hex or base64. Keep old keys, because
    /// a receipt can be opened only with the key that encrypted it.
    #[serde(rename = "captureKeyFrom")]
    #[schemars(with = "Option<SecretValue>")]
    pub capture_key: Option<Secret>,
    /// How callers prove who they are.
    #[serde(flatten)]
    pub identity: Identity,
    /// The origins of the web pages that may use the gateway from a browser, such as
    /// `https://app.example.com`. The entry `*` allows every page that has a token.
    #[serde(default)]
    #[schemars(with = "Option<Vec<String>>", !default)]
    pub allowed_origins: AllowedOrigins,
    /// The limits on the size of messages and on memory.
    #[serde(default)]
    #[schemars(with = "Option<Limits>", !default)]
    pub limits: Limits,
    /// Where summaries of receipts are sent.
    #[serde(flatten)]
    pub exports: Exports,
}

/// Whether the policy's decisions are enforced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// A call that the policy denies is not forwarded.
    #[default]
    Enforce,
    /// The decision is only recorded. Grants and approvals are still enforced.
    Observe,
}

/// The names under which tools are listed to agents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ToolNames {
    /// Each tool is listed under the name that grants and rules use.
    #[default]
    Original,
    /// Each tool is listed under a name of at most 64 letters, digits, underscores and dashes.
    Portable,
}

/// The limits on the size of messages and on memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Limits {
    /// The largest request body, in bytes. Defaults to 4 MiB.
    pub max_request_bytes: u32,
    /// The largest response from an upstream, in bytes. Defaults to 16 MiB.
    pub max_result_bytes: u32,
    /// How many levels of arrays and objects a message may have. Defaults to 64; at most 200.
    pub max_depth: u8,
    /// How much memory all calls in flight may take together, in bytes. It must be at least 16 MiB.
    /// Defaults to half of the container's memory limit. Without such a limit, it defaults to 256 MiB
    /// or to 16 times the largest message, whichever is more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes_in_flight: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_request_bytes: 4 << 20,
            max_result_bytes: 16 << 20,
            max_depth: 64,
            max_bytes_in_flight: None,
        }
    }
}
