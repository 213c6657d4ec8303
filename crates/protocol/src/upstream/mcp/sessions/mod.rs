//! A connection for each party, where an MCP server keeps state.
//!
//! A server that keeps no state gets one for everybody. [`terms`] says how a connection is opened
//! for each kind of client, and [`spare`] where the tools are listed.

mod directory;
mod expiry;
mod spare;
mod table;
mod terms;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use custody_settings::{Protocol, SessionMode, Transport, Upstream};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::directory::Tickets;
pub use self::directory::{Claim, SessionDirectory, SweepResult};
use self::table::{Lease, LimitReached, Slot, SlotKey, Table};
use self::terms::{RootsSetting, ServerMode};
use super::child;
use super::connection::{Connection, Opened, Server};
use super::listing::Listed;
use crate::upstream::endpoint::{Actor, Endpoint};
use crate::upstream::{CallError, Party};
use crate::{Limits, Profile};

const DEFAULT_IDLE: Duration = Duration::from_secs(30 * 60);
/// Each costs us a connection, on which the server may ping.
const DEFAULT_MAX_OVER_HTTP: usize = 500;

pub struct Sessions {
    name: String,
    server: Server,
    mode: SessionMode,
    protocol: Option<Protocol>,
    roots: RootsSetting,
    pub(super) limits: Limits,
    pub(super) listed: Mutex<Listed>,
    relist: Arc<Notify>,
    idle: Duration,
    table: Table,
    spare: tokio::sync::Mutex<Option<Arc<Connection>>>,
    /// The kind of client that took a connection last, which the next spare is opened for.
    next_spare: Mutex<Profile>,
    spare_failed_at: Mutex<Option<Instant>>,
    tickets: Option<Tickets>,
    server_mode: Mutex<ServerMode>,
    has_kept_state: AtomicBool,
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
        limits: Limits,
        relist: Arc<Notify>,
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
            next_spare: Mutex::default(),
            spare_failed_at: Mutex::default(),
            roots: RootsSetting::of(settings),
            listed: Mutex::default(),
            server_mode: Mutex::default(),
            has_kept_state: AtomicBool::new(false),
            is_restarting: AtomicBool::new(false),
            closed: CancellationToken::new(),
            server,
            limits,
            relist,
            idle,
            tickets,
        }
    }

    /// The party that a call is kept apart as, with no more of its client than the server may
    /// learn. `None` if it shares its state with all others.
    pub fn party(&self, party: Option<Party>, actor: Actor<'_>) -> Option<Party> {
        let party = match actor {
            Actor::Caller(Some(token)) if self.acts_as_caller() => {
                party.unwrap_or_else(|| Party::new(token.hash()))
            }
            _ => party.filter(|_| self.mode == SessionMode::PerCaller)?,
        };
        Some(Party { client: self.terms(party.client), ..party })
    }

    /// The connection for a call of `party`, which is opened if need be.
    pub async fn for_call(
        self: &Arc<Self>,
        party: Option<Party>,
        actor: Actor<'_>,
    ) -> Result<ConnectionGuard, CallError> {
        let client = party.map(|party| party.client).unwrap_or_default();
        if client != Profile::default()
            && !self.server_mode().is_known
            && !self.is_restarting.load(SeqCst)
        {
            // Which handshake the client needs depends on the server's era.
            Box::pin(self.for_listing()).await.ok();
        }
        let party = self.party(party, actor).filter(|party| !party.is_alone);
        // What a new connection shows of the server may mean that the call belongs on another.
        loop {
            let profile = Some(self.terms(client)).filter(|it| self.needs_own_handshake(*it));
            let needs_own = profile.is_some() || !self.server_mode().is_stateless;
            let owner = SlotKey {
                party: party.filter(|_| needs_own),
                profile: profile.unwrap_or_default(),
            };
            let lease = self.table.lease(owner).map_err(|limit| self.limit_error(&limit))?;
            let slot = &lease.0;
            let opened = match slot.open_connection().filter(|_| !slot.is_idle.load(SeqCst)) {
                Some(connection) => Ok(connection),
                None if self.is_restarting.load(SeqCst) => return Err(child::not_running()),
                None => Box::pin(self.ensure_connected(slot, actor)).await,
            };
            match opened {
                Ok(it) if it.keeps_state() && owner.party != party => self.record_server_mode(&it),
                Ok(connection) => {
                    return Ok(ConnectionGuard { connection, _lease: Some(lease), _slot: None });
                }
                Err(_) if owner.profile.is_legacy && !self.server_mode().offers_legacy => {}
                Err(failure) => return Err(CallError::from(failure).before_call()),
            }
            self.table.remove(slot);
        }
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
            (None, None) => self.unused_connection(slot.owner.profile, actor).await?,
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
            let unused = self.unused_connection(slot.owner.profile, actor).await?;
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
        let joined = http_connector.join(&ticket, self.inbox(slot.owner.profile), actor)?;
        Ok(Arc::new(Connection::Http(joined)))
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        Some(&self.server.http_connector()?.endpoint)
    }

    fn is_child(&self) -> bool {
        self.server.http_connector().is_none()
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
