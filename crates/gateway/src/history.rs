//! Lets people look at histories and reset them.

use custody_evidence::statement::Event;
use custody_evidence::{Digest, PrivateKey};
use custody_store::{HistorySummary, Store};
use serde::{Deserialize, Serialize};

use crate::Gateway;
use crate::approvals::{ActionError, ActionRequest};
use crate::recorder::statements::signed_statement;

/// Where a gateway takes an [`ActionRequest`] with a [`Command`].
pub const PATH: &str = "/v1/history";
const MAX_REASON_BYTES: usize = 1000;

/// What a person wants done. A name is that of an agent, an AgentGrant or a user, or starts an id.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Command {
    /// Show the histories of this name.
    Show(String),
    /// Reset the one history of this name, for this reason.
    Reset(String, String),
}

impl Command {
    /// Returns the histories as they were. A reset is stated under `key` before it is made, so that
    /// none goes unrecorded.
    pub async fn run(
        self,
        store: &dyn Store,
        key: &PrivateKey,
        approver_keyid: Option<Digest>,
    ) -> Result<Vec<HistorySummary>, ActionError> {
        let (Self::Show(name) | Self::Reset(name, _)) = &self;
        let histories = store.histories(name.clone()).await?;
        let Self::Reset(name, reason) = self else { return Ok(histories) };
        let problem = match histories.as_slice() {
            _ if !(1..=MAX_REASON_BYTES).contains(&reason.len()) => {
                format!("a reason has 1 to {MAX_REASON_BYTES} bytes")
            }
            [HistorySummary { id, owner, .. }] if !name.is_empty() => {
                let event = Event::HistoryReset { owner: owner.clone(), approver_keyid, reason };
                store.record_statement(signed_statement(event, key)).await?;
                store.remove_history(*id).await?;
                return Ok(histories);
            }
            [] => format!("no history is named {name:?}; `custody history show` lists them"),
            _ => format!(
                "{name:?} is not the name of one history; give the id that `custody history show` lists"
            ),
        };
        Err(ActionError::Other(problem))
    }
}

impl Gateway {
    /// Whoever `may_read` receipts may look. A reset lifts what the rules hold back, so it needs an approver.
    pub(crate) async fn answer_history(
        &self,
        request: ActionRequest<Command>,
        may_read: bool,
    ) -> Result<Vec<HistorySummary>, ActionError> {
        let config = self.refreshed_config();
        let approvers = config.settings().approvals.as_ref().map_or(&[][..], |it| &it.trusted_keys);
        let (command, approver) = request.open(approvers)?;
        if approver.is_none() && !(may_read && matches!(command, Command::Show(_))) {
            return Err(ActionError::Unsigned);
        }
        let histories = command.run(self.store(), &config.key, approver).await;
        self.recorder.wake_log_writer();
        histories
    }
}
