//! The running gateway: how it starts and stops, and how a new snapshot comes into force.

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use custody_evidence::grant::Grant;
use custody_evidence::statement::Event;
use custody_evidence::{Digest, PrivateKey, Time};
use custody_log_client::{Log, SignedHead};
use custody_protocol::upstream::Upstreams;
use custody_settings::FieldError;
use custody_store::{LogUse, Store};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::active_config::ActiveConfig;
use crate::approvals::ApprovalRequests;
use crate::grants::{CredentialVerifier, Inactive, Revocations, VerifiedGrant};
use crate::guards::{KnownTools, Pins, Selected, SelectionInput};
use crate::isolation::Isolation;
use crate::operations::Payments;
use crate::pipeline::{ConsumedFacts, Rounds, Tasks};
use crate::recorder::Recorder;
use crate::seal::{Purpose, Sealer, SealingSecret};
use crate::upstream_sessions::StoredSessions;
use crate::{Caller, Snapshot, Source, Status, UnknownTools, background};

/// What a gateway is started with, and keeps for as long as it runs.
pub struct Dependencies {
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
    config: ArcSwap<ActiveConfig>,
    /// Locked while `active` is replaced.
    selection: Mutex<SelectionInput>,
    /// [`Dependencies::key`], which no rotation changes.
    pub(crate) own_key: Arc<PrivateKey>,
    pub(crate) sealing_secret: SealingSecret,
    source: Option<Box<dyn Source>>,
    /// Fires after each new snapshot, and when the upstreams' tools change.
    pub(crate) changed: watch::Sender<()>,
    pub(crate) status: watch::Sender<Status>,
    pub(crate) store_problem: watch::Sender<Option<String>>,
    pub(crate) upstreams: Upstreams,
    /// The new upstreams of settings that are not in force yet. They are only asked for their tools.
    pub(crate) candidate_upstreams: Upstreams,
    pub(crate) credentials: CredentialVerifier,
    pub(crate) isolation: Isolation,
    pub(crate) revocations: Revocations,
    pub(crate) consumed_facts: ConsumedFacts,
    pub(crate) rounds: Rounds,
    pub(crate) tasks: Tasks,
    /// Seals the client messages that replicas pass to each other through the store.
    pub(crate) notes: Sealer,
    /// Hides the values that histories remember.
    pub(crate) remembered: Sealer,
    /// Makes the tags that tie A2A ids to their callers.
    pub(crate) owners: Sealer,
    pub(crate) approval_requests: ApprovalRequests,
    pub(crate) payments: Payments,
    pub(crate) recorder: Recorder,
    background: TaskTracker,
    stop: CancellationToken,
}

impl Gateway {
    /// Connects to the upstreams, closes the calls that an earlier run left open, and starts the
    /// background work. A dead upstream or log does not stop the start, but a guard that certainly
    /// matches no tool does.
    pub async fn start(
        dependencies: Dependencies,
        snapshot: Snapshot,
    ) -> Result<Arc<Self>, StartError> {
        let gateway = Self::start_even_if_refused(dependencies, snapshot).await?;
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
        dependencies: Dependencies,
        snapshot: Snapshot,
    ) -> Result<Arc<Self>, StartError> {
        let rollback_check = dependencies.rollback_check();
        let Dependencies { key, sealing_secret: secret, store, log, receipts_dir, source, .. } =
            dependencies;
        let key = Arc::new(key);
        let selection = SelectionInput { requested: snapshot, offers: KnownTools::default() };
        let config =
            ActiveConfig::new(Selected::of(&selection.requested, &selection.offers, None), &key)?;
        if let Some(head) =
            store.newest_head().await?.and_then(|envelope| SignedHead::read(envelope).ok())
        {
            log.remember(head);
        }
        let stop = CancellationToken::new();
        let (recorder, log_writer) = Recorder::new(
            config.keys(),
            rollback_check,
            receipts_dir,
            stop.clone().cancelled_owned(),
        );
        recorder.export_to(&config.settings().exports)?;
        let gateway = Arc::new(Self {
            isolation: Isolation::new(config.settings().limits),
            config: ArcSwap::from_pointee(config),
            selection: Mutex::new(selection),
            upstreams: Upstreams::with_directory(StoredSessions::new(store, &secret)),
            candidate_upstreams: Upstreams::default(),
            consumed_facts: ConsumedFacts::new(&secret),
            rounds: Rounds::new(&secret),
            tasks: Tasks::new(&secret),
            approval_requests: ApprovalRequests::new(&secret),
            payments: Payments::new(&secret, key.id()),
            notes: Sealer::new(&secret, Purpose::Notes),
            remembered: Sealer::new(&secret, Purpose::History),
            owners: Sealer::new(&secret, Purpose::Owners),
            sealing_secret: secret,
            own_key: key,
            changed: watch::Sender::default(),
            status: watch::Sender::default(),
            store_problem: watch::Sender::default(),
            credentials: CredentialVerifier::default(),
            revocations: Revocations::default(),
            background: TaskTracker::new(),
            source,
            recorder,
            stop,
        });
        let background_work = background::start(&gateway).await?;
        gateway.background.spawn(log_writer);
        gateway.background.spawn(gateway.stop.clone().run_until_cancelled_owned(background_work));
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
        let selected = Selected::of(&snapshot, &selection.offers, Some(&self.config()));
        let known = [&selected.snapshot.settings, &selection.requested.settings];
        if !known.into_iter().any(|settings| Arc::ptr_eq(settings, &snapshot.settings)) {
            // These settings have to wait for their tools, but any other mistake in them is reported now.
            ActiveConfig::new(
                Selected { snapshot: snapshot.clone(), is_confirmed: false },
                &self.own_key,
            )?;
        }
        self.activate(selected)?;
        selection.requested = snapshot;
        Ok(())
    }

