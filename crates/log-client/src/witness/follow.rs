//! Checks a tree's newest checkpoint and its live head, and countersigns the checkpoint.

use std::fmt;
use std::time::Duration;

use custody_evidence::note::NoteHead;
use custody_evidence::published::{Alarm, Checkpoint, Countersigned, WatchedTree};
use custody_evidence::{Envelope, PublicKey, Time};
use tokio::sync::{OnceCell, OwnedMutexGuard};

use super::cosign::{Origin, by_size};
use super::directory::{ALARM, Folder, LATEST, PENDING, PendingSize, STATE, State};
use super::{Target, Witness, WitnessError};
use crate::{CheckpointReader, FetchError, HistoryError, LogReader, SignedHead};

/// This is longer than a log caches its signer's key document.
const KEY_CHANGE_DELAY: Duration = Duration::from_millis(1500);

/// The result of checking a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It signed the checkpoint of this size.
    Countersigned(u64),
    /// It had signed the checkpoint of this size before.
    Unchanged(u64),
    /// It raised the alarm, for this reason.
    Refused(String),
    /// It could not check the tree, for this reason.
    Unavailable(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Countersigned(size) => write!(f, "countersigned at size {size}"),
            Self::Unchanged(size) => write!(f, "unchanged at size {size}"),
            Self::Refused(reason) => write!(f, "refused: {reason}"),
            Self::Unavailable(reason) => write!(f, "unavailable: {reason}"),
        }
    }
}

/// The result of one round for one tree.
#[derive(Debug)]
pub struct TreeRound {
    /// The result of the check.
    pub verdict: Verdict,
    /// The tree's status after the check.
    pub status: WatchedTree,
}

impl Witness {
    /// An alarm is never taken back, so a wall clock that jumps must not raise one.
    fn monotonic_now(&self) -> Time {
        self.opened.0.plus(self.opened.1.elapsed())
    }

    /// Combines `verdict` with the status of the tree whose records are in `folder`.
    pub(super) async fn report(
        &self,
        folder: &Folder,
        tenant: &str,
        verdict: Verdict,
        log_size: Option<u64>,
    ) -> TreeRound {
        let witnessed_size =
            folder.read::<State>(STATE).await.ok().flatten().map(|state| state.tree_size);
        let pending = folder.read::<PendingSize>(PENDING).await.ok().flatten();
        let pending = pending.filter(|pending| Some(pending.tree_size) > witnessed_size);
        let alarm = match folder.read::<Alarm>(ALARM).await {
            Ok(alarm) => alarm.map(|alarm| alarm.reason),
            Err(error) => Some(error.to_string()),
        };
        let error = if let Verdict::Unavailable(why) = &verdict { Some(why.clone()) } else { None };
        let status = WatchedTree {
            tenant: tenant.to_owned(),
            witnessed_size,
            log_size,
            lag_seconds: pending
                .map_or(0, |pending| self.monotonic_now().since(pending.since).as_secs()),
            error,
            alarm,
        };
        TreeRound { verdict, status }
    }
}

/// An error that ends the check of a tree.
enum CheckError {
    Alarm(String, Option<Box<Envelope>>),
    Unavailable(String),
}

impl CheckError {
    fn alarm(reason: impl Into<String>, envelope: &Envelope) -> Self {
        Self::Alarm(reason.into(), Some(Box::new(envelope.clone())))
    }
}

impl<E: Into<WitnessError>> From<E> for CheckError {
    fn from(error: E) -> Self {
        Self::Unavailable(error.into().to_string())
    }
}

/// A witness's view of one log, for one round.
pub(super) struct Follower<'a> {
    witness: &'a Witness,
    target: &'a Target,
    log: LogReader,
    checkpoints: CheckpointReader,
    folder: Folder,
    keys: Vec<PublicKey>,
    later_keys: OnceCell<Vec<PublicKey>>,
}

impl<'a> Follower<'a> {
    pub async fn new(
        witness: &'a Witness,
        target: &'a Target,
        log: LogReader,
        folder: Folder,
    ) -> Result<Self, FetchError> {
        let checkpoints = log.checkpoints_host(target.checkpoints_url.clone())?;
        let keys = if target.keys.is_empty() {
            log.keys().await?.public_keys()
        } else {
            target.keys.clone()
        };
        Ok(Self { witness, target, log, checkpoints, folder, keys, later_keys: OnceCell::new() })
    }

