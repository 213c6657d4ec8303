//! Asks the provider what became of an operation, and records the answer.

use std::sync::Arc;
use std::time::Duration;

use custody_evidence::Time;
use custody_evidence::operation::{Reconciliation, Record, Status, Unsettled};
use custody_evidence::receipt::{Bundle, Execution};
use custody_protocol::upstream::{ArgumentError, Tool};
use custody_settings::template::MissingValue;
use custody_store::{Entry, Operation};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::provider::{Read, RecordReader, values_of};
use super::{Details, key_of, provider_of, status_of};
use crate::Gateway;
use crate::active_config::ActiveConfig;
use crate::pipeline::ReceiptDraft;

/// Where a gateway's read API takes a [`Command`].
pub const PATH: &str = "/v1/operations";

/// The most operations in one list.
const MAX_LISTED: usize = 1000;
/// How long a receipt is given to get from the outbox into the log.
const LOG_POLL: (u32, Duration) = (50, Duration::from_millis(100));

/// What an operator wants of a gateway's operations. Each is answered with [`Report`]s.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    /// List the open ones.
    Open,
    /// Reconcile the one with this id, or whose first receipt has it.
    Reconcile(Uuid),
}

/// Where an operation stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The receipt of its first call.
    pub original_receipt_id: Uuid,
    /// When that call arrived.
    pub time: Time,
    /// How far the money has got.
    pub status: Status,
    /// The receipt that holds its outcome so far.
    pub receipt_id: Uuid,
    /// Why this attempt left it open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// Why nothing can be said of an operation.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    /// The store has never seen it.
    #[error("there is no operation {0}; give its id, or that of its first receipt")]
    Unknown(Uuid),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] custody_store::Error),
}

