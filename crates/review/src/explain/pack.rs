//! Action packs: a receipt together with the policy, facts and other receipts that relate to it.

use std::collections::{BTreeMap, BTreeSet};

use custody_evidence::capture::Key;
use custody_evidence::receipt::{self, PAYLOAD_TYPE, Predicate, field};
use custody_evidence::verify::Report;
use custody_evidence::{Envelope, Json, PrivateKey, PublicKey, Time, object};
use custody_store::Entry;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::ledger::{BlastRadius, ConsumerIndex, FactConsumer, FactStatus, Ledger, id_of};
use crate::{Result, Source};

const PREDICATE_TYPE: &str = "https://agent-custody.dev/action-pack/v0.1";
pub(super) const VERSION: &str = "0.1";

/// A ledger, with the calls that were shown its facts.
pub struct AgentMemory {
    /// The facts.
    pub ledger: Ledger,
    /// The calls.
    pub consumers: ConsumerIndex,
}

/// A receipt and everything that relates to it. Only the receipts in it are signed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pack {
    version: String,
    /// When it was gathered.
    pub generated_at: Option<Time>,
    /// The call.
    pub receipt_id: Uuid,
    /// Its bundle; only the envelope while it waits for the log.
    pub receipt: Json,
    /// The policy that decided. It counts only if it hashes to the receipt's `policyDigest`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy_text: Option<String>,
    /// What the agent had been shown.
    pub consumed: Consumed,
    /// Whether the receipt withholds that.
    pub consumed_withheld: bool,
    /// The facts that the call wrote.
    pub written: Vec<Json>,
    /// The status of each fact that is named here.
    pub status: BTreeMap<String, FactStatus>,
    /// The calls and facts that may depend on the written facts.
    pub downstream: BlastRadius,
    /// The other receipts that are cited.
    pub receipts: BTreeMap<String, Json>,
    /// Those that the source does not have.
    pub missing_receipts: Vec<String>,
}

/// The facts that an agent had been shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Consumed {
    /// Those in the ledger.
    pub facts: Vec<Json>,
    /// The ids of the others.
    pub unknown: Vec<String>,
}

impl Pack {
    /// Gathers the pack of the receipt in `entry`. `keys` open only the list of consumed facts.
    pub async fn gather(
        source: &Source,
        entry: &Entry,
        memory: Option<&AgentMemory>,
        keys: &[Key],
    ) -> Result<Self> {
        let statement = entry.envelope.payload_json().unwrap_or_default();
        let policy_text = match Predicate::of(&statement).get(field::POLICY_DIGEST) {
            Some(digest) => source.policy_text(digest).await?,
            None => None,
        };
        let FactConsumer { consumed, consumed_withheld, .. } = FactConsumer::of(entry, keys);
        let unlogged = || object! { "envelope": &entry.envelope }.into();
        let mut pack = Self {
            version: VERSION.into(),
            generated_at: Some(Time::now()),
            receipt_id: entry.summary.id,
            receipt: entry.clone().into_bundle().map_or_else(unlogged, |bundle| bundle.to_json()),
            policy_text,
            consumed: Consumed { facts: Vec::new(), unknown: consumed },
            consumed_withheld,
            ..Self::default()
        };
        memory.into_iter().for_each(|memory| pack.add_ledger_facts(memory));
        for id in pack.cited() {
            let found = match id.parse() {
                Ok(id) => source.receipt(id).await?.and_then(Entry::into_bundle),
                Err(_) => None,
            };
            match found {
                Some(bundle) => _ = pack.receipts.insert(id, bundle.to_json()),
                None => pack.missing_receipts.push(id),
            }
        }
        Ok(pack)
    }

    fn add_ledger_facts(&mut self, AgentMemory { ledger, consumers }: &AgentMemory) {
        let (now, written) = (Time::now(), ledger.written_by(&self.receipt_id.to_string()));
        self.consumed.facts =
            self.consumed.unknown.iter().filter_map(|id| ledger.fact(id)).collect();
        self.consumed.unknown.retain(|id| ledger.fact(id).is_none());
        self.written = written.iter().filter_map(|id| ledger.fact(id)).collect();
        self.downstream = consumers.radius(ledger, written, now);
        let named =
            self.consumed.facts.iter().chain(&self.written).chain(&self.downstream.derived_facts);
        let status = |id: &str| Some((id.to_owned(), ledger.status(id, now)?));
        self.status = named.map(id_of).filter_map(status).collect();
    }

    /// The ids of the other receipts that the answers cite: those that wrote the consumed facts, and
    /// later calls.
    pub(super) fn cited(&self) -> BTreeSet<String> {
        let sources =
            self.consumed.facts.iter().filter_map(|fact| fact["source"]["receiptId"].as_str());
        let later = self.downstream.receipts.iter().map(|call| call.receipt_id.to_string());
        let own = self.receipt_id.to_string();
        sources.map(str::to_owned).chain(later).filter(|id| *id != own).collect()
    }

    /// Signs this pack with the key of whoever gathered it.
    pub fn sign(&self, key: &PrivateKey) -> Envelope {
        let pack = Json::encode(self).into_object().unwrap_or_default();
        let name = format!("action-pack:{}", self.receipt_id);
        let subject = receipt::subject(name, pack.digest());
        receipt::sign_statement(PREDICATE_TYPE, subject, &pack, key)
    }

    /// The pack in `envelope`, if it is one and one of `keys` signed it.
    pub fn open(envelope: &Envelope, keys: &[PublicKey], report: &mut Report) -> Option<Self> {
        let signed = envelope.signer(keys).is_some();
        report
            .require("pack signature", signed, "none of the given keys signed it")
            .then_some(())?;
        let statement = envelope.payload_json().unwrap_or_default();
        let pack = receipt::predicate_json(&statement);
        let is_pack = envelope.payload_type() == PAYLOAD_TYPE
            && receipt::predicate_type(&statement) == PREDICATE_TYPE
            && receipt::subject_of(&statement)
                .is_some_and(|(_, it)| *it == Json::from(pack.digest()));
        let pack = is_pack.then(|| pack.decode::<Self>().map_err(|error| error.to_string()));
        report.passes(
            "pack structure",
            pack.unwrap_or_else(|| Err("it is not an action pack".into())),
        )
    }
}
