//! Calls that move money. Each is an operation that is sent at most once, counts against a budget,
//! and stays open until a read of the provider's record has settled it.

mod payment;
mod provider;
mod reconcile;
mod retry;
mod schedule;

use custody_evidence::operation::{Lookup, Record, Status};
use custody_evidence::receipt::{Predicate, field};
use custody_evidence::{Digest, Json, object};
use custody_protocol::upstream::Tool;
use custody_settings::{Settings, Transport};
use custody_store::{Entry, Operation};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) use payment::{Payment, PaymentRequest, Payments};
pub use reconcile::{Command, PATH, ReconcileError, Report};
pub(crate) use retry::Retry;
pub(crate) use schedule::keep_reconciling;

/// The key under which `_meta` carries an operation, in every direction.
pub(crate) const META_KEY: &str = "agent-custody/operation";

/// What is kept of an operation, sealed, for its retries and its reconciliation.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Details {
    pub record: Record,
    pub lookup: Lookup,
    pub tool: String,
    pub provider: Digest,
    /// In whose session at the provider it was sent. Those that version 0.1 began name none.
    #[serde(default)]
    pub party: Json,
}

/// Capture withholds an operation's id, so the store knows it by its hash. That hash takes no key:
/// a new gateway key must not make an old operation look new.
fn key_of(id: Uuid) -> Digest {
    Digest::of(id.as_bytes())
}

/// Where `tool` is served, without the credentials, which may rotate. `None` for an A2A agent, which
/// cannot be given an idempotency key.
fn provider_of(settings: &Settings, tool: &Tool) -> Option<Digest> {
    let upstream = settings.upstreams.iter().find(|upstream| upstream.name == tool.upstream)?;
    let address = match &upstream.transport {
        Transport::Stdio(program) => {
            object! { "command": &program.command, "args": Json::from_iter(&program.args) }
        }
        Transport::Mcp(endpoint) => object! { "mcp": endpoint.url.as_str() },
        Transport::Rest(rest) => object! { "rest": rest.endpoint.url.as_str() },
        Transport::A2a(_) => return None,
    };
    Some(address.digest())
}

/// The status of an operation whose first call has the receipt `original`, if it has one yet.
pub(crate) fn status_of(operation: &Operation, original: Option<&Entry>) -> Status {
    let statement = original.and_then(|receipt| receipt.envelope.payload_json().ok());
    let first = statement.and_then(|it| Predicate::of(&it).get(field::OPERATION_STATUS));
    operation.outcome.or(first).unwrap_or(Status::Unknown)
}
