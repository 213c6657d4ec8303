//! `custody history`

use anyhow::Result;
use custody_evidence::Json;
use custody_evidence::history::{Entry, Kind, Owner};
use custody_gateway::approvals::ActionRequest;
use custody_gateway::history::{self, PATH};
use custody_plumbing::text::printable;
use custody_policy::parsed::Decimal;
use custody_store::{HistorySummary, Store};

use super::requests::{Approver, ApproverArgs};
use super::target::{Connection, existing_store};
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the labels, counters, sets and called tools that the rules remember
    Show {
        /// An agent, an AgentGrant, a user, or the start of a history's id [default: all]
        name: Option<String>,
        /// Print the answer as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Make the rules forget one caller's earlier calls, and record that in the log
    Reset {
        /// An agent, an AgentGrant, a user, or the start of a history's id
        name: String,
        /// The reason, which auditors can read
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        approver: ApproverArgs,
    },
}

impl Command {
    pub async fn run(self) -> Result<Outcome> {
        let text = match self {
            Self::Show { name, json, approver } => {
                match ask(approver, history::Command::Show(name.unwrap_or_default())).await? {
                    histories if json => Json::encode(&histories).to_pretty(),
                    histories if histories.is_empty() => "nothing is remembered\n".to_owned(),
                    histories => histories.iter().map(describe).collect(),
                }
            }
            Self::Reset { name, reason, approver } => {
                let histories = ask(approver, history::Command::Reset(name, reason)).await?;
                histories.iter().map(|it| format!("reset {}", describe(it))).collect()
            }
        };
        printing::text(text)?;
        Ok(Outcome::Success)
    }
}

async fn ask(approver: ApproverArgs, command: history::Command) -> Result<Vec<HistorySummary>> {
    let Approver { key, gateway } = approver.open().await?;
    let config = match gateway {
        Connection::Remote(client, _tunnel) => {
            return Ok(client.post(PATH, &ActionRequest::new(command, key.as_ref())).await?);
        }
        Connection::Local(config) => config,
    };
    let (signer, store) = (config.key()?, existing_store(&config).await?);
    let histories = command.run(&store, &signer, None).await;
    store.close().await;
    Ok(histories?)
}

fn describe(HistorySummary { id, owner, entries }: &HistorySummary) -> String {
    let Owner { principal, agent, resource, user } = owner;
    let resource = resource.iter().map(|it| format!(", AgentGrant {it}"));
    let others: String = resource.chain(user.iter().map(|it| format!(", user {it}"))).collect();
    let heading = format!("history {}: agent {agent} for {principal}{others}", id.short());
    let lines = [heading].into_iter().chain(entries.iter().map(describe_entry));
    lines.map(|line| format!("{}\n", printable(&line))).collect()
}

fn describe_entry(Entry { kind, name, amount, expires, source, .. }: &Entry) -> String {
    let what = match (kind, source) {
        (Kind::Label, Some(it)) => {
            format!("label {name}, set by {} at {} (receipt {})", it.tool, it.time, it.receipt_id)
        }
        (Kind::Label, None) => format!("label {name}"),
        (Kind::Called, _) => format!("called {name}"),
        (Kind::Count, _) => format!("counter {name} at {}", Decimal(*amount).rounded_up()),
        (Kind::Full, _) => format!("set {name} is full"),
        (Kind::Value, _) => format!("set {name} with {amount} value(s)"),
    };
    format!("  {what}, until {expires}")
}
