//! Reconciles open operations on a schedule, and reports those that are stuck.

use std::sync::LazyLock;
use std::time::Duration;

use custody_evidence::Time;
use custody_plumbing::metrics;
use custody_settings::Operations;
use custody_store::Result;
use futures_util::future::join_all;
use prometheus::GaugeVec;

use crate::Gateway;

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// A provider that never got a request has no record of it, and a missing record settles nothing. So
/// after this long an operation is left to `custody reconcile`, and no longer raises an alert.
const MAX_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_STUCK: usize = 1000;

static STUCK: LazyLock<GaugeVec> = LazyLock::new(|| {
    let help = "Financial operations that have stayed open for too long.";
    metrics::gauge("custody_gateway_operations_stuck", help, &[])
});

/// Never ends.
pub async fn keep_reconciling(gateway: &Gateway) {
    let mut more_are_due = false;
    loop {
        if !more_are_due {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let outcome = reconcile_due(gateway, gateway.config().settings().operations.as_ref()).await;
        more_are_due = outcome.unwrap_or_else(|error| {
            tracing::warn!("cannot reconcile operations: {error}");
            false
        });
    }
}

/// Returns whether it stopped before the end, so that the settings and the report stay current.
async fn reconcile_due(gateway: &Gateway, settings: Option<&Operations>) -> Result<bool> {
    let (store, now) = (gateway.store(), Time::now());
    let stuck = match settings.map(|it| now.minus(it.stuck_after())) {
        Some(until) => store.open_operations((now.minus(MAX_AGE), until), MAX_STUCK).await?,
        None => Vec::new(),
    };
    let stuck: Vec<_> = stuck.iter().map(|operation| operation.receipt).collect();
    STUCK.with_label_values::<&str>(&[]).set(stuck.len() as f64);
    gateway.status.send_if_modified(|status| {
        std::mem::replace(&mut status.stuck_operations, stuck) != status.stuck_operations
    });

    let Some(pause) = settings.and_then(Operations::reconcile_after) else { return Ok(false) };
    while Time::now() < now.plus(10 * POLL_INTERVAL) {
        let due = store.take_operations((now.minus(MAX_AGE), now), pause).await?;
        if due.is_empty() {
            return Ok(false);
        }
        let outcomes = join_all(due.iter().map(|operation| gateway.reconcile(operation))).await;
        for (operation, outcome) in due.iter().zip(outcomes) {
            if let Err(why) = outcome {
                tracing::info!(receipt = %operation.receipt, "an operation stays open: {why}");
            }
        }
    }
    Ok(true)
}
