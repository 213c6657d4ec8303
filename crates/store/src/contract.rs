//! The [`Store`] trait, through which a gateway writes, and the types that it takes.

use std::time::Duration;

use async_trait::async_trait;
use custody_evidence::head::Proof;
use custody_evidence::receipt::{Bundle, Summary};
use custody_evidence::{Digest, Envelope, Time};

use crate::{
    ClaimError, Claims, Entry, Guards, InFlight, Kind, LogUse, Records, Result, Seq, SessionClaim,
    SharedTexts, SweptSessions, Volume,
};

/// A gateway's evidence and the state that its replicas share.
///
/// Any number of processes may use one store. Each method is atomic, and a process waits for
/// another only where both change the same thing. A write is synced to disk when it returns, unless its comment
/// says otherwise; concurrent writes share the sync. A write whose future is dropped, or which
/// fails with [`Error::Unavailable`](crate::Error::Unavailable), may or may not be kept.
///
/// Each open store is an *owner* of the intents and unlogged entries that it wrote. An owner
/// expires when it closes, when its process dies (SQLite), or when its lease runs out (Postgres).
#[async_trait]
pub trait Store: Records + Guards {
    /// Checks that the store may serve beside a log of this size, which is `None` if the log does
    /// not answer. Fetch the size first, and call this before anything is appended.
    async fn check_against_log(&self, log: Option<(u64, LogUse)>) -> Result<()>;

    /// Whether [`Store::check_against_log`] has been given the log's size since the last reconnection, after
    /// which the database may be a different copy.
    fn is_compared(&self) -> bool;

    /// How often this process has found that the store had lost commits.
    fn losses(&self) -> u64;

    /// The space on the store's volume at the latest write. `None` on Postgres, which does not
    /// report it.
    fn volume(&self) -> Option<Volume>;

    /// Admits a call and takes its claims, or does neither. Once it is admitted, the call gets a
    /// receipt whatever happens to the process. After an error it must not be forwarded.
    async fn begin(&self, intent: Intent, claims: Claims) -> Result<Result<Begun, ClaimError>>;

    /// Records that the call's authorization is in the log, and so that it may be forwarded.
    ///
    /// `false` if another owner has claimed the call: it must then not be forwarded.
    async fn authorize(&self, call: &InFlight, proof: Proof) -> Result<bool>;

    /// Replaces a call's intent with its receipt, which joins the outbox.
    ///
    /// `None` if the call has a receipt already, which [`Records::get`] returns; this one is then
    /// discarded. It is never refused for lack of space. The outcome exists nowhere else, so this
    /// keeps trying for as long as the database is unreachable: the caller sets the deadline.
    async fn finish(&self, call: &InFlight, receipt: Receipt) -> Result<Option<Seq>>;

    /// Adds to the outbox the receipt of a call that had no intent, because it was not forwarded.
    async fn record(&self, receipt: Receipt) -> Result<Seq>;

    /// Adds to the outbox a statement that is not about a call. `None` if it would be a repeat.
    async fn record_statement(&self, statement: Statement) -> Result<Option<Seq>>;

    /// Takes entries out of the outbox. An entry keeps the first proof that it gets.
    ///
    /// Returns at once and syncs nothing: if the proofs are lost, the entries are just logged again.
    /// They are written within milliseconds, and [`Store::outbox`] comes after them.
    fn record_proofs(&self, proofs: Vec<(Seq, Proof)>);

    /// This owner's entries that have no proof and follow `after`, oldest first, at most `limit`,
    /// and fewer if they are large. From 0, it first adopts those of expired owners. Those whose
    /// append is under way are included.
    async fn outbox(&self, after: Seq, limit: usize) -> Result<Vec<Unlogged>>;

    /// The time of the oldest entry that has no proof, whoever owns it.
    async fn oldest_unlogged(&self) -> Result<Option<Time>>;

    /// Takes over the calls of expired owners, and this owner's calls whose [`InFlight`] was
    /// dropped. It returns a page of bounded size, and nothing from a store that is behind its log.
    /// Each call still needs [`Store::finish`]. Meant to be called at the start and every few
    /// seconds.
    async fn claim_orphans(&self) -> Result<Vec<OrphanedCall>>;

    /// Whether [`Store::claim_orphans`] may find a call that [is unsent](OrphanedCall::is_unsent).
    fn has_unsent_calls(&self) -> bool;

    /// Stores revocations permanently. Those that are already stored are ignored.
    async fn revoke(&self, revocations: Vec<Revoked>) -> Result<()>;

