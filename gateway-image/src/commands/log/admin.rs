//! `custody log-admin`

use std::env;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;
use custody_evidence::published::DEFAULT_TENANT;
use custody_log::registry::{Plan, TenantSettings, Transferred, usage_csv};
use custody_log::{Location, Month, Registry};
use custody_portal::{Accounts, copy_accounts};

use super::flags::location;
use crate::commands::portal::{sso, user};
use crate::help::one_of;
use crate::outcome::Outcome;
use crate::printing::line;

/// A backup is a whole log, with this file at its root, so `custody log --file` can serve it.
const BACKUP_FILE: &str = "log.jsonl";

#[derive(clap::Args)]
pub struct Args {
    /// The log's file, as given to `custody log`
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// The variable that holds the log's Postgres URL
    #[arg(long, value_name = "VARIABLE", global = true)]
    pub db_env: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Add, list and change tenants
    #[command(subcommand)]
    Tenant(TenantCommand),
    /// Create, list and revoke a tenant's tokens
    #[command(subcommand)]
    Token(TokenCommand),
    /// Set, show and remove a tenant's single sign-on in the portal
    #[command(subcommand)]
    Sso(sso::Command),
    /// List, invite and remove the portal's users, and reset their second factor
    #[command(subcommand)]
    User(user::Command),
    /// List the changes that were made, newest first
    Audit {
        /// List only the changes to this tenant
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
        /// The maximum number of entries to list
        #[arg(long, value_name = "N", default_value_t = 200)]
        limit: u64,
    },
    /// Print each tenant's appends in a month, as CSV
    Usage {
        /// The month, in UTC [default: the current month]
        #[arg(long, value_name = "YYYY-MM")]
        month: Option<Month>,
    },
    /// Add, as hashes, the leaves of a log file that a tenant's tree lacks
    Import {
        /// The log file, or the log.jsonl of an export
        #[arg(long, value_name = "FILE")]
        file: PathBuf,
        /// The tenant, which is created if necessary
        #[arg(long, value_name = "NAME", default_value = DEFAULT_TENANT)]
        tenant: String,
        /// The log id that the tenant must have
        #[arg(long, value_name = "ID")]
        log_id: Option<String>,
    },
    /// Copy the whole log to a directory while it serves. A later run adds what is new
    Backup {
        /// The directory to write the backup to
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
    },
    /// Fill a new log, or one that has fallen behind, from a backup
    Restore {
        /// The backup's directory
        #[arg(long, value_name = "DIR")]
        from: PathBuf,
    },
    /// Copy the whole log to Postgres while it serves. A later run adds what is new
    Migrate {
        /// The variable that holds the target's URL
        #[arg(long, value_name = "VARIABLE")]
        to_db_env: String,
    },
}

#[derive(Subcommand)]
pub enum TenantCommand {
    /// Create a tenant on the free plan
    Add {
        /// The tenant's name, as in /t/TENANT/
        #[arg(value_name = "TENANT")]
        id: String,
        /// The log id in the tenant's tree heads [default: the tenant's name]
        #[arg(long, value_name = "ID")]
        log_id: Option<String>,
    },
    /// List every tenant
    List,
    /// Stop serving a tenant. Its tree is kept
    Disable {
        /// The tenant's name
        #[arg(value_name = "TENANT")]
        id: String,
    },
    /// Serve a disabled tenant again
    Enable {
        /// The tenant's name
        #[arg(value_name = "TENANT")]
        id: String,
    },
    /// Move a tenant to another plan
    Plan {
        /// The tenant's name
        #[arg(value_name = "TENANT")]
        id: String,
        /// The plan, which sets its quota
        #[arg(value_parser = one_of(Plan::ALL, Plan::name))]
        plan: Plan,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Create a token and print it. It cannot be shown again
    Add {
        /// The tenant's name
        tenant: String,
        /// A label that says what the token is for
        #[arg(long, value_name = "TEXT")]
        label: String,
    },
    /// List a tenant's tokens by their hashes
    List {
        /// The tenant's name
        tenant: String,
    },
    /// Revoke the tokens whose hash begins with PREFIX
    Revoke {
        /// The tenant's name
        tenant: String,
        /// Six or more characters of a hash that `token list` shows
        prefix: String,
    },
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let location = location(self.file.as_deref(), self.db_env.as_deref())?;
        let may_create = matches!(
            self.command,
            Command::Tenant(TenantCommand::Add { .. })
                | Command::Import { .. }
                | Command::Restore { .. }
        );
        let registry =
            if may_create { Registry::open(&location).await? } else { existing(&location).await? };
        self.command.run(&registry, &actor()).await.map(|()| Outcome::Success)
    }
}

