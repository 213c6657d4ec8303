//! Signs and stores statements of what the gateway enforces: policies, grants, revocations and
//! suspensions.

use std::sync::atomic::Ordering;

use custody_evidence::statement::{Event, Statement};
use custody_evidence::{Digest, Envelope};
use custody_store::{Error, Kind, Result};

use super::Recorder;
use crate::grants::VerifiedGrant;

impl Recorder {
    /// Signs and stores a statement of `event` for the log, unless it repeats the last one about the same subject.
    pub async fn state(&self, event: Event) -> Result<()> {
        let (kind, key, value) = subject_of(&event);
        let statement = Statement::now(event);
        let (time, envelope) = (statement.timestamp, statement.sign(&self.key()));
        let signed = custody_store::Statement { kind, key, value, time, envelope };
        if self.store.record_statement(signed).await?.is_some() {
            self.log_writer.wake.notify_one();
        }
        Ok(())
    }

    /// Records that a grant is being served. After the first time this costs nothing.
    pub async fn record_grant(&self, grant: &VerifiedGrant) -> Result<()> {
        if !grant.is_recorded.load(Ordering::Relaxed) {
            let envelope = Envelope::from_json(grant.envelope().clone());
            let envelope = envelope.map_err(|error| Error::Damaged(error.to_string()))?;
            self.state(Event::Grant { envelope }).await?;
            grant.is_recorded.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}

/// The kind of an event, the key of its subject, and the value that it gives that subject.
fn subject_of(event: &Event) -> (Kind, String, String) {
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