    /// Every revocation. Those that this process has seen and the store has lost are stored again.
    async fn revoked(&self) -> Result<Vec<Revoked>>;

    /// Like [`Store::revoked`], but after its first time it may leave out revocations of names, and
    /// those that it has returned before. Its cost does not grow with those.
    async fn newly_revoked(&self) -> Result<Vec<Revoked>>;

    /// Indexes new entries and deletes expired rows, unless that is up to another process. Meant to be
    /// called every few seconds. Without it all answers are still right, but some get slow.
    async fn maintain(&self) -> Result<()>;

    /// Adds to the fact ids that `session` has been served. The first 1,000 distinct ones are kept
    /// until a day after the last is added. The store does not look into the text.
    async fn remember_facts(&self, session: Digest, ids: Vec<String>) -> Result<()>;

    /// The fact ids that `session` has been served, in order of first sight. Costs a query.
    async fn facts(&self, session: Digest) -> Result<Vec<String>>;

    /// Keeps a note for a minute, in place of any other under `key`. Beyond 64 notes, a sender's oldest
    /// are dropped. Syncs nothing, since a note is for a process that is running now.
    async fn leave_note(&self, key: Digest, sender: Digest, sealed: String) -> Result<()>;

    /// Removes and returns the note under `key`. Costs only a query if there is none.
    async fn take_note(&self, key: Digest) -> Result<Option<String>>;

    /// Applies `claim`, and returns the session that is then stored under its key. The store does
    /// not parse the text. Nothing is synced, because a lost session is simply opened again.
    async fn claim_session(&self, claim: SessionClaim) -> Result<Option<String>>;

    /// Keeps the sessions under the keys `used` for `lifetime` from now, and then removes those of
    /// `upstream` whose time is up.
    async fn sweep_sessions(
        &self,
        upstream: Digest,
        used: Vec<Digest>,
        lifetime: Duration,
    ) -> Result<SweptSessions>;

    /// Finishes the queued writes and lets this owner expire. Later writes fail.
    async fn close(&self);
}

/// An admitted call, and the number of its authorization if it has one, which is now in the outbox.
pub type Begun = (InFlight, Option<Seq>);

/// A call that is about to be forwarded.
#[derive(Clone, Debug, PartialEq)]
pub struct Intent {
    /// The receipt's id, and the fields that lists show while the call is in flight.
    pub summary: Summary,
    /// Enough to build a receipt if this process dies, and nothing that capture withholds.
    pub predicate: String,
    /// The salts of the predicate's commitments, as JSON.
    pub salts: Option<String>,
    /// The signed authorization of a pre-committed call.
    pub authorization: Option<Envelope>,
    /// What the predicate has in common with those of other calls.
    pub shared: SharedTexts,
}

/// A signed receipt.
#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    /// The fields that lists show.
    pub summary: Summary,
    /// The statement.
    pub envelope: Envelope,
    /// The salts of all its commitments, the intent's included, as JSON.
    pub salts: Option<String>,
    /// What the statement has in common with those of other calls.
    pub shared: SharedTexts,
}

/// A signed statement about the gateway itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// The kind of statement.
    pub kind: Kind,
    /// Its subject within its kind, such as a grant's digest. It is empty for the policy.
    pub key: String,
    /// The state that it announces, such as the policy's digest. It is a repeat if the last statement
    /// of this kind and key had the same value, so A, B, A is three statements and A, A is one.
    pub value: String,
    /// When it was signed.
    pub time: Time,
    /// The statement.
    pub envelope: Envelope,
}

/// An entry in the outbox.
#[derive(Clone, Debug, PartialEq)]
pub struct Unlogged {
    /// The entry.
    pub entry: Entry,
    /// A size that the log had before the entry was stored. Its leaf, if any, is at or after that
    /// index.
    pub log_size: u64,
    /// Whether no other entry followed it.
    pub is_last: bool,
}

/// A call that has no receipt, and that no task is working on.
#[derive(Debug)]
pub struct OrphanedCall {
    /// The handle with which to finish it.
    pub call: InFlight,
    /// Its intent. An authorization that is in `authorized` is left out here.
    pub intent: Intent,
    /// Its authorization, if [`Store::authorize`] succeeded. A call that was begun with an
    /// authorization and has none here was certainly not forwarded.
    pub authorized: Option<Bundle>,
    /// Whether [`Store::begin`] failed for it in this process, so that it was not forwarded.
    pub is_unsent: bool,
}

/// A stored revocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Revoked {
    /// Revokes the grant with this digest.
    Digest(Digest),
    /// Revokes every grant that the resource of this name has had or will have.
    Name(String),
}
