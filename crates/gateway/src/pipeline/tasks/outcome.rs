//! The receipts that follow the call that made a task.

use custody_evidence::receipt::build::TaskRecord;
use custody_evidence::receipt::{Execution, Predicate};
use custody_evidence::{Json, Object, Time};
use custody_protocol::RpcError;
use uuid::Uuid;

use super::task::Task;
use crate::Gateway;
use crate::pipeline::ReceiptDraft;
use crate::recorder::Recorded;

impl Task {
    /// Gives the task's outcome a receipt, unless this replica has done so for the same outcome.
    pub async fn record_outcome(
        &self,
        gateway: &Gateway,
        execution: &Execution,
    ) -> Result<(Uuid, Recorded), RpcError> {
        let remembered = gateway.histories().remember(&self.call, Some(execution)).await;
        remembered.map_err(|error| {
            RpcError::internal(format!("the task's history cannot be written: {error}"))
        })?;
        let entry = gateway.tasks.registry.entry(self.call.upstream_party().id, self.call.id);
        let (mut recorded, digest) = (entry.outcome.lock().await, execution.to_object().digest());
        if let Some((_, receipt)) = recorded.filter(|(known, _)| *known == digest) {
            return Ok(receipt);
        }
        let receipt = self.record(gateway, execution, None).await?;
        *recorded = Some((digest, receipt));
        entry.stop_watching();
        gateway.completer().note_served_facts(&self.call, execution).await;
        Ok(receipt)
    }

    /// Gives the client's answers to the task's questions a receipt.
    pub async fn record_responses(
        &self,
        gateway: &Gateway,
        responses: &Json,
    ) -> Result<(), RpcError> {
        self.record(gateway, &Execution::Task(Object::new()), Some(responses)).await.map(drop)
    }

    async fn record(
        &self,
        gateway: &Gateway,
        execution: &Execution,
        responses: Option<&Json>,
    ) -> Result<(Uuid, Recorded), RpcError> {
        let (call, store, disk) = (&self.call, gateway.store(), &gateway.isolation.disk);
        let unrecorded = |why: &dyn std::fmt::Display| {
            RpcError::internal(format!("the task of receipt {} cannot be recorded: {why}", call.id))
        };
        disk.admit(call.caller.account(), store.volume()).await?;
        let first = store.get(call.id).await.map_err(|error| unrecorded(&error))?;
        let first = first.ok_or_else(|| unrecorded(&"that receipt has been pruned"))?.envelope;
        let (config, statement) = (gateway.config(), first.payload_json().unwrap_or_default());
        // Its time is that of the first receipt, when a newer key was not yet in use.
        let key = gateway.recorder.signer_of(&first).unwrap_or_else(|| config.key.clone());
        let receipt_id = Uuid::new_v4();
        let record = TaskRecord {
            receipt_id,
            first: Predicate::of(&statement),
            keyid: key.id(),
            task_id: &self.own_id,
            observed_at: Time::now(),
            responses,
        };
        let mut draft =
            ReceiptDraft::new(record.into_predicate(), config.capture(call.name(), true), &[]);
        draft.redacted = call.take_redacted();
        let receipt = draft.sign(execution, &key);
        disk.charge(call.caller.account(), receipt.envelope.payload().len(), store.volume());
        let recorded = gateway.recorder.record(receipt, None).await;
        Ok((receipt_id, recorded.map_err(|error| unrecorded(&error))?))
    }
}
