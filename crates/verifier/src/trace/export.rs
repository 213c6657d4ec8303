//! Builds Trust Records from a gateway's receipts.
//!
//! A record says what the gateway saw. It cannot say which model ran, or that the agent did nothing
//! else, and TRACE has no place for principals, tools or proofs: those stay in the receipts, which
//! the record binds by their digests.

use std::collections::{BTreeMap, HashSet};

use custody_evidence::encoding::base64url;
use custody_evidence::json::Style;
use custody_evidence::receipt::{Bundle, Predicate, Summary, field};
use custody_evidence::verify::Verifier;
use custody_evidence::{Digest, Json, Object, PrivateKey, Time, object};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{PROFILE, SOFTWARE_ONLY, schema};
use crate::{jwk, prefixed};

const NOT_IN_A_SPIFFE_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// Why there is no record.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// A receipt fails these checks.
    #[error("it does not verify: {0}")]
    Unverified(String),
    /// A receipt is valid, but is not from a gateway that authenticated an agent.
    #[error("it is not a gateway's receipt with a grant and a policy decision")]
    NotObserved,
    /// The declared values do not fit the TRACE schema.
    #[error("the record would not be valid TRACE: {0}")]
    Declared(String),
}

/// The values that a record needs and that the user must declare, since no receipt has them.
#[derive(Clone, Debug)]
pub struct Declared {
    /// The SPIFFE trust domain of agents whose names are not yet such URIs.
    pub trust_domain: String,
    /// The model's provider.
    pub provider: String,
    /// The model.
    pub model_id: String,
    /// How sensitive the data is.
    pub data_class: String,
    /// The gateway's URL.
    pub gateway: String,
    /// Who keeps the receipts.
    pub resolver: String,
    /// The digest of the gateway's program.
    pub program: Digest,
}

/// What the calls of one record share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    /// Who called.
    pub agent: String,
    /// The principal that the agent acted for.
    pub principal: String,
    /// The digest of the Cedar policy.
    pub policy: Digest,
    /// Whether denials blocked calls, or were only logged.
    pub is_enforced: bool,
}

/// One record, with the two texts whose digests it holds.
#[derive(Clone, Debug)]
pub struct Exported {
    /// What its calls share.
    pub group: Group,
    /// A name that changes with its calls.
    pub id: String,
    /// The signed record.
    pub record: Json,
    /// The ordered receipt digests: the preimage of `tool_transcript.hash`.
    pub transcript: String,
    /// The receipts with their proofs: the preimage of the `behavior-trace` reference.
    pub receipts: String,
}

/// Collects verified receipts into groups.
pub struct Exporter<'a> {
    verifier: &'a Verifier,
    seen: HashSet<Digest>,
    groups: BTreeMap<Group, Vec<(Time, Bundle)>>,
}

impl<'a> Exporter<'a> {
    /// An exporter without receipts.
    pub fn new(verifier: &'a Verifier) -> Self {
        Self { verifier, seen: HashSet::new(), groups: BTreeMap::new() }
    }

    /// Verifies a receipt and its inclusion, and counts it once however often it is given.
    pub fn add(&mut self, bundle: Bundle) -> Result<(), ExportError> {
        let report = self.verifier.receipt(&bundle);
        if !report.ok() {
            return Err(ExportError::Unverified(report.failing().join(", ")));
        }
        let predicate = report.predicate().filter(|predicate| predicate.is_from_gateway());
        let (group, time) = predicate.and_then(group_of).ok_or(ExportError::NotObserved)?;
        if self.seen.insert(Digest::of(bundle.envelope.payload())) {
            self.groups.entry(group).or_default().push((time, bundle));
        }
        Ok(())
    }

    /// Signs one record for each group, with its calls in the order of their arrival.
    pub fn finish(
        self,
        declared: &Declared,
        key: &PrivateKey,
        now: Time,
    ) -> Result<Vec<Exported>, ExportError> {
        let export = |(group, mut calls): (Group, Vec<(Time, Bundle)>)| {
            calls.sort_by_key(|(time, bundle)| (*time, bundle.proof.inclusion.leaf_index));
            let digests: Json =
                calls.iter().map(|(_, bundle)| super::digest(&bundle.envelope.to_json())).collect();
            let bundles: Json = calls.iter().map(|(_, bundle)| bundle.to_json()).collect();
            let (transcript, receipts) = (digests.to_text(Style::JCS), bundles.to_text(Style::JCS));
            let id = format!("calls-{}", Digest::of(&transcript).short());
            let reference = object! {
                "rel": "behavior-trace", "id": &id, "resolver": &declared.resolver, "digest": prefixed(Digest::of(&receipts)),
            };
            let summary =
                object! { "hash": prefixed(Digest::of(&transcript)), "call_count": calls.len() };
            let record = claims(&group, declared, &id, now)
                .with("tool_transcript", summary)
                .with("references", vec![reference]);
            let record = Json::from(sign(record, key));
            schema::RECORD.check("record", &record).map_err(ExportError::Declared)?;
            Ok(Exported { group, id, record, transcript, receipts })
        };
        self.groups.into_iter().map(export).collect()
    }
}

/// Adds `cnf` and `signature` to a record's other claims.
pub fn sign(claims: Object, key: &PrivateKey) -> Object {
    let record = claims.with("cnf", object! { "jwk": jwk::of(&key.public()) });
    let signature = key.sign(super::signed_text(&record).as_bytes());
    record.with("signature", base64url(signature))
}

fn group_of(predicate: Predicate<'_>) -> Option<(Group, Time)> {
    let Summary { agent, principal, time, .. } = predicate.summary()?;
    let policy = predicate.get(field::POLICY_DIGEST)?;
    let is_enforced = predicate.get(field::POLICY_ENFORCED).unwrap_or(true);
    Some((Group { agent, principal, policy, is_enforced }, time))
}

fn claims(group: &Group, declared: &Declared, id: &str, now: Time) -> Object {
    let subject = if schema::is_workload(&group.agent) {
        group.agent.clone()
    } else {
        let agent = utf8_percent_encode(&group.agent, NOT_IN_A_SPIFFE_PATH);
        format!("spiffe://{}/agent/{agent}", declared.trust_domain)
    };
    let mode = if group.is_enforced { "enforce" } else { "advisory" };
    let producer = concat!("custody/", env!("CARGO_PKG_VERSION"));
    object! {
        "eat_profile": PROFILE,
        "iat": now.millis() / 1000,
        "subject": subject,
        "model": object! { "provider": &declared.provider, "model_id": &declared.model_id },
        "runtime": object! { "platform": SOFTWARE_ONLY, "measurement": prefixed(Digest([0; 32])) },
        "policy": object! { "bundle_hash": prefixed(group.policy), "enforcement_mode": mode },
        "data_class": &declared.data_class,
        "origin": object! { "kind": "third-party-control-plane", "producer": producer, "source_event_id": id },
        "build_provenance": object! { "slsa_level": 0, "digest": prefixed(declared.program) },
        "appraisal": object! { "status": "none", "verifier": &declared.gateway },
    }
}
