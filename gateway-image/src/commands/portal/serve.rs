//! `custody portal`

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use custody_api::names::port;
use custody_log::{Location, Registry};
use custody_plumbing::http::{serve, shutdown_signal};
use custody_portal::{Options, Portal, Stripe};
use url::Url;

use crate::inputs::secret;
use crate::listening::{Address, Tls, default_port};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(mut_arg("port", default_port(port::PORTAL)))]
pub struct Args {
    /// The variable that holds the log's Postgres URL
    #[arg(long, value_name = "VARIABLE")]
    db_env: String,
    /// The variable that holds the secret, of 32 characters or more, that signs cookies and seals stored secrets
    #[arg(long, value_name = "VARIABLE")]
    secret_env: String,
    /// The variable that holds the previous secret, if any. Values that it sealed are sealed again
    #[arg(long, value_name = "VARIABLE", default_value = "OLD_PORTAL_SECRET")]
    old_secret_env: String,
    /// The log's address as tenants see it
    #[arg(long, value_name = "URL")]
    public_url: Url,
    /// The address of a second host with the log's checkpoints
    #[arg(long, value_name = "URL")]
    checkpoints_url: Option<Url>,
    /// The portal's address as browsers see it. It is required unless they reach it on loopback
    #[arg(long, value_name = "URL")]
    portal_url: Option<Url>,
    /// Let anybody register and create a tenant. Otherwise an account needs an invitation
    #[arg(long)]
    open_registration: bool,
    /// Take a caller's address from X-Forwarded-For. Use this only behind a proxy that sets it
    #[arg(long, requires = "portal_url")]
    trust_proxy: bool,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    stripe: Option<StripeArgs>,
}

#[derive(clap::Args)]
#[group(requires_all = ["stripe_key_env", "stripe_webhook_env", "stripe_price_team"])]
struct StripeArgs {
    /// The variable that holds a Stripe API key. With it, owners can buy the team plan
    #[arg(long, value_name = "VARIABLE", required = false)]
    stripe_key_env: String,
    /// The variable that holds the signing secret of Stripe's webhook
    #[arg(long, value_name = "VARIABLE", required = false)]
    stripe_webhook_env: String,
    /// The id of the team plan's price in Stripe
    #[arg(long, value_name = "ID", required = false)]
    stripe_price_team: String,
    /// The URL of Stripe's API [default: https://api.stripe.com/]
    #[arg(long, value_name = "URL")]
    stripe_url: Option<Url>,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let database = Location::Postgres(secret(&self.db_env, "the Postgres URL")?);
        let (shutdown, tls) = (shutdown_signal(), self.tls.load()?);
        let listener = self.address.listen("the portal").await?;
        let address = listener.local_addr()?;
        let options = Options {
            secret: secret(&self.secret_env, "the portal's secret")?,
            old_secret: secret(&self.old_secret_env, "the portal's old secret").ok(),
            portal_url: self.portal_url.map_or_else(|| own_url(address, &self.tls), Ok)?,
            public_url: self.public_url,
            checkpoints_url: self.checkpoints_url,
            open_registration: self.open_registration,
            trust_proxy: self.trust_proxy,
            stripe: self.stripe.map(StripeArgs::read).transpose()?,
        };
        let portal = Portal::open(Registry::open(&database).await?, options).await?;
        serve(listener, portal.router(), tls, shutdown).await;
        Ok(Outcome::Success)
    }
}

impl StripeArgs {
    fn read(self) -> Result<Stripe> {
        Ok(Stripe {
            url: self.stripe_url.map_or_else(|| "https://api.stripe.com/".parse(), Ok)?,
            key: secret(&self.stripe_key_env, "Stripe's API key")?,
            webhook_secret: secret(&self.stripe_webhook_env, "the secret of Stripe's webhook")?,
            team_price: self.stripe_price_team,
        })
    }
}

/// Links and the cookies' `Secure` flag depend on the URL, so it is derived only for a loopback
/// address.
fn own_url(address: SocketAddr, tls: &Tls) -> Result<Url> {
    ensure!(address.ip().is_loopback(), "give --portal-url, the address that browsers use");
    Ok(format!("{}://{address}", tls.scheme()).parse()?)
}
