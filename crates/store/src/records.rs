//! The [`Records`] trait for reading evidence. Its types serialize, so that it also works over HTTP.

use async_trait::async_trait;
use custody_evidence::head::Proof;
use custody_evidence::receipt::{Bundle, Status, Summary};
use custody_evidence::{Envelope, Time};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Result;

/// An entry's number. It starts at 1, and may skip some. A reader that goes oldest first never sees an
/// entry before one with a lower number.
pub type Seq = u64;

/// Read access to a store. Nothing here verifies anything, or gives out salts.
#[async_trait]
pub trait Records: Send + Sync {
    /// The receipt with this id, logged or not.
    async fn get(&self, id: Uuid) -> Result<Option<Entry>>;

    /// A page of entries. To follow a store, keep asking, oldest first, from [`Page::cursor`].
    async fn page(&self, query: &Query) -> Result<Page>;

    /// The calls that have begun and have no receipt yet, oldest first.
    async fn in_flight(&self) -> Result<Vec<Summary>>;

    /// The requests that wait for a human's approval, oldest first, without their arguments.
    async fn pending_requests(&self) -> Result<Vec<Summary>> {
        Ok(Vec::new())
    }

    /// At most `limit` logged entries of all kinds, by leaf index, starting at leaf `from`.
    async fn leaves(&self, from: u64, limit: usize) -> Result<Vec<Entry>>;

    /// The largest signed tree head among the recent proofs.
    async fn newest_head(&self) -> Result<Option<Envelope>>;

    /// Counts the unfinished work. This is cheap enough for a health check.
    async fn counts(&self) -> Result<Counts>;
}

/// What a signed statement is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A call that has ended.
    Receipt = 0,
    /// A call that is about to be forwarded.
    Authorization = 1,
    /// A policy came into force.
    Policy = 2,
    /// A grant came into force.
    Grant = 3,
    /// A grant was revoked.
    Revocation = 4,
    /// A grant or the whole gateway was suspended or resumed.
    Suspension = 5,
    /// Entries were removed.
    Pruning = 6,
    /// A caller's history was reset.
    HistoryReset = 7,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 8] = [
        Self::Receipt,
        Self::Authorization,
        Self::Policy,
        Self::Grant,
        Self::Revocation,
        Self::Suspension,
        Self::Pruning,
        Self::HistoryReset,
    ];

    /// Whether this is a receipt or an authorization.
    pub fn is_about_call(self) -> bool {
        matches!(self, Self::Receipt | Self::Authorization)
    }
}

/// A signed statement in a store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its number.
    pub seq: Seq,
    /// What it is about.
    pub kind: Kind,
    /// The fields that lists show. A statement that is not about a call has only a time, and the
    /// nil id.
    pub summary: Summary,
    /// The statement.
    pub envelope: Envelope,
    /// Its place in the log; `None` while it is in the outbox.
    pub proof: Option<Proof>,
}

impl Entry {
    /// The file that an auditor gets, once the entry is logged.
    pub fn into_bundle(self) -> Option<Bundle> {
        Some(Bundle { proof: self.proof?, envelope: self.envelope })
    }
}

/// Which entries are wanted. Every field that is set must match exactly.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// The kind of statement.
    pub kind: Option<Kind>,
    /// The id of the call, which its authorization and its receipt share.
    pub id: Option<Uuid>,
    /// The agent.
    pub agent: Option<String>,
    /// The principal.
    pub principal: Option<String>,
    /// The tool.
    pub tool: Option<String>,
    /// How the call ended.
    pub status: Option<Status>,
    /// The earliest time, inclusive.
    pub from: Option<Time>,
    /// The latest time, inclusive.
    pub to: Option<Time>,
    /// Something that the receipt names. This one only narrows the search: a page may also hold
    /// entries that do not name it, so the reader has to look into each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mention: Option<Mention>,
}

/// Something that a receipt names, by its exact id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mention {
    /// A payment, a charge, a refund or the like.
    Transaction(String),
    /// A customer.
    Customer(String),
    /// Whoever presented the grant.
    Caller(String),
    /// The session in which the call was made.
    Session(String),
}

impl Filter {
    /// Every receipt.
    pub fn receipts() -> Self {
        Self { kind: Some(Kind::Receipt), ..Self::default() }
    }

    /// Whether a statement of `kind` with this `summary` is wanted.
    pub fn matches(&self, kind: Kind, summary: &Summary) -> bool {
        fn allows<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        allows(&self.kind, &kind)
            && allows(&self.id, &summary.id)
            && allows(&self.agent, &summary.agent)
            && allows(&self.principal, &summary.principal)
            && allows(&self.tool, &summary.tool)
            && self.status.is_none_or(|status| summary.status == Some(status))
            && self.from.is_none_or(|from| from <= summary.time)
            && self.to.is_none_or(|to| summary.time <= to)
    }
}

/// The direction in which entries are read, by their numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Starting with the last entry.
    #[default]
    NewestFirst,
    /// Starting with the first entry.
    OldestFirst,
}

/// A request for one page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// The entries to return.
    #[serde(default)]
    pub filter: Filter,
    /// The order in which to return them.
    #[serde(default)]
    pub order: Order,
    /// If set, only entries past this number in that order are returned.
    pub cursor: Option<Seq>,
    /// The most entries wanted. A page may hold fewer to bound its size in bytes.
    pub limit: usize,
}

/// Some of the entries that a query matches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Page {
    /// The entries.
    pub entries: Vec<Entry>,
    /// Where the next page starts.
    pub cursor: Seq,
    /// Whether the next page may have entries already.
    pub more: bool,
}

/// The unfinished work of all owners of a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Counts {
    /// The number of the newest entry; 0 in an empty store.
    pub newest: Seq,
    /// Calls that have no receipt yet.
    pub in_flight: u64,
    /// Entries in the outbox.
    pub unlogged: u64,
}
