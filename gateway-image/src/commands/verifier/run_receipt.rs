//! Verifies a run receipt's file, for `custody verify` and `custody attest verify`.

use std::path::Path;

use anyhow::{Result, ensure};
use custody_attest::outbox;
use custody_evidence::Json;
use custody_evidence::json::DEFAULT_DEPTH;
use custody_evidence::trust::Role;
use custody_plumbing::files;
use custody_verifier::receipt::{self, Kind};
use custody_verifier::{Input, Limits, Verdict, run};

use crate::commands::evidence::trust::{TrustArgs, with_issuer};
use crate::outcome::Outcome;
use crate::printing;

/// Whether `path` is a file that claims to be a run receipt.
pub fn is_at(path: &Path) -> bool {
    // A pipe can be read only once.
    let text = path.is_file().then(|| files::read(path).ok()).flatten().unwrap_or_default();
    match Json::parse_like_python(&text, DEFAULT_DEPTH) {
        Ok((json, _)) => Kind::of(&json) == Some(Kind::Run),
        // A damaged run receipt must get its own error, not a request for a gateway's key.
        Err(_) => String::from_utf8_lossy(&text).contains(run::RECEIPT_TYPE),
    }
}

/// Prints the report. With a log's key, the proof beside the receipt must hold too.
pub fn verify(path: &Path, keys: &TrustArgs, as_json: bool) -> Result<Outcome> {
    ensure!(
        !keys.demands_witnesses(),
        "witnesses cannot be checked for a run receipt; leave out --witness-key and --witness-quorum"
    );
    let trust = keys.read()?;
    let trust = if trust.keys.is_empty() { trust } else { with_issuer(trust)? };
    let text = files::read(path)?;
    let mut report = receipt::verify(Input::Text(&text), &trust, &Limits::LOCAL);
    if trust.has(Role::Log) {
        let proof = files::read_text_if_present(outbox::proof_path(path))?;
        report.check_logged(Input::Text(&text), proof.as_deref(), &trust);
    }
    let is_valid = report.verdict == Verdict::Valid;
    if as_json {
        printing::json(report.to_object().with("ok", is_valid))?;
    } else {
        report.to_string().lines().try_for_each(printing::line)?;
    }
    Ok(is_valid.into())
}
