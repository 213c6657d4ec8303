//! Maintenance of a store: archiving, pruning, backup, restore, recovery and moving it to Postgres.

mod archive;
mod backup;
mod copy;
mod migrate;
mod prune;
mod recovery;

pub use archive::{Archive, Bundles, Segment};
pub use backup::{back_up, restore};
pub use migrate::migrate;
pub use prune::{Pruned, Pruner};
pub use recovery::{Budgets, LogUse};

pub(crate) use recovery::{StoreState, compare};
