//! The web application. Pages are rendered on the server, and every write is a JSON request.

mod account;
mod authorization;
mod billing;
mod chart;
mod error_response;
mod extract;
mod members;
mod pages;
mod rate_limits;
mod register;
pub(crate) mod routes;
mod sign_in;
mod sso;
mod tenant;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::{Json, Router};
use custody_evidence::Secret;
use custody_log::registry::Tenant;
use custody_log::{Registry, Welcome};
use custody_plumbing::http::client;
use custody_web::SignedCookies;
use serde_json::Value;
use url::Url;

use self::rate_limits::RateLimits;
use crate::sealing::OpeningKey;
use crate::{Accounts, PortalError, Result, Stripe};

const REMOTE_TIMEOUT: Duration = Duration::from_secs(20);

/// How a portal is run.
#[derive(Clone, Debug)]
pub struct Options {
    /// Signs cookies and seals stored secrets. It has at least 32 characters.
    pub secret: Secret,
    /// The previous secret. Whatever it sealed is sealed again at startup.
    pub old_secret: Option<Secret>,
    /// The portal's address as browsers see it. It has no path.
    pub portal_url: Url,
    /// The log's address as tenants see it.
    pub public_url: Url,
    /// The address of a second host with the log's checkpoints.
    pub checkpoints_url: Option<Url>,
    /// Whether somebody without an invitation may register and make a tenant.
    pub open_registration: bool,
    /// Whether `X-Forwarded-For` comes from a proxy of ours.
    pub trust_proxy: bool,
    /// The Stripe account that sells the team plan.
    pub stripe: Option<Stripe>,
}

/// The portal of one log.
pub struct Portal {
    accounts: Accounts,
    options: Options,
    key: OpeningKey,
    cookies: SignedCookies,
    limits: RateLimits,
    client: reqwest::Client,
}

type App = State<Arc<Portal>>;
type JsonResult<T = Value> = Result<Json<T>>;

impl Portal {
    /// A portal over the tenants in `registry`.
    pub async fn open(registry: Registry, options: Options) -> Result<Self> {
        let key = OpeningKey::derive(&options.secret)?;
        let old_key = options.old_secret.as_ref().map(OpeningKey::derive).transpose()?;
        let url = &options.portal_url;
        if url.as_str() != url.origin().ascii_serialization() + "/" {
            return Err(PortalError::invalid(
                "the portal's URL is a scheme and a host with no path, such as https://portal.example.com",
            ));
        }
        let client = client(None).map_err(PortalError::internal)?.timeout(REMOTE_TIMEOUT);
        let accounts = Accounts::open(registry).await?;
        // Passwords and recovery codes still work, so the portal starts anyway.
        if let count @ 1.. = accounts.install_key(&key, old_key.as_ref()).await? {
            tracing::error!(
                "{count} stored secret(s) were sealed under another secret, so those authenticators \
                 and identity providers cannot sign anybody in; give it with --old-secret-env"
            );
        }
        Ok(Self {
            accounts,
            key,
            cookies: SignedCookies::new(&options.secret, url.scheme() == "https")
                .map_err(PortalError::internal)?,
            limits: RateLimits::default(),
            client: client.build().map_err(PortalError::internal)?,
            options,
        })
    }

    /// Its pages and its API. Requests must carry their `ConnectInfo<SocketAddr>`.
    pub fn router(self) -> Router {
        routes::router(Arc::new(self))
    }

    fn registry(&self) -> &Registry {
        self.accounts.registry()
    }

    /// The absolute URL of `path`.
    fn link(&self, path: &str) -> String {
        self.options.portal_url.origin().ascii_serialization() + path
    }

    fn welcome<'a>(&'a self, tenant: &'a Tenant) -> Welcome<'a> {
        let Options { public_url, checkpoints_url, .. } = &self.options;
        Welcome { tenant, public_url, checkpoints_url: checkpoints_url.as_ref(), keyid: None }
    }
}
