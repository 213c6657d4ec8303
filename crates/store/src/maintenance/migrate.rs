//! Moves a store to another database while it serves. What can no longer change is copied first.
//! Then the store stops admitting calls, those in flight end, the rest is copied, and it never
//! takes a write again, so that no approval or budget can be spent in both places.

use std::time::{Duration, Instant};

use custody_sql::{Mode, Tx, values};

use super::copy::{self, TABLES, Target};
use crate::connect::Access;
use crate::session::{Session, blocking};
use crate::tables::owners::Owner;
use crate::tables::{Layout, metadata, search};
use crate::{Error, Kind, Location, Options, Reader, Result, Seq, StoreState};

/// The rows of the append-only tables that can no longer change.
#[derive(Clone, Copy)]
struct StablePrefix {
    /// The last entry before the first that has no proof.
    seq: Seq,
    newest: Seq,
}

impl StablePrefix {
    fn read(tx: &mut Tx) -> Result<Self> {
        let newest = search::settled_newest(tx, Layout::Current)?;
        let unlogged: Option<Seq> = tx.one("SELECT MIN(seq) FROM live_outbox", &[])?;
        Ok(Self { seq: unlogged.map_or(newest, |seq| newest.min(seq - 1)), newest })
    }

    fn condition(self, table: &str) -> String {
        match table {
            "entries" | "bodies" | "proofs" => format!("seq <= {}", self.seq),
            "body_batches" | "proof_batches" => format!("first <= {}", self.seq),
            "heads" => "TRUE".into(),
            _ => "FALSE".into(),
        }
    }
}

/// Moves the store at `from` to the empty location `to`, and returns how many entries it holds.
/// Gives up, and leaves `from` serving, if its calls take longer than `timeout` to end.
pub async fn migrate(from: &Location, to: &Location, timeout: Duration) -> Result<u64> {
    Reader::open(from).await?;
    let (from, to) = (from.clone(), to.clone());
    blocking(move || {
        let mut source = Session::new(&from, Access::Write);
        let before = source.transact(Mode::Snapshot, metadata::state)?;
        let resumed = match before {
            // An earlier run was cut short.
            StoreState::Draining => StoreState::Serving,
            StoreState::Moved if is_filling(&to)? => StoreState::Serving,
            _ => before.check_serving().map(|()| before)?,
        };
        let mut target = Target::begin(&to)?;
        let stable = source.transact(Mode::Snapshot, |tx| {
            let stable = StablePrefix::read(tx)?;
            copy_where(tx, &mut target, |table| stable.condition(table)).map(|()| stable)
        })?;
        let copied = drain(&mut source, &from, timeout).and_then(|()| {
            source.transact(Mode::Snapshot, |tx| copy_rest(tx, &mut target, stable))
        });
        match copied {
            Ok(()) => target.finish(resumed),
            // The copy cannot serve, so the original may again.
            Err(error) => source
                .transact(Mode::Exclusive, |tx| metadata::set_state(tx, resumed))
                .and(Err(error)),
        }
    })
    .await
}

fn is_filling(location: &Location) -> Result<bool> {
    let state = Session::new(location, Access::Write).transact(Mode::Snapshot, metadata::state);
    Ok(state? == StoreState::Filling)
}

fn drain(source: &mut Session, location: &Location, timeout: Duration) -> Result<()> {
    let deadline = Instant::now() + timeout;
    loop {
        let in_flight: u64 = source.transact(Mode::Exclusive, |tx| {
            // The calls of a dead gateway are copied as they are, and closed by the next one.
            Owner::new(location, Options::default().lease)?.expire_others(tx)?;
            let select = "SELECT COUNT(*) FROM live_intents WHERE owner IN (SELECT id FROM owners)";
            let in_flight = tx.one(select, &[])?;
            let state = if in_flight == 0 { StoreState::Moved } else { StoreState::Draining };
            metadata::set_state(tx, state).map(|()| in_flight)
        })?;
        if in_flight == 0 {
            return Ok(());
        }
        if deadline <= Instant::now() {
            return Err(Error::Unusable(format!(
                "{in_flight} call(s) did not end in time; try again, or wait longer"
            )));
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn copy_rest(tx: &mut Tx, target: &mut Target, stable: StablePrefix) -> Result<()> {
    let prunings = "SELECT COUNT(*) FROM entries WHERE seq > $1 AND kind = $2";
    if tx.one(prunings, &values![stable.newest, Kind::Pruning])? {
        return Err(Error::Unusable("the store was pruned while it was copied; try again".into()));
    }
    copy_where(tx, target, |table| format!("NOT ({})", stable.condition(table)))
}

fn copy_where(tx: &mut Tx, target: &mut Target, condition: impl Fn(&str) -> String) -> Result<()> {
    let copy = |table| copy::rows(tx, table, &condition(table), |row| target.add(table, row));
    TABLES.into_iter().try_for_each(copy)
}
