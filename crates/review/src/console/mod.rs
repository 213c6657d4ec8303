//! The review console: pages that list calls and explain each one.
//!
//! A [`Console`] serves them, or writes them as static files. With a [`Workbench`] it also edits a
//! standalone gateway's policy and revokes its grants, behind a token. No page asks any other host
//! for anything.

mod api;
mod call;
mod case_page;
mod completeness;
mod editing;
mod form;
mod gate;
mod grants;
mod health;
mod index;
mod server;
mod site;
mod timeline;
mod view;
mod workbench;

use custody_evidence::trust::Role;
use custody_evidence::verify::Verifier;
use custody_store::Entry;

pub use case_page::{case_page, check_case};
pub use workbench::Workbench;

use crate::explain::{Case, Checked, Memory, Pack};
use crate::search::Search;
use crate::{Error, Logs, Result, Source};

/// What the pages show.
pub struct Console {
    /// What to call it.
    pub title: String,
    /// The evidence.
    pub source: Source,
    /// Checks each receipt that is shown. It should have no capture keys: pages open nothing.
    pub verifier: Verifier,
    /// The log and its witnesses.
    pub logs: Logs,
    /// The ledger, for what depended on a call.
    pub memory: Option<Memory>,
    /// The calls that the list starts with, and that a static export holds.
    pub search: Search,
}

impl Console {
    /// The case of the receipt in `entry`, which must be logged.
    pub async fn case(&self, entry: &Entry) -> Result<Case> {
        if entry.proof.is_none() {
            return Err(Error::Unfit(format!(
                "receipt {} waits for the log, and has no case until then",
                entry.summary.id
            )));
        }
        Ok(Case::new(self.pack(entry).await?, self.memory.is_some(), self.verifier.trust().clone()))
    }

    async fn pack(&self, entry: &Entry) -> Result<Pack> {
        Pack::gather(&self.source, entry, self.memory.as_ref(), &[]).await
    }

    fn checked(&self, entry: &Entry) -> Checked {
        Checked::in_source(&self.source, entry, &self.verifier)
    }

    fn has_keys(&self) -> bool {
        self.verifier.trust().has(Role::Issuer)
    }
}
