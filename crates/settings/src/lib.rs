//! A gateway's settings, with every file read and every secret resolved.
//!
//! A `gateway.json` and a CustodyPolicy both translate into [`Settings`]. Types that the two spell
//! alike derive a schema, and their comments are the text that `kubectl explain` shows.

pub mod presets;
pub mod yaml;

mod approvals;
mod check;
mod error;
mod exports;
mod facts;
mod guards;
mod identity;
mod naming;
mod operations;
mod upstream;

use std::collections::BTreeMap;

use custody_evidence::{Digest, Secret, capture};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use approvals::*;
pub use error::*;
pub use exports::*;
pub use facts::*;
pub use guards::*;
pub use identity::*;
pub use operations::*;
pub use upstream::*;

/// Everything about a gateway that can change while it runs, but for its policy and its grants.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Where the tools live.
    pub upstreams: Vec<Upstream>,
    /// What the gateway looks up before it asks the policy.
    pub facts: Vec<Fact>,
    /// The tools whose authorization is logged before they run, by name or pattern.
    pub precommit: Vec<String>,
    /// Whether the policy's decisions are enforced.
    pub mode: Mode,
    /// Pre-commit every call, and answer only once its receipt is in the log.
    pub strict: bool,
    /// The reviewed definitions of tools, as digests by name or pattern. A tool that differs is withheld.
    pub pins: BTreeMap<String, Digest>,
    /// Which calls need a human.
    pub approvals: Option<Approvals>,
    /// Which calls move money.
    pub operations: Option<Operations>,
    /// What receipts keep private.
    pub capture: capture::Rules,
    /// The key of the capture mode `encrypted`: 32 bytes as hex or base64.
    pub capture_key: Option<Secret>,
    /// How callers prove who they are.
    pub identity: Identity,
    /// The largest input that is taken.
    pub limits: Limits,
    /// Where summaries of receipts are sent.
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

/// The largest input that a gateway takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Limits {
    /// The largest request body, in bytes. Defaults to 4 MiB.
    pub max_request_bytes: u32,
    /// The largest answer of an upstream, in bytes. Defaults to 16 MiB.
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
