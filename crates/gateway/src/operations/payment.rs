//! Reading a call as an operation.

use custody_evidence::operation::{
    self, BudgetPeriod, Identity, KEY_TEMPLATE, Lookup, Record, Status,
};
use custody_evidence::{Digest, Json, Time, object};
use custody_protocol::upstream::{Party, Tool};
use custody_settings::{Budget, FinancialTool, Reconcile, Settings, copied_argument};
use custody_store::{Operation, Reservation};
use uuid::Uuid;

use super::{Details, META_KEY, key_of, provider_of};
use crate::Gateway;

/// A call of a financial tool.
pub struct Order<'a> {
    pub tool: &'a Tool,
    pub principal: &'a str,
    pub agent: &'a str,
    pub party: Party,
    pub args: &'a Json,
    /// What the agent sent as the operation's id.
    pub id: &'a Json,
    pub receipt: Uuid,
    pub time: Time,
}

/// Why a call is no valid operation.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("_meta[\"{META_KEY}\"] must be a lowercase UUID that you keep for retries")]
    Id,
    #[error(
        "the argument {0:?} identifies the operation, and must be a non-empty string or an integer"
    )]
    IdArgument(String),
    #[error("the argument {0:?} must be a positive whole number of minor units")]
    Amount(String),
    #[error("the argument {0:?} must be {1:?}, the budget's currency")]
    Currency(String, String),
    #[error("its upstream cannot be given an idempotency key")]
    Provider,
}

/// An operation that is ready to be reserved.
pub struct Payment<'a> {
    pub rule: &'a FinancialTool,
    pub details: Details,
    pub reservation: Reservation,
    /// The reservation's `binding` before it was blinded.
    binding: Digest,
}

impl<'a> Payment<'a> {
    pub fn new(
        gateway: &Gateway,
        settings: &Settings,
        (rule, budget): (&'a FinancialTool, &Budget),
        order: &Order<'_>,
    ) -> Result<Self, Invalid> {
        let (id, amount) = (id(rule, order)?, amount(rule, budget, order.args)?);
        let provider = provider_of(settings, order.tool).ok_or(Invalid::Provider)?;
        let identity = Identity {
            // A retry after a rotation must get the same idempotency key.
            issuer_keyid: gateway.own_key.id(),
            provider_digest: provider,
            tool: &order.tool.name,
            principal: order.principal,
            agent: order.agent,
            id,
        };
        let idempotency_key = identity.idempotency_key();
        let lookup = lookup(&rule.reconcile, idempotency_key);
        let binding =
            object! { "args": order.args, "budget": &budget.id, "key": idempotency_key }.digest();
        let period = BudgetPeriod {
            id: budget.id.clone(),
            currency: budget.currency.clone(),
            period: operation::period(order.time),
        };
        let record = Record {
            id,
            idempotency_key,
            status: Status::Submitted,
            original_receipt_id: order.receipt,
            budget: period.clone(),
            lookup_digest: lookup.digest(),
        };
        let party = order.party.to_object().into();
        let details =
            Details { record, lookup, tool: order.tool.name.to_string(), provider, party };
        let reservation = Reservation {
            key: key_of(id),
            binding: gateway.operations.blind(binding),
            budget: period,
            amount,
            limit: budget.limit,
            // An agent cannot choose a new id for the same order, so an outage must not use it up.
            is_forgotten_unsent: rule.id_from.is_some(),
            sealed: gateway.operations.seal_value(&details),
        };
        Ok(Self { rule, details, reservation, binding })
    }

    /// Whether this is the very call that began `earlier`.
    pub fn repeats(&self, earlier: &Operation, gateway: &Gateway) -> bool {
        earlier.binding == self.reservation.binding
            || Some(earlier.binding) == gateway.operations.blind_v1(self.binding)
    }

    /// The status after the provider's `result`, or none. Only a reconciliation makes it final.
    pub fn status_after(&self, result: Option<&Json>) -> Status {
        let Reconcile { confirmed, pending, .. } = &self.rule.reconcile;
        let said = result.and_then(|result| self.details.lookup.provider_status(result));
        let is_taken =
            said.is_some_and(|said| confirmed.contains(&said) || pending.contains(&said));
        if is_taken { Status::Pending } else { Status::Unknown }
    }
}

/// A derived id wins over the agent's own, or the agent could pay one order twice.
fn id(rule: &FinancialTool, order: &Order<'_>) -> Result<Uuid, Invalid> {
    let Some(argument) = rule.id_from.as_deref().and_then(copied_argument) else {
        let is_as_written = |id: &Uuid| order.id.as_str() == Some(&id.to_string());
        return order.id.parse_str().filter(is_as_written).ok_or(Invalid::Id);
    };
    let value = &order.args[argument];
    let text = value.as_str().map(str::to_owned).or_else(|| Some(value.as_i64()?.to_string()));
    let text = text.filter(|text| !text.is_empty()).ok_or(Invalid::IdArgument(argument.into()))?;
    let hash = object! { "tool": &order.tool.name, "value": text }.digest().0;
    Ok(uuid::Builder::from_random_bytes(std::array::from_fn(|at| hash[at])).into_uuid())
}

fn amount(rule: &FinancialTool, budget: &Budget, args: &Json) -> Result<i64, Invalid> {
    let amount = rule.amount_field.as_deref().unwrap_or("amount");
    let currency = rule.currency_field.as_deref().unwrap_or("currency");
    if args[currency].as_str() != Some(&budget.currency) {
        return Err(Invalid::Currency(currency.into(), budget.currency.clone()));
    }
    args[amount].as_i64().filter(|amount| *amount > 0).ok_or(Invalid::Amount(amount.into()))
}

fn lookup(reconcile: &Reconcile, key: Digest) -> Lookup {
    let fill = |text: &String| if text == KEY_TEMPLATE { key.into() } else { Json::from(text) };
    Lookup {
        tool: reconcile.tool.clone(),
        args: Json::Object(reconcile.args.iter().map(|(name, text)| (name, fill(text))).collect()),
        status_path: reconcile.status_path.clone(),
        identity_path: reconcile.identity_path.as_deref().unwrap_or("idempotencyKey").into(),
        confirmed: reconcile.confirmed.clone(),
        failed: reconcile.failed.clone(),
    }
}
