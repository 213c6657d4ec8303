//! Adds a tool's fixed arguments to a call before anything checks it.

use custody_evidence::{Digest, Object};
use custody_settings::template;

use super::ToolCall;
use crate::operations::{PaymentRequest, Payments};

impl ToolCall {
    /// If they cannot be added, the call is withheld later, so that it gets a receipt.
    pub fn add_fixed_arguments(&mut self, payments: &Payments) {
        let Some(tool) = self.tool.clone().filter(|tool| tool.has_fixed_arguments()) else {
            return;
        };
        let key = |request| payments.identify(self.settings(), &request).ok();
        let key = self.payment_request().and_then(key).map(|it| it.idempotency_key());
        let mut args = self.take_arguments();
        self.argument_error = tool.add_fixed_arguments(&mut args, self.template_values(key)).err();
        self.args = args.shared().into();
    }

    /// What the fixed arguments of the call, and those of its lookups, may refer to.
    pub fn template_values(&self, idempotency_key: Option<Digest>) -> Object {
        template::call_values(&self.grant.principal, &self.grant.agent, idempotency_key)
    }

    /// The call as a payment, if its tool is on offer and moves money.
    pub fn payment_request(&self) -> Option<PaymentRequest<'_>> {
        let (rule, budget) = self.settings().operations.as_ref()?.rule(self.name())?;
        Some(PaymentRequest {
            rule,
            budget,
            tool: self.tool.as_deref()?,
            claims: self.grant.claims(),
            party: self.upstream_party(),
            args: &self.args,
            meta: &self.request.meta,
            receipt: self.id,
            time: self.arrived,
        })
    }
}
