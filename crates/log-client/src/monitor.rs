//! Checks from outside that a log, its checkpoints and its witnesses agree and keep up.

use std::collections::HashSet;
use std::fmt::Display;
use std::time::Duration;

use custody_evidence::note::{NoteHead, VerifierKey};
use custody_evidence::published::{Checkpoint, DEFAULT_TENANT, is_tenant_name};
use custody_evidence::verify::Check;
use custody_evidence::{Digest, PublicKey, Time};
use serde::Serialize;

use crate::{CheckpointReader, LogReader, SignedHead, WitnessReader};

/// For how long leaves may go without a checkpoint, and a checkpoint without its witnesses.
pub const DEFAULT_MAX_LAG: Duration = Duration::from_secs(900);
/// The allowed age of an unchanged tree's checkpoint, which is four default heartbeats.
const MAX_IDLE_AGE: Duration = Duration::from_secs(24 * 3600);

/// The log and witnesses to check, and the thresholds.
pub struct Monitor {
    /// The log's root.
    pub log: LogReader,
    /// Its checkpoints.
    pub checkpoints: CheckpointReader,
    /// The keys that may sign its heads. With none, those that it publishes.
    pub keys: Vec<PublicKey>,
    /// The trees to check. With none, those of its tenant index.
    pub tenants: Vec<String>,
    /// Witnesses that follow it.
    pub witnesses: Vec<WitnessReader>,
    /// Witnesses to which it pushes its C2SP checkpoints.
    pub cosigners: Vec<VerifierKey>,
    /// How many of the witnesses, and how many of the cosigners, must agree. By default all.
    pub quorum: Option<usize>,
    /// See [`DEFAULT_MAX_LAG`].
    pub max_lag: Duration,
}

/// One check, of one tree or of the log as a whole.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// The tree's tenant.
    pub tenant: Option<String>,
    /// The check.
    #[serde(flatten)]
    pub check: Check,
}

/// The detail of a check that passed, or the problem.
type CheckResult = Result<String, String>;

/// A witness, with its keys if they could be read.
type WitnessKeys<'a> = (&'a WitnessReader, Result<Vec<PublicKey>, String>);

struct Findings<'a> {
    all: &'a mut Vec<Finding>,
    tenant: Option<&'a str>,
}

impl Findings<'_> {
    fn add(&mut self, name: &'static str, verdict: CheckResult) {
        let ok = verdict.is_ok();
        let (Ok(detail) | Err(detail)) = verdict;
        let check = Check { name: name.into(), ok, detail: detail.into() };
        self.all.push(Finding { tenant: self.tenant.map(str::to_owned), check });
    }

    fn add_head(
        &mut self,
        name: &'static str,
        head: Result<SignedHead, String>,
    ) -> Option<SignedHead> {
        self.add(name, head.clone().map(|signed| format!("size {}", signed.head.tree_size)));
        head.ok()
    }
}

impl Monitor {
    /// Runs every check. What cannot be fetched fails its check.
    pub async fn run(&self) -> Vec<Finding> {
        let mut all = Vec::new();
        let mut findings = Findings { all: &mut all, tenant: None };
        let published = self.log.keys().await.map(|document| document.public_keys()).map_err(text);
        findings.add("key document served", published.clone().map(|keys| ids(&keys)));
        let keys =
            if self.keys.is_empty() { published.unwrap_or_default() } else { self.keys.clone() };

        let witnesses = self.known_witnesses(&keys).await;
        if !witnesses.is_empty() {
            let served = witnesses.iter().map(|(_, keys)| keys.clone().map(|keys| ids(&keys)));
            findings.add("witness key document served", self.require_quorum(served.collect()));
        }
        let tenants = self.tenants().await.unwrap_or_else(|problem| {
            findings.add("tenant index served", Err(problem));
            vec![DEFAULT_TENANT.to_owned()]
        });
        for tenant in &tenants {
            let tree =
                TreeChecks { monitor: self, log: self.log.tenant(tenant), tenant, keys: &keys };
            tree.check(&witnesses, &mut Findings { all: &mut all, tenant: Some(tenant) }).await;
        }
        all
    }

    async fn tenants(&self) -> Result<Vec<String>, String> {
        if !self.tenants.is_empty() {
            return Ok(self.tenants.clone());
        }
        match self.log.tenants().await.map_err(text)?.map(|index| index.tenants) {
            None => Ok(vec![DEFAULT_TENANT.to_owned()]),
            Some(names) if !names.is_empty() && names.iter().all(|name| is_tenant_name(name)) => {
                Ok(names)
            }
            Some(_) => Err("it is empty, or holds a bad name".to_owned()),
        }
    }

