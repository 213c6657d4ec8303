//! Claims an approval and a budget when a call begins, and releases them if it is never sent.

use std::collections::{BTreeMap, HashSet};

use custody_evidence::receipt::{Status, Summary};
use custody_evidence::{Digest, Time};
use custody_sql::{Result, Tx, values};
use uuid::Uuid;

use super::{budgets, metadata, operations};
use crate::{ClaimError, Claims, Reservation, Spend};

/// Whether a call may take its claims.
#[derive(Default)]
pub(crate) enum Admission {
    /// That is not known yet, because the store may have lost earlier claims, or because another
    /// call in the same transaction wants the same ones. Nothing was written.
    #[default]
    Postponed,
    Admitted,
    Refused(ClaimError),
    /// An earlier attempt has stored its intent, and another replica has since taken that over.
    TakenOver,
}

/// The claims that one transaction takes. Each is checked by reading, and then taken by statements
/// that require it to be free still.
#[derive(Default)]
pub(crate) struct Claimer {
    /// The requests whose approval a call has found spent.
    answered: Vec<(Uuid, Uuid)>,
    spent: HashSet<Uuid>,
    operations: HashSet<Digest>,
    /// The amount that is reserved of each budget.
    reserved: BTreeMap<String, i64>,
}

impl Claimer {
    /// Decides whether `call` gets all of its `claims`, or none.
    pub fn admit(&mut self, tx: &mut Tx, call: Uuid, claims: &Claims) -> Result<Admission> {
        let Claims { approval, operation } = claims;
        if let Some(new) = operation
            && let Some(verdict) = self.check_operation(tx, new)?
        {
            return Ok(verdict);
        }
        if let Some(spend) = approval {
            if !is_unspent(tx, spend)? {
                // The request is marked all the same, so that the next call opens a new one.
                self.answered.extend(spend.request().map(|request| (request, call)));
                return Ok(Admission::Refused(ClaimError::Spent));
            }
            if !self.spent.insert(spend.id()) {
                return Ok(Admission::Postponed);
            }
            self.answered.extend(spend.request().map(|request| (request, call)));
        }
        if let Some(new) = operation {
            self.operations.insert(new.key);
            *self.reserved.entry(budgets::key(&new.budget)).or_default() += new.amount;
        }
        Ok(Admission::Admitted)
    }

    fn check_operation(&self, tx: &mut Tx, new: &Reservation) -> Result<Option<Admission>> {
        if let Some(existing) = operations::get(tx, &new.key)? {
            return Ok(Some(Admission::Refused(ClaimError::Exists(Box::new(existing)))));
        }
        let Some(left) = budgets::left_after(tx, new)? else {
            return Ok(Some(Admission::Refused(ClaimError::OverBudget)));
        };
        let reserved = self.reserved.get(&budgets::key(&new.budget)).copied().unwrap_or(0);
        Ok((reserved > left || self.operations.contains(&new.key)).then_some(Admission::Postponed))
    }

    /// Finalizes the claims of the calls that have `ended`, and takes those of the `admitted` ones.
    pub fn save<'a>(
        mut self,
        tx: &mut Tx,
        ended: &[&Summary],
        admitted: impl Iterator<Item = (&'a Summary, &'a Claims)>,
    ) -> Result<()> {
        for receipt in ended.iter().filter(|receipt| !was_sent(receipt)) {
            let budget = operations::budget_of(tx, &receipt.id)?;
            budget.into_iter().for_each(|budget| _ = self.reserved.entry(budget).or_default());
        }
        // The locks are taken in one order, so that two replicas never wait for each other.
        self.reserved.keys().try_for_each(|budget| budgets::lock(tx, budget))?;
        ended.iter().try_for_each(|receipt| finalize(tx, receipt))?;
        for (call, Claims { approval, operation }) in admitted {
            if let Some(approval) = approval {
                spend(tx, approval, &call.id)?;
            }
            if let Some(reservation) = operation {
                operations::reserve(tx, call, reservation)?;
            }
        }
        for (request, call) in &self.answered {
            let mark = "UPDATE requests SET spent_by = $2 WHERE id = $1 AND spent_by IS NULL";
            tx.write(mark, &values![request, call])?;
        }
        Ok(())
    }
}

/// Makes a call's claims final or releases them, as its `receipt` says.
fn finalize(tx: &mut Tx, receipt: &Summary) -> Result<()> {
    let id = values![&receipt.id];
    if was_sent(receipt) {
        return tx.write("DELETE FROM requests WHERE spent_by = $1", &id).map(drop);
    }
    tx.write("DELETE FROM spent WHERE receipt = $1 AND rounds = 1", &id)?;
    tx.write("UPDATE requests SET spent_by = NULL WHERE spent_by = $1", &id)?;
    operations::cancel(tx, &receipt.id)
}

fn was_sent(receipt: &Summary) -> bool {
    receipt.status.is_none_or(Status::is_forwarded)
}

fn is_unspent(tx: &mut Tx, spend: &Spend) -> Result<bool> {
    match spend {
        Spend::Approval { id, issued_at, .. } => {
            let (is_spent, recovered_at): (bool, Option<Time>) = tx.one(
                "SELECT COUNT(*), (SELECT value FROM marks WHERE name = $2)
                 FROM spent WHERE approval = $1",
                &values![id, metadata::RECOVERED_AT],
            )?;
            Ok(!is_spent && recovered_at < Some(*issued_at))
        }
        Spend::RoundAfter(previous) => {
            tx.one("SELECT COUNT(*) FROM spent WHERE receipt = $1", &values![previous])
        }
    }
}

fn spend(tx: &mut Tx, spend: &Spend, call: &Uuid) -> Result<()> {
    let sql = match spend {
        Spend::Approval { .. } => "INSERT INTO spent VALUES ($1, $2, 1) ON CONFLICT DO NOTHING",
        Spend::RoundAfter(_) => {
            "UPDATE spent SET receipt = $2, rounds = rounds + 1 WHERE receipt = $1"
        }
    };
    tx.require(sql, &values![&spend.id(), call])
}

impl Spend {
    fn id(&self) -> Uuid {
        let (Self::Approval { id, .. } | Self::RoundAfter(id)) = self;
        *id
    }

    fn request(&self) -> Option<Uuid> {
        if let Self::Approval { request, .. } = self { *request } else { None }
    }
}
