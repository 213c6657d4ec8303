use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use custody_evidence::grant::Grant;
use custody_evidence::statement::Event;
use custody_evidence::{Digest, Json, PrivateKey, Time, capture, receipt};
use custody_log_client::{Log, SignedHead};
use custody_protocol::upstream::Upstreams;
use custody_settings::{FieldError, Settings};
use custody_store::{LogUse, Store};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::approvals::{Conditions, Requests};
use crate::grants::{Admission, Held, Lapse, Revocations};
use crate::guards::{Choice, Offers, Pins, Selection};
use crate::isolation::Isolation;
use crate::pipeline::{Consumed, Rounds};
use crate::recorder::Recorder;
use crate::seal::{Purpose, Sealer, SealingSecret};
use crate::sessions::StoredSessions;
use crate::{Authenticator, Caller, Snapshot, Source, Status, UnknownTools, identity, upkeep};

/// What a gateway keeps for as long as it runs.
pub struct Parts {
    /// Its own key, which signs unless a snapshot names another.
    pub key: PrivateKey,
    /// Seals what it keeps in the store or hands to clients.
    pub sealing_secret: SealingSecret,
    /// Where its evidence is kept.
    pub store: Arc<dyn Store>,
    /// Where its evidence is logged.
    pub log: Arc<dyn Log>,
    /// Whether others may append to that log too.
    pub log_use: LogUse,
    /// Where each logged receipt is also written as a file.
    pub receipts_dir: Option<PathBuf>,
    /// A source to ask before each request. One that pushes calls [`Gateway::apply`] instead.
    pub source: Option<Box<dyn Source>>,
}

