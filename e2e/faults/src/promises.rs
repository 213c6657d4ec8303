//! What must be true after any run of faults. The numbers are those of docs/concepts.md.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use custody_e2e::{eventually, fetch, python_reports};
use custody_evidence::Digest;
use custody_evidence::head::TreeHead;
use custody_evidence::merkle::Frontier;
use custody_evidence::receipt::{Bundle, Status};
use custody_evidence::trust::{Role, Trust};
use custody_evidence::verify::Verifier;
use custody_log_client::LogReader;
use custody_store::{Entry, Filter, Kind, Order, Part, Query, ReceiptsDir};
use serde_json::Value;
use tempfile::TempDir;

use crate::environment::{Environment, Readers};
use crate::isolation;
use crate::traffic::Calls;

/// The Python verifier gets every receipt of an interrupted call, and one in this many of the others.
const PYTHON_SAMPLE: usize = 20;

/// All that there is to know once everything has settled.
struct Evidence {
    entries: Vec<Entry>,
    /// The predicates of the receipts, by id.
    receipts: HashMap<String, Value>,
    /// The shop's own record of what reached it.
    reached: Vec<Value>,
}

/// Prints a line for each promise, and fails if any is broken.
pub async fn check(environment: &mut impl Environment, calls: &Calls) -> Result<()> {
    let readers = environment.readers().await?;
    let evidence = Evidence::gather(environment, &readers).await?;
    let mut verdicts = vec![
        ("1. No call without evidence", evidence.covers_every_call(calls)),
        ("2. What was checked is what ran", evidence.shows_what_ran(calls)),
        ("3. Evidence is not a credential", evidence.holds_no_secret(environment, calls)),
        ("4. Revoked stays revoked", evidence.shows_no_revoked_call(calls)),
        ("5. One history", evidence.has_one_history(&readers).await),
    ];
    if let Some(dir) = environment.receipts_dir() {
        verdicts.insert(1, ("1. No receipt without its file", evidence.has_files_in(&dir).await));
    }
    if let Some(snapshots) = environment.snapshots() {
        verdicts
            .push(("6. Deleting deletes no evidence and no key", snapshots.check(&readers).await));
    }
    verdicts.push(("7. Others can check us", evidence.verifies(&readers.trust)));
    if let Some(target) = environment.capped_gateway() {
        verdicts
            .push(("8. Callers are kept apart", isolation::check(target, &*readers.store).await));
    }
    for (promise, verdict) in &verdicts {
        match verdict {
            Ok(checked) => println!("  holds   {promise}: {checked}"),
            Err(breach) => println!("  BROKEN  {promise}: {breach:#}"),
        }
    }
    ensure!(verdicts.iter().all(|(_, verdict)| verdict.is_ok()), "a promise is broken");
    Ok(())
}

// Each check returns a line that says how much it has looked at.
impl Evidence {
    async fn gather(environment: &mut impl Environment, readers: &Readers) -> Result<Self> {
        let store = &readers.store;
        eventually("every call has a logged receipt", async || {
            environment.keep_running();
            store.counts().await.ok().filter(|counts| counts.in_flight + counts.unlogged == 0)
        })
        .await;
        let mut query = Query {
            filter: Filter::default(),
            order: Order::OldestFirst,
            cursor: None,
            limit: 1000,
        };
        let (mut entries, mut more) = (Vec::new(), true);
        while more {
            let page = store.page(&query).await?;
            (query.cursor, more) = (Some(page.cursor), page.more);
            entries.extend(page.entries);
        }
        let mut receipts = HashMap::new();
        for entry in entries.iter().filter(|entry| entry.kind == Kind::Receipt) {
            let predicate =
                serde_json::from_slice::<Value>(entry.envelope.payload())?["predicate"].take();
            ensure!(
                receipts.insert(entry.summary.id.to_string(), predicate).is_none(),
                "{} has two receipts",
                entry.summary.id
            );
        }
        let mut ledger: Value = serde_json::from_str(&fetch(&readers.ledger).await)?;
        Ok(Self { entries, receipts, reached: serde_json::from_value(ledger["requests"].take())? })
    }

    fn receipt(&self, id: &Value) -> Result<&Value> {
        id.as_str()
            .and_then(|id| self.receipts.get(id))
            .with_context(|| format!("{id} has no receipt"))
    }

