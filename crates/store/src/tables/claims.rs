//! Claims an approval and a budget when a call begins, and releases them if it is never sent.

use custody_evidence::Time;
use custody_evidence::receipt::{Status, Summary};
use custody_sql::{Result, Tx, values};
use uuid::Uuid;

use super::{metadata, operations};
use crate::{ClaimError, Claims, Spend};

/// Takes all of `claims` for `call`, or none.
pub(crate) fn take(tx: &mut Tx, call: &Summary, claims: &Claims) -> Result<Option<ClaimError>> {
    if let Some(reservation) = &claims.operation
        && let Some(error) = operations::check(tx, reservation)?
    {
        return Ok(Some(error));
    }
    if let Some(approval) = &claims.approval
        && !spend(tx, approval, &call.id)?
    {
        return Ok(Some(ClaimError::Spent));
    }
    if let Some(reservation) = &claims.operation {
        operations::reserve(tx, call, reservation)?;
    }
    Ok(None)
}

/// Makes a call's claims final or releases them, as its `receipt` says.
pub(crate) fn finalize(tx: &mut Tx, receipt: &Summary) -> Result<()> {
    let id = values![&receipt.id];
    if receipt.status.is_none_or(Status::is_forwarded) {
        return tx.execute("DELETE FROM requests WHERE spent_by = $1", &id).map(drop);
    }
    tx.execute("DELETE FROM spent WHERE receipt = $1 AND rounds = 1", &id)?;
    tx.execute("UPDATE requests SET spent_by = NULL WHERE spent_by = $1", &id)?;
    operations::cancel(tx, &receipt.id)
}

fn spend(tx: &mut Tx, spend: &Spend, call: &Uuid) -> Result<bool> {
    match spend {
        Spend::Approval { id, issued_at, request } => {
            if metadata::get(tx, metadata::RECOVERED_AT)?
                .is_some_and(|time: Time| *issued_at <= time)
            {
                return Ok(false);
            }
            let insert = "INSERT INTO spent VALUES ($1, $2, 1) ON CONFLICT DO NOTHING";
            let is_first = tx.execute(insert, &values![id, call])? == 1;
            if let Some(request) = request {
                // The request is marked even if the approval was already spent, so that the next
                // call opens a new one.
                let mark = "UPDATE requests SET spent_by = $2 WHERE id = $1 AND spent_by IS NULL";
                tx.execute(mark, &values![request, call])?;
            }
            Ok(is_first)
        }
        Spend::RoundAfter(previous) => {
            let pass_on = "UPDATE spent SET receipt = $2, rounds = rounds + 1 WHERE receipt = $1";
            Ok(tx.execute(pass_on, &values![previous, call])? == 1)
        }
    }
}
