//! `custody verifier`

use std::path::PathBuf;

use custody_plumbing::http::shutdown_signal;
use custody_verifier::Limits;
use custody_verifier_server::{Options, serve};
use url::Url;

use crate::inputs;
use crate::listening::{Address, Tls, default_port};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(mut_arg("port", default_port(8794)))]
pub struct Args {
    #[command(flatten)]
    address: Address,
    /// The private key that signs verdicts. Without one they are unsigned
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The verifier's public origin, for links and signed verdicts [default: the listener's address]
    #[arg(long, value_name = "URL", value_parser = origin)]
    public_url: Option<String>,
    /// Take a caller's address from X-Forwarded-For. Use this only behind a proxy that sets it
    #[arg(long)]
    trust_proxy: bool,
    #[command(flatten)]
    tls: Tls,
    /// The maximum size of a request, in bytes
    #[arg(long, value_name = "N", default_value_t = 1 << 20, help_heading = "Limits")]
    max_body_bytes: u32,
    /// The maximum number of rows in one chain
    #[arg(long, value_name = "N", default_value_t = Limits::HOSTED.max_chain_entries, help_heading = "Limits")]
    max_chain_entries: usize,
    /// The maximum number of Trust Records in one delegation chain
    #[arg(long, value_name = "N", default_value_t = Limits::HOSTED.max_trace_records, help_heading = "Limits")]
    max_trace_records: usize,
    /// The maximum nesting depth of arrays and objects
    #[arg(long, value_name = "N", default_value_t = Limits::HOSTED.max_depth as u8, help_heading = "Limits")]
    max_depth: u8,
    /// The maximum number of checks per minute for one address; 0 means no limit
    #[arg(long, value_name = "N", default_value_t = 60, help_heading = "Limits")]
    requests_per_minute: u32,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let (key, tls) =
            (self.key.as_deref().map(inputs::private_key).transpose()?, self.tls.load()?);
        let shutdown = shutdown_signal();
        let listener = self.address.listen("the verifier").await?;
        let scheme = self.tls.scheme();
        let options = Options {
            base_url: self.public_url.unwrap_or(format!("{scheme}://{}", listener.local_addr()?)),
            key,
            limits: Limits {
                max_depth: self.max_depth.into(),
                max_chain_entries: self.max_chain_entries,
                max_trace_records: self.max_trace_records,
            },
            max_body_bytes: self.max_body_bytes,
            requests_per_minute: self.requests_per_minute,
            trust_proxy: self.trust_proxy,
        };
        serve(options, listener, tls, shutdown).await;
        Ok(Outcome::Success)
    }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    Ok(url
        .ok_or("expected a URL without a path, such as https://verify.example.com")?
        .origin()
        .ascii_serialization())
}
