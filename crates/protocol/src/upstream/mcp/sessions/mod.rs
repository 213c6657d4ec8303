//! A connection for each party, where an MCP server keeps state.
//!
//! Tools are listed on a spare connection that no call has used, and the next new party takes that
//! one over. While there is only one party its connection serves for listing too, so that a gateway
//! with one caller has one connection. A server that keeps no state gets one for everybody.

mod directory;
mod expiry;
mod table;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use custody_settings::{Protocol, SessionMode, Transport, Upstream};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use self::directory::Tickets;
pub use self::directory::{Claim, SessionDirectory, SweepResult};
use self::table::{Lease, LimitReached, Slot, SlotKey, Table};
use super::child;
use super::connection::{Connection, Opened, RequestError, Server};
use crate::upstream::endpoint::{Actor, Endpoint};
use crate::upstream::{CallError, Party};

const DEFAULT_IDLE: Duration = Duration::from_secs(30 * 60);
/// Each costs us a connection, on which the server may ping.
const DEFAULT_MAX_OVER_HTTP: usize = 500;

pub struct Sessions {
    name: String,
    server: Server,
    mode: SessionMode,
    protocol: Option<Protocol>,
    idle: Duration,
    table: Table,
    spare: tokio::sync::Mutex<Option<Arc<Connection>>>,
    tickets: Option<Tickets>,
    /// Whether the connection that was opened last keeps no state.
    is_stateless: AtomicBool,
    has_kept_state: AtomicBool,
    /// Whether the server speaks the modern revision, and has not declined a legacy session.
    may_offer_legacy: AtomicBool,
    /// Whether the listing is trying to start the program again. Calls leave that to it, so that
    /// they fail at once and cannot defeat its backoff.
    is_restarting: AtomicBool,
    closed: CancellationToken,
}

/// A connection that is not ended for idleness while this is held.
pub struct ConnectionGuard {
    pub connection: Arc<Connection>,
    _lease: Option<Lease>,
    _slot: Option<Arc<Slot>>,
}

impl Sessions {
    pub fn new(
        settings: &Upstream,
        server: Server,
        directory: Option<Arc<dyn SessionDirectory>>,
    ) -> Self {
        let idle = settings.sessions.idle.unwrap_or(DEFAULT_IDLE);
        let lifetime = expiry::ticket_lifetime(idle);
        let (default_max, tickets) = match &settings.transport {
            Transport::Mcp(endpoint) => (
                DEFAULT_MAX_OVER_HTTP,
                directory.map(|it| Tickets::new(it, &settings.name, endpoint, lifetime)),
            ),
            _ => (child::default_max(), None),
        };
        Self {
            name: settings.name.clone(),
            mode: settings.sessions.mode,
            protocol: settings.protocol,
            table: Table::new(settings.sessions.max.map_or(default_max, |max| max.get() as usize)),
            spare: tokio::sync::Mutex::default(),
            is_stateless: AtomicBool::new(false),
            has_kept_state: AtomicBool::new(false),
            may_offer_legacy: AtomicBool::new(false),
            is_restarting: AtomicBool::new(false),
            closed: CancellationToken::new(),
            server,
            idle,
            tickets,
        }
    }

    /// The party that a call is kept apart as. `None` if it shares its state with all others.
    pub fn party(&self, party: Option<Party>, actor: Actor<'_>) -> Option<Party> {
        match actor {
            Actor::Caller(Some(token)) if self.acts_as_caller() => {
                party.or_else(|| Some(Party::new(token.hash())))
            }
            _ => party.filter(|_| self.mode == SessionMode::PerCaller),
        }
    }

