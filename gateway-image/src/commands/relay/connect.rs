//! `custody connect`

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use custody_evidence::Secret;
use custody_evidence::grant::Credential;
use custody_plumbing::files::read_text;
use custody_plumbing::http::shutdown_signal;
use custody_protocol::{Connector, Front};
use url::Url;

use crate::outcome::Outcome;

#[derive(clap::Args)]
pub struct Args {
    /// The gateway's MCP endpoint, such as https://gateway.example.com/mcp
    #[arg(long, value_name = "URL")]
    url: Url,
    /// A file that holds a token or a grant. It is read again for every request
    #[arg(long, value_name = "FILE")]
    token_file: PathBuf,
    /// PEM certificates to trust in addition to the public roots
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let Self { url, token_file, ca_file } = self;
        let ca = ca_file.map(read_text).transpose()?;
        read_token(&token_file)?;
        let read = move || read_token(&token_file).map_err(|error| format!("{error:#}"));
        let connector = Arc::new(Connector::new(url, ca, read));
        let front = Front::new(connector.clone());
        tokio::select! {
            served = front.serve_stdio(shutdown_signal()) => served?,
            never = connector.follow_token() => match never {},
        }
        Ok(Outcome::Success)
    }
}

fn read_token(path: &Path) -> anyhow::Result<Secret> {
    let text = read_text(path)?;
    let text = text.trim();
    ensure!(!text.is_empty(), "{} is empty; it should hold a token or a grant", path.display());
    if !text.starts_with('{') {
        return Ok(Secret::new(text));
    }
    Ok(Credential::parse(text)
        .with_context(|| format!("{} is not a grant", path.display()))?
        .to_header())
}