    pub async fn follow(&self, tenant: String) -> TreeRound {
        let (folder, mut log_size) = (self.folder.within(&tenant), None);
        let check = async {
            let (verdict, state) = self.follow_checkpoint(&tenant, &folder).await?;
            let head = self.live_head(&tenant, &state).await?;
            log_size = Some(head.head.tree_size);
            self.check_lag(&folder, &state, &head).await.map(|()| verdict)
        };
        let verdict = match check.await {
            Ok(verdict) => verdict,
            Err(CheckError::Unavailable(reason)) => Verdict::Unavailable(reason),
            Err(CheckError::Alarm(reason, envelope)) => {
                let (tenant, checkpoint) = (tenant.clone(), envelope.map(|boxed| *boxed));
                let alarm = Alarm { tenant, at: Time::now(), reason: reason.clone(), checkpoint };
                Verdict::Refused(match folder.raise(alarm).await {
                    Ok(()) => reason,
                    Err(error) => format!("{reason}; and the alarm was not written: {error}"),
                })
            }
        };
        self.witness.report(&folder, &tenant, verdict, log_size).await
    }

    async fn follow_checkpoint(
        &self,
        tenant: &str,
        folder: &Folder,
    ) -> Result<(Verdict, State), CheckError> {
        let checkpoint = self.checkpoints.latest(tenant).await?;
        let Checkpoint { envelope, .. } = checkpoint
            .ok_or_else(|| CheckError::Unavailable("no checkpoint is published".to_owned()))?;
        let signed = SignedHead::read(envelope.clone())
            .map_err(|error| CheckError::alarm(error.to_string(), &envelope))?;
        let keys = self.keys_for(&signed).await?;
        let keys = keys.ok_or_else(|| {
            CheckError::alarm("none of the log's keys signed its checkpoint", &envelope)
        })?;
        let head = &signed.head;
        let state = State {
            tree_size: head.tree_size,
            root_hash: head.root_hash,
            log_id: head.log.clone(),
        };
        let _lock = self.check_against_pushes(tenant, &signed, keys).await?;
        let before = folder.read::<State>(STATE).await?;
        if let Some(before) = &before {
            self.check_extends(tenant, before, &signed).await?;
        }

        let key = &self.witness.settings.key;
        let copy = folder.read::<Checkpoint>(LATEST).await.ok().flatten();
        let is_copied = |copy: Checkpoint| {
            copy.tree_size == state.tree_size && copy.witness.is_some_and(|by| by.keyid == key.id())
        };
        if before.as_ref() == Some(&state) && copy.is_some_and(is_copied) {
            return Ok((Verdict::Unchanged(state.tree_size), state));
        }
        // The state is durable before any signature exists, so a restart cannot sign a fork of it.
        folder.write(STATE, &state).await?;
        let mut envelope = envelope.signed_only_by(keys);
        envelope.countersign(key);
        let witness = Some(Countersigned { keyid: key.id(), at: Time::now() });
        let copy =
            Checkpoint { signed_at: None, witness, ..Checkpoint::new(tenant, head, envelope) };
        folder.write(&format!("{}.json", state.tree_size), &copy).await?;
        folder.write(LATEST, &copy).await?;
        Ok((Verdict::Countersigned(state.tree_size), state))
    }

    /// Checks that the head agrees with what the log has pushed, and returns the lock that delays
    /// further pushes.
    async fn check_against_pushes(
        &self,
        tenant: &str,
        signed: &SignedHead,
        keys: &[PublicKey],
    ) -> Result<Option<OwnedMutexGuard<()>>, CheckError> {
        let (NoteHead { origin, tree }, log) = ((&signed.head).into(), self.log.tenant(tenant));
        let followed =
            Origin { keys: keys.to_vec(), folder: self.folder.within(tenant), log: log.clone() };
        if !self.witness.learn_origin(&origin, followed) {
            return Ok(None);
        }
        let lock = self.witness.lock_origin(&origin).await;
        let [older, newer] = by_size(self.witness.last_cosigned(&origin).await?, tree);
        match log.prove_extension(older, newer).await {
            Ok(()) => Ok(Some(lock)),
            Err(HistoryError::Unavailable(error)) => Err(error.into()),
            Err(HistoryError::Broken(reason)) => Err(CheckError::alarm(
                format!("it pushed another history: {reason}"),
                &signed.envelope,
            )),
        }
    }

    /// A log may change its history without publishing a checkpoint, so its live head is checked too.
    async fn live_head(&self, tenant: &str, state: &State) -> Result<SignedHead, CheckError> {
        let signed = match self.log.tenant(tenant).head().await {
            Err(FetchError::Status { status: 409, message, .. }) => {
                return Err(CheckError::Alarm(message, None));
            }
            other => other?,
        };
        if self.keys_for(&signed).await?.is_none() {
            return Err(CheckError::alarm(
                "none of the log's keys signed its head",
                &signed.envelope,
            ));
        }
        self.check_extends(tenant, state, &signed).await.map(|()| signed)
    }

