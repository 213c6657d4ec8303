//! The connections that no call has used.
//!
//! Tools are listed on a spare connection, and the next new party takes that one over if it was
//! opened for its kind of client. While there is only one party its connection serves for listing
//! too, so that a gateway with one caller has one connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::table::Slot;
use super::{ConnectionGuard, Sessions};
use crate::Profile;
use crate::upstream::CallError;
use crate::upstream::endpoint::Actor;
use crate::upstream::mcp::connection::{Connection, Opened, RequestError};

/// Without this pause, each listing by a client would hold up the others' new sessions once more.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

impl Sessions {
    /// A connection on which to list the tools.
    pub async fn for_listing(self: &Arc<Self>) -> Result<ConnectionGuard, CallError> {
        let opened = self.listing_connection().await;
        self.set_restarting(opened.is_err());
        opened.map_err(|failure| CallError::from(failure).before_call())
    }

    async fn listing_connection(self: &Arc<Self>) -> Result<ConnectionGuard, RequestError> {
        // Held while the table is read, or a first call could start a second child beside the spare.
        let mut spare = self.spare.lock().await;
        let is_fit =
            |it: &Arc<Connection>| it.is_open() && self.is_fit_for_listing(it.inbox().profile);
        if let Some(connection) = spare.clone().filter(is_fit) {
            return Ok(ConnectionGuard { connection, _lease: None, _slot: None });
        }
        let Some(slot) = self.slot_for_listing() else {
            if spare.take().is_some_and(|it| !it.is_open()) {
                self.set_restarting(true);
            }
            let wanted = std::mem::take(&mut *self.next_spare.lock());
            let profile = if self.is_fit_for_listing(wanted) { wanted } else { Profile::default() };
            let connection = spare.insert(self.open(profile, Actor::Gateway).await?).clone();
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

    /// The slot of the only caller, or the one that all share.
    fn slot_for_listing(&self) -> Option<Arc<Slot>> {
        let is_stateless = self.server_mode().is_stateless;
        let slot = self.table.only(|owner| !(is_stateless && owner.profile.is_legacy))?;
        let is_ours = slot.owner.party.is_none() || !self.acts_as_caller();
        (is_ours && self.is_fit_for_listing(slot.owner.profile)).then_some(slot)
    }

    /// Whether a connection for `profile` shows the plain list. A server without state is listed on
    /// the connection that all callers share.
    fn is_fit_for_listing(&self, profile: Profile) -> bool {
        profile == Profile::default()
            || (!self.server_mode().is_stateless && self.listed.lock().is_plain_for(profile))
    }

    pub(super) async fn unused_connection(&self, profile: Profile, actor: Actor<'_>) -> Opened {
        *self.next_spare.lock() = profile;
        let mut spare = self.spare.lock().await;
        let fits = |spare: &mut Arc<Connection>| {
            spare.inbox().profile == profile && !(self.acts_as_caller() && spare.keeps_state())
        };
        if let Some(connection) = spare.take_if(fits).filter(|spare| spare.is_open()) {
            return Ok(connection);
        }
        // The lock keeps the listing from starting another child in the place of the one that ended.
        let _lock = self.make_way(&mut spare, profile).await.then_some(spare);
        self.open_and_list(profile, actor).await
    }

    /// Lists the tools on a new connection for `profile`, which then waits for its first caller.
    pub async fn prepare_spare(&self, profile: Profile) {
        let mut spare = self.spare.lock().await;
        let has_just_failed =
            self.spare_failed_at.lock().is_some_and(|it| it.elapsed() < PAUSE_AFTER_FAILURE);
        if has_just_failed || !self.listed.lock().lacks(profile) {
            return;
        }
        self.make_way(&mut spare, profile).await;
        let opened = self.open_and_list(profile, Actor::Gateway).await;
        if matches!(opened, Err(RequestError::Other(_))) {
            *self.spare_failed_at.lock() = Some(Instant::now());
        }
        if let Some(connection) = opened.ok().filter(|_| self.is_fit_for_listing(profile)) {
            *spare = Some(connection);
        }
    }

    /// Ends a spare child that the first caller cannot use, since some programs hold a port or a
    /// lock and cannot run twice. Returns whether it did.
    async fn make_way(&self, spare: &mut Option<Arc<Connection>>, profile: Profile) -> bool {
        let may_serve_listing =
            self.is_fit_for_listing(profile) || self.listed.lock().lacks(profile);
        let is_first = self.is_child() && may_serve_listing && !self.table.has_connections();
        let Some(replaced) = spare.take_if(|_| is_first) else { return false };
        // A listing that is running on it keeps it until that ends.
        if let Some(unused) = Arc::into_inner(replaced) {
            unused.close().await;
        }
        true
    }

    async fn open_and_list(&self, profile: Profile, actor: Actor<'_>) -> Opened {
        let connection = self.open(profile, actor).await?;
        // What a server lists for one of its users is not for the others.
        let is_ours = !self.acts_as_caller() || matches!(actor, Actor::Gateway);
        if is_ours && self.listed.lock().lacks(profile) {
            self.list_on(&connection, profile).await;
            if !self.listed.lock().is_plain_for(profile) {
                self.relist.notify_one();
            }
        }
        Ok(connection)
    }

    fn set_restarting(&self, is_restarting: bool) {
        self.is_restarting.store(is_restarting && self.is_child(), SeqCst);
    }
}
