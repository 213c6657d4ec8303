//! Reads a call as a financial operation, with its id, amount and idempotency key.

use custody_evidence::grant::Claims;
use custody_evidence::operation::{
    self, BudgetPeriod, Identity, KEY_TEMPLATE, Lookup, Record, Status,
};
use custody_evidence::receipt::{self, Execution};
use custody_evidence::{Digest, Json, Object, Refusal, Time, object};
use custody_protocol::upstream::{Party, Tool};
use custody_settings::{Budget, FinancialTool, Reconcile, Settings, copied_argument, template};
use custody_store::Reservation;
use uuid::Uuid;

use super::{Details, META_KEY, key_of, provider_of};
use crate::seal::{Purpose, Sealer, SealingSecret};

/// A call of a financial tool.
pub struct PaymentRequest<'a> {
    pub rule: &'a FinancialTool,
    pub budget: &'a Budget,
    pub tool: &'a Tool,
    /// The last link of the call's grant.
    pub claims: &'a Claims,
    pub party: Party,
    pub args: &'a Json,
    /// The call's `_meta`, in which the agent may send the operation's id.
    pub meta: &'a Object,
    pub receipt: Uuid,
    pub time: Time,
}

/// Why a call is no valid operation.
#[derive(Debug, thiserror::Error)]
pub enum InvalidPayment {
    #[error("_meta[\"{META_KEY}\"] must be a lowercase UUID that you keep for retries")]
    Id,
    #[error(
        "the argument {0:?} identifies the operation, and must be a non-empty string or an integer"
    )]
    IdArgument(String),
    #[error("the argument {0:?} must be a positive whole number of minor units")]
    Amount(String),
    #[error("the argument {0:?} counts against the budget, but the tool does not send it")]
    AmountNotSent(String),
    #[error("the value of {0:?} must be {1:?}, the budget's currency")]
    Currency(String, String),
    #[error("its upstream cannot be given an idempotency key")]
    Provider,
}

/// Plans payments, and reads what the store has kept of them.
pub struct Payments {
    pub(super) sealer: Sealer,
    /// The id of the gateway's own key. A retry after a rotation must get the same idempotency key.
    issuer: Digest,
}

/// An operation that is ready to be reserved.
pub struct Payment {
    pub details: Details,
    pub reservation: Reservation,
    pub idempotency_header: Option<String>,
    /// The provider's words for an operation that it has taken and not finished.
    pending: Vec<String>,
    /// The reservation's `binding` before it was blinded.
    pub(super) binding: Digest,
}

impl Payments {
    pub fn new(secret: &SealingSecret, issuer: Digest) -> Self {
        Self { sealer: Sealer::new(secret, Purpose::Operations), issuer }
    }

    /// What the operation's idempotency key is made of.
    pub fn identify<'a>(
        &self,
        settings: &Settings,
        request: &PaymentRequest<'a>,
    ) -> Result<Identity<'a>, InvalidPayment> {
        Ok(Identity {
            id: id(request.rule, request)?,
            issuer_keyid: self.issuer,
            provider_digest: provider_of(settings, request.tool).ok_or(InvalidPayment::Provider)?,
            tool: &request.tool.name,
            principal: &request.claims.principal,
            agent: &request.claims.agent,
        })
    }

    /// `facts` are those that the policy saw.
    pub fn plan(
        &self,
        settings: &Settings,
        request: &PaymentRequest<'_>,
        facts: &Json,
    ) -> Result<Payment, InvalidPayment> {
        let PaymentRequest { rule, budget, .. } = *request;
        let identity @ Identity { id, provider_digest: provider, .. } =
            self.identify(settings, request)?;
        expect_currency(request, facts)?;
        let amount = amount(request)?;
        let idempotency_key = identity.idempotency_key();
        let lookup = lookup(&rule.reconcile, idempotency_key);
        let binding =
            object! { "args": request.args, "budget": &budget.id, "key": idempotency_key }.digest();
        let period = BudgetPeriod {
            id: budget.id.clone(),
            currency: budget.currency.to_ascii_uppercase(),
            period: operation::period(request.time),
        };
        let record = Record {
            id,
            idempotency_key,
            status: Status::Submitted,
            original_receipt_id: request.receipt,
            budget: period.clone(),
            lookup_digest: lookup.digest(),
        };
        let party = request.party.to_object().into();
        let details =
            Details { record, lookup, tool: request.tool.name.to_string(), provider, party };
        let reservation = Reservation {
            key: key_of(id),
            binding: self.sealer.blind(binding),
            budget: period,
            amount,
            limit: budget.limit,
            // An agent cannot choose a new id for the same order, so an outage must not use it up.
            is_forgotten_unsent: rule.id_from.is_some(),
            sealed: self.sealer.seal_value(&details),
        };
        let (idempotency_header, pending) =
            (rule.idempotency_header.clone(), rule.reconcile.pending.clone());
        Ok(Payment { details, reservation, idempotency_header, pending, binding })
    }
}

