//! Lists and reads files that each hold one bundle.

use std::fs;
use std::path::{Path, PathBuf};

use custody_evidence::Json;
use custody_evidence::receipt::{
    self, AUTHORIZATION_TYPE, Bundle, Predicate, RECEIPT_TYPE, Summary, field,
};
use custody_evidence::statement::{Event, Statement};
use custody_evidence::verify::Report;
use custody_plumbing::files::{self, FileError};
use custody_store::{Kind, ReceiptsDir};
use serde::Serialize;
use uuid::Uuid;

use crate::Error;

/// A file that holds no evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct Unreadable {
    /// The file.
    pub file: PathBuf,
    /// What is wrong with it.
    pub problem: String,
}

/// The `.json` files directly in `dir`, but for hidden ones, which writers use while they write.
pub(crate) fn json_files(
    dir: &Path,
) -> Result<impl Iterator<Item = Result<PathBuf, FileError>>, FileError> {
    let entries = fs::read_dir(dir).map_err(FileError::at("list", dir))?;
    let is_json = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".json") && !name.starts_with('.')
    };
    let paths = entries
        .map(move |entry| entry.map(|entry| entry.path()).map_err(FileError::at("list", dir)));
    Ok(paths.filter(move |path| path.as_ref().map_or(true, is_json)))
}

/// Fails with `advice` if `dir` has files, which would be handed on unnoticed with the new ones.
pub(crate) fn ensure_empty(dir: &Path, advice: &str) -> crate::Result<()> {
    let has_files = fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some());
    if has_files {
        return Err(Error::Invalid(format!("{} is not empty; {advice}", dir.display())));
    }
    Ok(())
}

/// The bundle in a file. Nothing is verified.
pub(crate) fn read_bundle(path: &Path) -> Result<Bundle, Unreadable> {
    let unreadable = |problem: String| Unreadable { file: path.to_owned(), problem };
    let text = files::read_regular(path, files::MAX_BYTES)
        .map_err(|error| unreadable(error.to_string()))?;
    Bundle::parse(text).map_err(|error| unreadable(error.to_string()))
}

/// What a signed `statement` is about, and what lists show of it.
pub(crate) fn classify(statement: &Json) -> Option<(Kind, Summary)> {
    let call = |kind| Some((kind, Predicate::of(statement).summary()?));
    match receipt::predicate_type(statement) {
        RECEIPT_TYPE => call(Kind::Receipt),
        AUTHORIZATION_TYPE => call(Kind::Authorization),
        _ => classify_statement(statement),
    }
}

fn classify_statement(payload: &Json) -> Option<(Kind, Summary)> {
    let Statement { timestamp: time, event, .. } = Statement::from_payload(payload).ok()?;
    let kind = match event {
        Event::Policy { .. } => Kind::Policy,
        Event::Grant { .. } => Kind::Grant,
        Event::Revocation { .. } => Kind::Revocation,
        Event::Suspension(_) | Event::Resumption(_) => Kind::Suspension,
        Event::Pruning { .. } => Kind::Pruning,
        Event::HistoryReset { .. } => Kind::HistoryReset,
    };
    let (agent, principal, tool) = Default::default();
    Some((kind, Summary { id: Uuid::nil(), time, agent, principal, tool, status: None }))
}

/// Fails a report whose file is named after another receipt than it holds.
pub(crate) fn check_name(path: &Path, report: &mut Report) {
    let held = Predicate::of(&report.statement).get(field::RECEIPT_ID);
    if let Some((named, held)) =
        ReceiptsDir::id_in_name(path).zip(held).filter(|(named, held)| named != held)
    {
        report.add("receipt matches its file name", false, format!("{named}.json holds {held}"));
    }
}