    async fn has_files_in(&self, dir: &ReceiptsDir) -> Result<String> {
        let is_damaged = |entry: &&Entry| {
            let Some(part) = Part::for_kind(entry.kind) else { return false };
            let text = fs::read(dir.path(part.of(entry.summary.id))).unwrap_or_default();
            !Bundle::parse(text).is_ok_and(|bundle| bundle.envelope == entry.envelope)
        };
        let mut damaged: Vec<_> = self.entries.iter().collect();
        // A gateway that started on a full disk repairs its files a little later.
        eventually("no file is missing or damaged", async || {
            damaged.retain(is_damaged);
            damaged.is_empty().then_some(())
        })
        .await;
        let files = self.entries.iter().filter(|entry| entry.kind.is_about_call()).count();
        Ok(format!("{files} files hold what the store holds"))
    }

    fn covers_every_call(&self, calls: &Calls) -> Result<String> {
        for request in &self.reached {
            let status = self.receipt(&request["receipt"])?["execution"]["status"]
                .as_str()
                .and_then(Status::named);
            ensure!(
                status.is_some_and(Status::is_forwarded),
                "{request} ran, and its receipt says {status:?}"
            );
        }
        let seen: HashSet<_> = self.reached.iter().map(|request| &request["receipt"]).collect();
        for answer in calls.sent.iter().filter_map(|sent| sent.answer.as_ref()) {
            let id = &answer.0["_meta"]["agent-custody/receipt"];
            if id.is_null() {
                ensure!(
                    answer.text().starts_with("Not executed"),
                    "an answer without a receipt: {answer:?}"
                );
                continue;
            }
            let execution = &self.receipt(id)?["execution"];
            let could_not_be_stored = answer.is_log_pending() && execution["outcome"] == "unknown";
            ensure!(answer.is_error() || seen.contains(id), "the shop never saw {answer:?}");
            ensure!(
                could_not_be_stored || answer.is_error() != (execution["status"] == "executed"),
                "{answer:?} but {execution}"
            );
        }
        Ok(format!("{} calls sent; receipts: {}", calls.sent.len(), self.outcomes()))
    }

    fn outcomes(&self) -> String {
        let mut counts = BTreeMap::new();
        for execution in self.receipts.values().map(|receipt| &receipt["execution"]) {
            let is_unknown = execution["outcome"] == "unknown";
            let status = execution["status"].as_str().unwrap_or_default();
            *counts.entry(if is_unknown { "of unknown outcome" } else { status }).or_insert(0) += 1;
        }
        crate::format_counts(&counts)
    }

    fn shows_what_ran(&self, calls: &Calls) -> Result<String> {
        let mut sent: HashMap<_, _> =
            calls.sent.iter().map(|sent| (&sent.args["note"], sent)).collect();
        for request in &self.reached {
            let sent = sent
                .remove(&request["args"]["note"])
                .with_context(|| format!("{request} arrived twice, or was never sent"))?;
            let receipt = self.receipt(&request["receipt"])?;
            ensure!(
                request["tool"] == sent.tool && receipt["tool"]["name"] == sent.tool,
                "{request} is for another tool"
            );
            ensure!(
                request["args"] == sent.args && receipt["request"]["args"] == sent.args,
                "{request} was changed"
            );
            ensure!(
                sent.args["amount"].as_i64() <= Some(100_000),
                "{request} is against the policy"
            );
            ensure!(
                sent.tool != "stripe.refund" || receipt["authorization"].is_object(),
                "{request} was not pre-committed"
            );
        }
        Ok(format!("{} calls reached the shop", self.reached.len()))
    }

    fn holds_no_secret(&self, environment: &impl Environment, calls: &Calls) -> Result<String> {
        let secrets = [environment.secrets(), calls.secrets.clone()].concat();
        let statements = self
            .entries
            .iter()
            .map(|entry| String::from_utf8_lossy(entry.envelope.payload()).into_owned());
        let mut bytes = 0;
        for text in statements.chain(environment.public_text()) {
            let line_with = |words: &str| {
                text.contains(words).then(|| text.lines().find(|line| line.contains(words)))?
            };
            if let Some(line) = secrets.iter().find_map(|secret| line_with(secret)) {
                bail!("a secret is in: {line:.300}");
            }
            if let Some(at) = text.find("panicked at") {
                bail!("a process {:.1000}", &text[at..]);
            }
            bytes += text.len();
        }
        Ok(format!("none of {} secrets is in {} kB of text", secrets.len(), bytes / 1000))
    }