impl Payment {
    /// What an MCP upstream is told of it in `_meta`.
    pub fn meta(&self) -> Object {
        let Record { id, idempotency_key, .. } = self.details.record;
        object! { "id": id, "idempotencyKey": idempotency_key }
    }

    pub fn over_budget(&self) -> Refusal {
        let BudgetPeriod { id, period, .. } = &self.reservation.budget;
        Refusal::OverBudget { budget: format!("{id:?}"), period: period.clone() }
    }

    /// The operation once its call has ended. Only a reconciliation can confirm it.
    pub fn record_after(self, execution: &Execution) -> Record {
        let Details { record, lookup, .. } = self.details;
        let is_taken = |said| lookup.confirmed.contains(&said) || self.pending.contains(&said);
        let status = match (execution, execution.status()) {
            (Execution::Answered(result), receipt::Status::Executed)
                if lookup.provider_status(result).is_some_and(is_taken) =>
            {
                Status::Pending
            }
            (_, status) if status.is_forwarded() => Status::Unknown,
            _ => Status::Failed,
        };
        Record { status, ..record }
    }
}

/// A derived id wins over the agent's own, or the agent could pay one order twice.
fn id(rule: &FinancialTool, request: &PaymentRequest<'_>) -> Result<Uuid, InvalidPayment> {
    let Some(argument) = rule.id_from.as_deref().and_then(copied_argument) else {
        let is_as_written = |id: &Uuid| request.meta[META_KEY].as_str() == Some(&id.to_string());
        return request.meta[META_KEY].parse_str().filter(is_as_written).ok_or(InvalidPayment::Id);
    };
    let value = &request.args[argument];
    let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_i64()?.to_string()));
    let text =
        text.filter(|text| !text.is_empty()).ok_or(InvalidPayment::IdArgument(argument.into()))?;
    let hash = object! { "tool": &request.tool.name, "value": text }.digest().0;
    Ok(uuid::Builder::from_random_bytes(std::array::from_fn(|at| hash[at])).into_uuid())
}

fn expect_currency(request: &PaymentRequest<'_>, facts: &Json) -> Result<(), InvalidPayment> {
    let PaymentRequest { rule, budget, args, .. } = *request;
    let (field, values) =
        (rule.currency_field.as_deref().unwrap_or("currency"), object! {"facts": facts});
    let currency =
        rule.currency_fact().map_or(args.get(field), |it| template::value_of(it, &values));
    match currency.and_then(Json::as_str) {
        Some(code) if code.eq_ignore_ascii_case(&budget.currency) => Ok(()),
        _ => Err(InvalidPayment::Currency(field.into(), budget.currency.clone())),
    }
}

fn amount(request: &PaymentRequest<'_>) -> Result<i64, InvalidPayment> {
    let field = request.rule.amount_field.as_deref().unwrap_or("amount");
    let amount = request.args[field].as_i64().filter(|amount| *amount > 0);
    let amount = amount.ok_or(InvalidPayment::Amount(field.into()))?;
    // A provider that gets no amount may pay out everything, as Stripe does for a refund.
    let sent = request.tool.lookalikes(&Object::new().with(field, amount), &|_| true);
    match sent.is_ok_and(|sent| !sent.omitted.is_empty()) {
        true => Err(InvalidPayment::AmountNotSent(field.into())),
        false => Ok(amount),
    }
}

fn lookup(reconcile: &Reconcile, key: Digest) -> Lookup {
    let fill = |text: &String| if text == KEY_TEMPLATE { key.into() } else { Json::from(text) };
    Lookup {
        tool: reconcile.tool.clone(),
        args: Json::Object(reconcile.args.iter().map(|(name, text)| (name, fill(text))).collect()),
        list: reconcile.list.clone(),
        status_path: reconcile.status_path.clone(),
        identity_path: reconcile.identity_path.as_deref().unwrap_or("idempotencyKey").into(),
        confirmed: reconcile.confirmed.clone(),
        failed: reconcile.failed.clone(),
    }
}