/// Why a gateway cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The settings contradict each other.
    #[error(transparent)]
    Settings(#[from] FieldError),
    /// A guard names a tool that does not exist.
    #[error(transparent)]
    UnknownTools(#[from] UnknownTools),
    /// The store cannot be read.
    #[error(transparent)]
    Store(#[from] custody_store::Error),
}

/// Checks tool calls, forwards them, and leaves a receipt for each. Serve it through a front of `custody_protocol`.
pub struct Gateway {
    active: ArcSwap<Active>,
    /// Locked while `active` is replaced.
    selection: Mutex<Selection>,
    /// [`Parts::key`], which no rotation changes.
    pub(crate) own_key: Arc<PrivateKey>,
    pub(crate) sealing_secret: SealingSecret,
    source: Option<Box<dyn Source>>,
    /// Fires after each new snapshot, and when the upstreams' tools change.
    pub(crate) changed: watch::Sender<()>,
    pub(crate) status: watch::Sender<Status>,
    pub(crate) store_problem: watch::Sender<Option<String>>,
    pub(crate) upstreams: Upstreams,
    /// The new upstreams of settings that are not in force yet. They are only asked for their tools.
    pub(crate) trial: Upstreams,
    pub(crate) admission: Admission,
    pub(crate) isolation: Isolation,
    pub(crate) revocations: Revocations,
    pub(crate) consumed: Consumed,
    pub(crate) rounds: Rounds,
    /// Seals what replicas pass to each other through the store.
    pub(crate) notes: Sealer,
    /// Makes the tags that tie A2A ids to their callers.
    pub(crate) owners: Sealer,
    pub(crate) requests: Requests,
    /// Seals what the store keeps of financial operations.
    pub(crate) operations: Sealer,
    pub(crate) recorder: Recorder,
    tasks: TaskTracker,
    stop: CancellationToken,
}

/// A snapshot, with what is derived from its settings.
#[derive(Clone)]
pub(crate) struct Active {
    pub snapshot: Snapshot,
    /// Whether each guard is known to match a tool. If not, the snapshot halts every call.
    pub is_confirmed: bool,
    /// The key that signs all the statements of a call.
    pub key: Arc<PrivateKey>,
    /// The receipts' `issuer`.
    pub issuer: Json,
    pub capture_key: Option<capture::Key>,
    pub conditions: Arc<Conditions>,
    oidc: Option<Arc<dyn Authenticator>>,
}

impl Gateway {
    /// Connects to the upstreams, closes the calls that an earlier run left open, and starts the
    /// background work. A dead upstream or log does not stop the start, but a guard that certainly
    /// matches no tool does.
    pub async fn start(parts: Parts, snapshot: Snapshot) -> Result<Arc<Self>, StartError> {
        let gateway = Self::start_even_if_refused(parts, snapshot).await?;
        let refusal = gateway.status.borrow().refusal.clone();
        if let Some(refusal) = refusal.filter(UnknownTools::is_certain) {
            gateway.close().await;
            return Err(refusal.into());
        }
        Ok(gateway)
    }

    /// As [`Self::start`], but a guard that matches no tool shows only in the [`Status`]. The gateway
    /// then keeps to the snapshot's fallback, or denies every call.
    pub async fn start_even_if_refused(
        parts: Parts,
        snapshot: Snapshot,
    ) -> Result<Arc<Self>, StartError> {
        let vetter = parts.vetter();
        let Parts { key, sealing_secret: secret, store, log, receipts_dir, source, .. } = parts;
        let key = Arc::new(key);
        let selection = Selection { requested: snapshot, offers: Offers::default() };
        let active = Active::new(Choice::of(&selection.requested, &selection.offers, None), &key)?;
        if let Some(head) =
            store.newest_head().await?.and_then(|envelope| SignedHead::read(envelope).ok())
        {
            log.remember(head);
        }
        let (consumed, rounds, stop) =
            (Consumed::new(&secret), Rounds::new(&secret), CancellationToken::new());
        let (requests, operations) =
            (Requests::new(&secret), Sealer::new(&secret, Purpose::Operations));
        let upstreams = Upstreams::with_directory(StoredSessions::new(store.clone(), &secret));
        let (recorder, shipper) =
            Recorder::new(active.keys(), vetter, receipts_dir, stop.clone().cancelled_owned());
        recorder.export_to(&active.settings().exports)?;
        let gateway = Arc::new(Self {
            isolation: Isolation::new(active.settings().limits),
            active: ArcSwap::from_pointee(active),
            selection: Mutex::new(selection),
            trial: Upstreams::default(),
            notes: Sealer::new(&secret, Purpose::Notes),
            owners: Sealer::new(&secret, Purpose::Owners),
            sealing_secret: secret,
            own_key: key,
            changed: watch::Sender::default(),
            status: watch::Sender::default(),
            store_problem: watch::Sender::default(),
            admission: Admission::default(),
            revocations: Revocations::default(),
            tasks: TaskTracker::new(),
            source,
            upstreams,
            consumed,
            rounds,
            requests,
            operations,
            recorder,
            stop,
        });
        let chores = upkeep::begin(&gateway).await?;
        gateway.tasks.spawn(shipper);
        gateway.tasks.spawn(gateway.stop.clone().run_until_cancelled_owned(chores));
        Ok(gateway)
    }

    /// Puts `snapshot` in force for the next request, or keeps the old one and says why not.
    /// Connecting to new upstreams and logging what changed follow in the background.
    ///
    /// Settings with a guard for a tool that has never been seen wait, with their rules, until an
    /// upstream offers it. The [`Status`] says so.
    pub fn apply(&self, snapshot: Snapshot) -> Result<(), FieldError> {
        // Whatever else is wrong with a snapshot, its revocations count.
        self.revocations.extend(snapshot.grants.revoked().keys().copied());
        let mut selection = self.selection.lock();
        let choice = Choice::of(&snapshot, &selection.offers, Some(&self.active()));
        let known = [&choice.snapshot.settings, &selection.requested.settings];
        if !known.into_iter().any(|settings| Arc::ptr_eq(settings, &snapshot.settings)) {
            // Whatever else is wrong with settings that have to wait is said now.
            Active::new(Choice { snapshot: snapshot.clone(), is_confirmed: false }, &self.own_key)?;
        }
        self.activate(choice)?;
        selection.requested = snapshot;
        Ok(())
    }

    /// Chooses anew what is in force, now that `offers` are known.
    pub(crate) fn reconsider(&self, offers: Offers) -> Result<(), FieldError> {
        let (mut selection, current) = (self.selection.lock(), self.active());
        selection.offers = offers;
        let choice = Choice::of(&selection.requested, &selection.offers, Some(&current));
        let is_same = choice.is_confirmed == current.is_confirmed
            && Arc::ptr_eq(&choice.snapshot.settings, &current.snapshot.settings);
        if is_same { Ok(()) } else { self.activate(choice) }
    }

    fn activate(&self, choice: Choice) -> Result<(), FieldError> {
        let (current, snapshot) = (self.active(), &choice.snapshot);
        let same_key =
            snapshot.signing_key.as_ref().unwrap_or(&self.own_key).id() == current.key.id();
        let active = if same_key && Arc::ptr_eq(&current.snapshot.settings, &snapshot.settings) {
            let Choice { snapshot, is_confirmed } = choice;
            Active { snapshot, is_confirmed, ..Active::clone(&current) }
        } else {
            Active::new(choice, &self.own_key)?
        };
        if active.settings().exports != current.settings().exports {
            self.recorder.export_to(&active.settings().exports)?;
        }
        self.isolation.apply(active.settings().limits);
        self.recorder.set_keys(active.keys());
        self.active.store(Arc::new(active));
        self.changed.send_replace(());
        Ok(())
    }

    /// The snapshot in force.
    pub fn snapshot(&self) -> Snapshot {
        self.active().snapshot.clone()
    }

    /// The snapshot that was last applied. Its settings and rules may not be in force.
    pub fn requested(&self) -> Snapshot {
        self.selection.lock().requested.clone()
    }

    /// Whether there are settings to serve calls under.
    pub fn is_serving(&self) -> bool {
        self.active().is_confirmed
    }

    /// How the gateway is doing, now and whenever that changes.
    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Why its store admits no calls, if that is so: now and whenever it changes.
    pub fn store_problem(&self) -> watch::Receiver<Option<String>> {
        self.store_problem.subscribe()
    }

    /// The id of the key that signs receipts.
    pub fn key_id(&self) -> Digest {
        self.active().key.id()
    }

    /// The store of its evidence.
    pub fn store(&self) -> &dyn Store {
        self.recorder.store()
    }

    /// Signs a statement of `event` and has it logged, unless it only repeats the last one.
    pub async fn state(&self, event: Event) -> custody_store::Result<()> {
        self.recorder.state(event).await
    }

    /// Stores and logs what is left, stops the upstreams and closes the store. Drain the fronts first.
    pub async fn close(&self) {
        let record = async {
            self.recorder.store_outcomes().await;
            self.stop.cancel();
            self.tasks.close();
            tokio::join!(self.tasks.wait(), self.recorder.finish_exports());
        };
        tokio::join!(record, self.trial.close(), self.upstreams.close());
        self.store().close().await;
    }

    pub(crate) fn active(&self) -> Arc<Active> {
        self.active.load_full()
    }

    pub(crate) fn pins<'a>(&self, active: &'a Active) -> Pins<'a> {
        Pins::new(active.settings(), &self.upstreams)
    }

    /// The snapshot in force, after giving the source a chance to replace it.
    pub(crate) fn refreshed(&self) -> Arc<Active> {
        if let Some(source) = &self.source {
            source.refresh(self);
        }
        self.active()
    }

    pub(crate) fn standing_now(&self, grant: &Grant) -> Result<(), Lapse> {
        if let Some(source) = &self.source {
            source.refresh_grants(self);
        }
        self.revocations.standing(grant, &self.active().snapshot, Time::now())
    }

    /// The grant under which `caller` calls `tool`: the newest that would allow it, or else the nearest miss.
    pub(crate) fn grant_for<'a>(
        &self,
        caller: &'a Caller,
        tool: &str,
        snapshot: &Snapshot,
        time: Time,
    ) -> &'a Held {
        let faults = |held: &&Arc<Held>| {
            (
                !held.grant.allows(tool),
                self.revocations.standing(&held.grant, snapshot, time).is_err(),
            )
        };
        match caller.grants.as_slice() {
            [only] => only,
            several => several.iter().min_by_key(faults).expect("a caller has a grant"),
        }
    }
}

