//! Runs transactions on a connection that is opened on demand, and again after any failure.

use custody_sql::{Connection, Mode, Tx};

use crate::connect::{Access, connect};
use crate::{Error, Location, Result};

pub(crate) struct Session {
    location: Location,
    access: Access,
    connection: Option<Box<dyn Connection>>,
    /// Whether there is a new connection that [`Session::transact_noting_reconnection`] has yet to report.
    has_reconnected: bool,
}

impl Session {
    pub fn new(location: &Location, access: Access) -> Self {
        Self { location: location.clone(), access, connection: None, has_reconnected: false }
    }

    /// Runs `work` in a transaction. If it fails, the connection is dropped, which rolls it back.
    pub fn transact<T, E: Into<Error>>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx) -> Result<T, E>,
    ) -> Result<T> {
        let mut connection = self.begin(mode)?;
        let outcome = work(connection.as_mut()).map_err(E::into)?;
        self.commit(connection).map(|()| outcome)
    }

    /// Like [`Session::transact`], and tells `work` whether a connection was lost since the last call.
    pub fn transact_noting_reconnection<T>(
        &mut self,
        mode: Mode,
        work: impl FnOnce(&mut Tx, bool) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.begin(mode)?;
        let outcome = work(connection.as_mut(), std::mem::take(&mut self.has_reconnected))?;
        self.commit(connection).map(|()| outcome)
    }

    /// Closes the connection if it would otherwise keep the memory of a large row.
    pub fn release_buffers(&mut self) {
        self.connection.take_if(|connection| connection.has_large_buffers());
    }

    fn begin(&mut self, mode: Mode) -> Result<Box<dyn Connection>> {
        let open = self.connection.take().and_then(|mut it| (!it.is_closed()).then_some(it));
        let mut connection = open.map_or_else(|| self.connect(), Ok)?;
        connection.begin(mode)?;
        Ok(connection)
    }

    fn commit(&mut self, mut connection: Box<dyn Connection>) -> Result<()> {
        connection.commit()?;
        self.connection = Some(connection);
        Ok(())
    }

    fn connect(&mut self) -> Result<Box<dyn Connection>> {
        let connection = connect(&self.location, self.access)?;
        match self.access {
            Access::Read | Access::ReadAgain => self.access = Access::ReadAgain,
            Access::Write => self.access = Access::WriteAgain,
            Access::WriteAgain => self.has_reconnected = true,
        }
        Ok(connection)
    }
}

/// Runs `work` on a thread that may block, as every use of a [`Session`] does.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::closed())?
}