    /// Fetches the witnesses' keys. A key counts once however many addresses serve it, and the
    /// log's own never.
    async fn known_witnesses(&self, log_keys: &[PublicKey]) -> Vec<WitnessKeys<'_>> {
        let mut seen: HashSet<_> = log_keys.iter().map(PublicKey::id).collect();
        let mut known = Vec::new();
        for witness in &self.witnesses {
            let keys = witness.keys().await.map_err(text).and_then(|document| {
                let keys = document.public_keys();
                let is_new = keys.iter().all(|key| seen.insert(key.id()));
                let shared =
                    || format!("{} shares a key with the log or another witness", witness.url());
                is_new.then_some(keys).ok_or_else(shared)
            });
            known.push((witness, keys));
        }
        known
    }

    /// Passes if a quorum of the `verdicts` does.
    fn require_quorum(&self, mut verdicts: Vec<CheckResult>) -> CheckResult {
        let (all, needed) = (verdicts.len(), self.quorum.unwrap_or(verdicts.len()));
        if all == 1 && needed == 1 {
            return verdicts.remove(0);
        }
        let problems: Vec<_> = verdicts.into_iter().filter_map(Result::err).collect();
        let passed = all - problems.len();
        let detail =
            [vec![format!("{passed} of {all}, {needed} needed")], problems].concat().join("; ");
        if passed >= needed { Ok(detail) } else { Err(detail) }
    }
}

/// The checks of one tenant's tree.
struct TreeChecks<'a> {
    monitor: &'a Monitor,
    log: LogReader,
    tenant: &'a str,
    keys: &'a [PublicKey],
}

