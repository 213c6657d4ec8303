//! Records suspensions, resumptions and revoked names in the store, which outlives the resources.

use std::collections::{BTreeMap, HashSet};

use custody_evidence::statement::{Event, Pause, Statement};
use custody_gateway::Gateway;
use custody_store::{Filter, Kind, Order, Query, Result, Revoked};

use crate::source::ReplicaState;

/// A grant and its policy may have the same name, so the key also says whether it is a grant's.
type Key = (Option<String>, bool);

/// The suspensions and revocations that the store already has.
pub(super) struct StopRecorder {
    suspended: BTreeMap<Key, Pause>,
    revoked: HashSet<String>,
}

impl StopRecorder {
    /// Reads which suspensions are open, since one may have ended while no gateway was running.
    pub async fn load(gateway: &Gateway) -> Result<Self> {
        let filter = Filter { kind: Some(Kind::Suspension), ..Filter::default() };
        let mut query = Query { filter, order: Order::OldestFirst, cursor: None, limit: 500 };
        let mut suspended = BTreeMap::new();
        loop {
            let page = gateway.store().page(&query).await?;
            for statement in page.entries.iter().flat_map(|it| Statement::read(&it.envelope)) {
                match statement.event {
                    Event::Suspension(pause) => _ = suspended.insert(key(&pause), pause),
                    Event::Resumption(pause) => _ = suspended.remove(&key(&pause)),
                    _ => {}
                }
            }
            if !page.more {
                return Ok(Self { suspended, revoked: HashSet::new() });
            }
            query.cursor = Some(page.cursor);
        }
    }

    pub async fn record(&mut self, gateway: &Gateway, replica_state: &ReplicaState) -> Result<()> {
        let names = replica_state.revoked.keys().filter(|name| !self.revoked.contains(*name));
        let names: Vec<_> = names.cloned().collect();
        if !names.is_empty() {
            gateway.store().revoke(names.iter().cloned().map(Revoked::Name).collect()).await?;
            self.revoked.extend(names);
        }

        // An unsigned grant is skipped. It has no digest, and a suspension without one means the
        // whole gateway.
        let of_grants =
            replica_state.suspended.values().filter(|pause| pause.grant_digest.is_some());
        let now: BTreeMap<_, _> = of_grants
            .chain(&replica_state.suspension)
            .map(|pause| (key(pause), pause.clone()))
            .collect();
        for (key, pause) in &now {
            if self.suspended.get(key) != Some(pause) {
                gateway.state(Event::Suspension(pause.clone())).await?;
            }
        }
        for (_, pause) in self.suspended.iter().filter(|(key, _)| !now.contains_key(key)) {
            let reason = reason_to_resume(replica_state, pause);
            gateway.state(Event::Resumption(Pause { reason, ..pause.clone() })).await?;
        }
        self.suspended = now;
        Ok(())
    }
}

/// The reason for a resumption. If the status still has the suspension's reason, there is none.
fn reason_to_resume(replica_state: &ReplicaState, pause: &Pause) -> Option<String> {
    let reason = match pause.grant_digest {
        Some(_) => replica_state.resumed.get(pause.resource.as_ref()?).cloned(),
        None => replica_state.policy_reason.clone(),
    };
    reason.filter(|reason| Some(reason) != pause.reason.as_ref())
}

fn key(pause: &Pause) -> Key {
    (pause.resource.clone(), pause.grant_digest.is_some())
}
