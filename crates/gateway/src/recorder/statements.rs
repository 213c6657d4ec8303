//! The gateway's signed word on what it enforces: policies, grants, revocations and suspensions.

use std::sync::atomic::Ordering;

use custody_evidence::statement::{Event, Statement};
use custody_evidence::{Digest, Envelope};
use custody_store::{Error, Kind, Result};

use super::Recorder;
use crate::grants::Held;

impl Recorder {
    /// Signs and stores a statement of `event` for the log, unless the store's last word on the matter is the same.
    pub async fn state(&self, event: Event) -> Result<()> {
        let (kind, key, value) = matter(&event);
        let statement = Statement::now(event);
        let (time, envelope) = (statement.timestamp, statement.sign(&self.key()));
        if self
            .store
            .state(custody_store::Statement { kind, key, value, time, envelope })
            .await?
            .is_some()
        {
            self.shipper.wake.notify_one();
        }
        Ok(())
    }

    /// States that a grant is being served. After the first time this costs nothing.
    pub async fn announce_grant(&self, held: &Held) -> Result<()> {
        if !held.announced.load(Ordering::Relaxed) {
            let envelope = Envelope::from_json(held.grant.envelope().clone());
            let envelope = envelope.map_err(|error| Error::Damaged(error.to_string()))?;
            self.state(Event::Grant { envelope }).await?;
            held.announced.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

/// What an event is about, and what it says of that.
fn matter(event: &Event) -> (Kind, String, String) {
    let scope = |grant: Option<Digest>| grant.map(|digest| digest.to_string()).unwrap_or_default();
    let subject = event.subject().to_string();
    match event {
        Event::Policy { .. } => (Kind::Policy, String::new(), subject),
        Event::Grant { .. } => (Kind::Grant, subject, String::new()),
        Event::Revocation { .. } => (Kind::Revocation, subject, String::new()),
        Event::Suspension(pause) | Event::Resumption(pause) => {
            (Kind::Suspension, scope(pause.grant_digest), event.kind().to_owned())
        }
        Event::Pruning { .. } => (Kind::Pruning, subject, String::new()),
    }
}