    fn shows_no_revoked_call(&self, calls: &Calls) -> Result<String> {
        let revoked: HashSet<_> = calls
            .sent
            .iter()
            .filter(|sent| sent.was_revoked)
            .map(|sent| &sent.args["note"])
            .collect();
        let slipped =
            self.reached.iter().find(|request| revoked.contains(&request["args"]["note"]));
        if let Some(request) = slipped {
            bail!("a call ran after its grant was revoked: {request}");
        }
        Ok(format!("{} calls were tried under revoked grants", revoked.len()))
    }

    async fn has_one_history(&self, readers: &Readers) -> Result<String> {
        let leaves = leaves(&readers.log).await?;
        let mut tree = Frontier::default();
        let roots: Vec<_> = leaves.iter().map(|leaf| (tree.push(*leaf), tree.root()).1).collect();
        let mut heads = HashSet::new();
        for entry in &self.entries {
            let proof = entry.proof.as_ref().context("an entry is not logged")?;
            let (head, index) =
                (TreeHead::read(&proof.tree_head)?, proof.inclusion.leaf_index as usize);
            ensure!(
                leaves.get(index) == Some(&entry.envelope.leaf_hash()),
                "the log forgot leaf {index}"
            );
            ensure!(
                roots.get(head.tree_size as usize - 1) == Some(&head.root_hash),
                "the head of size {} is of another tree",
                head.tree_size
            );
            heads.insert(head.tree_size);
        }
        ensure!(
            leaves.len() == self.entries.len(),
            "the log has {} leaves for {} entries",
            leaves.len(),
            self.entries.len()
        );
        is_witnessed(readers, tree.root()).await?;
        Ok(format!("{} leaves under {} heads, all witnessed", leaves.len(), heads.len()))
    }

    fn verifies(&self, trust: &Trust) -> Result<String> {
        let (verifier, directory) = (Verifier::new(trust.clone()), TempDir::new()?);
        let receipts = self.entries.iter().filter(|entry| entry.kind == Kind::Receipt);
        let mut files = Vec::new();
        for (number, entry) in receipts.enumerate() {
            let bundle: Bundle = entry.clone().into_bundle().context("a receipt is not logged")?;
            let report = verifier.receipt(&bundle);
            ensure!(report.ok(), "{} fails {:?}", entry.summary.id, report.failing());
            if number % PYTHON_SAMPLE == 0
                || matches!(entry.summary.status, Some(Status::Error | Status::Withheld))
            {
                let file = directory.path().join(format!("{}.json", entry.summary.id));
                fs::write(&file, bundle.to_json().to_compact())?;
                files.push(file);
            }
        }
        let reports = python_reports(&files, &key_flags(trust, directory.path())?);
        ensure!(!files.is_empty() && reports.len() == files.len(), "Python has checked too few");
        for (file, report) in files.iter().zip(reports) {
            ensure!(report.ok, "in Python, {} fails {:?}", file.display(), report.failing());
        }
        Ok(format!(
            "{} receipts verify, {} of them in Python too",
            self.receipts.len(),
            files.len()
        ))
    }
}

async fn leaves(log: &LogReader) -> Result<Vec<Digest>> {
    let mut leaves = Vec::new();
    loop {
        let page = log.leaves(leaves.len() as u64, 10_000).await?;
        leaves.extend(page.leaves);
        if leaves.len() as u64 >= page.size {
            return Ok(leaves);
        }
    }
}

/// Waits until the witness has countersigned `root`, and fails if it has raised its alarm.
async fn is_witnessed(Readers { witness, tenant, .. }: &Readers, root: Digest) -> Result<()> {
    let alarm = eventually("the witness has seen it all", async || {
        let (latest, alarm) =
            (witness.latest(tenant).await.ok()?, witness.alarm(tenant).await.ok()?);
        (alarm.is_some() || latest?.root_hash == root).then_some(alarm)
    });
    match alarm.await {
        Some(alarm) => bail!("the witness raised an alarm: {}", alarm.reason),
        None => Ok(()),
    }
}

/// Writes the keys that the Python verifier takes into `directory`, and returns its flags for them.
fn key_flags(trust: &Trust, directory: &Path) -> Result<Vec<String>> {
    let mut flags = Vec::new();
    for (role, name) in
        [(Role::Issuer, "issuer"), (Role::Principal, "principal"), (Role::Log, "log")]
    {
        for trusted in trust.in_role(role) {
            let file = directory.join(format!("{}.pub", flags.len()));
            fs::write(&file, trusted.key.to_pem())?;
            flags.push(format!("--{name}-key={}", file.display()));
        }
    }
    Ok(flags)
}
