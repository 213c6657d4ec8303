//! Receipts for the calls that a gateway did not live to finish.

use custody_evidence::receipt::{self, RECEIPT_TYPE, Summary};
use custody_evidence::{Json, intent};
use custody_store::{Error, Lapsed, Receipt, Result};

use super::Recorder;

impl Recorder {
    /// Gives a receipt to every call that nobody is working on.
    pub async fn recover(&self) -> Result<()> {
        let _turn = self.recovering.lock().await;
        let lapsed = self.store.claim_lapsed().await?;
        let outcomes =
            futures_util::future::join_all(lapsed.into_iter().map(|lapsed| self.close(lapsed)))
                .await;
        outcomes.into_iter().collect()
    }

    async fn close(&self, Lapsed { call, intent, authorized }: Lapsed) -> Result<()> {
        let damaged =
            || Error::Damaged(format!("the intent of call {} is not a predicate", call.id()));
        let predicate =
            Json::parse(&intent.predicate).ok().and_then(Json::into_object).ok_or_else(damaged)?;
        // Verifiers want a receipt from the key of its authorization.
        let signer = authorized.as_ref().and_then(|bundle| self.signer_of(&bundle.envelope));
        let key = signer.unwrap_or_else(|| self.key());
        let predicate = intent::abandoned(predicate, authorized.as_ref(), key.id());
        let receipt = Receipt {
            summary: Summary::of(&predicate).ok_or_else(damaged)?,
            envelope: receipt::sign(RECEIPT_TYPE, &predicate, &key),
            salts: intent.salts,
        };
        self.save_salts(&receipt).await;
        let export = self.exporters.load().prepare(&receipt.envelope, None);
        if self.store.finish(&call, receipt).await?.is_some() {
            tracing::warn!(receipt = %call.id(), "closed a call that was interrupted");
            self.exporters.load().offer(export, None);
            self.shared.wake.notify_one();
        }
        Ok(())
    }
}
