//! `custody shop`

use std::sync::Arc;

use custody_demo::Shop;
use custody_evidence::Secret;
use custody_plumbing::files::required_env;
use custody_plumbing::http::shutdown_signal;
use custody_protocol::Front;

use super::serve::listen;
use crate::outcome::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The variable that holds the bearer token which requests must carry
    #[arg(long, value_name = "VAR")]
    token_env: Option<String>,
    /// Speak MCP on stdin and stdout instead
    #[arg(long)]
    stdio: bool,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let token =
            self.token_env.map(|name| required_env(&name, "the shop's token")).transpose()?;
        let (shop, shutdown) = (Arc::new(Shop::new(token.map(Secret::new))), shutdown_signal());
        if self.stdio {
            Front::new(shop).serve_stdio(shutdown).await?;
        } else {
            shop.listen(listen("the shop", &self.host, self.port).await?, shutdown).await;
        }
        Ok(Outcome::Success)
    }
}
