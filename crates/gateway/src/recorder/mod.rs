//! Stores intents, receipts and other signed statements, and then has them appended to the log.

mod log_writer;
mod outbox;
mod outcomes;
mod pending_append;
mod receipt_files;
mod recovery;
pub mod shallow_parse;
pub(crate) mod statements;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use custody_evidence::head::Proof;
use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Envelope, PrivateKey, operation};
use custody_settings::{Exports, FieldError};
use custody_store::{
    ClaimError, Claims, InFlight, Intent, Kind, Receipt, ReceiptsDir, Result, Seq, Store,
};
use parking_lot::RwLock;
use uuid::Uuid;

use crate::export::{Event, Exporters};
use crate::rollback::RollbackCheck;

use log_writer::LogWriter;
pub use outcomes::NotStored;
use outcomes::Outcomes;
use pending_append::PreparedEntry;

pub struct Recorder {
    /// The retired keys that are still held, and then the current one.
    keys: RwLock<Vec<Arc<PrivateKey>>>,
    store: Arc<dyn Store>,
    log_writer: Arc<LogWriter>,
    outcomes: Outcomes,
    exporters: ArcSwap<Exporters>,
    /// Held during a recovery, so that a second one does not return while the first has calls open.
    recovering: tokio::sync::Mutex<()>,
}

/// What came of storing a call's intent.
pub enum Begin {
    Stored(InFlight, Precommit),
    /// Another call has taken its approval, its budget or its operation's id. Nothing was stored.
    Conflict(ClaimError),
}

/// Whether a call's authorization was logged before the call is forwarded.
pub enum Precommit {
    NotRequired,
    Logged(Box<Bundle>),
    /// The text says why it was not.
    Failed(String),
}

/// Where a stored receipt is when its call is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    Logged,
    /// It will be logged later.
    InOutbox,
}

impl Recorder {
    /// The recorder, and the task that must run beside it until `stop`.
    pub fn new(
        keys: Vec<Arc<PrivateKey>>,
        rollback_check: RollbackCheck,
        receipts_dir: Option<PathBuf>,
        stop: impl Future<Output = ()>,
    ) -> (Self, impl Future<Output = ()>) {
        let store = rollback_check.store.clone();
        let (log_writer, writing) =
            LogWriter::new(rollback_check, receipts_dir.map(ReceiptsDir), stop);
        let recorder = Self {
            keys: RwLock::new(keys),
            store,
            log_writer,
            outcomes: Outcomes::default(),
            exporters: ArcSwap::default(),
            recovering: tokio::sync::Mutex::default(),
        };
        (recorder, writing)
    }

    /// Signs with the last of `keys` from now on.
    pub fn set_keys(&self, keys: Vec<Arc<PrivateKey>>) {
        *self.keys.write() = keys;
    }

    /// The key that signed `envelope`, if it is still held.
    pub fn signer_of(&self, envelope: &Envelope) -> Option<Arc<PrivateKey>> {
        self.keys.read().iter().rfind(|key| envelope.is_signed_by(&key.public())).cloned()
    }

    fn key(&self) -> Arc<PrivateKey> {
        self.keys.read().last().expect("a recorder starts with a key").clone()
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    pub fn rollback_check(&self) -> &RollbackCheck {
        &self.log_writer.rollback_check
    }

    /// Sends the summaries of all further receipts where `settings` say.
    pub fn export_to(&self, settings: &Exports) -> Result<(), FieldError> {
        self.exporters.store(Arc::new(Exporters::start(settings)?));
        Ok(())
    }

    /// Gives the summaries that are queued a few seconds to leave.
    pub async fn finish_exports(&self) {
        self.exporters.load_full().finish().await;
    }

    /// Stores an intent and takes its claims. If it has an authorization, logs that too.
    pub async fn begin(&self, intent: Intent, claims: Claims) -> Result<Begin> {
        let authorization = intent.authorization.clone();
        let prepared = authorization
            .as_ref()
            .map(|envelope| self.prepare(Kind::Authorization, intent.summary.id, envelope));
        let (call, seq) = match self.store.begin(intent, claims).await? {
            Ok(begun) => begun,
            Err(conflict) => return Ok(Begin::Conflict(conflict)),
        };
        let (Some(envelope), Some(prepared), Some(seq)) = (authorization, prepared, seq) else {
            return Ok(Begin::Stored(call, Precommit::NotRequired));
        };
        let precommit = match self.precommit(&call, seq, prepared).await {
            Ok(proof) => Precommit::Logged(Box::new(Bundle { envelope, proof })),
            Err(why) => Precommit::Failed(why),
        };
        Ok(Begin::Stored(call, precommit))
    }

    async fn precommit(
        &self,
        call: &InFlight,
        seq: Seq,
        prepared: PreparedEntry,
    ) -> Result<Proof, String> {
        let logged = self.log_writer.append_and_wait(seq, prepared).await;
        let proof = logged.map_err(|error| error.to_string())?;
        match self.store.authorize(call, proof.clone()).await {
            Ok(true) => Ok(proof),
            Ok(false) => Err("another replica has taken the call over".into()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Stores and logs the receipt of a call that had no intent.
    pub async fn record(&self, receipt: Receipt, traceparent: Option<&str>) -> Result<Recorded> {
        let prepared = self.prepare_receipt(&receipt).await;
        let export = self.exporters.load().prepare(&receipt.envelope, traceparent);
        let seq = self.store.record(receipt).await?;
        Ok(self.log_receipt(seq, prepared, export).await)
    }

    /// Stores and logs the receipt that gives an operation its final status, unless it has one.
    pub async fn settle(
        &self,
        key: Digest,
        status: operation::Status,
        receipt: Receipt,
    ) -> Result<()> {
        let prepared = self.prepare_receipt(&receipt).await;
        let export = self.exporters.load().prepare(&receipt.envelope, None);
        if let Some(seq) = self.store.settle(key, status, receipt).await? {
            self.log_receipt(seq, prepared, export).await;
        }
        Ok(())
    }

    fn prepare(&self, kind: Kind, id: Uuid, envelope: &Envelope) -> PreparedEntry {
        self.log_writer.prepare(self.log_writer.leaf(envelope), kind, id, envelope)
    }

    async fn prepare_receipt(&self, receipt: &Receipt) -> PreparedEntry {
        self.save_salts(receipt).await;
        self.prepare(Kind::Receipt, receipt.summary.id, &receipt.envelope)
    }

    async fn save_salts(&self, receipt: &Receipt) {
        let id = receipt.summary.id;
        if let (Some(files), Some(salts)) = (&self.log_writer.files, &receipt.salts)
            && let Err(error) = files.write_salts(id, salts.clone()).await
        {
            tracing::error!(receipt = %id, "the salts are only in the store: {error}");
        }
    }

    /// The call has been decided or has run, so it does not wait for a log that is known to be down.
    async fn log_receipt(
        &self,
        seq: Seq,
        prepared: PreparedEntry,
        export: Option<Event>,
    ) -> Recorded {
        let proof = if self.log_writer.is_down() {
            drop(prepared);
            self.log_writer.wake.notify_one();
            None
        } else {
            self.log_writer.append_and_wait(seq, prepared).await.ok()
        };
        self.exporters.load().offer(export, proof.as_ref().map(|proof| &proof.inclusion));
        if proof.is_some() { Recorded::Logged } else { Recorded::InOutbox }
    }
}
