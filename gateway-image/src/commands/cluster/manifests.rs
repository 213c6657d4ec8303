//! The flags that name a CustodyPolicy in manifests on disk.

use std::path::PathBuf;
use std::sync::Arc;

use custody_dev::{Dev, Options};
use custody_settings::Settings;

#[derive(clap::Args)]
pub struct ManifestArgs {
    /// A manifest, or a directory of them, as for kubectl apply; may be repeated
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// The CustodyPolicy to use, if there are several
    #[arg(long, value_name = "NAME", visible_alias = "gateway")]
    policy: Option<String>,
    /// Use this URL for an upstream instead of the one in its manifest; may be repeated
    #[arg(long, value_name = "NAME=URL", value_parser = name_and_url)]
    upstream: Vec<(String, String)>,
}

fn name_and_url(text: &str) -> Result<(String, String), &'static str> {
    let (name, url) = text.split_once('=').ok_or("write it as payments=http://127.0.0.1:8080")?;
    Ok((name.to_owned(), url.to_owned()))
}

impl ManifestArgs {
    /// Whether any manifest was named.
    pub fn are_given(&self) -> bool {
        !self.filename.is_empty()
    }

    /// `url` is where agents reach the gateway.
    pub fn options(&self, url: String) -> Options {
        let upstreams = self.upstream.iter().cloned().collect();
        Options { paths: self.filename.clone(), policy: self.policy.clone(), upstreams, url }
    }

    /// The settings that `custody dev` would serve. The keys that it would make are thrown away.
    pub fn settings(&self) -> anyhow::Result<Arc<Settings>> {
        let state = tempfile::tempdir()?;
        Ok(Dev::load(self.options(String::new()), state.path().to_owned())?.1.settings)
    }
}
