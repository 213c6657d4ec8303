//! Calls that need a human's signature.
//!
//! A call that brings no approval becomes a request in the store, sealed by the gateway. An
//! approver reads it at the [`Desk`] and hands in a signed approval, which the next identical call spends.

mod client;
mod desk;
mod requests;
mod rules;
mod webhook;
mod wire;

use std::sync::LazyLock;

use custody_plumbing::metrics;
use custody_store::Store;
use prometheus::GaugeVec;

pub use client::Client;
pub use desk::{Desk, DeskError};
pub use wire::{Action, Answer, Ask, PATH, Pending};

pub(crate) use requests::{Contents, Requests};
pub(crate) use rules::Conditions;
pub(crate) use webhook::announce;

static PENDING: LazyLock<GaugeVec> = LazyLock::new(|| {
    metrics::gauge("custody_gateway_approvals_pending", "Calls that wait for a human.", &[])
});

/// Deletes the requests that have expired, and counts those that wait.
pub(crate) async fn tidy(store: &dyn Store) -> custody_store::Result<()> {
    store.expire_requests().await?;
    PENDING.with_label_values::<&str>(&[]).set(store.pending_requests().await?.len() as f64);
    Ok(())
}
