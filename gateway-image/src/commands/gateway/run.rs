//! `custody gateway`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use custody_api::names::port;
use custody_config::{Config, LogTarget};
use custody_evidence::grant::Grant;
use custody_gateway::{Dependencies, Gateway};
use custody_log::LocalLog;
use custody_log_client::{Log, RemoteLog};
use custody_plumbing::http::shutdown_signal;
use custody_protocol::Front;
use custody_protocol::secrets::{self, Credentials};
use custody_settings::Transport;
use custody_store::{Database, Location, LogUse, ReceiptsDir};

use super::serve;
use crate::listening::{Address, Tls, default_port};
use crate::outcome::Outcome;

const NO_GRANT: &str = "grantFile: over stdio the gateway serves one grant; name it, or use --http";
const REPAIR_RETRY_DELAY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(mut_arg("port", default_port(port::GATEWAY)))]
pub struct Args {
    /// The gateway.json that configures the gateway
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Serve many agents over Streamable HTTP at /mcp, instead of one over stdio
    #[arg(long)]
    http: bool,
    /// Serve as an A2A agent, in front of the config's one a2a upstream
    #[arg(long, conflicts_with = "http")]
    a2a: bool,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    tls: Tls,
    /// Has no effect: every request is authenticated, so there are no sessions to end
    #[arg(long, value_name = "N", hide = true)]
    idle_minutes: Option<f64>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let (config, tls, shutdown) =
            (Config::read(&self.config)?, self.tls.load()?, shutdown_signal());
        let local = match (self.http, self.a2a) {
            (true, _) => None,
            (_, true) => {
                expect_one_agent(&config)?;
                config.grant()?
            }
            _ => Some(config.grant()?.context(NO_GRANT)?),
        };
        let gateway = start(&config, local).await?;
        let served = async {
            if !self.http && !self.a2a {
                return Ok(Front::new(gateway.clone()).serve_stdio(shutdown).await?);
            }
            let listener = self.address.listen("the gateway").await?;
            if self.a2a {
                return serve::a2a(&gateway, listener, tls, shutdown).await;
            }
            serve::mcp(&gateway, listener, gateway.health_routes(), tls, shutdown).await
        };
        let served = served.await;
        gateway.close().await;
        served.map(|()| Outcome::Success)
    }
}

fn expect_one_agent(config: &Config) -> anyhow::Result<()> {
    let upstreams = config.settings()?.upstreams;
    let agents =
        upstreams.iter().filter(|upstream| matches!(upstream.transport, Transport::A2a(_))).count();
    ensure!(
        agents == 1,
        "--a2a needs exactly one `a2a` upstream in the config, which has {agents}"
    );
    Ok(())
}

/// Starts the gateway that `config` describes. `local` is the grant of a caller who presents none.
pub async fn start(config: &Config, local: Option<Grant>) -> anyhow::Result<Arc<Gateway>> {
    let (key, location, target) = (config.key()?, config.store()?, config.log()?);
    let (snapshot, source) = custody_standalone::load(config, local)?;
    config.warning().into_iter().for_each(|warning| tracing::warn!("{warning}"));
    mask_credentials(&location, &target);
    let log: Arc<dyn Log> = match target {
        LogTarget::File(path) => {
            Arc::new(LocalLog::open(&path, key.clone()).await.context("logFile")?)
        }
        LogTarget::Remote(options) => Arc::new(RemoteLog::new(*options).context("log")?),
    };
    let store = Arc::new(Database::open(&location).await.context("store")?);
    config.claim_operations(&location)?;
    let (receipts_dir, source) = (config.receipts_dir(), Some(source));
    let sealing_secret = custody_standalone::sealing_secret(config, &*store).await?;
    let dependencies = Dependencies {
        key,
        sealing_secret,
        store: store.clone(),
        log,
        log_use: LogUse::Shared,
        receipts_dir,
        source,
    };
    dependencies.check_store().await?;
    if let Some(dir) = config.receipts_dir() {
        repair_files(ReceiptsDir(dir), store).await;
    }
    Ok(Gateway::start(dependencies, snapshot).await?)
}

/// Repairs the files that a power cut has damaged. If that fails, as on a full disk, the gateway
/// starts anyway and it is tried again in the background.
pub async fn repair_files(dir: ReceiptsDir, store: Arc<Database>) {
    let mut repaired = dir.repair(&store).await;
    tokio::spawn(async move {
        while let Err(error) = &repaired {
            tracing::error!("cannot repair the files in receiptsDir yet: {error}");
            tokio::time::sleep(REPAIR_RETRY_DELAY).await;
            repaired = dir.repair(&store).await;
        }
        // The process does not wait for this thread. The next start finishes what it leaves.
        std::thread::spawn(move || {
            let mut journals = repaired.into_iter().flatten();
            journals.try_for_each(|it| it.finish()).inspect_err(|error| tracing::error!("{error}"))
        });
    });
}

/// An upstream on this machine may come across these, and must not hand them to an agent.
fn mask_credentials(store: &Location, log: &LogTarget) {
    let mut credentials = Credentials::default();
    if let Location::Postgres { url, .. } = store {
        credentials.add_confidential("url", url);
    }
    if let LogTarget::Remote(options) = log {
        options.token.iter().for_each(|token| credentials.add(token.expose()));
    }
    secrets::register_permanently(credentials);
}
