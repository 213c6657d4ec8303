//! Getting signed statements into the store, and from there into the log.

mod files;
mod outbox;
mod outcomes;
pub mod outline;
mod parcel;
mod recovery;
mod shipper;
mod statements;

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use custody_evidence::head::Proof;
use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Envelope, PrivateKey, operation};
use custody_settings::{Exports, FieldError};
use custody_store::{
    Claims, InFlight, Intent, Kind, Receipt, ReceiptsDir, Refusal, Result, Seq, Store,
};
use parking_lot::RwLock;
use uuid::Uuid;

use crate::export::{Event, Exporters};
use crate::vetting::Vetter;

pub use outcomes::NotStored;
use outcomes::Outcomes;
use parcel::Prepared;
use shipper::Shipper;

pub struct Recorder {
    /// The retired keys that are still held, and then the current one.
    keys: RwLock<Vec<Arc<PrivateKey>>>,
    store: Arc<dyn Store>,
    shipper: Arc<Shipper>,
    outcomes: Outcomes,
    exporters: ArcSwap<Exporters>,
    /// Held during a recovery, so that a second one does not return while the first has calls open.
    recovering: tokio::sync::Mutex<()>,
}

/// An admitted call, with the bundle of its authorization if it has one, or why that was not logged.
pub type Begun = (InFlight, Result<Option<Bundle>, String>);

/// What became of a receipt.
#[derive(Default)]
pub struct Recorded {
    /// Its place in the log; `None` while it waits in the outbox.
    pub proof: Option<Proof>,
}

impl Recorder {
    /// The recorder, and the task that must run beside it until `stop`.
    pub fn new(
        keys: Vec<Arc<PrivateKey>>,
        vetter: Vetter,
        receipts_dir: Option<PathBuf>,
        stop: impl Future<Output = ()>,
    ) -> (Self, impl Future<Output = ()>) {
        let store = vetter.store.clone();
        let (shipper, shipping) = Shipper::new(vetter, receipts_dir.map(ReceiptsDir), stop);
        let recorder = Self {
            keys: RwLock::new(keys),
            store,
            shipper,
            outcomes: Outcomes::default(),
            exporters: ArcSwap::default(),
            recovering: tokio::sync::Mutex::default(),
        };
        (recorder, shipping)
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

    pub fn vetter(&self) -> &Vetter {
        &self.shipper.vetter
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
    pub async fn begin(&self, intent: Intent, claims: Claims) -> Result<Result<Begun, Refusal>> {
        let authorization = intent.authorization.clone();
        let prepared = authorization
            .as_ref()
            .map(|envelope| self.prepare(Kind::Authorization, intent.summary.id, envelope));
        let (call, seq) = match self.store.begin(intent, claims).await? {
            Ok(begun) => begun,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (Some(envelope), Some(prepared), Some(seq)) = (authorization, prepared, seq) else {
            return Ok(Ok((call, Ok(None))));
        };
        let authorized = self.authorize(&call, seq, prepared).await;
        Ok(Ok((call, authorized.map(|proof| Some(Bundle { envelope, proof })))))
    }

    async fn authorize(
        &self,
        call: &InFlight,
        seq: Seq,
        prepared: Prepared,
    ) -> Result<Proof, String> {
        let proof = self.shipper.ship(seq, prepared).await.map_err(|error| error.to_string())?;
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
        Ok(self.ship_receipt(seq, prepared, export).await)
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
            self.ship_receipt(seq, prepared, export).await;
        }
        Ok(())
    }

    fn prepare(&self, kind: Kind, id: Uuid, envelope: &Envelope) -> Prepared {
        self.shipper.prepare(self.shipper.leaf(envelope), kind, id, envelope)
    }

    async fn prepare_receipt(&self, receipt: &Receipt) -> Prepared {
        self.save_salts(receipt).await;
        self.prepare(Kind::Receipt, receipt.summary.id, &receipt.envelope)
    }

    async fn save_salts(&self, receipt: &Receipt) {
        let id = receipt.summary.id;
        if let (Some(dir), Some(salts)) = (&self.shipper.receipts_dir, &receipt.salts)
            && let Err(error) = files::write_salts(dir, id, salts).await
        {
            tracing::error!(receipt = %id, "the salts are only in the store: {error}");
        }
    }

    /// The call has been decided or has run, so it does not wait for a log that is known to be down.
    async fn ship_receipt(&self, seq: Seq, prepared: Prepared, export: Option<Event>) -> Recorded {
        let proof = if self.shipper.is_down() {
            drop(prepared);
            self.shipper.wake.notify_one();
            None
        } else {
            self.shipper.ship(seq, prepared).await.ok()
        };
        self.exporters.load().offer(export, proof.as_ref().map(|proof| &proof.inclusion));
        Recorded { proof }
    }
}
