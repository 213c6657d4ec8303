//! Calls that need a human's approval.
//!
//! A call that brings no approval becomes a sealed request in the store. An approver reads the
//! request and sends a signed approval, which the next identical call spends.

mod messages;
mod remote_gateway;
mod sealed_requests;
mod service;
pub(crate) mod webhook;

use std::sync::LazyLock;

use custody_plumbing::metrics;
use custody_store::Store;
use prometheus::GaugeVec;

pub use messages::{Action, ActionRequest, Answer, PATH, Pending};
pub use remote_gateway::Client;
pub use service::{ActionError, ApprovalService};

pub(crate) use sealed_requests::{ApprovalRequests, Contents};

static PENDING: LazyLock<GaugeVec> = LazyLock::new(|| {
    metrics::gauge("custody_gateway_approvals_pending", "Calls that wait for a human.", &[])
});

/// Deletes the requests that have expired, and counts those that wait.
pub(crate) async fn expire_requests(store: &dyn Store) -> custody_store::Result<()> {
    store.expire_requests().await?;
    PENDING.with_label_values::<&str>(&[]).set(store.pending_requests().await?.len() as f64);
    Ok(())
}
