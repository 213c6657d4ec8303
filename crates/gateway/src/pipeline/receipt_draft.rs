//! A receipt that is not signed yet. From the start it holds nothing that the capture rules withhold.

use custody_evidence::capture::{self, Capture, Salts};
use custody_evidence::receipt::{
    self, AUTHORIZATION_TYPE, Bundle, Execution, Predicate, RECEIPT_TYPE, Summary, field,
};
use custody_evidence::{Json, Object, PrivateKey, approval, intent, operation};
use custody_store::{Intent, Receipt, SharedTexts};

pub struct ReceiptDraft {
    predicate: Object,
    summary: Summary,
    capture: Option<Capture>,
    salts: Salts,
    shared: SharedTexts,
    /// What the client has answered the upstream while the call ran.
    pub responses: Option<Json>,
    /// How much has been redacted of what the upstream said.
    pub redacted: Option<Json>,
}

impl ReceiptDraft {
    /// Starts from a `predicate` that has no `execution` yet, and has nothing withheld.
    pub fn new(
        mut predicate: Object,
        mut capture: Option<Capture>,
        lookups: &[capture::Lookup<'_>],
    ) -> Self {
        let salts = capture.as_mut().map(|it| it.call(&mut predicate, lookups)).unwrap_or_default();
        let summary = Predicate(&predicate).summary().expect("the predicate has an id and a time");
        let shared = SharedTexts::of(Predicate(&predicate));
        Self { predicate, summary, capture, salts, shared, responses: None, redacted: None }
    }

    /// What is stored before the call goes out. It has a signed authorization if the call `precommits`.
    pub fn intent(&self, precommits: bool, key: &PrivateKey) -> Intent {
        let authorization = precommits.then(|| {
            receipt::sign(AUTHORIZATION_TYPE, &intent::authorization(&self.predicate), key)
        });
        Intent {
            summary: self.summary.clone(),
            predicate: self.predicate.to_compact(),
            salts: self.salts(),
            authorization,
            shared: self.shared.clone(),
        }
    }

    pub fn embed_authorization(&mut self, bundle: &Bundle) {
        field::AUTHORIZATION.set(&mut self.predicate, bundle.to_json());
        self.shared = SharedTexts::of(Predicate(&self.predicate));
    }

    /// Brings the approval and the operation up to date. [`Self::sign`] withholds their private parts.
    pub fn update(
        &mut self,
        approval: Option<&approval::Record>,
        operation: Option<&operation::Record>,
    ) {
        set_approval_and_operation(&mut self.predicate, approval, operation);
    }

    /// Adds how the call ended, and signs the receipt.
    pub fn sign(mut self, execution: &Execution, key: &PrivateKey) -> Receipt {
        let status = Some(execution.status());
        let responses = self.responses.take();
        let execution = execution
            .to_object()
            .with_some(field::EXECUTION_RESPONSES.key(), responses)
            .with_some(field::EXECUTION_REDACTED.key(), self.redacted.take());
        field::EXECUTION.set(&mut self.predicate, execution);
        if let Some(capture) = &mut self.capture {
            self.salts.0.extend(capture.outcome(&mut self.predicate).0);
        }
        let envelope = receipt::sign(RECEIPT_TYPE, &self.predicate, key);
        let salts = self.salts();
        Receipt {
            envelope,
            salts,
            summary: Summary { status, ..self.summary },
            shared: self.shared,
        }
    }

    fn salts(&self) -> Option<String> {
        (!self.salts.is_empty()).then(|| Json::encode(&self.salts).to_compact())
    }
}

pub fn set_approval_and_operation(
    predicate: &mut Object,
    approval: Option<&approval::Record>,
    operation: Option<&operation::Record>,
) {
    approval.iter().for_each(|record| field::APPROVAL.set(predicate, record.to_object()));
    operation.iter().for_each(|record| field::OPERATION.set(predicate, record.to_object()));
}
