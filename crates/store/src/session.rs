//! Runs transactions on a connection that is opened on demand, and again after any failure.

use custody_sql::{Connection, Mode, Tx};

use crate::connect::{Access, connect};
use crate::{Error, Location, Result};

pub(crate) struct Session {
    location: Location,
    access: Access,
    connection: Option<Box<dyn Connection>>,
    /// How many connections have been opened.
    opened: u64,
}

impl Session {
    pub fn new(location: &Location, access: Access) -> Self {
        Self { location: location.clone(), access, connection: None, opened: 0 }
    }

    /// Runs `work` in a transaction, on a new connection if the last one is closed.
    pub fn transact<T, E: Into<Error>>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx) -> Result<T, E>,
    ) -> Result<T> {
        self.connect()?;
        self.transact_connected(mode, work)
    }

    /// Opens a connection unless one is open, and returns its number, counting from 1.
    pub fn connect(&mut self) -> Result<u64> {
        self.connection.take_if(|connection| connection.is_closed());
        if self.connection.is_none() {
            self.connection = Some(connect(&self.location, self.access)?);
            self.access = self.access.again();
            self.opened += 1;
        }
        Ok(self.opened)
    }

    /// Runs `work` in a transaction on the open connection. Any failure but a conflict closes that.
    pub fn transact_connected<T, E: Into<Error>>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx) -> Result<T, E>,
    ) -> Result<T> {
        let broken = || Error::Unavailable("its connection broke".into());
        let mut connection = self.connection.take().ok_or_else(broken)?;
        connection.begin(mode)?;
        let outcome = work(connection.as_mut()).map_err(E::into);
        let outcome = outcome.and_then(|outcome| Ok(connection.commit().map(|()| outcome)?));
        match outcome {
            Ok(_) => {}
            Err(Error::Conflict) => connection.roll_back()?,
            Err(error) => return Err(error),
        }
        self.connection = Some(connection);
        outcome
    }

    /// Closes the connection if it would otherwise keep the memory of a large row.
    pub fn release_buffers(&mut self) {
        self.connection.take_if(|connection| connection.has_large_buffers());
    }
}

/// Runs `work` on a thread that may block, as every use of a [`Session`] does.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::closed())?
}
