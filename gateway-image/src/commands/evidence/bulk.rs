//! `custody verify DIR`

use std::path::Path;

use anyhow::Result;
use custody_evidence::Json;
use custody_evidence::verify::Verifier;
use custody_review::Source;
use custody_review::audit::{self, Audit};
use custody_review::export::{self, Period};
use custody_store::Location;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::printing;
use crate::outcome::Outcome;

/// Shows a progress bar on standard error if that is a terminal, until the returned function is
/// dropped.
pub fn progress(doing: &'static str) -> impl Fn(u64, u64) + Sync {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len}, {eta} left");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    let bar = bar.with_message(doing).with_finish(ProgressFinish::AndClear);
    move |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    }
}

pub async fn verify(
    dir: &Path,
    verifier: &Verifier,
    period: Period,
    json: bool,
    has_fetched_keys: bool,
) -> Result<Outcome> {
    let (is_export, progress) = (export::is_export(dir), progress("verifying"));
    let audit = if is_export {
        audit::export(dir, verifier, period, &progress)?
    } else if Location::is_store(dir) {
        audit::store(&Source::directory(dir).await?, verifier, &progress).await?
    } else {
        audit::directory(dir, verifier, &progress)?
    };
    drop(progress);
    let (ok, fingerprint) = (audit.ok(), verifier.trust().fingerprint());
    let is_witnessed = ok && is_export && verifier.trust().quorum() > 0;
    if json {
        let report = Json::encode(&audit).into_object().unwrap_or_default();
        printing::json(
            report
                .with("ok", ok)
                .with("complete", ok && is_export)
                .with("witnessed", is_witnessed)
                .with("fingerprint", fingerprint),
        )?;
    } else {
        print_findings(&audit)?;
        audit.report.checks.iter().try_for_each(printing::line)?;
        outln!("trust fingerprint {fingerprint}")?;
        print_scope(&audit, is_export)?;
        let result = match ok && is_export {
            true if is_witnessed => "VERIFIED AND COMPLETE",
            true => "VERIFIED AND COMPLETE, BUT UNWITNESSED: the log alone vouches for that",
            false => printing::verified(ok),
        };
        let keys = ", under keys that the log or a witness itself publishes";
        let keys = if ok && is_export && has_fetched_keys { keys } else { "" };
        outln!("RESULT: {result}{keys}")?;
    }
    Ok(ok.into())
}

fn print_findings(audit: &Audit) -> Result<()> {
    audit.findings.iter().try_for_each(printing::line)?;
    let unnamed = audit.counts.values().sum::<u64>() - audit.findings.len() as u64;
    if unnamed > 0 {
        outln!("and {unnamed} more")?;
    }
    Ok(())
}

/// Says what the result does and does not cover.
fn print_scope(audit: &Audit, is_export: bool) -> Result<()> {
    if audit.pending > 0 {
        outln!("{} receipt(s) wait for the log, and were not checked", audit.pending)?;
    }
    if let Some(to) = audit.to {
        let from =
            audit.from.map_or_else(|| "the log's first leaf".to_owned(), |from| from.to_string());
        outln!("covers what was logged from {from} to {to}")?;
    }
    if !is_export {
        printing::line(
            "covers the receipts that are here; only an export proves that they are all",
        )?;
    }
    Ok(())
}
