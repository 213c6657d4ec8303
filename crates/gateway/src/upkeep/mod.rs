//! What a gateway does besides answering calls. None of it can hold up a call or a new snapshot.

mod announcer;
mod fitness;
mod seen;
mod surveyor;

use std::sync::Arc;
use std::time::Duration;

use custody_store::{Result, Revoked};

use crate::{Gateway, approvals, metrics, operations};
use announcer::Announcer;
use surveyor::Surveyor;

/// How often the store is asked what other processes left or revoked.
const ROUND: Duration = Duration::from_secs(2);

/// Does what must precede the first call, and returns the rest of the work, which never ends.
pub async fn begin(gateway: &Arc<Gateway>) -> Result<impl Future<Output = ()> + use<>> {
    let gateway = gateway.clone();
    let (mut announcer, mut surveyor) = (Announcer::default(), Surveyor::new(&gateway).await?);
    let ((), stored) = tokio::join!(surveyor.catch_up(&gateway), async {
        announcer.catch_up(&gateway).await?;
        read_revocations(&gateway).await
    });
    stored?;
    Ok(async move {
        tokio::join!(
            announcer.run(&gateway),
            surveyor.run(&gateway),
            make_rounds(&gateway),
            keep_recovering(&gateway),
            fitness::keep_vetting(&gateway),
            operations::keep_reconciling(&gateway)
        );
    })
}

async fn make_rounds(gateway: &Gateway) {
    loop {
        gateway.refreshed();
        if let Err(error) = round(gateway).await {
            tracing::warn!("cannot look after the store: {error}");
        }
        tokio::time::sleep(ROUND).await;
    }
}

/// Apart from the rounds, so that a long recovery delays no revocation.
async fn keep_recovering(gateway: &Gateway) {
    loop {
        if let Err(error) = gateway.recorder.recover().await {
            tracing::warn!("cannot close the calls that were interrupted: {error}");
        }
        tokio::time::sleep(ROUND).await;
    }
}

async fn round(gateway: &Gateway) -> Result<()> {
    read_revocations(gateway).await?;
    let oldest = gateway.store().oldest_unlogged().await?;
    metrics::outbox(gateway.store().counts().await?.unlogged, oldest);
    approvals::tidy(gateway.store()).await
}

async fn read_revocations(gateway: &Gateway) -> Result<()> {
    let digest =
        |tombstone| if let Revoked::Digest(digest) = tombstone { Some(digest) } else { None };
    gateway.revocations.extend(gateway.store().revoked().await?.into_iter().filter_map(digest));
    Ok(())
}
