//! The shared state that guards consequential calls: spent approvals, requests for approval,
//! financial operations with their budgets, the counts behind grants' limits, and histories.

use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::grant::Limits;
use custody_evidence::operation::{BudgetPeriod, Status};
use custody_evidence::receipt::Summary;
use custody_evidence::{Digest, Time, history};
use uuid::Uuid;

use crate::{HistoryAccess, HistorySummary, Offer, Receipt, Result, Seq};

/// A part of every [`Store`](crate::Store), with the same guarantees. The store does not parse text
/// that is described as sealed.
#[async_trait]
pub trait Guards: Send + Sync {
    /// Counts a call against the quotas of its chain of grants, given from the root down, unless
    /// one is used up. The count is synced with the call's next write.
    async fn count_call(&self, quotas: Vec<Quota>) -> Result<Option<OverLimit>>;

    /// Reads a history as it was, and changes it, in one step. That is synced with the call's next
    /// write.
    async fn access_history(&self, access: HistoryAccess) -> Result<Vec<history::Entry>>;

    /// The histories of the agent, AgentGrant or user `name`, and those whose id starts with that.
    async fn histories(&self, name: String) -> Result<Vec<HistorySummary>>;

    /// Removes a history, in all its sessions.
    async fn remove_history(&self, id: Digest) -> Result<()>;

    /// Stores `request` and returns it, unless a usable one for the same call exists, which is
    /// returned instead. `None` if its party has too many pending requests.
    async fn open_request(&self, request: Request) -> Result<Option<Request>>;

    /// The request with this id, unless it has expired or its approval has been spent.
    async fn request(&self, id: Uuid) -> Result<Option<Request>>;

    /// Replaces a pending request's state, expiry and sealed text, if that text is still `sealed`.
    async fn amend_request(&self, amended: Request, sealed: String) -> Result<bool>;

    /// Deletes the requests that have expired.
    async fn expire_requests(&self) -> Result<()>;

    /// The operation with this key.
    async fn operation(&self, key: Digest) -> Result<Option<Operation>>;

    /// The operation that was begun by the call with this receipt id.
    async fn operation_of(&self, receipt: Uuid) -> Result<Option<Operation>>;

    /// At most `limit` open operations that were begun in `period`, oldest first.
    async fn open_operations(&self, period: (Time, Time), limit: usize) -> Result<Vec<Operation>>;

    /// Takes some of the open operations begun in `period` that nobody has taken for `pause`, or
    /// for a quarter of their age if that is longer. In this way replicas share the work and back
    /// off.
    async fn take_operations(
        &self,
        period: (Time, Time),
        pause: Duration,
    ) -> Result<Vec<Operation>>;

    /// Adds the receipt that gives an open operation its final `status`. `None` if it has one.
    async fn settle(&self, key: Digest, status: Status, receipt: Receipt) -> Result<Option<Seq>>;

    /// Closes an operation whose settling receipt is in the log, and frees its amount if it failed.
    async fn close_operation(&self, key: Digest) -> Result<()>;

    /// Records permanently that upstreams have offered these tools. Known ones are ignored.
    async fn add_offers(&self, offers: Vec<Offer>) -> Result<()>;

    /// Every tool that an upstream has ever offered.
    async fn offers(&self) -> Result<Vec<Offer>>;

    /// Replaces the sealed text of what `upstream` has offered last, or removes it. This is not synced.
    async fn set_catalog(&self, upstream: String, sealed: Option<String>) -> Result<()>;

    /// Those texts, each after the name of its upstream.
    async fn catalogs(&self) -> Result<Vec<(String, String)>>;

    /// Keeps encrypted copies of the gateway's sealing secret for ever.
    async fn add_wrapped_secrets(&self, wrapped: Vec<String>) -> Result<()>;

    /// Those copies, in the order in which they were added.
    async fn wrapped_secrets(&self) -> Result<Vec<String>>;
}

/// The approval and the budget that a call claims as it begins, both or neither. If its receipt
/// then says `withheld`, the approval can be used again and the operation has failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims {
    /// The approval that it spends.
    pub approval: Option<Spend>,
    /// The operation that it is.
    pub operation: Option<Reservation>,
}

/// Something that can be spent only once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spend {
    /// An approval.
    Approval {
        /// Its id.
        id: Uuid,
        /// When it was signed.
        issued_at: Time,
        /// The request that it answers.
        request: Option<Uuid>,
    },
    /// The right to continue the approved call that has this receipt id.
    RoundAfter(Uuid),
}

/// A new operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    /// The key that identifies it across retries.
    pub key: Digest,
    /// The digest of the details that a retry must repeat exactly.
    pub binding: Digest,
    /// The budget that it counts against.
    pub budget: BudgetPeriod,
    /// Its amount, in minor units.
    pub amount: i64,
    /// The limit of that budget.
    pub limit: i64,
    /// Whether it is deleted if it is never sent, so that it can be tried again.
    pub is_forgotten_unsent: bool,
    /// The details needed to reconcile it, sealed.
    pub sealed: String,
}

/// Why a call could not take its claims.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimError {
    /// The operation has been begun before.
    Exists(Box<Operation>),
    /// The amount exceeds the rest of the budget.
    OverBudget,
    /// The approval has been used.
    Spent,
}

/// A financial operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// See [`Reservation::key`].
    pub key: Digest,
    /// See [`Reservation::binding`].
    pub binding: Digest,
    /// The receipt id of the call that began it.
    pub receipt: Uuid,
    /// When that call arrived.
    pub time: Time,
    /// Its final status. While it is open, the provisional status is in its first receipt.
    pub outcome: Option<Status>,
    /// The id of the receipt that settles it.
    pub settled_by: Option<Uuid>,
    /// See [`Reservation::sealed`].
    pub sealed: String,
}

/// A request for a human's approval of a call.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Its id, its time, the caller and the tool.
    pub summary: Summary,
    /// A digest that is the same for identical calls.
    pub call: Digest,
    /// What an earlier version stored as `call`. It is only looked for, and never stored.
    pub former_call: Option<Digest>,
    /// A digest that is the same for all requests of one caller.
    pub party: Digest,
    /// Whether it has been decided.
    pub state: RequestState,
    /// When it expires.
    pub expires: Time,
    /// The sealed call while it is pending, and afterwards the sealed decision.
    pub sealed: String,
}

/// Whether a request has been decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// It needs at least one more approver.
    Pending = 0,
    /// It has been approved or denied.
    Decided = 1,
}

/// The limits of one grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// The key under which calls are counted together.
    pub key: Digest,
    /// How many calls are allowed.
    pub limits: Limits,
    /// When the last grant that can have this key expires, if that is known. Its count is then deleted.
    pub expires: Option<Time>,
}

/// The limit that a call has exceeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OverLimit {
    /// The number of calls that is allowed.
    pub limit: u32,
    /// When the minute ends; `None` if it is the total that is used up.
    pub until: Option<Time>,
    /// Whether this is the first refusal since the last call that counted.
    pub is_first: bool,
}
