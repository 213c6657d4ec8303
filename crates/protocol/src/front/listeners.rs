//! The [`Listener`] of each client that this process has served lately.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use custody_evidence::Digest;
use parking_lot::Mutex;

use super::Front;
use super::dispatch::Peer;
use super::era::Era;
use super::in_flight::ClientKey;
use crate::{Listener, ToolServer};

/// How many clients are remembered that have no stream open. Each stream has a connection, and those
/// are limited elsewhere.
const MAX_WITHOUT_STREAM: usize = 2048;
/// How many ended sessions are remembered. An older one is served again, as it is on other replicas.
const MAX_ENDED: usize = 256;

#[derive(Default)]
pub struct Listeners(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each listener, with the count of uses at its last one.
    listeners: HashMap<ClientKey, (Arc<Listener>, usize)>,
    uses: usize,
    added_since_sweep: usize,
    /// The sessions that were ended last, each with the identity of its caller.
    ended: VecDeque<(String, Option<Digest>)>,
}

impl Listeners {
    fn get(&self, key: ClientKey) -> Arc<Listener> {
        let State { listeners, uses, added_since_sweep, .. } = &mut *self.0.lock();
        *uses += 1;
        if *added_since_sweep >= MAX_WITHOUT_STREAM / 2 {
            let is_recent = |used: usize| *uses - used <= MAX_WITHOUT_STREAM / 2;
            listeners.retain(|_, (listener, used)| listener.has_stream() || is_recent(*used));
            *added_since_sweep = 0;
        }
        let (listener, used) = listeners.entry(key).or_insert_with(|| {
            *added_since_sweep += 1;
            Default::default()
        });
        *used = *uses;
        listener.clone()
    }
}

impl<S: ToolServer> Front<S> {
    /// The listener of a legacy client's session. Modern clients have none, so all those of one
    /// caller share a listener.
    pub(super) fn listener(
        &self,
        caller: &S::Caller,
        era: Era,
        peer: &Peer<'_>,
    ) -> Option<Arc<Listener>> {
        let session = if era == Era::Modern { "" } else { peer.session? };
        Some(self.0.listeners.get(ClientKey::of_caller(self.0.server.identity(caller), session)))
    }

    /// Forgets the legacy session that `peer` ends.
    pub(super) fn end_session(&self, caller: &S::Caller, session: &str) {
        let (identity, mut state) = (self.0.server.identity(caller), self.0.listeners.0.lock());
        state.ended.truncate(MAX_ENDED - 1);
        state.ended.push_front((session.to_owned(), identity));
        let ended = state.listeners.remove(&ClientKey::of_caller(identity, session));
        drop(state);
        ended.iter().for_each(|(listener, _)| listener.unsubscribe_all());
    }

    /// Whether `caller` has lately ended this `session` here.
    pub(super) fn has_ended(&self, caller: &S::Caller, session: &str) -> bool {
        let is_it = |(id, identity): &(String, Option<Digest>)| {
            id == session && *identity == self.0.server.identity(caller)
        };
        self.0.listeners.0.lock().ended.iter().any(is_it)
    }
}
