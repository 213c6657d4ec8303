//! `custody shop`

use std::sync::Arc;

use custody_demo::Shop;
use custody_plumbing::http::shutdown_signal;
use custody_protocol::Front;

use crate::inputs;
use crate::listening::{Address, default_port};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(mut_arg("port", default_port(8080)))]
pub struct Args {
    #[command(flatten)]
    address: Address,
    /// The variable that holds the bearer token which requests must carry
    #[arg(long, value_name = "VARIABLE")]
    token_env: Option<String>,
    /// Serve MCP on standard input and output instead of HTTP
    #[arg(long)]
    stdio: bool,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let token = inputs::optional_secret(self.token_env.as_deref(), "the shop's token")?;
        let (shop, shutdown) = (Arc::new(Shop::new(token)), shutdown_signal());
        if self.stdio {
            Front::new(shop).serve_stdio(shutdown).await?;
        } else {
            shop.listen(self.address.listen("the shop").await?, shutdown).await;
        }
        Ok(Outcome::Success)
    }
}
