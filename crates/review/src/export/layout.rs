//! The files of an export.

use std::path::Path;

/// What the export covers. It is written last, so an export that was cut short has none.
pub const MANIFEST: &str = "export.json";
/// Receipts and authorizations, as in a gateway's receipts directory.
pub const RECEIPTS: &str = "receipts";
/// Policies, grants, revocations, suspensions and prunings.
pub const STATEMENTS: &str = "statements";

/// Whether `dir` holds an export.
pub fn is_export(dir: &Path) -> bool {
    dir.join(MANIFEST).exists()
}
