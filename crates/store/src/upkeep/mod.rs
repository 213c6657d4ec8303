//! Keeping evidence for years: archiving, pruning, backing up, restoring and moving a store.

mod archive;
mod backup;
mod copy;
mod migrate;
mod prune;
mod standing;

pub use archive::{Archive, Segment};
pub use backup::{back_up, restore};
pub use migrate::migrate;
pub use prune::{Pruned, Pruner};
pub use standing::{Budgets, LogUse};

pub(crate) use standing::{Comparison, Standing, compare};

use crate::{Error, Result};

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::closed())?
}
