//! Getting signed statements into the store, and from there into the log.

mod files;
mod recovery;
mod shipper;
mod statements;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use custody_evidence::head::Proof;
use custody_evidence::receipt::Bundle;
use custody_evidence::{Digest, Envelope, PrivateKey, operation};
use custody_log_client::{Leaf, Log};
use custody_policy::settings::{Exports, SettingsError};
use custody_store::{Claims, InFlight, Intent, Kind, Receipt, Refusal, Result, Seq, Store};
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use crate::export::{Event, Exporters};
use files::{BundleFile, ReceiptsDir};
use shipper::{Claim, NotLogged, Parcel, Shared, Shipper};

/// How long a finished call waits for a log that failed the last time, instead of sitting out its timeouts.
const PATIENCE_WITH_A_FAILING_LOG: Duration = Duration::from_millis(250);

pub struct Recorder {
    /// The retired keys that are still held, and then the current one.
    keys: RwLock<Vec<Arc<PrivateKey>>>,
    store: Arc<dyn Store>,
    log: Arc<dyn Log>,
    receipts_dir: Option<ReceiptsDir>,
    parcels: mpsc::UnboundedSender<Parcel>,
    shared: Arc<Shared>,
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

/// An entry that is about to be stored, and that its call will then hand to the log itself.
struct Prepared {
    leaf: Leaf,
    file: Option<BundleFile>,
    claim: Claim,
}

impl Recorder {
    /// The recorder, and the task that must run beside it until `stop`.
    pub fn new(
        keys: Vec<Arc<PrivateKey>>,
        store: Arc<dyn Store>,
        log: Arc<dyn Log>,
        receipts_dir: Option<PathBuf>,
        stop: impl Future<Output = ()>,
    ) -> (Self, impl Future<Output = ()>) {
        // Unbounded, but each parcel stands for a call that the fronts have already let in.
        let (parcels, queue) = mpsc::unbounded_channel();
        let (receipts_dir, shared) = (receipts_dir.map(ReceiptsDir), Arc::<Shared>::default());
        let shipper = Shipper {
            store: store.clone(),
            log: log.clone(),
            receipts_dir: receipts_dir.clone(),
            shared: shared.clone(),
        };
        (
            Self {
                keys: RwLock::new(keys),
                store,
                log,
                receipts_dir,
                parcels,
                shared,
                exporters: ArcSwap::default(),
                recovering: tokio::sync::Mutex::default(),
            },
            shipper.run(queue, stop),
        )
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

    /// Sends the summaries of all further receipts where `settings` say.
    pub fn export_to(&self, settings: &Exports) -> Result<(), SettingsError> {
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
        let proof = self.ship(seq, prepared).await.map_err(|error| error.to_string())?;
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

    /// Stores and logs the receipt of a call that was begun. If the store fails now, the intent
    /// remains and becomes the call's receipt later.
    pub async fn finish(
        &self,
        call: &InFlight,
        receipt: Receipt,
        traceparent: Option<&str>,
    ) -> Recorded {
        let prepared = self.prepare_receipt(&receipt).await;
        let export = self.exporters.load().prepare(&receipt.envelope, traceparent);
        match self.store.finish(call, receipt).await {
            Ok(Some(seq)) => return self.ship_receipt(seq, prepared, export).await,
            Ok(None) => {
                tracing::error!(receipt = %call.id(), "the call was already closed with an unknown outcome")
            }
            Err(error) => {
                tracing::error!(receipt = %call.id(), "the call's outcome could not be stored: {error}")
            }
        }
        Recorded::default()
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
        let leaf = shipper::leaf_for(&*self.log, envelope);
        let file = self.receipts_dir.as_ref().and_then(|dir| dir.file(kind, id, envelope));
        Prepared { claim: Claim::new(leaf.hash, &self.shared), leaf, file }
    }

    async fn prepare_receipt(&self, receipt: &Receipt) -> Prepared {
        self.save_salts(receipt).await;
        self.prepare(Kind::Receipt, receipt.summary.id, &receipt.envelope)
    }

    async fn save_salts(&self, receipt: &Receipt) {
        let id = receipt.summary.id;
        if let (Some(dir), Some(salts)) = (&self.receipts_dir, &receipt.salts)
            && let Err(error) = dir.write_salts(id, salts).await
        {
            tracing::error!(receipt = %id, "the salts are only in the store: {error}");
        }
    }

    async fn ship_receipt(&self, seq: Seq, prepared: Prepared, export: Option<Event>) -> Recorded {
        let shipped = self.ship(seq, prepared);
        let proof = if self.shared.failing.load(Ordering::Relaxed) {
            tokio::time::timeout(PATIENCE_WITH_A_FAILING_LOG, shipped)
                .await
                .ok()
                .and_then(Result::ok)
        } else {
            shipped.await.ok()
        };
        self.exporters.load().offer(export, proof.as_ref().map(|proof| &proof.inclusion));
        Recorded { proof }
    }

    async fn ship(
        &self,
        seq: Seq,
        Prepared { leaf, file, claim }: Prepared,
    ) -> Result<Proof, NotLogged> {
        let (waiter, outcome) = oneshot::channel();
        self.parcels
            .send(Parcel { seq, leaf, file, waiter: Some((claim, waiter)) })
            .map_err(|_| NotLogged::Stopping)?;
        outcome.await.unwrap_or(Err(NotLogged::Stopping))
    }
}
