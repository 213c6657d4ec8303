//! The commands that relay MCP between stdio and HTTP.

mod bridge;
mod connect;

use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Serve a stdio MCP server over HTTP, to a gateway that holds the token
    Bridge(bridge::Args),
    /// Connect a host that only starts stdio MCP servers to a remote gateway
    Connect(connect::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Bridge(args) => args.run().await,
            Self::Connect(args) => args.run().await,
        }
    }
}
