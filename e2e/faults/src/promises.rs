//! What must be true after any run of faults. The numbers are those of docs/concepts.md.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use custody_e2e::{LOG_TOKEN, SHOP_TOKEN, assert_python_verifies, eventually};
use custody_evidence::head::TreeHead;
use custody_evidence::merkle::Frontier;
use custody_evidence::receipt::{Bundle, Status};
use custody_evidence::verify::Verifier;
use custody_evidence::{Digest, Json, Secret};
use custody_log_client::LogReader;
use custody_store::{Entry, Filter, Kind, Order, Query, Reader, Records};
use serde_json::Value;

use crate::traffic::Calls;
use crate::world::World;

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

pub async fn check(world: &mut World, calls: &Calls) -> Result<()> {
    let evidence = Evidence::gather(world).await?;
    evidence.covers_every_call(calls).context("1. No call without evidence")?;
    evidence.shows_what_ran(calls).context("2. What was checked is what ran")?;
    evidence.holds_no_secret(world, calls).context("3. Evidence is not a credential")?;
    let after_revocation =
        evidence.shows_no_revoked_call(calls).context("4. Revoked stays revoked")?;
    let heads = evidence.has_one_history(world).await.context("5. One history")?;
    let by_python = evidence.verifies(world).context("7. Others can check us")?;

    let mut statuses = BTreeMap::new();
    for status in evidence.entries.iter().filter_map(|entry| entry.summary.status) {
        *statuses.entry(status.as_str()).or_insert(0) += 1;
    }
    let unknown = evidence
        .receipts
        .values()
        .filter(|receipt| receipt["execution"]["outcome"] == "unknown")
        .count();
    let lossy_cuts: usize = world.disks.iter().map(|disk| disk.lossy_cuts).sum();
    println!(
        "  calls: {} sent, {} reached the shop, {after_revocation} under revoked grants",
        calls.sent.len(),
        evidence.reached.len()
    );
    println!(
        "  receipts: {}; {unknown} of unknown outcome; {by_python} also checked by Python",
        crate::listed(&statuses)
    );
    println!(
        "  log: {} leaves under {heads} heads; {lossy_cuts} power cuts lost unsynced writes",
        evidence.entries.len()
    );
    println!("  promises 1, 2, 3, 4, 5 and 7 hold");
    Ok(())
}

impl Evidence {
    async fn gather(world: &mut World) -> Result<Self> {
        let store = Reader::open(&world.store).await?;
        eventually("every call has a logged receipt", async || {
            world.keep_running();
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
        let reached = [
            world.site.reached_shop("customer.lookup").await,
            world.site.reached_shop("stripe.refund").await,
        ];
        Ok(Self { entries, receipts, reached: reached.concat() })
    }

    fn receipt(&self, id: &Value) -> Result<&Value> {
        id.as_str()
            .and_then(|id| self.receipts.get(id))
            .with_context(|| format!("{id} has no receipt"))
    }

    fn covers_every_call(&self, calls: &Calls) -> Result<()> {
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
        Ok(())
    }

    fn shows_what_ran(&self, calls: &Calls) -> Result<()> {
        let mut sent: HashMap<_, _> =
            calls.sent.iter().map(|sent| (&sent.args["note"], sent)).collect();
        for request in &self.reached {
            let sent = sent
                .remove(&request["args"]["note"])
                .with_context(|| format!("{request} arrived twice"))?;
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
        Ok(())
    }

    fn holds_no_secret(&self, world: &World, calls: &Calls) -> Result<()> {
        let secrets: Vec<_> =
            calls.secrets.iter().map(Secret::expose).chain([SHOP_TOKEN, LOG_TOKEN]).collect();
        let statements = self
            .entries
            .iter()
            .map(|entry| String::from_utf8_lossy(entry.envelope.payload()).into_owned());
        for text in statements.chain(world.processes.iter().map(|process| process.printed())) {
            ensure!(
                !secrets.iter().any(|secret| text.contains(secret)),
                "a secret is in: {text:.300}"
            );
            ensure!(
                !text.contains("panicked at"),
                "a process panicked: {}",
                &text[text.find("panicked at").unwrap_or(0)..]
            );
        }
        Ok(())
    }

    /// Returns how many calls were tried under revoked grants.
    fn shows_no_revoked_call(&self, calls: &Calls) -> Result<usize> {
        let revoked: HashSet<_> = calls
            .sent
            .iter()
            .filter(|sent| sent.was_revoked)
            .map(|sent| &sent.args["note"])
            .collect();
        let slipped =
            self.reached.iter().find(|request| revoked.contains(&request["args"]["note"]));
        ensure!(slipped.is_none(), "a call ran after its grant was revoked: {slipped:?}");
        Ok(revoked.len())
    }

    /// Returns how many distinct heads were checked.
    async fn has_one_history(&self, world: &World) -> Result<usize> {
        let leaves = leaves(world).await?;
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

        let witnessed = |name: &str| {
            Json::parse(
                std::fs::read(world.site.path(&format!("witness-disk/out/default/{name}"))).ok()?,
            )
            .ok()
        };
        let is_current = || {
            witnessed("latest.json")
                .is_some_and(|latest| latest["treeSize"].as_u64() == Some(leaves.len() as u64))
        };
        eventually("the witness has seen it all", async || {
            (witnessed("ALARM.json").is_some() || is_current()).then_some(())
        })
        .await;
        ensure!(
            witnessed("ALARM.json").is_none(),
            "the witness raised an alarm: {}",
            witnessed("ALARM.json").unwrap_or_default()
        );
        Ok(heads.len())
    }

    /// Returns how many receipts the Python verifier checked.
    fn verifies(&self, world: &World) -> Result<usize> {
        let (verifier, mut files) = (Verifier::new(world.site.trust()), Vec::new());
        for (number, entry) in
            self.entries.iter().filter(|entry| entry.kind == Kind::Receipt).enumerate()
        {
            let bundle: Bundle = entry.clone().into_bundle().context("a receipt is not logged")?;
            let report = verifier.receipt(&bundle);
            ensure!(report.ok(), "{} fails {:?}", entry.summary.id, report.failing());
            if number % PYTHON_SAMPLE == 0
                || matches!(entry.summary.status, Some(Status::Error | Status::Withheld))
            {
                files.push(world.site.path(&format!("{}.json", entry.summary.id)));
                std::fs::write(&files[files.len() - 1], bundle.to_json().to_compact())?;
            }
        }
        assert_python_verifies(&files, &world.site.key_flags());
        Ok(files.len())
    }
}

async fn leaves(world: &World) -> Result<Vec<Digest>> {
    let (log, mut leaves) =
        (LogReader::new(world.log_url.parse()?, Some(Secret::new(LOG_TOKEN)))?, Vec::new());
    loop {
        let page = log.leaves(leaves.len() as u64, 10_000).await?;
        leaves.extend(page.leaves);
        if leaves.len() as u64 >= page.size {
            return Ok(leaves);
        }
    }
}
