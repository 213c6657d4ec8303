//! Puts suspensions, resumptions and revoked names into the store, which outlives the resources.

use std::collections::{BTreeMap, HashSet};

use custody_evidence::statement::{Event, Pause, Statement};
use custody_gateway::Gateway;
use custody_store::{Filter, Kind, Order, Query, Result, Revoked};

use crate::source::Standing;

/// A grant and its policy may have the same name, so the key also says whether it is a grant's.
type Key = (Option<String>, bool);

/// What the store has been told.
pub(super) struct Scribe {
    paused: BTreeMap<Key, Pause>,
    revoked: HashSet<String>,
}

impl Scribe {
    /// Reads which suspensions are open, since one may have ended while no gateway was running.
    pub async fn recall(gateway: &Gateway) -> Result<Self> {
        let filter = Filter { kind: Some(Kind::Suspension), ..Filter::default() };
        let mut query = Query { filter, order: Order::OldestFirst, cursor: None, limit: 500 };
        let mut paused = BTreeMap::new();
        loop {
            let page = gateway.store().page(&query).await?;
            for statement in page.entries.iter().flat_map(|it| Statement::read(&it.envelope)) {
                match statement.event {
                    Event::Suspension(pause) => _ = paused.insert(key(&pause), pause),
                    Event::Resumption(pause) => _ = paused.remove(&key(&pause)),
                    _ => {}
                }
            }
            if !page.more {
                return Ok(Self { paused, revoked: HashSet::new() });
            }
            query.cursor = Some(page.cursor);
        }
    }

    pub async fn record(&mut self, gateway: &Gateway, standing: &Standing) -> Result<()> {
        let names = standing.revoked.keys().filter(|name| !self.revoked.contains(*name));
        let names: Vec<_> = names.cloned().collect();
        if !names.is_empty() {
            gateway.store().revoke(names.iter().cloned().map(Revoked::Name).collect()).await?;
            self.revoked.extend(names);
        }

        // A grant that is not signed has no digest, and a pause without one means the whole gateway.
        let of_grants = standing.suspended.values().filter(|pause| pause.grant_digest.is_some());
        let now: BTreeMap<_, _> = of_grants
            .chain(&standing.suspension)
            .map(|pause| (key(pause), pause.clone()))
            .collect();
        for (key, pause) in &now {
            if self.paused.get(key) != Some(pause) {
                gateway.state(Event::Suspension(pause.clone())).await?;
            }
        }
        for (_, pause) in self.paused.iter().filter(|(key, _)| !now.contains_key(key)) {
            let reason = reason_to_resume(standing, pause);
            gateway.state(Event::Resumption(Pause { reason, ..pause.clone() })).await?;
        }
        self.paused = now;
        Ok(())
    }
}

/// A reason that is still the suspension's own is not one for ending it.
fn reason_to_resume(standing: &Standing, pause: &Pause) -> Option<String> {
    let reason = match pause.grant_digest {
        Some(_) => standing.resumed.get(pause.resource.as_ref()?).cloned(),
        None => standing.policy_reason.clone(),
    };
    reason.filter(|reason| Some(reason) != pause.reason.as_ref())
}

fn key(pause: &Pause) -> Key {
    (pause.resource.clone(), pause.grant_digest.is_some())
}
