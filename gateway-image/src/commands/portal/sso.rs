//! `custody log-admin sso`

use anyhow::Result;
use custody_portal::{Accounts, Role, Sso};

use crate::help::one_of;
use crate::inputs::secret;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Let a tenant's people sign in through its OpenID Connect provider
    Set(Settings),
    /// Print a tenant's settings, without the secret
    Show {
        /// The tenant's name
        tenant: String,
    },
    /// Remove a tenant's single sign-on. Its members are kept
    Remove {
        /// The tenant's name
        tenant: String,
    },
}

#[derive(clap::Args)]
pub struct Settings {
    /// The tenant's name
    tenant: String,
    /// The email domains that may sign in, with commas between them. Check that the tenant owns them
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',', required = true)]
    domains: Vec<String>,
    /// The role of a person who signs in without an invitation
    #[arg(long, value_name = "ROLE", default_value_t = Role::Readonly, value_parser = one_of(Role::ALL, Role::as_str))]
    default_role: Role,
    /// Refuse the passwords of this tenant's members
    #[arg(long)]
    enforce: bool,
    /// The provider's issuer URL. For SAML, use a broker such as Dex or Keycloak
    #[arg(long, value_name = "URL")]
    oidc_issuer: String,
    /// The portal's client id at the provider
    #[arg(long, value_name = "ID")]
    oidc_client_id: String,
    /// The variable that holds the client secret, which is read now and stored sealed
    #[arg(long, value_name = "VARIABLE")]
    oidc_secret_env: String,
    /// The variable that holds the portal's secret. It is needed only before the portal's first start
    #[arg(long, value_name = "VARIABLE", default_value = "PORTAL_SECRET")]
    secret_env: String,
}

impl Command {
    pub async fn run(self, accounts: &Accounts, actor: &str) -> Result<()> {
        match self {
            Self::Set(settings) => {
                let sso = Sso {
                    issuer: settings.oidc_issuer,
                    client_id: settings.oidc_client_id,
                    domains: settings.domains,
                    default_role: settings.default_role,
                    enforced: settings.enforce,
                };
                let client_secret = secret(&settings.oidc_secret_env, "the client secret")?;
                let portal_secret = secret(&settings.secret_env, "the portal's secret").ok();
                accounts
                    .set_sso(actor, &settings.tenant, &sso, &client_secret, portal_secret.as_ref())
                    .await?;
                show(accounts, &settings.tenant).await
            }
            Self::Show { tenant } => show(accounts, &tenant).await,
            Self::Remove { tenant } => {
                accounts.remove_sso(actor, &tenant).await?;
                Ok(outln!("{tenant} has no single sign-on now")?)
            }
        }
    }
}

async fn show(accounts: &Accounts, tenant: &str) -> Result<()> {
    let sso = accounts.existing_sso(tenant).await?;
    outln!("issuer        {}", sso.issuer)?;
    outln!("client id     {}", sso.client_id)?;
    outln!("domains       {}", sso.domains.join(","))?;
    outln!("default role  {}", sso.default_role)?;
    outln!("passwords     {}", if sso.enforced { "refused" } else { "allowed" })?;
    Ok(outln!("redirect URI  <portal URL>/auth/sso/{tenant}/callback")?)
}
