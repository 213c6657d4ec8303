//! `custody log-admin user`

use anyhow::{Result, bail};
use custody_portal::{Accounts, Email, Role, User};
use url::Url;

use crate::help::one_of;
use crate::printing::line;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the portal's accounts
    List,
    /// Print a link with which somebody joins a tenant. It works once, for 7 days
    Invite {
        /// The tenant's name
        tenant: String,
        /// The email address of the person to invite
        email: Email,
        /// The person's role in the tenant
        #[arg(long, value_parser = one_of(Role::ALL, Role::as_str))]
        role: Role,
        /// The portal's address as browsers see it
        #[arg(long, value_name = "URL")]
        portal_url: Url,
    },
    /// Turn off the second factor of somebody who has lost it, and sign them out
    MfaReset(AccountArgs),
    /// Delete an account. To replace a forgotten password, invite the address again
    Remove(AccountArgs),
}

#[derive(clap::Args)]
pub struct AccountArgs {
    /// The account's email address
    email: Email,
    /// The account's tenant, if the address has several accounts. Leave it empty for the account with no tenant
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
}

impl Command {
    pub async fn run(self, accounts: &Accounts, actor: &str) -> Result<()> {
        match self {
            Self::List => accounts.users().await?.iter().map(describe).try_for_each(line)?,
            Self::Invite { tenant, email, role, portal_url } => {
                let path = accounts.invite_as_operator(actor, &tenant, &email, role).await?;
                line(portal_url.join(&path)?)?;
            }
            Self::MfaReset(account) => {
                accounts.reset_mfa(actor, &account.find(accounts).await?).await?;
                outln!("{} signs in without a code now", account.email)?;
            }
            Self::Remove(account) => {
                accounts.remove_user(actor, &account.find(accounts).await?).await?;
                outln!("removed {}", account.email)?;
            }
        }
        Ok(())
    }
}

impl AccountArgs {
    async fn find(&self, accounts: &Accounts) -> Result<User> {
        let mut users = accounts.users().await?;
        users.retain(|user| {
            let tenant = user.tenant_id.as_deref().unwrap_or_default();
            user.email == self.email && self.tenant.as_ref().is_none_or(|wanted| wanted == tenant)
        });
        match &users[..] {
            [only] => Ok(only.clone()),
            [] => bail!("{} has no such account; see `user list`", self.email),
            _ => bail!("{} has several accounts; choose one with --tenant", self.email),
        }
    }
}

fn describe(user: &User) -> String {
    let User { email, name, .. } = user;
    let (tenant, role) =
        (user.tenant_id.as_deref().unwrap_or("-"), user.role.map_or("-", Role::as_str));
    let (mfa, company) = (if user.has_mfa() { "on" } else { "off" }, user.company.as_deref());
    format!("{email}  {tenant}  {role}  two-step {mfa}  {name}  {}", company.unwrap_or("-"))
}
