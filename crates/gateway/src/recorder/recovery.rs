//! Writes receipts for the calls that were interrupted by a crash or by a failure of the store.

use std::time::Duration;

use custody_evidence::receipt::{self, Predicate, RECEIPT_TYPE};
use custody_evidence::{Json, intent};
use custody_store::{Error, InFlight, OrphanedCall, Receipt, Result, SharedTexts};
use futures_util::future::try_join_all;
use tokio::time::timeout;

use super::Recorder;
use super::shallow_parse::ShallowParser;

/// How long a page of receipts waits for the store. Their intents stay, so they can be made again.
const STORE_TIMEOUT: Duration = Duration::from_secs(30);

impl Recorder {
    /// Gives a receipt to every call that nobody is working on, a page at a time.
    pub async fn recover(&self) -> Result<()> {
        let _turn = self.recovering.lock().await;
        // Held to the end, so that they are not claimed again and keep no other call waiting.
        let mut damaged = Vec::new();
        loop {
            let page = self.store.claim_orphans().await?;
            if page.is_empty() {
                break;
            }
            let mut closing = Vec::new();
            for lapsed in page {
                match self.receipt_for(&lapsed) {
                    Some(receipt) => closing.push(self.close(lapsed.call, receipt)),
                    None => damaged.push(lapsed.call),
                }
            }
            let closed = timeout(STORE_TIMEOUT, try_join_all(closing)).await;
            closed.map_err(|_| Error::Unavailable("it takes no receipts".into()))??;
        }
        damaged.first().map_or(Ok(()), |call| {
            Err(Error::Damaged(format!("the intent of call {} is not a predicate", call.id())))
        })
    }

    fn receipt_for(&self, lapsed: &OrphanedCall) -> Option<Receipt> {
        let OrphanedCall { intent, authorized, is_unsent, .. } = lapsed;
        let mut omitted = ShallowParser::default();
        let predicate = omitted.parse(&intent.predicate, 2).and_then(Json::into_object)?;
        // Verifiers want a receipt from the key of its authorization.
        let signer = authorized.as_ref().and_then(|bundle| self.signer_of(&bundle.envelope));
        let key = signer.unwrap_or_else(|| self.key());
        let predicate = match is_unsent {
            true => intent::unconfirmed(predicate, key.id()),
            false => intent::abandoned(predicate, authorized.as_ref(), key.id()),
        };
        Some(Receipt {
            summary: Predicate(&predicate).summary()?,
            envelope: omitted.restore(receipt::sign(RECEIPT_TYPE, &predicate, &key), &key),
            salts: intent.salts.clone(),
            shared: SharedTexts::of(Predicate(&predicate)),
        })
    }

    async fn close(&self, call: InFlight, receipt: Receipt) -> Result<()> {
        self.save_salts(&receipt).await;
        let export = self.exporters.load().prepare(&receipt.envelope, None);
        if self.store.finish(&call, receipt).await?.is_some() {
            tracing::warn!(receipt = %call.id(), "closed a call that was interrupted");
            self.exporters.load().offer(export, None);
            self.log_writer.wake.notify_one();
        }
        Ok(())
    }
}
