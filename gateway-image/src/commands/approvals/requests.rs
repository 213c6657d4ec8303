//! `custody approvals`

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use custody_evidence::{Json, PrivateKey, Time};
use custody_gateway::approvals::{
    self, Action, ActionError, ActionRequest, Answer, ApprovalService, Client, Pending,
};
use custody_plumbing::text::{self, printable};
use custody_store::Store;
use url::Url;

use super::sign;
use super::target::{Connection, Target, existing_store};
use crate::help::exits_1_if;
use crate::outcome::Outcome;
use crate::{inputs, printing};

const PRIVATE: &str = "(private; pass --key to see them)";
/// The characters of a call's arguments that a list shows.
const PREVIEW_CHARS: usize = 60;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the calls that wait for approval
    List {
        /// Print the answer as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Show one call with its exact arguments
    Show {
        /// The request's id, or a prefix of it
        id: String,
        /// Print the answer as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Show one call, and approve it by signing it on this machine with your key
    #[command(after_help = exits_1_if("you answer no"))]
    Approve {
        /// The request's id, or a prefix of it
        id: String,
        /// How long the approval is valid [default: as long as the gateway allows]
        #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
        lifetime: Option<u32>,
        /// Do not ask for confirmation before signing
        #[arg(short, long)]
        yes: bool,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Deny one call, and every identical call for the next hour
    Deny {
        /// The request's id, or a prefix of it
        id: String,
        /// The reason that the agent is given
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        approver: ApproverArgs,
    },
    /// Sign an approval in advance, for an agent that sends it in _meta
    Sign(sign::Args),
}

#[derive(clap::Args)]
pub struct ApproverArgs {
    /// Your private key, which stays on this machine
    #[arg(long, value_name = "FILE", env = "CUSTODY_APPROVER_KEY")]
    key: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
    /// The address of a gateway that runs with --http elsewhere
    #[arg(long, value_name = "URL", conflicts_with_all = ["config", "gateway"])]
    url: Option<Url>,
}

impl Command {
    pub async fn run(self) -> Result<Outcome> {
        match self {
            Self::Sign(args) => return args.run(),
            Self::List { json, approver } => {
                let Answer { pending, now } =
                    approver.open().await?.ask(Action::List(String::new())).await?;
                let text =
                    if json { Json::encode(&pending).to_pretty() } else { table(&pending, now) };
                printing::text(text)?;
            }
            Self::Show { id, json, approver } => {
                let (request, _) = approver.open().await?.find(&id).await?;
                let text =
                    if json { Json::encode(&request).to_pretty() } else { describe(&request) };
                printing::text(text)?;
            }
            Self::Approve { id, lifetime, yes, approver } => {
                let lifetime = lifetime.map(|seconds| Duration::from_secs(seconds.into()));
                return approver.open().await?.approve(&id, lifetime, yes).await;
            }
            Self::Deny { id, reason, approver } => {
                let approver = approver.open().await?;
                let (request, _) = approver.find(&id).await?;
                approver.ask(Action::Deny(request.id, reason)).await?;
                outln!("denied {}", request.id)?;
            }
        }
        Ok(Outcome::Success)
    }
}

impl ApproverArgs {
    pub(super) async fn open(self) -> Result<Approver> {
        let key = self.key.as_deref().map(inputs::private_key).transpose()?;
        let gateway = match self.url {
            Some(url) => Connection::Remote(Client::new(url, None), None),
            None => self.target.connect().await?,
        };
        Ok(Approver { key, gateway })
    }
}

/// An approver's key, and the connection to a gateway.
pub(super) struct Approver {
    pub key: Option<PrivateKey>,
    pub gateway: Connection,
}

impl Approver {
    async fn ask(&self, action: Action) -> Result<Answer> {
        let request = ActionRequest::new(action, self.key.as_ref());
        let config = match &self.gateway {
            Connection::Remote(client, _) => {
                return Ok(client.post(approvals::PATH, &request).await?);
            }
            Connection::Local(config) => config,
        };
        let (settings, store) = (config.approval_settings()?, existing_store(config).await?);
        let secret = custody_standalone::sealing_secret(config, &store).await?;
        let answer = ApprovalService::new(&secret, &settings, &store)?.answer(request, true).await;
        store.close().await;
        Ok(answer?)
    }

    /// The one pending request whose id starts with `id`, and how far the gateway's clock is behind.
    async fn find(&self, id: &str) -> Result<(Pending, Duration)> {
        ensure!(id.len() >= 4, "give at least four characters of the request's id");
        let Answer { mut pending, now } = self.ask(Action::List(id.to_lowercase())).await?;
        match pending.len() {
            0 => bail!("no request {id} is pending; it may have been decided, or have expired"),
            1 => Ok((pending.remove(0), Time::now().since(now))),
            count => bail!("{count} requests start with {id}; give more of the id"),
        }
    }

    async fn approve(&self, id: &str, lifetime: Option<Duration>, yes: bool) -> Result<Outcome> {
        let key = self.key.as_ref().context(ActionError::Unsigned)?;
        let (request, lag) = self.find(id).await?;
        printing::text(describe(&request))?;
        if !yes && io::stdin().is_terminal() && !confirm()? {
            return Ok(Outcome::Failure);
        }
        let approval = request.sign(key, Time::now().minus(lag), lifetime)?;
        let is_enough = self.ask(Action::Approve(request.id, approval)).await?.pending.is_empty();
        let outcome = if is_enough { "approved" } else { "one more approver must approve" };
        outln!("{outcome} {}", request.id)?;
        Ok(Outcome::Success)
    }
}

fn confirm() -> io::Result<bool> {
    write!(printing::stderr(), "Approve exactly this call? [y/N] ")?;
    let line = io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(matches!(line.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn describe(request: &Pending) -> String {
    let signers: String =
        request.approved_by.iter().map(|key| format!(", by {}", key.short())).collect();
    let args = request.args.as_ref().map_or(PRIVATE.into(), Json::to_pretty);
    let facts = [
        ("Request", request.id.to_string()),
        ("Asked", format!("{}, expires {}", request.requested_at, request.expires_at)),
        (
            "Approvals",
            format!("{} of {}{signers}", request.approved_by.len(), request.required_approvers),
        ),
        ("Principal", request.principal.clone()),
        ("Agent", request.agent.clone()),
        ("Tool", request.tool.clone()),
    ];
    let facts = facts.iter().map(|(name, value)| format!("{name:<10} {}\n", printable(value)));
    let args = args.lines().map(|line| format!("  {}\n", printable(line)));
    facts.chain(["Arguments\n".to_owned()]).chain(args).collect()
}

fn table(pending: &[Pending], now: Time) -> String {
    if pending.is_empty() {
        return "No call waits for approval.\n".into();
    }
    let row = |request: &Pending| {
        let args = request.args.as_ref().map_or(PRIVATE.into(), Json::to_compact);
        let cut = args.char_indices().nth(PREVIEW_CHARS).map(|(at, _)| format!("{}…", &args[..at]));
        [
            request.id.to_string()[..8].to_owned(),
            format!("{}m", now.since(request.requested_at).as_secs() / 60),
            format!("{}/{}", request.approved_by.len(), request.required_approvers),
            request.agent.clone(),
            request.tool.clone(),
            cut.unwrap_or(args),
        ]
    };
    let heading = ["ID", "AGE", "SIGNED", "AGENT", "TOOL", "ARGUMENTS"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(pending.iter().map(row)).collect();
    text::columns(&rows)
}