impl TreeChecks<'_> {
    /// Older heads are fetched before newer ones, so that a growing log never seems to shrink.
    async fn check(&self, witnesses: &[WitnessKeys<'_>], findings: &mut Findings<'_>) {
        let mut countersigned = Vec::new();
        for (witness, keys) in witnesses {
            countersigned.push(self.countersigned(witness, keys).await);
        }
        let note = self.cosigned().await;
        let checkpoint = self.monitor.checkpoints.latest(self.tenant).await.map_err(text);
        let checkpoint =
            checkpoint.and_then(|found| self.verified(found, "no checkpoint is published"));
        let head = self.log.head().await.map_err(text).and_then(|signed| self.trusted(signed));

        let head = findings.add_head("head verifies against the published keys", head);
        let checkpoint = findings.add_head("latest checkpoint verifies", checkpoint);
        if let (Some(head), Some(checkpoint)) = (&head, &checkpoint) {
            findings.add("checkpoint keeps up with the head", self.keeps_up(checkpoint, head));
            findings.add("head extends the checkpoint", self.extends(checkpoint, head).await);
        }
        if let (Some(note), Some(head)) = (note, &head) {
            findings.add("signed note is cosigned", self.check_note(note, head).await);
        }
        if !witnesses.is_empty() {
            self.check_witnesses(&countersigned, head.as_ref(), checkpoint.as_ref(), findings)
                .await;
            findings.add("witness has raised no alarm", self.no_alarm().await);
        }
    }

    async fn check_witnesses(
        &self,
        countersigned: &[Result<SignedHead, String>],
        head: Option<&SignedHead>,
        checkpoint: Option<&SignedHead>,
        findings: &mut Findings<'_>,
    ) {
        let sizes = countersigned
            .iter()
            .map(|copy| copy.clone().map(|copy| format!("size {}", copy.head.tree_size)));
        findings.add("witness has countersigned", self.monitor.require_quorum(sizes.collect()));
        let (Some(head), Some(checkpoint)) = (head, checkpoint) else { return };
        let (mut lags, mut extends) = (Vec::new(), Ok(String::new()));
        for copy in countersigned {
            lags.push(match copy {
                Ok(copy) => self.follows(copy, checkpoint).await,
                Err(problem) => Err(problem.clone()),
            });
            // One witness who was shown another history is enough, whatever the quorum.
            if let Ok(copy) = copy {
                extends = extends.and(self.extends(copy, head).await);
            }
        }
        findings.add("witness keeps up with the checkpoints", self.monitor.require_quorum(lags));
        if countersigned.iter().any(Result::is_ok) {
            findings.add("head extends what was witnessed", extends);
        }
    }

    fn trusted(&self, signed: SignedHead) -> Result<SignedHead, String> {
        signed
            .is_signed_by(self.keys)
            .then_some(signed)
            .ok_or_else(|| text("none of the log's keys signed it"))
    }

    fn verified(
        &self,
        checkpoint: Option<Checkpoint>,
        otherwise: &str,
    ) -> Result<SignedHead, String> {
        self.trusted(SignedHead::read(checkpoint.ok_or(otherwise)?.envelope).map_err(text)?)
    }

    fn keeps_up(&self, checkpoint: &SignedHead, head: &SignedHead) -> CheckResult {
        let behind = head.head.tree_size.saturating_sub(checkpoint.head.tree_size);
        let allowed =
            if behind == 0 { MAX_IDLE_AGE.max(self.monitor.max_lag) } else { self.monitor.max_lag };
        check_age(allowed, checkpoint.head.timestamp, behind)
    }

    async fn extends(&self, older: &SignedHead, newer: &SignedHead) -> CheckResult {
        if older.head.log != newer.head.log {
            return Err(text("the two heads name different logs"));
        }
        self.extends_tree(older.head.tree(), newer).await
    }

    async fn extends_tree(&self, older: (u64, Digest), newer: &SignedHead) -> CheckResult {
        self.log
            .prove_extension(older, newer.head.tree())
            .await
            .map(|()| String::new())
            .map_err(text)
    }

    async fn countersigned(
        &self,
        witness: &WitnessReader,
        keys: &Result<Vec<PublicKey>, String>,
    ) -> Result<SignedHead, String> {
        let keys = keys.as_ref()?;
        let copy = witness.latest(self.tenant).await.map_err(text)?;
        let copy = self.verified(copy, &format!("{} has signed nothing", witness.url()))?;
        let unsigned = || format!("the copy at {} lacks the witness's signature", witness.url());
        copy.is_signed_by(keys).then_some(copy).ok_or_else(unsigned)
    }

    /// A busy log's newest checkpoint is always young. The lag is the age of the oldest that was missed.
    async fn follows(&self, copy: &SignedHead, checkpoint: &SignedHead) -> CheckResult {
        let witnessed = copy.head.tree_size;
        let Some(behind @ 1..) = checkpoint.head.tree_size.checked_sub(witnessed) else {
            return Ok(String::new());
        };
        let missed = self.log.checkpoints_page(Some(witnessed)).await.unwrap_or_default();
        // A log that hides what was missed is judged by the last head that was witnessed.
        let oldest = missed.iter().find(|missed| missed.is_signed_by(self.keys)).unwrap_or(copy);
        check_age(self.monitor.max_lag, oldest.head.timestamp, behind)
    }

    /// One alarm fails the check. A witness that cannot be asked only counts against the quorum.
    async fn no_alarm(&self) -> CheckResult {
        let mut verdicts = Vec::new();
        for witness in &self.monitor.witnesses {
            match witness.alarm(self.tenant).await {
                Ok(Some(alarm)) => {
                    return Err(format!("{} at {}: {:?}", witness.url(), alarm.at, alarm.reason));
                }
                other => verdicts.push(other.map(|_| String::new()).map_err(text)),
            }
        }
        self.monitor.require_quorum(verdicts)
    }

    /// Checks the note's cosignatures, if any are required, and returns its head.
    async fn cosigned(&self) -> Option<Result<(NoteHead, String), String>> {
        let cosigners = Some(&self.monitor.cosigners).filter(|keys| !keys.is_empty())?;
        Some(self.monitor.checkpoints.note(self.tenant).await.map_err(text).and_then(|note| {
            let head = NoteHead::read(&note).map_err(text)?;
            let signed = |key: &VerifierKey| note.signature_of(key).is_some();
            if !self.keys.iter().any(|key| signed(&VerifierKey::log(&head.origin, *key))) {
                return Err(text("none of the log's keys signed it"));
            }
            let mut seen: HashSet<_> = self.keys.iter().map(PublicKey::id).collect();
            let verdict = |key: &VerifierKey| {
                let counts = signed(key) && seen.insert(key.key.id());
                counts.then(String::new).ok_or_else(|| format!("no cosignature of {}", key.name))
            };
            Ok((head, self.monitor.require_quorum(cosigners.iter().map(verdict).collect())?))
        }))
    }

    async fn check_note(
        &self,
        note: Result<(NoteHead, String), String>,
        head: &SignedHead,
    ) -> CheckResult {
        let (note, detail) = note?;
        if note.origin != NoteHead::from(&head.head).origin {
            return Err(format!("its origin is {:?}", note.origin));
        }
        self.extends_tree(note.tree, head).await.map(|_| format!("size {}; {detail}", note.tree.0))
    }
}

fn check_age(allowed: Duration, signed_at: Time, behind: u64) -> CheckResult {
    let age = Time::now().since(signed_at);
    let detail =
        format!("{behind} leaves behind, {} s old, {} s allowed", age.as_secs(), allowed.as_secs());
    if age <= allowed { Ok(detail) } else { Err(detail) }
}

fn ids(keys: &[PublicKey]) -> String {
    keys.iter().map(|key| key.id().short()).collect::<Vec<_>>().join(", ")
}

fn text(error: impl Display) -> String {
    error.to_string()
}