    async fn check_extends(
        &self,
        tenant: &str,
        before: &State,
        signed: &SignedHead,
    ) -> Result<(), CheckError> {
        if signed.head.log != before.log_id {
            let [old, new] =
                [&before.log_id, &signed.head.log].map(|id| id.as_deref().unwrap_or_default());
            return Err(CheckError::alarm(
                format!("the log id changed from {old:?} to {new:?}"),
                &signed.envelope,
            ));
        }
        match self.log.tenant(tenant).prove_extension(before.tree(), signed.head.tree()).await {
            Ok(()) => Ok(()),
            Err(HistoryError::Broken(reason)) => Err(CheckError::alarm(reason, &signed.envelope)),
            Err(HistoryError::Unavailable(error)) => Err(error.into()),
        }
    }

    /// Leaves that never reach a checkpoint are never witnessed, so waiting too long is an alarm.
    async fn check_lag(
        &self,
        folder: &Folder,
        state: &State,
        live: &SignedHead,
    ) -> Result<(), CheckError> {
        let (witnessed, tree_size) = (state.tree_size, live.head.tree_size);
        let now = self.witness.monotonic_now();
        match folder
            .read::<PendingSize>(PENDING)
            .await?
            .filter(|pending| pending.tree_size > witnessed)
        {
            Some(PendingSize { tree_size, since, .. })
                if now.since(since) > self.target.max_lag() =>
            {
                let reason = format!(
                    "checkpoints have stalled at size {witnessed}, though the log has had {tree_size} leaves since {since}"
                );
                Err(CheckError::alarm(reason, &live.envelope))
            }
            None if tree_size > witnessed => Ok(folder
                .write(PENDING, &PendingSize { version: 1, tree_size, since: now })
                .await?),
            _ => Ok(()),
        }
    }

    /// The log's keys, if one of them signed. Published keys are read once more before saying no,
    /// since the log may have changed its key during this round.
    async fn keys_for(&self, signed: &SignedHead) -> Result<Option<&[PublicKey]>, FetchError> {
        if signed.is_signed_by(&self.keys) {
            return Ok(Some(&self.keys));
        }
        if !self.target.keys.is_empty() {
            return Ok(None);
        }
        let read_again = || async {
            tokio::time::sleep(KEY_CHANGE_DELAY).await;
            self.log.keys().await.map(|document| document.public_keys())
        };
        let keys = self.later_keys.get_or_try_init(read_again).await?;
        Ok(signed.is_signed_by(keys).then_some(keys))
    }
}

#[cfg(test)]
mod tests {
    use custody_evidence::head::TreeHead;
    use custody_evidence::{PrivateKey, merkle};

    use super::super::Settings;
    use super::*;

    /// Whether a leaf that the witness has waited for since `since` is an alarm, and its lag in hours.
    async fn is_stalled(witness: &Witness, since: Time) -> (bool, u64) {
        let (key, folder) = (&witness.settings.key, &witness.root);
        // With its keys pinned, the log is never asked.
        let target = Target {
            keys: vec![key.public()],
            ..Target::new("http://log.invalid".parse().unwrap())
        };
        let log = LogReader::new(target.url.clone(), None).unwrap();
        let follower = Follower::new(witness, &target, log, folder.clone()).await.unwrap();
        let root_hash = merkle::empty_root();
        let live = TreeHead { tree_size: 1, root_hash, timestamp: since, log: None }.sign(key);
        let state = State { tree_size: 0, root_hash, log_id: None };
        folder.write(PENDING, &PendingSize { version: 1, tree_size: 1, since }).await.unwrap();
        let outcome = follower.check_lag(folder, &state, &SignedHead::read(live).unwrap()).await;
        let round = witness.report(folder, "default", Verdict::Unchanged(0), Some(1)).await;
        (matches!(outcome, Err(CheckError::Alarm(..))), round.status.lag_seconds / 3600)
    }

    #[tokio::test]
    async fn hours_of_waiting_are_an_alarm_and_a_clock_that_leaps_by_hours_is_none() {
        let dir = tempfile::tempdir().unwrap();
        let mut witness = Witness::open(Settings::new(PrivateKey::generate(), dir.path())).unwrap();
        let earlier = witness.opened.0.minus(Duration::from_hours(5));
        assert_eq!(is_stalled(&witness, earlier).await, (true, 5));
        // It opened a moment ago, and the wall clock has leapt five hours since.
        witness.opened.0 = earlier;
        assert_eq!(is_stalled(&witness, earlier).await, (false, 0));
    }
}
