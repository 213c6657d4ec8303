//! The review console: pages that list calls and explain each one.
//!
//! A [`Console`] serves them, or writes them as static files. With a [`Editor`] it also edits a
//! standalone gateway's policy and revokes its grants, behind a token. No page asks any other host
//! for anything.

mod api;
mod auth;
mod call_list;
mod call_page;
mod case_page;
mod completeness;
mod edit_pages;
mod editor;
mod filter_form;
mod grants;
mod health;
mod server;
mod static_site;
mod timeline;
mod view;

use custody_evidence::trust::Role;
use custody_evidence::verify::Verifier;
use custody_store::Entry;

pub use case_page::{case_page, check_case};
pub use editor::Editor;

use crate::explain::{AgentMemory, Case, Pack, VerifyState};
use crate::search::Search;
use crate::{Error, Logs, Result, Source};

/// The evidence that the pages show, and the means to verify it.
pub struct Console {
    /// The title of the pages.
    pub title: String,
    /// The evidence.
    pub source: Source,
    /// Verifies each receipt that is shown. It should have no capture keys, because pages must not
    /// reveal withheld values.
    pub verifier: Verifier,
    /// The log and its witnesses.
    pub logs: Logs,
    /// The ledger, for what depended on a call.
    pub memory: Option<AgentMemory>,
    /// The calls that the list starts with, and that a static export holds.
    pub search: Search,
}

impl Console {
    /// The case of the receipt in `entry`, which must be logged.
    pub async fn case(&self, entry: &Entry) -> Result<Case> {
        if entry.proof.is_none() {
            let id = entry.summary.id;
            return Err(Error::Invalid(format!(
                "receipt {id} waits for the log, and has no case until then"
            )));
        }
        Ok(Case::new(self.pack(entry).await?, self.memory.is_some(), self.verifier.trust().clone()))
    }

    async fn pack(&self, entry: &Entry) -> Result<Pack> {
        Pack::gather(&self.source, entry, self.memory.as_ref(), &[]).await
    }

    fn checked(&self, entry: &Entry) -> VerifyState {
        VerifyState::in_source(&self.source, entry, &self.verifier)
    }

    fn has_keys(&self) -> bool {
        self.verifier.trust().has(Role::Issuer)
    }
}
