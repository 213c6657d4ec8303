//! Verifies each receipt in a directory or a store. It does not look for missing ones.

use std::path::Path;

use custody_evidence::receipt::{Bundle, RECEIPT_TYPE, predicate_type};
use custody_evidence::verify::{Report, Verifier};
use custody_store::{Entry, Filter, ReceiptsDir};
use rayon::prelude::*;

use super::{Audit, BATCH_SIZE, Finding, Problem, Progress};
use crate::source::files;
use crate::{Error, Result, Source, file_pool};

/// Checks every `.json` file in a receipts directory.
pub fn directory(dir: &Path, verifier: &Verifier, progress: Progress<'_>) -> Result<Audit> {
    let mut paths = files::json_files(dir)?.collect::<Result<Vec<_>, _>>()?;
    if paths.is_empty() {
        let dir = dir.display();
        return Err(Error::Invalid(format!("{dir} holds no receipts, no store and no export")));
    }
    paths.sort_unstable();
    let (mut audit, mut done) = (Audit::default(), 0);
    for batch in paths.chunks(BATCH_SIZE) {
        let checked = batch.par_iter().map(|path| check_file(path, verifier));
        for (is_receipt, finding) in file_pool::run(|| checked.collect::<Vec<_>>()) {
            audit.receipts += u64::from(is_receipt);
            audit.add_findings(finding);
        }
        done += batch.len() as u64;
        progress(done, paths.len() as u64);
    }
    audit.add_file_checks();
    Ok(audit)
}

fn check_file(path: &Path, verifier: &Verifier) -> (bool, Option<Finding>) {
    let name = Path::new(path.file_name().unwrap_or_default()).display();
    match files::read_bundle(path) {
        Ok(bundle) => {
            let mut report = check_bundle(&bundle, path, verifier);
            files::check_name(path, &mut report);
            (predicate_type(&report.statement) == RECEIPT_TYPE, Finding::unless_ok(name, &report))
        }
        Err(unreadable) => {
            (false, Some(Finding::new(Problem::Unreadable, name, unreadable.problem)))
        }
    }
}

/// Checks a receipt in full, and any other statement for its signature and its proof. The file's name
/// says which is expected, but cannot spare a receipt its checks.
pub(super) fn check_bundle(bundle: &Bundle, path: &Path, verifier: &Verifier) -> Report {
    let statement = ReceiptsDir::has_kind_in_name(path).then(|| verifier.statement(bundle));
    statement
        .filter(|report| predicate_type(&report.statement) != RECEIPT_TYPE)
        .unwrap_or_else(|| verifier.receipt(bundle))
}

/// Checks every logged receipt in a store.
pub async fn store(source: &Source, verifier: &Verifier, progress: Progress<'_>) -> Result<Audit> {
    let (mut audit, total) = (Audit::default(), source.calls().counts().await?.newest);
    let check = |entries: Vec<Entry>| {
        let finding = |entry: &Entry| {
            Some(Finding::unless_ok(entry.summary.id, &source.verify(verifier, entry)?))
        };
        let checked: Vec<_> = entries.par_iter().filter_map(finding).collect();
        audit.receipts += checked.len() as u64;
        audit.pending += (entries.len() - checked.len()) as u64;
        audit.add_findings(checked.into_iter().flatten());
        progress(entries.last().map_or(total, |entry| entry.seq), total);
        Ok(())
    };
    source.each_page(Filter::receipts(), check).await?;
    audit.add_file_checks();
    Ok(audit)
}