    /// Selects again which settings are in force, since their guards may match a tool now.
    pub(crate) fn set_known_tools(&self, offers: KnownTools) -> Result<(), FieldError> {
        let (mut selection, current) = (self.selection.lock(), self.config());
        selection.offers = offers;
        let selected = Selected::of(&selection.requested, &selection.offers, Some(&current));
        let is_same = selected.is_confirmed == current.is_confirmed
            && Arc::ptr_eq(&selected.snapshot.settings, &current.snapshot.settings);
        if is_same { Ok(()) } else { self.activate(selected) }
    }

    fn activate(&self, selected: Selected) -> Result<(), FieldError> {
        let (current, snapshot) = (self.config(), &selected.snapshot);
        let same_key =
            snapshot.signing_key.as_ref().unwrap_or(&self.own_key).id() == current.key.id();
        let config = if same_key && Arc::ptr_eq(&current.snapshot.settings, &snapshot.settings) {
            current.with(selected)
        } else {
            ActiveConfig::new(selected, &self.own_key)?
        };
        if config.settings().exports != current.settings().exports {
            self.recorder.export_to(&config.settings().exports)?;
        }
        self.isolation.apply(config.settings().limits);
        self.recorder.set_keys(config.keys());
        self.config.store(Arc::new(config));
        self.changed.send_replace(());
        Ok(())
    }

    /// The snapshot in force.
    pub fn snapshot(&self) -> Snapshot {
        self.config().snapshot.clone()
    }

    /// The snapshot that was last applied. Its settings and rules may not be in force.
    pub fn requested(&self) -> Snapshot {
        self.selection.lock().requested.clone()
    }

    /// Whether there are settings to serve calls under.
    pub fn is_serving(&self) -> bool {
        self.config().is_confirmed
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
        self.config().key.id()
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
            self.background.close();
            tokio::join!(self.background.wait(), self.recorder.finish_exports());
        };
        tokio::join!(record, self.candidate_upstreams.close(), self.upstreams.close());
        self.store().close().await;
    }

    pub(crate) fn config(&self) -> Arc<ActiveConfig> {
        self.config.load_full()
    }

    pub(crate) fn pins<'a>(&self, config: &'a ActiveConfig) -> Pins<'a> {
        Pins::new(config.settings(), &self.upstreams)
    }

    /// The snapshot in force, after giving the source a chance to replace it.
    pub(crate) fn refreshed_config(&self) -> Arc<ActiveConfig> {
        if let Some(source) = &self.source {
            source.refresh(self);
        }
        self.config()
    }

    pub(crate) fn check_grant_now(&self, grant: &Grant) -> Result<(), Inactive> {
        if let Some(source) = &self.source {
            source.refresh_grants(self);
        }
        self.revocations.check(grant, &self.config().snapshot, Time::now())
    }

    /// The grant under which `caller` calls `tool`. That is the newest one that allows the call, or else
    /// the one whose refusal tells the agent most.
    pub(crate) fn grant_for<'a>(
        &self,
        caller: &'a Caller,
        tool: &str,
        snapshot: &Snapshot,
        time: Time,
    ) -> &'a Arc<VerifiedGrant> {
        let mismatches = |grant: &&Arc<VerifiedGrant>| {
            (!grant.allows(tool), self.revocations.check(grant, snapshot, time).is_err())
        };
        match caller.grants.as_slice() {
            [only] => only,
            several => several.iter().min_by_key(mismatches).expect("a caller has a grant"),
        }
    }
}
