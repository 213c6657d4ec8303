//! `custody tools`

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use custody_evidence::{Json, object};
use custody_gateway::ask_upstreams;
use custody_gateway::standalone::Config;
use custody_protocol::upstream::Tool;

use crate::commands::cluster::manifests::ManifestArgs;
use crate::outcome::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Connect to the upstreams and list their tools, each with the digest that pins it
    List {
        #[command(flatten)]
        gateway: Described,
        /// Print the whole definitions as JSON
        #[arg(long)]
        json: bool,
    },
}

/// A gateway whose upstreams are to be asked.
#[derive(clap::Args)]
pub struct Described {
    /// The gateway.json
    #[arg(long, value_name = "FILE", conflicts_with = "filename")]
    config: Option<PathBuf>,
    #[command(flatten)]
    manifests: ManifestArgs,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let Self::List { gateway, json } = self;
        let (tools, mut out) = (gateway.tools().await?, io::stdout());
        if json {
            let entry = |tool: &Arc<Tool>| object! { "upstream": &tool.upstream, "digest": tool.digest, "definition": &tool.definition };
            out.write_all(Json::from_iter(tools.iter().map(entry)).to_pretty().as_bytes())?;
            return Ok(Outcome::Success);
        }
        let width =
            |text: fn(&Tool) -> &str| tools.iter().map(|tool| text(tool).len()).fold(8, usize::max);
        let (names, upstreams) = (width(|tool| &tool.name), width(|tool| &tool.upstream));
        writeln!(out, "{:names$}  {:upstreams$}  DIGEST", "TOOL", "UPSTREAM")?;
        for tool in &tools {
            let name = tool.name.escape_debug().to_string();
            writeln!(out, "{name:names$}  {:upstreams$}  {}", tool.upstream, tool.digest)?;
        }
        Ok(Outcome::Success)
    }
}

impl Described {
    pub fn is_given(&self) -> bool {
        self.config.is_some() || self.manifests.are_given()
    }

    /// The tools that the upstreams offer now. A list with one upstream's missing would mislead, so that is an error.
    pub async fn tools(&self) -> anyhow::Result<Vec<Arc<Tool>>> {
        let settings = match &self.config {
            Some(path) => Arc::new(Config::read(path)?.settings()?),
            None if self.manifests.are_given() => self.manifests.settings()?,
            None => {
                bail!("name a gateway.json with --config, or a CustodyPolicy's manifests with -f")
            }
        };
        let (tools, status) =
            ask_upstreams(&settings, |upstreams| (upstreams.tools(), upstreams.status())).await;
        if let Some((name, problem)) =
            status.upstreams.iter().find_map(|up| Some((&up.name, up.problem.as_ref()?)))
        {
            bail!("upstream {name} is down: {problem}");
        }
        Ok(tools)
    }
}
