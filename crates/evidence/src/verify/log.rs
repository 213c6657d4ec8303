//! Checks on a statement's place in the log.

use std::convert::Infallible;
use std::sync::Arc;

use super::{Report, Verifier};
use crate::head::{Proof, TreeHead};
use crate::merkle::{Frontier, Inclusion, Nodes};
use crate::receipt::Bundle;
use crate::trust::Role;
use crate::{Digest, Envelope, Json};

/// What a bundle says of its place in the log.
pub(super) struct LogPosition {
    pub inclusion: Inclusion,
    /// `None` if the bundle's `treeHead` is an object, but no envelope.
    head: Option<Arc<Envelope>>,
}

impl LogPosition {
    pub fn read(bundle: &Json) -> Option<Self> {
        let head = Envelope::from_json(Bundle::tree_head_in(bundle).as_object()?.into());
        let inclusion = Bundle::inclusion_in(bundle)?;
        Some(Self { inclusion, head: head.ok().map(Arc::new) })
    }

    pub fn precedes(&self, later: &Self) -> bool {
        self.inclusion.leaf_index < later.inclusion.leaf_index
            && self.inclusion.tree_size <= later.inclusion.tree_size
    }

    pub fn describe(&self) -> String {
        format!("leaf {} of {}", self.inclusion.leaf_index, self.inclusion.tree_size)
    }
}

impl From<&Proof> for LogPosition {
    fn from(proof: &Proof) -> Self {
        Self { inclusion: proof.inclusion.clone(), head: Some(proof.tree_head.clone()) }
    }
}

/// A head, and the trusted key that signed it.
#[derive(Clone, Debug)]
pub(super) struct TrustedHead {
    pub head: TreeHead,
    signer: Digest,
}

impl Verifier {
    /// The role whose keys may sign tree heads. An issuer signs the heads of its own local log. But
    /// an auditor who gives log keys expects a log that the issuer cannot rewrite, so then only those
    /// count.
    fn head_role(&self) -> (Role, &'static str) {
        if self.trust.has(Role::Log) { (Role::Log, "log") } else { (Role::Issuer, "issuer") }
    }

    pub(super) fn trusted_head(&self, envelope: &Envelope) -> Option<TrustedHead> {
        self.heads.get_or_insert_with(envelope.leaf_hash(), || {
            let head = TreeHead::read(envelope).ok()?;
            let signers = self.signers(envelope, self.head_role().0, Some(head.timestamp));
            Some(TrustedHead { head, signer: *signers.first()? })
        })
    }

    pub(super) fn head_of(&self, position: &LogPosition) -> Option<TrustedHead> {
        self.trusted_head(position.head.as_ref()?)
    }

    pub(super) fn report_head(
        &self,
        name: &'static str,
        head: Option<&TrustedHead>,
        report: &mut Report,
    ) {
        if head.is_none() && !self.trust.has(Role::Log) {
            report.add(name, false, "no trusted issuer key signed it, and no log key was given");
        } else {
            report.signed(name, self.head_role().1, head.map(|head| &head.signer));
        }
    }

    /// Whether `head` names one of the expected logs. It is `None` if no log is expected.
    pub fn names_expected_log(&self, head: &TreeHead) -> Option<bool> {
        let expected = &self.trust.log_ids;
        (!expected.is_empty()).then(|| head.log.as_ref().is_some_and(|id| expected.contains(id)))
    }

    pub(super) fn check_logged(
        &self,
        envelope: &Envelope,
        position: &LogPosition,
        report: &mut Report,
    ) {
        let head = self.head_of(position);
        self.report_head("tree head signature", head.as_ref(), report);
        let Some(TrustedHead { head, .. }) = head else { return };
        if let Some(expected) = self.names_expected_log(&head) {
            let named = head.log.clone().unwrap_or_else(|| "it names none".to_owned());
            report.add("tree head names the expected log", expected, named);
        }
        let (inclusion, leaf) = (&position.inclusion, envelope.leaf_hash());
        report.add(
            "tree head matches inclusion proof size",
            inclusion.tree_size == head.tree_size,
            "",
        );
        let included = inclusion.root(&leaf) == Some(head.root_hash);
        report.add("log inclusion proof", included, position.describe());
        if let Some(log) = &self.options.log {
            let matches = log.root_at(head.tree_size) == Some(head.root_hash);
            report.add(
                "log file root matches tree head",
                matches,
                format!("{} leaves", log.size()),
            );
        }
        (report.head, report.leaf) = (Some(head), Some(leaf));
    }
}

/// A log's whole tree in memory, 64 bytes a leaf, so that any root or proof costs a few hashes.
#[derive(Clone, Debug, Default)]
pub struct LogCopy {
    levels: Vec<Vec<Digest>>,
}

impl LogCopy {
    /// The number of leaves.
    pub fn size(&self) -> u64 {
        self.levels.first().map_or(0, Vec::len) as u64
    }

    /// The root of the first `size` leaves, if there are that many.
    pub fn root_at(&self, size: u64) -> Option<Digest> {
        (size <= self.size()).then(|| self.root(size).ok())?
    }

    /// The proof that the first `new` leaves begin with the first `old`, if there are that many.
    pub fn consistency_at(&self, old: u64, new: u64) -> Option<Vec<Digest>> {
        (new <= self.size()).then(|| self.consistency(old, new).ok())?
    }
}

impl FromIterator<Digest> for LogCopy {
    fn from_iter<I: IntoIterator<Item = Digest>>(leaves: I) -> Self {
        let (mut levels, mut frontier) = (Vec::<Vec<Digest>>::new(), Frontier::default());
        for leaf in leaves {
            frontier.push_and_report(leaf, |level, _, hash| match levels.get_mut(level as usize) {
                Some(nodes) => nodes.push(hash),
                None => levels.push(vec![hash]),
            });
        }
        Self { levels }
    }
}

impl Nodes for LogCopy {
    type Error = Infallible;

    fn node(&self, level: u32, index: u64) -> Result<Digest, Infallible> {
        Ok(self.levels[level as usize][index as usize])
    }
}
