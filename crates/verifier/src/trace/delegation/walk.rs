//! Walks a delegation chain, checking each record, each link and the root.

use std::collections::{HashMap, HashSet};

use custody_evidence::json::Style;
use custody_evidence::{Digest, Json};
use sha2::{Digest as _, Sha384};

use super::report::{Finding, authorization, provenance, warning};
use super::{Context, Credential, Hop, Report};
use crate::{prefixed, trace};

const KEY_ORDER_NOTE: &str =
    "A parent matches only if its keys are sorted by code point; RFC 8785 sorts by UTF-16 units.";

/// A record with each digest by which a link may name it.
pub(super) struct HashedRecord<'a> {
    json: &'a Json,
    sha256: String,
    sha384: String,
    /// The digest that a producer gets if it wrongly sorts keys by code point.
    code_point_digest: String,
}

impl<'a> HashedRecord<'a> {
    fn new(json: &'a Json) -> Self {
        let sha384 = const_hex::encode(Sha384::digest(json.to_text(Style::JCS)));
        let code_point_digest = Digest::of(json.to_text(Style::JCS_BY_CODE_POINT));
        Self {
            json,
            sha256: trace::digest(json),
            sha384: format!("sha384:{sha384}"),
            code_point_digest: prefixed(code_point_digest),
        }
    }

    fn link(&self) -> &'a str {
        self.json["delegation"]["parent_record_hash"].as_str().unwrap_or_default()
    }
}

pub(super) struct Records<'a> {
    distinct: Vec<HashedRecord<'a>>,
    by_digest: HashMap<String, usize>,
}

impl<'a> Records<'a> {
    pub(super) fn index(records: &'a [Json]) -> Self {
        let (mut distinct, mut by_digest) = (Vec::new(), HashMap::new());
        for record in records.iter().map(HashedRecord::new) {
            if !by_digest.contains_key(&record.sha256) {
                by_digest.extend(
                    [&record.sha256, &record.sha384].map(|it| (it.clone(), distinct.len())),
                );
                distinct.push(record);
            }
        }
        Self { distinct, by_digest }
    }

    fn find(&self, digest: &str) -> Option<&HashedRecord<'a>> {
        self.by_digest.get(digest).map(|position| &self.distinct[*position])
    }

    fn has_code_point_digest(&self, digest: &str) -> bool {
        self.distinct.iter().any(|it| it.code_point_digest == digest && it.sha256 != digest)
    }

    pub(super) fn leaf(&self, context: &Context) -> Result<&HashedRecord<'a>, Finding> {
        if let Some(digest) = &context.leaf {
            return self
                .find(digest)
                .ok_or(warning("leaf_not_found", "no record has the leaf's digest"));
        }
        let links: HashSet<_> = self.distinct.iter().map(HashedRecord::link).collect();
        let is_parent = |it: &HashedRecord<'_>| {
            [&it.sha256, &it.sha384, &it.code_point_digest]
                .iter()
                .any(|name| links.contains(name.as_str()))
        };
        match self.distinct.iter().filter(|record| !is_parent(record)).collect::<Vec<_>>()[..] {
            [leaf] => Ok(leaf),
            [] => Err(warning("leaf_not_found", "there are no records")),
            _ => Err(warning(
                "leaf_ambiguous",
                "several records are nobody's parent; set context.leaf",
            )),
        }
    }

    /// The loop terminates, because digests cannot form a cycle.
    pub(super) fn walk(&self, leaf: &HashedRecord<'a>, context: &Context) -> Report {
        let mut report = Report::default();
        let mut next = Some(leaf);
        while let Some(record) = next {
            let mut findings = Vec::new();
            let depth = report.depth;
            if trace::is_signed(record.json) != Ok(true) {
                let detail = "the key in cnf.jwk did not sign it";
                findings.push(provenance("record_signature_invalid", detail));
            }
            if record.json["delegation"].is_null() {
                findings.extend(root_finding(record.json, context));
                next = None;
            } else {
                report.depth += 1;
                next = self.follow(record, report.depth, context, &mut findings);
                if next.is_none() && self.has_code_point_digest(record.link()) {
                    report.note = Some(KEY_ORDER_NOTE);
                }
            }
            report.walk.push(Hop {
                record_sha256: record.sha256.clone(),
                subject: record.json["subject"].as_str().unwrap_or_default().to_owned(),
                depth,
                delegation: record.json["delegation"].clone(),
                codes: findings.iter().map(|finding| finding.1).collect(),
            });
            findings.into_iter().for_each(|finding| report.add(&record.sha256, finding));
        }
        report
    }

    /// Checks link number `depth`, which leads from `child`, and returns the parent.
    fn follow(
        &self,
        child: &HashedRecord<'a>,
        depth: usize,
        context: &Context,
        findings: &mut Vec<Finding>,
    ) -> Option<&HashedRecord<'a>> {
        if depth > context.max_depth {
            findings
                .push(authorization("depth_exceeded", "the chain has more links than max_depth"));
        }
        let algorithm = child.link().split(':').next().unwrap_or_default();
        let is_enabled = context.supported_digest_algorithms.iter().any(|name| name == algorithm);
        if !(is_enabled && matches!(algorithm, "sha256" | "sha384")) {
            let detail = "the link's digest algorithm is not supported";
            findings.push(warning("digest_algorithm_unsupported", detail));
            return None;
        }
        let parent = self.find(child.link());
        match parent {
            Some(parent) => findings.extend(link_findings(child.json, parent.json, context)),
            None => findings
                .push(provenance("parent_not_found", "no record has the digest that it links to")),
        }
        parent
    }
}

fn root_finding(root: &Json, context: &Context) -> Option<Finding> {
    let key = &root["cnf"]["jwk"];
    let is_same =
        |trusted: &Json| ["kty", "crv", "x", "y"].iter().all(|part| trusted[part] == key[part]);
    let is_trusted = context.trusted_root_keys.iter().any(is_same);
    (!is_trusted)
        .then(|| provenance("root_key_untrusted", "the root's key is not in trusted_root_keys"))
}

fn link_findings(child: &Json, parent: &Json, context: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut check =
        |is_ok: bool, code, detail| findings.extend((!is_ok).then(|| authorization(code, detail)));
    let id = child["delegation"]["credential_id"].as_str();
    let credential = id.and_then(|id| context.credentials.get(id));
    check(credential.is_some(), "credential_unknown", "its credential_id is not in credentials");
    if let Some(Credential { issuer, holder, not_before, not_after }) = credential {
        let is_subject = |name: &Option<String>, of: &Json| {
            name.as_ref().is_some_and(|name| of["subject"] == **name)
        };
        let window = not_before.zip(*not_after).zip(child["iat"].as_i64());
        let is_current = window.is_some_and(|((from, to), iat)| (from..=to).contains(&iat));
        let (is_issuer, is_holder) = (is_subject(issuer, parent), is_subject(holder, child));
        check(is_issuer, "credential_issuer_mismatch", "the parent did not issue its credential");
        check(is_holder, "credential_holder_mismatch", "another subject holds its credential");
        check(is_current, "credential_window", "its iat is outside its credential's window");
    }
    let rank = |record: &Json| {
        context.data_class_lattice.iter().position(|class| record["data_class"] == **class)
    };
    let is_wider = rank(child).zip(rank(parent)).is_some_and(|(own, parents)| own > parents);
    check(!is_wider, "data_class_widened", "its data class is more sensitive than its parent's");
    findings
}
