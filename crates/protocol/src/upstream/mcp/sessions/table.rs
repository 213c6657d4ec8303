//! The sessions that callers hold at one upstream, and the bound on their number.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use custody_evidence::Digest;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Profile;
use crate::upstream::Party;
use crate::upstream::mcp::connection::Connection;

/// Whose session a slot holds.
#[derive(Clone, Copy)]
pub struct SlotKey {
    /// `None` for the session that all callers share, which is not counted and never expires.
    pub party: Option<Party>,
    /// The kind of client that its handshake is for.
    pub profile: Profile,
}

/// The entry for one session, which may not be open yet or may have ended.
pub struct Slot {
    pub owner: SlotKey,
    pub connection: ArcSwapOption<Connection>,
    /// Held while the connection is opened, so that concurrent calls open one.
    pub opening: Arc<tokio::sync::Mutex<()>>,
    /// Whether this replica has not used it for the idle time.
    pub is_idle: AtomicBool,
    calls: AtomicUsize,
    /// A call only sets this flag, and [`Table::mark_idle`] reads the clock.
    was_used: AtomicBool,
    last_used: Mutex<Instant>,
}

/// Keeps a slot in use for as long as a call runs.
pub struct Lease(pub Arc<Slot>);

/// Why a party gets no session.
#[derive(Debug, thiserror::Error)]
pub enum LimitReached {
    #[error("all {0} of its sessions are in use by other callers")]
    Upstream(usize),
    #[error("callers for this principal hold {0} of its sessions, the most that one principal may")]
    Principal(usize),
    #[error("callers under this grant hold {0} of its sessions, the most that one grant may")]
    Grant(usize),
}

type Slots = HashMap<(Option<Digest>, Profile), Arc<Slot>>;

pub struct Table {
    slots: Mutex<Slots>,
    max: usize,
}

impl SlotKey {
    fn key(self) -> (Option<Digest>, Profile) {
        (self.party.map(|party| party.id), self.profile)
    }
}

impl Slot {
    fn new(owner: SlotKey) -> Self {
        Self {
            owner,
            connection: ArcSwapOption::empty(),
            opening: Arc::default(),
            is_idle: AtomicBool::new(false),
            calls: AtomicUsize::new(0),
            was_used: AtomicBool::new(false),
            last_used: Mutex::new(Instant::now()),
        }
    }

    pub fn open_connection(&self) -> Option<Arc<Connection>> {
        self.connection.load_full().filter(|connection| connection.is_open())
    }

    /// Whether it has a connection, or a call is about to give it one.
    fn is_live(&self) -> bool {
        self.calls.load(SeqCst) > 0 || self.open_connection().is_some()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.was_used.store(true, SeqCst);
        self.0.calls.fetch_sub(1, SeqCst);
    }
}

impl Table {
    pub fn new(max: usize) -> Self {
        Self { slots: Mutex::default(), max }
    }

    /// The slot of `owner`, which is made if there is room.
    pub fn lease(&self, owner: SlotKey) -> Result<Lease, LimitReached> {
        let mut slots = self.slots.lock();
        let slot = match slots.get(&owner.key()) {
            Some(slot) => slot.clone(),
            None => {
                slots.retain(|_, slot| slot.is_live() || is_referenced(slot));
                owner.party.map_or(Ok(()), |party| self.check_limits(&slots, party))?;
                slots.entry(owner.key()).or_insert(Arc::new(Slot::new(owner))).clone()
            }
        };
        slot.calls.fetch_add(1, SeqCst);
        Ok(Lease(slot))
    }

    /// One grant may take half of the places and one principal three quarters, so that whoever can
    /// make up callers, by delegating, leaves room for others.
    fn check_limits(&self, slots: &Slots, party: Party) -> Result<(), LimitReached> {
        let parties = || slots.values().filter_map(|slot| slot.owner.party);
        let of_grant = parties().filter(|other| other.grant == party.grant).count();
        let of_principal = parties().filter(|other| other.principal == party.principal).count();
        if parties().count() >= self.max {
            Err(LimitReached::Upstream(self.max))
        } else if of_grant >= (self.max / 2).max(1) {
            Err(LimitReached::Grant(of_grant))
        } else if of_principal >= (self.max * 3 / 4).max(1) {
            Err(LimitReached::Principal(of_principal))
        } else {
            Ok(())
        }
    }

    pub fn has_connections(&self) -> bool {
        self.slots.lock().values().any(|slot| slot.open_connection().is_some())
    }

    /// The only slot in use among those whose key `counts`, if there is just one.
    pub fn only(&self, counts: impl Fn(SlotKey) -> bool) -> Option<Arc<Slot>> {
        let slots = self.slots.lock();
        let (live, ended): (Vec<_>, Vec<_>) = slots
            .values()
            .filter(|slot| counts(slot.owner) && !slot.is_idle.load(SeqCst))
            .partition(|slot| slot.is_live());
        match (&live[..], &ended[..]) {
            ([only], _) | ([], [only]) => Some(Arc::clone(only)),
            _ => None,
        }
    }

    pub fn remove(&self, slot: &Arc<Slot>) {
        self.slots.lock().retain(|_, kept| !Arc::ptr_eq(kept, slot));
    }

    /// Marks the slots that have been unused for `idle`, and returns the keys of those that were used
    /// since the last time.
    pub fn mark_idle(&self, idle: Duration) -> Vec<SlotKey> {
        let (now, mut used) = (Instant::now(), Vec::new());
        for slot in self.slots.lock().values().filter(|slot| slot.owner.party.is_some()) {
            let mut last_used = slot.last_used.lock();
            if slot.calls.load(SeqCst) > 0 || slot.was_used.swap(false, SeqCst) {
                *last_used = now;
                used.push(slot.owner);
            }
            slot.is_idle.store(now - *last_used >= idle, SeqCst);
        }
        used
    }

    /// Removes the idle slots, but for those whose connection is `used_elsewhere`, and returns their
    /// connections.
    pub fn take_idle(&self, used_elsewhere: impl Fn(&Connection) -> bool) -> Vec<Arc<Connection>> {
        let mut slots = self.slots.lock();
        let idle = slots.extract_if(|_, slot| {
            slot.is_idle.load(SeqCst)
                && !is_referenced(slot)
                && !slot.open_connection().is_some_and(|connection| used_elsewhere(&connection))
        });
        idle.filter_map(|(_, slot)| slot.open_connection()).collect()
    }

    pub fn take_all(&self) -> Vec<Arc<Connection>> {
        self.slots.lock().drain().filter_map(|(_, slot)| slot.connection.load_full()).collect()
    }
}

/// Whether a call or a listing holds a reference to the slot.
fn is_referenced(slot: &Arc<Slot>) -> bool {
    Arc::strong_count(slot) > 1
}
