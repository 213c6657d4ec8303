//! The commands that run a gateway and work on its policy.

mod check;
mod demo;
mod openapi;
mod policy;
mod revoke;
mod shop;
pub mod tools;

pub mod run;
pub mod serve;

pub use run::{repair_files, start};

use crate::help::exits_1_if;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a demo of a gateway, a log and a witness in front of a sample shop
    Demo(demo::Args),
    /// Run the sample shop that the demo and the examples call
    Shop(shop::Args),
    /// Run a gateway from a gateway.json, over stdio or HTTP
    Gateway(run::Args),
    /// Find the mistakes in a gateway.json without starting the gateway
    #[command(after_help = exits_1_if("the config has an error"))]
    Check(check::Args),
    /// Show the tools that a gateway's upstreams offer
    #[command(subcommand)]
    Tools(tools::Command),
    /// List the operations of an OpenAPI document, or cut it down to some of them
    #[command(subcommand)]
    Openapi(openapi::Command),
    /// Write and test Cedar policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Permanently revoke a grant, and all grants that were delegated from it
    #[command(after_help = exits_1_if("a change failed or a replica has not confirmed it"))]
    Revoke(revoke::Args),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Demo(args) => args.run().await,
            Self::Shop(args) => args.run().await,
            Self::Gateway(args) => args.run().await,
            Self::Check(args) => args.run().await,
            Self::Tools(command) => command.run().await,
            Self::Openapi(command) => command.run(),
            Self::Policy(command) => command.run().await,
            Self::Revoke(args) => args.run().await,
        }
    }
}
