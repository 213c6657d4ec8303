//! The entries of a history, which is what the rules remember of a caller's earlier calls.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Time;

/// The most values in one remembered set.
pub const MAX_VALUES: usize = 10_000;

/// What an entry says. The numbers are stored, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// The label of this name is set.
    Label = 0,
    /// The tool of this name has succeeded.
    Called = 1,
    /// The counter of this name has this amount, from calls that stop counting together.
    Count = 2,
    /// The set of this name has had to leave out a value.
    Full = 3,
    /// The set of this name holds the item. This comes last, so that the others can be read without it.
    Value = 4,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Label, Self::Called, Self::Count, Self::Full, Self::Value];
}

/// One thing that is remembered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// What it says.
    pub kind: Kind,
    /// The name of the label, tool, counter or set.
    pub name: String,
    /// Tells apart the entries of one counter or set.
    pub item: String,
    /// A count's amount, in ten-thousandths.
    pub amount: i64,
    /// When it is forgotten.
    pub expires: Time,
    /// The call that has last set a label.
    pub source: Option<Source>,
}

impl Entry {
    /// An entry that has only a name.
    pub fn new(kind: Kind, name: &str, expires: Time) -> Self {
        Self { kind, name: name.into(), item: String::new(), amount: 0, expires, source: None }
    }
}

/// The call that has set a label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// Its receipt.
    pub receipt_id: Uuid,
    /// When it arrived.
    pub time: Time,
    /// Its tool.
    pub tool: String,
}

/// Whose history it is. An agent shares its history with all that it delegates to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// The principal of the first grant in the chain.
    pub principal: String,
    /// The agent of that grant.
    pub agent: String,
    /// The `namespace/name` of its AgentGrant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The user who has signed in to use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

impl Owner {
    /// Whether `name` is that of its agent, its AgentGrant or its user.
    pub fn is_named(&self, name: &str) -> bool {
        let resource = self.resource.as_deref();
        let short = resource.and_then(|it| it.rsplit('/').next());
        [Some(self.agent.as_str()), resource, short, self.user.as_deref()].contains(&Some(name))
    }
}
