//! Answers a call that repeats an earlier financial operation. The operation is never sent again.

use custody_evidence::operation::{Record, Status};
use custody_evidence::receipt::{Predicate, field};
use custody_evidence::{Json, Object, capture, object};
use custody_protocol::upstream::Party;
use custody_protocol::{error_result, text_result};
use custody_store::{Entry, Filter, Kind, Operation, Order, Query, Result, Store};

use super::{Details, Payment, Payments, status_of};

/// What a retry is told.
pub struct Retry {
    /// The operation as it stands.
    pub record: Record,
    /// The result that the operation has had.
    pub result: Object,
    /// Where that result is on record.
    pub meta: Object,
}

impl Payments {
    /// `None` if `earlier` has the id of `payment` but is not the same call.
    pub async fn retry(
        &self,
        store: &dyn Store,
        payment: &Payment,
        earlier: &Operation,
    ) -> Result<Option<Retry>> {
        let is_same_call = earlier.binding == payment.reservation.binding
            || Some(earlier.binding) == self.sealer.blind_v1(payment.binding);
        let details = self.sealer.open_value::<Details>(&earlier.sealed);
        let Some(details) = details.filter(|_| is_same_call) else { return Ok(None) };
        let original = store.get(earlier.receipt).await?;
        let record = Record { status: status_of(earlier, original.as_ref()), ..details.record };
        let settled_by = earlier.outcome.and(earlier.settled_by);
        let meta = object! {
            "agent-custody/receipt": settled_by.unwrap_or(earlier.receipt),
            "agent-custody/retry-receipt": payment.details.record.original_receipt_id,
        };
        // Several users may share a grant. The provider's answer is only for the one who paid.
        let party = |details: &Json| Party::from_json(details).map(|party| party.id);
        if party(&details.party).is_some_and(|payer| Some(payer) != party(&payment.details.party)) {
            return Ok(Some(Retry { result: result(&record, None, None), meta, record }));
        }
        let settlement = match settled_by {
            Some(id) => store.get(id).await?,
            None => None,
        };
        let authorization = match original {
            Some(_) => None,
            None => authorization_of(store, earlier).await?,
        };
        Ok(Some(Retry {
            result: result(&record, original.as_ref(), settlement.as_ref()),
            meta: meta.with_some("agent-custody/authorization", authorization),
            record,
        }))
    }
}

async fn authorization_of(store: &dyn Store, operation: &Operation) -> Result<Option<Json>> {
    let (kind, id) = (Some(Kind::Authorization), Some(operation.receipt));
    let filter = Filter { kind, id, ..Filter::default() };
    let query = Query { filter, order: Order::NewestFirst, cursor: None, limit: 1 };
    let entry = store.page(&query).await?.entries.pop();
    Ok(entry.and_then(Entry::into_bundle).map(|bundle| bundle.to_json()))
}

/// The provider's answer if a receipt shows it, and otherwise the status in words. Results are kept
/// nowhere else, so that one that is private or erased is really gone.
fn result(record: &Record, original: Option<&Entry>, settlement: Option<&Entry>) -> Object {
    let shown = |receipt: Option<&Entry>| {
        let statement = receipt?.envelope.payload_json().ok()?;
        let result = Predicate::of(&statement).json(field::RESULT).as_object()?.clone();
        result.get(capture::REST).is_none().then(|| without_meta(result))
    };
    let first = shown(original);
    let said =
        format!("The operation was not sent again. Its status is {}.", record.status.as_str());
    match record.status {
        Status::Confirmed => {
            let first = first.filter(|result| result["isError"].as_bool() != Some(true));
            first.or_else(|| shown(settlement)).unwrap_or_else(|| text_result(said))
        }
        Status::Pending => first.unwrap_or_else(|| text_result(said)),
        Status::Unknown | Status::Submitted => first.unwrap_or_else(|| error_result(said)),
        Status::Failed => error_result(said),
    }
}

/// An upstream's `_meta` is about the first receipt, and may be a commitment.
fn without_meta(mut result: Object) -> Object {
    result.remove("_meta");
    result
}