impl Command {
    async fn run(self, registry: &Registry, actor: &str) -> Result<()> {
        match self {
            Self::Tenant(command) => command.run(registry, actor).await?,
            Self::Token(command) => command.run(registry, actor).await?,
            Self::Sso(command) => {
                command.run(&Accounts::open(registry.clone()).await?, actor).await?
            }
            Self::User(command) => {
                command.run(&Accounts::open(registry.clone()).await?, actor).await?
            }
            Self::Audit { tenant, limit } => {
                for entry in registry.audit(tenant.as_deref(), limit).await? {
                    let (at, who, what) = (entry.at, entry.actor, entry.action);
                    outln!("{at}  {who}  {what}  {}  {}", entry.tenant_id, entry.detail)?;
                }
            }
            Self::Usage { month } => {
                let csv =
                    usage_csv(&registry.usage_of_all(month.unwrap_or_else(Month::current)).await?)?;
                String::from_utf8(csv)?.lines().try_for_each(line)?;
            }
            Self::Import { file, tenant, log_id } => {
                let settings = match &*tenant {
                    DEFAULT_TENANT => TenantSettings::unlimited(log_id),
                    _ => TenantSettings { log_id, ..TenantSettings::default() },
                };
                report(&[registry.import(actor, &tenant, &settings, &file).await?])?;
            }
            Self::Backup { to } => {
                let backup = Registry::open(&Location::File(to.join(BACKUP_FILE))).await?;
                copy(registry, &backup).await?;
            }
            Self::Restore { from } => {
                let backup = existing(&Location::File(from.join(BACKUP_FILE))).await?;
                copy(&backup, registry).await?;
            }
            Self::Migrate { to_db_env } => {
                let target = Registry::open(&location(None, Some(&to_db_env))?).await?;
                copy(registry, &target).await?;
            }
        }
        Ok(())
    }
}

impl TenantCommand {
    async fn run(self, registry: &Registry, actor: &str) -> Result<()> {
        let id = match self {
            Self::List => None,
            Self::Add { id, log_id } => {
                let settings = TenantSettings { log_id, ..TenantSettings::default() };
                Some(registry.add_tenant(actor, &id, &settings).await?.id)
            }
            Self::Disable { id } => registry.disable_tenant(actor, &id).await.map(|()| Some(id))?,
            Self::Enable { id } => registry.enable_tenant(actor, &id).await.map(|()| Some(id))?,
            Self::Plan { id, plan } => Some(registry.set_plan(actor, &id, plan).await?.id),
        };
        for tenant in registry.tenants().await? {
            if id.as_ref().is_none_or(|id| *id == tenant.id) {
                let state = if tenant.disabled_at.is_some() { "disabled" } else { "enabled" };
                let (log_id, plan, tokens) =
                    (tenant.log_id.unwrap_or("-".into()), tenant.plan, tenant.tokens);
                outln!("{}  log id {log_id}  {plan}  {tokens} live token(s)  {state}", tenant.id)?;
            }
        }
        Ok(())
    }
}

impl TokenCommand {
    async fn run(self, registry: &Registry, actor: &str) -> Result<()> {
        match self {
            Self::Add { tenant, label } => {
                line(registry.mint_token(actor, &tenant, &label).await?.expose())?
            }
            Self::List { tenant } => {
                for token in registry.tokens(&tenant).await? {
                    let used =
                        token.last_used_at.map_or("never used".into(), |at| format!("used {at}"));
                    let state = token.revoked_at.map_or(used, |at| format!("revoked {at}"));
                    let (hash, created) = (token.token_hash.short(), token.created_at);
                    outln!("{hash}  {}  made {created}  {state}", token.label)?;
                }
            }
            Self::Revoke { tenant, prefix } => {
                let revoked = registry.revoke_tokens(actor, &tenant, &prefix).await?;
                ensure!(
                    revoked > 0,
                    "{tenant} has no live token whose hash begins so; see `token list`"
                );
                outln!("revoked {revoked} token(s)")?;
            }
        }
        Ok(())
    }
}

/// Opens a log that must exist, so that a mistyped path is not taken for an empty log.
async fn existing(location: &Location) -> Result<Registry> {
    if let Location::File(path) = location {
        ensure!(location.may_hold_a_log(), "there is no log at {}; check the path", path.display());
    }
    Ok(Registry::open(location).await?)
}

fn actor() -> String {
    let user = env::var("USER").unwrap_or_else(|_| rustix::process::getuid().as_raw().to_string());
    format!("cli:{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}

async fn copy(source: &Registry, target: &Registry) -> Result<()> {
    let trees = source.copy_to(target).await?;
    copy_accounts(source, target).await?;
    report(&trees)
}

fn report(trees: &[Transferred]) -> Result<()> {
    for Transferred { tenant, added, total } in trees {
        outln!("{tenant}: added {added} of {total} leaves")?;
    }
    Ok(())
}
