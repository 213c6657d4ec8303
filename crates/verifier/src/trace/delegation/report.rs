//! The report on a delegation chain.

use std::collections::BTreeSet;

use custody_evidence::{Json, keywords};
use serde::Serialize;

keywords! {
    /// The overall result for a chain.
    #[derive(Default)]
    Classification {
        /// Every record is signed, every link authorised, and the root trusted.
        #[default]
        Verified = "verified",
        /// A record is forged, missing, or of an unknown root.
        ProvenanceInvalid = "provenance-invalid",
        /// The records are genuine, but a hop went beyond its authority.
        AuthorizationInvalid = "authorization-invalid",
        /// The chain could not be followed to its end.
        Unverifiable = "unverifiable",
    }
}

/// The result of a walk.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The overall result.
    pub classification: Classification,
    /// The distinct codes, sorted.
    pub codes: BTreeSet<&'static str>,
    /// The codes of failures, in the order of the walk.
    pub failures: Vec<&'static str>,
    /// The codes of what could not be checked.
    pub warnings: Vec<&'static str>,
    /// How many links were followed.
    pub depth: usize,
    /// The records, leaf first.
    pub walk: Vec<Hop>,
    /// The first thing that is wrong.
    pub first_broken_link: Option<BrokenLink>,
    /// A likely cause.
    pub note: Option<&'static str>,
}

/// One record on the walk.
#[derive(Clone, Debug, Serialize)]
pub struct Hop {
    /// Its digest.
    pub record_sha256: String,
    /// Who ran.
    pub subject: String,
    /// Its distance from the leaf.
    pub depth: usize,
    /// Its link to its parent.
    pub delegation: Json,
    /// What is wrong with it or its link.
    pub codes: Vec<&'static str>,
}

/// A problem, and the record that has it.
#[derive(Clone, Debug, Serialize)]
pub struct BrokenLink {
    /// The record's digest; empty if the walk did not start.
    pub record_sha256: String,
    /// The problem's code.
    pub code: &'static str,
    /// The problem, for people.
    pub detail: String,
}

/// One problem: the classification that it implies, its code and its description.
pub(super) struct Finding(Classification, pub &'static str, String);

pub(super) fn provenance(code: &'static str, detail: &str) -> Finding {
    Finding(Classification::ProvenanceInvalid, code, detail.into())
}

pub(super) fn authorization(code: &'static str, detail: &str) -> Finding {
    Finding(Classification::AuthorizationInvalid, code, detail.into())
}

pub(super) fn warning(code: &'static str, detail: impl Into<String>) -> Finding {
    Finding(Classification::Unverifiable, code, detail.into())
}

impl Report {
    pub(super) fn add(&mut self, record_sha256: &str, Finding(class, code, detail): Finding) {
        use Classification::{AuthorizationInvalid, ProvenanceInvalid, Unverifiable};
        let by_severity = [ProvenanceInvalid, AuthorizationInvalid, Unverifiable];
        let is_reached = |it: &Classification| [class, self.classification].contains(it);
        self.classification = by_severity.into_iter().find(is_reached).unwrap_or(class);
        self.codes.insert(code);
        if class == Unverifiable { &mut self.warnings } else { &mut self.failures }.push(code);
        let record_sha256 = record_sha256.into();
        self.first_broken_link.get_or_insert(BrokenLink { record_sha256, code, detail });
    }
}
