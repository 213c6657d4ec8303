//! A hostile grant beside a quiet one, on a gateway that has 512 MiB.

mod attack;
mod cap;
mod upstream;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use custody_evidence::grant::{Claims, Credential};
use serde_json::json;

pub use self::attack::{Attack, Flood};
pub use self::cap::MemoryCap;
pub use self::upstream::Bulk;
use crate::agent::client;
use crate::{Agent, Server, Site, eventually, megabytes};

/// The memory limit of a gateway's pod.
pub const CAP_BYTES: usize = 512 << 20;

/// What became of a gateway and of its quiet agent during a flood.
#[derive(Debug)]
pub struct Outcome {
    /// How long each of the quiet agent's calls took, shortest first.
    pub quiet: Vec<Duration>,
    /// The answers to those that did not succeed.
    pub failures: Vec<String>,
    /// The HTTP statuses that the hostile agent got, with their counts.
    pub statuses: BTreeMap<u16, usize>,
    /// The gateway's resident memory before the flood, in MB.
    pub before: f64,
    /// The same at its peak.
    pub peak: f64,
}

/// A gateway under the cap, with a grant for each of the two agents.
pub struct Target {
    /// The gateway.
    pub gateway: Server,
    /// The upstream of both agents.
    pub bulk: Bulk,
    hostile: String,
    quiet: Agent,
    _cap: MemoryCap,
}

impl Target {
    /// Starts a gateway of `site`, with [`Bulk`] as its upstream and `adapt`ed as need be.
    pub fn start(site: &mut Site, adapt: impl FnOnce(&mut Command)) -> Self {
        let (bulk, cap) = (Bulk::start(), MemoryCap::new(CAP_BYTES));
        ["upstream", "precommit"].into_iter().for_each(|key| site.unset(key));
        site.config["upstreams"] = json!(bulk.upstreams());
        site.write("policy.cedar", "permit (principal, action, resource);");
        let bearer = |agent: &str| {
            let claims =
                Claims { agent: agent.into(), ..Site::claims(&[Bulk::TOOL, Bulk::REST_TOOL]) };
            let credential =
                Credential::issue(claims, &site.principal).expect("the claims are valid");
            credential.to_header().expose().to_owned()
        };
        let mut command = site.gateway_command();
        adapt(&mut command);
        let (gateway, _) = site.start(&mut cap.around(&command));
        let quiet = Agent::new(gateway.url("/mcp"), bearer("quiet"));
        Self { gateway, bulk, hostile: bearer("hostile"), quiet, _cap: cap }
    }

    /// Floods it for `duration`, while the quiet agent makes one call after another. Every tenth
    /// of those has a result of 200 KB.
    pub async fn flood(&self, attacks: &[Attack], duration: Duration) -> Outcome {
        let memory = |field| megabytes(self.gateway.pid(), field).unwrap_or(f64::INFINITY);
        let (before, start) = (memory("VmRSS"), Instant::now());
        // The quiet agent was there first, so it has a connection.
        self.quiet.tools().await;
        let flood = Flood::start(self.gateway.port(), &self.hostile, attacks);
        let (mut quiet, mut failures) = (Vec::new(), Vec::new());
        while start.elapsed() < duration {
            let text_bytes = if quiet.len() % 10 == 9 { 200_000 } else { 100 };
            let call = json!({"name": Bulk::TOOL, "arguments": {"text_bytes": text_bytes}});
            let sent = Instant::now();
            match self.quiet.request("tools/call", call).await {
                Ok((_, body)) if body["result"]["structuredContent"].is_object() => {}
                failure => failures.push(format!("{failure:?}")),
            }
            quiet.push(sent.elapsed());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        quiet.sort();
        Outcome { quiet, failures, statuses: flood.statuses(), before, peak: memory("VmHWM") }
    }

    /// Waits until the calls of a flood have ended, and hold nothing of the gateway's budget.
    pub async fn drained(&self) {
        let is_drained = async || {
            // The gateway may still be closing new connections, because it has too many.
            let response = client().get(self.gateway.url("/metrics")).send().await.ok()?;
            let metrics = response.text().await.ok()?;
            metrics.lines().any(|line| line == "custody_gateway_bytes_in_flight 0").then_some(())
        };
        eventually("the flood's calls have ended", is_drained).await;
    }
}

impl Outcome {
    /// The time within which 99 in 100 of the quiet agent's calls were answered.
    pub fn p99(&self) -> Duration {
        self.quiet[self.quiet.len() * 99 / 100]
    }
}