impl Active {
    fn new(choice: Choice, own_key: &Arc<PrivateKey>) -> Result<Self, FieldError> {
        let Choice { snapshot, is_confirmed } = choice;
        let key = snapshot.signing_key.as_ref().unwrap_or(own_key).clone();
        let settings = &snapshot.settings;
        settings.check()?;
        let capture_key = settings.capture_key.as_ref().map(capture::Key::parse).transpose();
        let capture_key =
            capture_key.map_err(|error| FieldError::new("capture key", error.to_string()))?;
        let oidc = identity::provider(&settings.identity)
            .map_err(|error| FieldError::new("oidc", error.to_string()))?;
        let issuer = receipt::build::issuer(key.id(), settings.strict);
        let conditions = Arc::new(Conditions::compile(settings)?);
        Ok(Self {
            key,
            issuer: issuer.into(),
            capture_key,
            conditions,
            oidc,
            snapshot,
            is_confirmed,
        })
    }

    /// The retired keys, and then the one that signs.
    fn keys(&self) -> Vec<Arc<PrivateKey>> {
        self.snapshot.retired_keys.iter().chain([&self.key]).cloned().collect()
    }

    /// Everybody who may vouch for a caller.
    pub fn authenticators(&self) -> impl Iterator<Item = &Arc<dyn Authenticator>> {
        self.oidc.iter().chain(&self.snapshot.authenticators)
    }

    pub fn settings(&self) -> &Settings {
        &self.snapshot.settings
    }

    /// The capture of a call to `tool`. Rules that may have missed their tool are not relied on.
    pub fn capture(&self, tool: &str, is_offered: bool) -> Option<capture::Capture> {
        let rules = &self.settings().capture;
        let strictest =
            (!self.is_confirmed && !rules.0.is_empty()).then(capture::Rules::withholding_all);
        let rules = strictest.as_ref().unwrap_or(rules);
        capture::Capture::new(rules, self.capture_key.as_ref(), tool, is_offered)
    }
}
