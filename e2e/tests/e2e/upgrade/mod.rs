//! Tests in which the last release's program writes a store, and this version takes it over.

mod migration;
mod overlap;
mod sealed_data;

use std::process::Command;

use custody_e2e::{Agent, Server, installed};

use crate::store::payment_site::PaymentSite;

fn released_gateway(site: &PaymentSite) -> (Server, Agent) {
    let ours = site.command("gateway --config gateway.json --http --port 0");
    let mut released = Command::new(installed("released/custody"));
    released.args(ours.get_args()).current_dir(site.path(""));
    site.start(released.envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?)))))
}
