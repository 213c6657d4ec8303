//! Checks the proof that a run receipt's signature is in a Custody log.

use custody_evidence::receipt::Bundle;
use custody_evidence::trust::Trust;
use custody_evidence::verify::Verifier;

use super::{Appraisal, Kind};
use crate::check::require;
use crate::run::Receipt;
use crate::{Input, Limits, Verdict};

impl Appraisal {
    /// Adds the check `log_inclusion` to the appraisal of a valid run `receipt`. `proof` is the text
    /// of a bundle around [`Receipt::envelope`].
    pub fn check_logged(&mut self, receipt: Input<'_>, proof: Option<&str>, trust: &Trust) {
        if (self.kind, self.verdict) == (Kind::Run, Verdict::Valid)
            && self.checks.record("log_inclusion", inclusion(receipt, proof, trust)).is_none()
        {
            (self.verdict, self.failing_check) = (Verdict::Invalid, self.checks.failing_name());
        }
    }
}

fn inclusion(receipt: Input<'_>, proof: Option<&str>, trust: &Trust) -> Result<(), String> {
    let proof = proof
        .ok_or("there is no .proof file beside the receipt; `custody attest seal` fetches it")?;
    let bundle = Bundle::parse(proof).map_err(|error| error.to_string())?;
    let json = receipt.lenient(&Limits::LOCAL).map_err(|error| error.to_string())?.json;
    let envelope = Receipt::read(&json).map_err(|error| error.to_string())?.envelope();
    require(bundle.envelope == envelope, "the proof is that of another seal")?;
    let report = Verifier::new(trust.clone()).statement(&bundle);
    require(report.ok(), &format!("the proof fails: {}", report.failing().join(", ")))
}
