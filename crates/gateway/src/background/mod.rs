//! The gateway's background tasks. None of them can hold up a call or a new snapshot.

mod catalogs;
mod rollback_watch;
mod seen_tools;
mod statements;
mod upstreams;

use std::sync::Arc;
use std::time::Duration;

use custody_store::{Result, Revoked};

use crate::{Gateway, approvals, metrics, operations, pipeline};
use statements::StatementWriter;
use upstreams::UpstreamReconciler;

/// How often the store is asked what other processes left or revoked.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Does what must precede the first call, and returns the rest of the work, which never ends.
pub async fn start(gateway: &Arc<Gateway>) -> Result<impl Future<Output = ()> + use<>> {
    let gateway = gateway.clone();
    let (mut statements, mut upstreams) =
        (StatementWriter::default(), UpstreamReconciler::new(&gateway).await?);
    let ((), stored) = tokio::join!(upstreams.reconcile(&gateway), async {
        statements.reconcile(&gateway).await?;
        read_revocations(&gateway).await
    });
    stored?;
    Ok(async move {
        tokio::join!(
            statements.run(&gateway),
            upstreams.run(&gateway),
            keep_polling(&gateway),
            keep_recovering(&gateway),
            keep_maintaining(&gateway),
            rollback_watch::run(&gateway),
            pipeline::keep_watching_tasks(&gateway),
            operations::keep_reconciling(&gateway)
        );
    })
}

async fn keep_polling(gateway: &Gateway) {
    loop {
        gateway.refreshed_config();
        if let Err(error) = poll(gateway).await {
            tracing::warn!("cannot poll the store: {error}");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// This is a task of its own, so that a long recovery delays no revocation.
async fn keep_recovering(gateway: &Gateway) {
    loop {
        if let Err(error) = gateway.recorder.recover().await {
            tracing::warn!("cannot close the calls that were interrupted: {error}");
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn keep_maintaining(gateway: &Gateway) {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        if let Err(error) = gateway.store().maintain().await {
            tracing::warn!("cannot index the store: {error}");
        }
    }
}

async fn poll(gateway: &Gateway) -> Result<()> {
    read_revocations(gateway).await?;
    let oldest = gateway.store().oldest_unlogged().await?;
    metrics::outbox(gateway.store().counts().await?.unlogged, oldest);
    approvals::expire_requests(gateway.store()).await
}

async fn read_revocations(gateway: &Gateway) -> Result<()> {
    let digest =
        |tombstone| if let Revoked::Digest(digest) = tombstone { Some(digest) } else { None };
    gateway
        .revocations
        .extend(gateway.store().newly_revoked().await?.into_iter().filter_map(digest));
    Ok(())
}
