//! Tracks the live processes that write to the store. Work whose owner has no row here can be taken
//! over.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use custody_plumbing::files::{self, FileError};
use custody_sql::{Result, Tx, values};
use uuid::Uuid;

use crate::Location;

/// The directory of the lock files, within a store's.
const LOCK_DIR: &str = "owners";
/// Leases go by the server's clock, since those of replicas may disagree.
const NOW: &str = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 AS BIGINT)";
const SERVER_START: &str = "CAST(EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1000 AS BIGINT)";

/// An owner, and when its lease runs out.
pub(crate) type Lease = (i64, i64);

/// This process, as an owner.
pub(crate) struct Owner {
    pub id: i64,
    liveness: Liveness,
}

enum Liveness {
    /// A locked file in `dir`, which the kernel unlocks the moment that the process dies.
    Lock { dir: PathBuf, _file: File },
    /// A lease that must be renewed. Other owners are not expired before `grace_until`.
    Lease { length: Duration, renewed: Instant, grace_until: Instant },
}

impl Owner {
    pub fn new(location: &Location, lease: Duration) -> Result<Self> {
        let id = (Uuid::new_v4().as_u64_pair().0 >> 1) as i64;
        let liveness = match location {
            Location::Dir(store) => {
                let dir = store.join(LOCK_DIR);
                let file = create_lock(&dir, id)?;
                Liveness::Lock { dir, _file: file }
            }
            Location::Postgres { .. } => {
                let now = Instant::now();
                Liveness::Lease { length: lease, renewed: now, grace_until: now }
            }
        };
        Ok(Self { id, liveness })
    }

    /// Registers this owner.
    pub fn join(&mut self, tx: &mut Tx) -> Result<()> {
        if let Liveness::Lease { length, grace_until, .. } = &mut self.liveness {
            // Leases that ran out while the server was down may be those of living replicas.
            let outage = format!(
                "SELECT COUNT(*) FROM owners WHERE expires < {NOW} AND {NOW} - {SERVER_START} < $1"
            );
            if tx.one(&outage, &values![length.as_millis() as u64])? {
                *grace_until = Instant::now() + *length;
            }
        }
        self.renew(tx)
    }

    /// Registers this owner again, since the database may now be a different copy.
    pub fn rejoin(&mut self, tx: &mut Tx) -> Result<()> {
        match &mut self.liveness {
            Liveness::Lock { dir, _file: file } => *file = create_lock(dir, self.id)?,
            // An older copy has older leases, whose owners may well be alive.
            Liveness::Lease { length, grace_until, .. } => *grace_until = Instant::now() + *length,
        }
        self.renew(tx)
    }

    pub fn leases_of_others(&self, tx: &mut Tx) -> Result<Vec<Lease>> {
        let sql = "SELECT id, expires FROM owners WHERE id <> $1 AND expires IS NOT NULL";
        tx.all(sql, &values![self.id])
    }

    /// How often [`Owner::renew`] must be called, if at all.
    pub fn renewal_interval(&self) -> Option<Duration> {
        match self.liveness {
            Liveness::Lock { .. } => None,
            Liveness::Lease { length, .. } => Some(length / 5),
        }
    }

    pub fn renew(&mut self, tx: &mut Tx) -> Result<()> {
        let Liveness::Lease { length, renewed, grace_until } = &mut self.liveness else {
            let insert = "INSERT INTO owners VALUES ($1, NULL) ON CONFLICT DO NOTHING";
            return tx.write(insert, &values![self.id]).map(drop);
        };
        let upsert = format!(
            "INSERT INTO owners VALUES ($1, {NOW} + $2)
             ON CONFLICT (id) DO UPDATE SET expires = excluded.expires"
        );
        tx.write(&upsert, &values![self.id, length.as_millis() as u64])?;
        let marker = format!("INSERT INTO crash_marker VALUES (1, {NOW}) ON CONFLICT DO NOTHING");
        tx.write(&marker, &[])?;
        // If the database was unreachable, the others could not renew either, so they get time to
        // do so.
        if renewed.elapsed() > *length / 2 {
            *grace_until = Instant::now() + *length;
        }
        *renewed = Instant::now();
        Ok(())
    }

    /// Removes the other owners that have died. Later queries see that, although on Postgres it takes
    /// effect only with the commit.
    pub fn expire_others(&self, tx: &mut Tx) -> Result<()> {
        match &self.liveness {
            Liveness::Lock { dir, .. } => {
                for id in tx.all("SELECT id FROM owners WHERE id <> $1", &values![self.id])? {
                    if is_dead(dir, id) {
                        remove(tx, id)?;
                        fs::remove_file(lock_file(dir, id)).ok();
                    }
                }
            }
            Liveness::Lease { length, renewed, grace_until } => {
                let expired = format!("FROM owners WHERE id <> $1 AND expires < {NOW}");
                if renewed.elapsed() < *length / 2
                    && *grace_until <= Instant::now()
                    && tx.one(&format!("SELECT COUNT(*) {expired}"), &values![self.id])?
                {
                    // A row that is locked is being renewed, or removed by another replica.
                    let delete = format!(
                        "DELETE FROM owners WHERE id IN (SELECT id {expired} FOR UPDATE SKIP LOCKED)"
                    );
                    tx.write(&delete, &values![self.id])?;
                    tx.flush()?;
                }
            }
        }
        Ok(())
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Liveness::Lock { dir, .. } = &self.liveness {
            fs::remove_file(lock_file(dir, self.id)).ok();
        }
    }
}

/// Whether `owner` is the one that does the work which a single process can do for all.
pub(crate) fn is_leader(tx: &mut Tx, owner: i64) -> Result<bool> {
    Ok(tx.one::<Option<i64>>("SELECT MIN(id) FROM owners", &[])?.is_none_or(|id| id == owner))
}

/// Whether any owner is alive.
pub(crate) fn any_alive(tx: &mut Tx, location: &Location) -> Result<bool> {
    let Location::Dir(store) = location else {
        let sql = format!("SELECT COUNT(*) FROM owners WHERE expires >= {NOW}");
        return Ok(tx.one::<u64>(&sql, &[])? > 0);
    };
    let ids: Vec<i64> = tx.all("SELECT id FROM owners", &[])?;
    Ok(ids.into_iter().any(|id| !is_dead(&store.join(LOCK_DIR), id)))
}

pub(crate) fn remove(tx: &mut Tx, id: i64) -> Result<()> {
    tx.write("DELETE FROM owners WHERE id = $1", &values![id]).map(drop)
}

fn lock_file(dir: &Path, id: i64) -> PathBuf {
    dir.join(format!("{id:016x}"))
}

fn create_lock(dir: &Path, id: i64) -> Result<File, FileError> {
    files::create_dir(dir)?;
    let file = files::open_new(&lock_file(dir, id))?;
    file.lock().map_err(FileError::at("lock a file in", dir))?;
    Ok(file)
}

fn is_dead(dir: &Path, id: i64) -> bool {
    match File::open(lock_file(dir, id)) {
        Ok(file) => file.try_lock_shared().is_ok(),
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
}