/// Why an operation stays open. No text quotes the provider, whose words may be private.
#[derive(Debug, thiserror::Error)]
pub(super) enum StillOpen {
    #[error("the call that began it has not ended")]
    Submitting,
    #[error("receipt {0} is not in the log yet")]
    Unlogged(Uuid),
    #[error("it was begun under another gateway key; reconcile it with that key")]
    OtherKey,
    #[error(
        "the provider of {0} is not reachable, or is not the one that the operation was sent to"
    )]
    OtherProvider(String),
    #[error("{0} is not on offer, differs from its pin, or is a REST tool that is not a GET")]
    NoReadTool(String),
    #[error("the provider did not answer the read")]
    NoAnswer,
    #[error(
        "{0} in the first receipt; the answer was lost or was an error, or it is under another capture key"
    )]
    MissingValue(#[from] MissingValue),
    #[error("the read cannot be sent: {0}")]
    Argument(#[from] ArgumentError),
    #[error("the provider's answer has no list at list.path")]
    NoList,
    #[error(
        "no record in the provider's list holds this operation's idempotency key at identityPath"
    )]
    NotListed,
    #[error(
        "the first {0} pages of the provider's list lack the record; ask for longer pages, or filter them"
    )]
    TooManyPages(usize),
    #[error(transparent)]
    Unsettled(#[from] Unsettled),
    #[error(transparent)]
    Store(#[from] custody_store::Error),
}

impl Gateway {
    /// Lists or reconciles operations. One that is settled already is only reported.
    pub async fn operations(&self, command: Command) -> Result<Vec<Report>, ReconcileError> {
        let Command::Reconcile(id) = command else {
            let ever = (Time::from_millis(0), Time::from_millis(i64::MAX));
            let open = self.store().open_operations(ever, MAX_LISTED).await?;
            let reports = open.iter().map(|operation| self.report(operation, None));
            return futures_util::future::try_join_all(reports).await;
        };
        // The process that began it may have died, and left it to this one to write the receipt.
        self.recorder.recover().await?;
        let problem = self.reconcile(&self.find_operation(id).await?).await.err();
        Ok(vec![self.report(&self.find_operation(id).await?, problem).await?])
    }

    pub(super) async fn reconcile(&self, operation: &Operation) -> Result<(), StillOpen> {
        if operation.outcome.is_some() {
            return Ok(());
        }
        if operation.settled_by.is_none() {
            self.settle(operation).await?;
        }
        // Another replica may have settled it first. Either way, no budget is freed without evidence.
        if let Some(receipt) =
            self.store().operation(operation.key).await?.and_then(|it| it.settled_by)
        {
            self.logged(receipt).await?;
        }
        Ok(self.store().close_operation(operation.key).await?)
    }

    async fn settle(&self, operation: &Operation) -> Result<(), StillOpen> {
        let details: Details =
            self.payments.sealer.open_value(&operation.sealed).ok_or(StillOpen::OtherKey)?;
        let original = self.logged(operation.receipt).await?;
        // Verifiers want both receipts from one key.
        let key = self.recorder.signer_of(&original.envelope).ok_or(StillOpen::OtherKey)?;
        let (config, id) = (self.config(), Uuid::new_v4());
        let (tool, values) =
            (self.read_tool(&config, &details)?, values_of(&original, &details, &config));
        let reader = RecordReader { tool: &tool, details: &details, values, receipt: id };
        let Read { args, result } = reader.find().await?;
        let status = details.lookup.settlement(&result, details.record.idempotency_key)?;
        let reconciliation = Reconciliation {
            original: &original,
            operation: &Record { status, ..details.record },
            lookup: &details.lookup,
            sent: Some(&args).filter(|args| **args != details.lookup.args),
            policy_digest: config.snapshot.rules.enforced.digest(),
        };
        let capture = [&details.tool, &details.lookup.tool]
            .into_iter()
            .find_map(|tool| config.capture(tool, true));
        let draft = ReceiptDraft::new(reconciliation.predicate(id, Time::now()), capture, &[]);
        let receipt = draft.sign(&Execution::Answered(result), &key);
        Ok(self.recorder.settle(operation.key, status, receipt).await?)
    }

    fn read_tool(&self, config: &ActiveConfig, details: &Details) -> Result<Arc<Tool>, StillOpen> {
        let (settings, name) = (config.settings(), &details.lookup.tool);
        let paying = self.upstreams.tool(&details.tool);
        if paying.and_then(|tool| provider_of(settings, &tool)) != Some(details.provider) {
            return Err(StillOpen::OtherProvider(details.tool.clone()));
        }
        let tool = self.upstreams.tool(name).filter(|tool| {
            self.pins(config).accept(tool)
                && (tool.is_rest_get || !settings.is_rest(&tool.upstream))
        });
        tool.ok_or_else(|| StillOpen::NoReadTool(name.clone()))
    }

    async fn logged(&self, receipt: Uuid) -> Result<Bundle, StillOpen> {
        let (attempts, pause) = LOG_POLL;
        for _ in 0..attempts {
            match self.store().get(receipt).await?.map(Entry::into_bundle) {
                None => return Err(StillOpen::Submitting),
                Some(None) => tokio::time::sleep(pause).await,
                Some(Some(bundle)) => return Ok(bundle),
            }
        }
        Err(StillOpen::Unlogged(receipt))
    }

    async fn find_operation(&self, id: Uuid) -> Result<Operation, ReconcileError> {
        match self.store().operation(key_of(id)).await? {
            Some(operation) => Ok(operation),
            None => self.store().operation_of(id).await?.ok_or(ReconcileError::Unknown(id)),
        }
    }

    async fn report(
        &self,
        operation: &Operation,
        problem: Option<StillOpen>,
    ) -> Result<Report, ReconcileError> {
        let original = self.store().get(operation.receipt).await?;
        Ok(Report {
            original_receipt_id: operation.receipt,
            time: operation.time,
            status: status_of(operation, original.as_ref()),
            receipt_id: operation.outcome.and(operation.settled_by).unwrap_or(operation.receipt),
            problem: problem.map(|problem| problem.to_string()),
        })
    }
}