    /// The connection for a call of `party`, which is opened if need be.
    pub async fn for_call(
        self: &Arc<Self>,
        party: Option<Party>,
        actor: Actor<'_>,
    ) -> Result<ConnectionGuard, CallError> {
        let prefers_legacy = party.is_some_and(|party| party.prefers_legacy);
        let party = self.party(party, actor).filter(|party| !party.is_alone);
        // What a new connection shows of the server may mean that the call belongs on another.
        loop {
            let is_legacy = prefers_legacy && self.may_offer_legacy.load(SeqCst);
            let needs_own = is_legacy || !self.is_stateless.load(SeqCst);
            let owner = SlotKey { party: party.filter(|_| needs_own), is_legacy };
            let lease = self.table.lease(owner).map_err(|limit| self.limit_error(&limit))?;
            let slot = &lease.0;
            let opened = match slot.open_connection().filter(|_| !slot.is_idle.load(SeqCst)) {
                Some(connection) => Ok(connection),
                None if self.is_restarting.load(SeqCst) => return Err(child::not_running()),
                None => Box::pin(self.ensure_connected(slot, actor)).await,
            };
            match opened {
                Ok(it) if it.keeps_state() && owner.party != party => self.record_server_mode(&it),
                Ok(connection) if connection.keeps_state() || !is_legacy => {
                    return Ok(ConnectionGuard { connection, _lease: Some(lease), _slot: None });
                }
                Err(failure) if !is_legacy || matches!(failure, RequestError::Other(_)) => {
                    return Err(CallError::from(failure).before_call());
                }
                // The server speaks no legacy revision, or keeps no sessions in one.
                _ => self.may_offer_legacy.store(false, SeqCst),
            }
            self.table.remove(slot);
        }
    }

    /// A connection on which to list the tools.
    pub async fn for_listing(self: &Arc<Self>) -> Result<ConnectionGuard, CallError> {
        let opened = self.listing_connection().await;
        self.set_restarting(opened.is_err());
        opened.map_err(|failure| CallError::from(failure).before_call())
    }

    async fn listing_connection(self: &Arc<Self>) -> Result<ConnectionGuard, RequestError> {
        // Held while the table is read, or a first call could start a second child beside the spare.
        let mut spare = self.spare.lock().await;
        if let Some(connection) = spare.clone().filter(|spare| spare.is_open()) {
            return Ok(ConnectionGuard { connection, _lease: None, _slot: None });
        }
        let is_ours = |slot: &Arc<Slot>| slot.owner.party.is_none() || !self.acts_as_caller();
        let Some(slot) = self.table.only().filter(is_ours) else {
            if spare.take().is_some() {
                self.set_restarting(true);
            }
            let connection = spare.insert(self.open(Actor::Gateway).await?).clone();
            return Ok(ConnectionGuard { connection, _lease: None, _slot: None });
        };
        drop(spare);
        let connection = match slot.connection.load_full() {
            Some(connection) if connection.is_open() => connection,
            ended => {
                self.set_restarting(ended.is_some());
                self.ensure_connected(&slot, Actor::Gateway).await?
            }
        };
        Ok(ConnectionGuard { connection, _lease: None, _slot: Some(slot) })
    }

    /// Gives `slot` an open connection. The work goes on if the call gives up, so that a child that
    /// is slow to start is there for the next call.
    async fn ensure_connected(self: &Arc<Self>, slot: &Arc<Slot>, actor: Actor<'_>) -> Opened {
        let lock = slot.opening.clone().lock_owned().await;
        let (sessions, slot) = (self.clone(), slot.clone());
        let token = if let Actor::Caller(token) = actor { Some(token.cloned()) } else { None };
        let connecting = tokio::spawn(async move {
            let _lock = lock;
            let actor = token.as_ref().map_or(Actor::Gateway, |it| Actor::Caller(it.as_ref()));
            sessions.closed.run_until_cancelled(sessions.connect(&slot, actor)).await
        });
        let stopping = || Err(CallError::not_sent("the upstream is being closed").into());
        connecting.await.ok().flatten().unwrap_or_else(stopping)
    }

