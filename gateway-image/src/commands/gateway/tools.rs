//! `custody tools`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{bail, ensure};
use custody_config::Config;
use custody_evidence::{Json, object, pattern};
use custody_gateway::{ask_upstreams, pin_of};
use custody_plumbing::text;
use custody_protocol::upstream::Tool;

use crate::commands::cluster::manifests::ManifestArgs;
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Connect to the upstreams and list their tools, each with the digest that pins it
    List {
        /// List only the tools that match this pattern, such as 'write_*', and the digest that pins them together
        pattern: Option<String>,
        #[command(flatten)]
        gateway: GatewayArgs,
        /// Print the whole definitions as JSON
        #[arg(long)]
        json: bool,
    },
}

/// The flags that name the gateway whose upstreams are asked for their tools.
#[derive(clap::Args)]
pub struct GatewayArgs {
    /// The gateway.json that lists the upstreams
    #[arg(long, value_name = "FILE", conflicts_with = "filename")]
    config: Option<PathBuf>,
    #[command(flatten)]
    manifests: ManifestArgs,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let Self::List { pattern, gateway, json } = self;
        let mut tools = gateway.tools().await?;
        tools.retain(|tool| pattern.as_ref().is_none_or(|it| pattern::matches(it, &tool.name)));
        ensure!(
            pattern.is_none() || !tools.is_empty(),
            "no tool matches the pattern; leave it out to see all"
        );
        if json {
            let entry = |tool: &Arc<Tool>| object! { "upstream": &tool.upstream, "digest": tool.digest, "definition": &tool.definition };
            printing::json(Json::from_iter(tools.iter().map(entry)))?;
        } else {
            let row = |tool: &Arc<Tool>| {
                [tool.name.to_string(), tool.upstream.to_string(), tool.digest.to_string()]
            };
            let heading = ["TOOL", "UPSTREAM", "DIGEST"].map(String::from);
            let together = pattern.filter(|it| pattern::has_wildcard(it));
            let together =
                together.map(|it| [it.clone(), String::new(), pin_of(&it, &tools).to_string()]);
            let rows: Vec<_> =
                [heading].into_iter().chain(tools.iter().map(row)).chain(together).collect();
            printing::text(text::columns(&rows))?;
        }
        Ok(Outcome::Success)
    }
}

impl GatewayArgs {
    pub fn is_given(&self) -> bool {
        self.config.is_some() || self.manifests.are_given()
    }

    /// The tools that the upstreams offer now. An upstream that is down is an error, because a
    /// partial list would mislead.
    pub async fn tools(&self) -> anyhow::Result<Vec<Arc<Tool>>> {
        let settings = match &self.config {
            Some(path) => Arc::new(Config::read(path)?.settings()?),
            None if self.manifests.are_given() => self.manifests.settings()?,
            None => {
                bail!("name a gateway.json with --config, or a CustodyPolicy's manifests with -f")
            }
        };
        let (tools, status) =
            ask_upstreams(&settings, |upstreams| (upstreams.every_tool(), upstreams.status()))
                .await;
        if let Some((name, problem)) =
            status.upstreams.iter().find_map(|up| Some((&up.name, up.problem.as_ref()?)))
        {
            bail!("upstream {name} is down: {problem}");
        }
        Ok(tools)
    }
}
