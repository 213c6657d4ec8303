//! The shared state that guards consequential calls: spent approvals, requests for approval,
//! financial operations with their budgets, and the counts behind grants' limits.

use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::grant::Limits;
use custody_evidence::operation::{BudgetPeriod, Status};
use custody_evidence::receipt::Summary;
use custody_evidence::{Digest, Time};
use uuid::Uuid;

use crate::{Offer, Receipt, Result, Seq};

/// Part of every [`Store`](crate::Store), with the same promises. Text that is called sealed means
/// nothing to the store.
#[async_trait]
pub trait Guards: Send + Sync {
    /// Counts a call against the quotas of its chain of grants, given from the root down, unless one
    /// is used up. Not synced, but whatever is then written for the call is.
    async fn count_call(&self, quotas: Vec<Quota>) -> Result<Option<OverLimit>>;

    /// Stores `request`, unless one for the same call is still of use, and returns whichever stands.
    /// `None` if its party has too many pending.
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

    /// Some of the open operations begun in `period` that nobody has taken for `pause`, or for a
    /// quarter of their age if that is longer. So replicas share the work, and back off.
    async fn take_operations(
        &self,
        period: (Time, Time),
        pause: Duration,
    ) -> Result<Vec<Operation>>;

    /// Adds the receipt that gives an open operation its final `status`. `None` if it has one.
    async fn settle(&self, key: Digest, status: Status, receipt: Receipt) -> Result<Option<Seq>>;

    /// Closes an operation whose settling receipt is in the log, and frees its amount if it failed.
    async fn close_operation(&self, key: Digest) -> Result<()>;

    /// Remembers for ever that these tools were on offer. Those already kept are ignored.
    async fn add_offers(&self, offers: Vec<Offer>) -> Result<()>;

    /// Every tool that was ever on offer.
    async fn offers(&self) -> Result<Vec<Offer>>;

    /// Keeps encrypted copies of the gateway's sealing secret for ever.
    async fn add_wrapped_secrets(&self, wrapped: Vec<String>) -> Result<()>;

    /// Those copies, in the order in which they were added.
    async fn wrapped_secrets(&self) -> Result<Vec<String>>;
}

/// What a call takes as it begins, all or nothing. If its receipt then says `withheld`, the approval
/// can be used again and the operation has failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims {
    /// The approval that it spends.
    pub approval: Option<Spend>,
    /// The operation that it is.
    pub operation: Option<Reservation>,
}

/// A single use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spend {
    /// Of an approval.
    Approval {
        /// Its id.
        id: Uuid,
        /// When it was signed.
        issued_at: Time,
        /// The request that it answers.
        request: Option<Uuid>,
    },
    /// Of the right to go on with the approved call that has this receipt id.
    RoundAfter(Uuid),
}

/// A new operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    /// What its retries share.
    pub key: Digest,
    /// What a retry must repeat exactly.
    pub binding: Digest,
    /// What it counts against.
    pub budget: BudgetPeriod,
    /// How much, in minor units.
    pub amount: i64,
    /// The most that may count against that budget.
    pub limit: i64,
    /// Whether it is forgotten, and so may be tried again, if it is never sent.
    pub is_forgotten_unsent: bool,
    /// What it takes to reconcile it, sealed.
    pub sealed: String,
}

/// Why a call could not take its claims.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The operation has been begun before.
    Exists(Box<Operation>),
    /// The amount is more than what is left.
    OverBudget,
    /// The approval has been used.
    Spent,
}

/// A financial operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// As it was reserved.
    pub key: Digest,
    /// As it was reserved.
    pub binding: Digest,
    /// The receipt id of the call that began it.
    pub receipt: Uuid,
    /// When that call arrived.
    pub time: Time,
    /// Its final status. While it is open, its first receipt tells more.
    pub outcome: Option<Status>,
    /// The id of the receipt that settles it.
    pub settled_by: Option<Uuid>,
    /// As it was reserved.
    pub sealed: String,
}

/// A call that waits for a human.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// Its id, its time, and who calls what.
    pub summary: Summary,
    /// What identical calls share.
    pub call: Digest,
    /// What an earlier version stored as `call`. It is only looked for, and never stored.
    pub former_call: Option<Digest>,
    /// What the requests of one caller share.
    pub party: Digest,
    /// How far it has got.
    pub state: RequestState,
    /// When it is of no more use.
    pub expires: Time,
    /// The call while it is pending, and then the decision; sealed.
    pub sealed: String,
}

/// How far a request has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// It waits for one more approver, at least.
    Pending = 0,
    /// It has been approved or denied.
    Decided = 1,
}

/// The limits of one grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Whose calls are counted together.
    pub key: Digest,
    /// How many there may be.
    pub limits: Limits,
}

/// A call that is one too many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OverLimit {
    /// The number of calls that is allowed.
    pub limit: u32,
    /// When the minute ends; `None` if it is the total that is used up.
    pub until: Option<Time>,
    /// Whether this is the first refusal since the last call that counted.
    pub is_first: bool,
}