    async fn connect(&self, slot: &Slot, actor: Actor<'_>) -> Opened {
        let tickets = self.tickets.as_ref().filter(|_| slot.owner.party.is_some());
        let connection = match (slot.open_connection(), tickets) {
            (Some(open), None) => open,
            (Some(open), Some(_)) if !slot.is_idle.load(SeqCst) => open,
            (None, None) => self.unused_connection(slot.owner, actor).await?,
            (_, Some(tickets)) => self.join_or_publish(tickets, slot, actor).await?,
        };
        self.has_kept_state.fetch_or(connection.keeps_state(), SeqCst);
        slot.connection.store(Some(connection.clone()));
        slot.is_idle.store(false, SeqCst);
        Ok(connection)
    }

    /// Joins the session in the directory, or puts a new one there. Of two replicas that do so at
    /// once, the later drops its own, unused.
    async fn join_or_publish(&self, tickets: &Tickets, slot: &Slot, actor: Actor<'_>) -> Opened {
        let ticket_of = |connection: &Arc<Connection>| connection.http()?.ticket();
        let mut ours = slot.connection.load_full();
        let stale = ours.take_if(|known| !known.is_open()).as_ref().and_then(ticket_of);
        let mut published = tickets.claim(slot.owner, stale, None).await?;
        if published.is_none() {
            let unused = self.unused_connection(slot.owner, actor).await?;
            let Some(offered) = ticket_of(&unused) else { return Ok(unused) };
            published = tickets.claim(slot.owner, None, Some(offered)).await?;
            ours = Some(unused);
        }
        if let Some(ours) = ours.filter(|ours| ticket_of(ours) == published) {
            ours.http().inspect(|http| http.set_shared(true));
            return Ok(ours);
        }
        let lost = || CallError::not_sent("the store did not keep the caller's session");
        let (http_connector, ticket) =
            self.server.http_connector().zip(published).ok_or_else(lost)?;
        Ok(Arc::new(Connection::Http(http_connector.join(&ticket, actor)?)))
    }

    /// A connection that no call has used.
    async fn unused_connection(&self, owner: SlotKey, actor: Actor<'_>) -> Opened {
        if owner.is_legacy {
            return self.server.open(Some(Protocol::Legacy), actor).await;
        }
        let fits = |spare: &mut Arc<Connection>| !(self.acts_as_caller() && spare.keeps_state());
        let spare = self.spare.lock().await.take_if(fits);
        match spare.filter(|spare| spare.is_open()) {
            Some(spare) => Ok(spare),
            None => self.open(actor).await,
        }
    }

    async fn open(&self, actor: Actor<'_>) -> Opened {
        let connection = self.server.open(self.protocol, actor).await?;
        self.record_server_mode(&connection);
        Ok(connection)
    }

    fn record_server_mode(&self, connection: &Connection) {
        let (keeps_state, negotiated) = (connection.keeps_state(), connection.negotiated());
        let has_choice = self.protocol.is_none() && negotiated.is_modern() && !negotiated.is_bridge;
        self.is_stateless.store(!keeps_state, SeqCst);
        self.has_kept_state.fetch_or(keeps_state, SeqCst);
        self.may_offer_legacy.store(has_choice && !keeps_state, SeqCst);
    }

    fn set_restarting(&self, is_restarting: bool) {
        self.is_restarting.store(is_restarting && self.server.http_connector().is_none(), SeqCst);
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.server.http_connector()?.endpoint)
    }

    fn acts_as_caller(&self) -> bool {
        self.server.http_connector().is_some_and(|http_connector| http_connector.acts_as_caller)
    }

    fn limit_error(&self, limit: &LimitReached) -> CallError {
        CallError::NotSent(format!(
            "the upstream {:?} has no session for this caller: {limit}. Try again when one has been \
             idle for {:?}, or raise the upstream's maxSessions",
            self.name, self.idle
        ))
    }

    /// Ends every connection, but for the sessions in the directory, which outlive this process.
    pub async fn close(&self) {
        self.closed.cancel();
        let mut connections = self.table.take_all();
        connections.extend(self.spare.lock().await.take());
        join_all(connections.iter().map(|connection| connection.close())).await;
    }
}
