//! Signs and stores statements of what the gateway enforces: policies, grants, revocations and
//! suspensions.

use std::sync::atomic::Ordering;

use custody_evidence::statement::{Event, Statement};
use custody_evidence::{Digest, Envelope, PrivateKey};
use custody_store::{Error, Kind, Result};

use super::Recorder;
use crate::grants::VerifiedGrant;

impl Recorder {
    /// Signs and stores a statement of `event` for the log, unless it repeats the last one about the same subject.
    pub async fn state(&self, event: Event) -> Result<()> {
        let signed = signed_statement(event, &self.key());
        if self.store.record_statement(signed).await?.is_some() {
            self.wake_log_writer();
        }
        Ok(())
    }

    /// Has the statements that are in the outbox logged now.
    pub fn wake_log_writer(&self) {
        self.log_writer.wake.notify_one();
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

/// A statement that `event` has happened just now, as the store takes it.
pub fn signed_statement(event: Event, signer: &PrivateKey) -> custody_store::Statement {
    let statement = Statement::now(event);
    let (kind, key, value) = subject_of(&statement);
    custody_store::Statement {
        kind,
        key,
        value,
        time: statement.timestamp,
        envelope: statement.sign(signer),
    }
}

/// The kind of an event, the key of its subject, and the value that it gives that subject.
fn subject_of(Statement { event, statement_id, .. }: &Statement) -> (Kind, String, String) {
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
        Event::HistoryReset { .. } => (Kind::HistoryReset, String::new(), statement_id.to_string()),
    }
}
