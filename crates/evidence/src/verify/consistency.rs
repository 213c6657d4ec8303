//! Checks that a log only grew between two heads, and that witnesses saw the newer one.

use super::{Report, Verifier};
use crate::head::TreeHead;
use crate::trust::Role;
use crate::{Digest, Envelope, PublicKey, merkle};

/// Two heads of a log, and the proof between them.
#[derive(Clone, Copy, Debug)]
pub struct History<'a> {
    /// The earlier head.
    pub older: &'a Envelope,
    /// The later one.
    pub newer: &'a Envelope,
    /// The consistency proof, or why none could be had.
    pub proof: Result<&'a [Digest], &'a str>,
}

impl Verifier {
    /// Checks that the newer head extends the older.
    pub fn history(&self, history: &History<'_>) -> Report {
        let mut report = Report::default();
        let older = self.check_head("older tree head signature", history.older, &mut report);
        let newer = self.check_head("newer tree head signature", history.newer, &mut report);
        let (Some(older), Some(newer)) = (older, newer) else { return report };
        if let Some(expected) = self.names_expected_log(&older) {
            report.add(
                "both tree heads name the expected log",
                expected && older.log == newer.log,
                "",
            );
        } else if older.log != newer.log {
            report.add("both tree heads name the same log", false, "");
        }
        let sizes = format!("{} and {} leaves", older.tree_size, newer.tree_size);
        if report.add("older is not larger than newer", older.tree_size <= newer.tree_size, sizes) {
            let extends = history.proof.and_then(|proof| {
                let holds = merkle::extends(older.tree(), newer.tree(), proof);
                holds.then_some(()).ok_or("the proof does not lead from the one root to the other")
            });
            report.passes("newer log extends older log", extends);
        }
        report
    }

    /// Records under `name` whether a trusted key signed the head in `envelope`, and returns it if so.
    pub fn check_head(
        &self,
        name: &'static str,
        envelope: &Envelope,
        report: &mut Report,
    ) -> Option<TreeHead> {
        let trusted = self.trusted_head(envelope);
        self.report_head(name, trusted.as_ref(), report);
        trusted.map(|trusted| trusted.head)
    }

    /// The keys, current and retired, of each witness that is trusted as of `head`. Keys that share
    /// a name are one witness's. It counts once towards a quorum, however many of them have signed.
    fn witnesses(&self, head: &TreeHead) -> Vec<Vec<PublicKey>> {
        let mut named: Vec<(Option<&String>, Vec<PublicKey>)> = Vec::new();
        for entry in self.trust.in_role(Role::Witness) {
            let is_listed = |(_, keys): &(_, Vec<PublicKey>)| keys.contains(&entry.key);
            if !entry.is_valid_at(Some(head.timestamp)) || named.iter().any(is_listed) {
                continue;
            }
            let name = entry.name.as_ref();
            match named.iter_mut().find(|(other, _)| name.is_some() && *other == name) {
                Some((_, keys)) => keys.push(entry.key),
                None => named.push((name, vec![entry.key])),
            }
        }
        named.into_iter().map(|(_, keys)| keys).collect()
    }

    /// Records under `name` whether enough witnesses have countersigned one of `copies`. The caller
    /// must know that each copy is `head` or extends it. Nothing is recorded if the quorum is zero.
    pub fn check_witnessed(
        &self,
        name: &'static str,
        head: &TreeHead,
        copies: &[Envelope],
        report: &mut Report,
    ) {
        let (witnesses, quorum) = (self.witnesses(head), self.trust.quorum());
        if quorum == 0 {
            return;
        }
        let has_signed = |keys: &&Vec<_>| copies.iter().any(|copy| copy.signer(keys).is_some());
        let (signed, known) = (witnesses.iter().filter(has_signed).count(), witnesses.len());
        report.add(
            name,
            signed >= quorum,
            format!("{signed} of {known} witnesses; {quorum} needed"),
        );
    }
}
