//! Stores a gateway's evidence in SQLite or Postgres.
//!
//! A call is written as an [`Intent`] before it is forwarded, and becomes a receipt when it ends.
//! Receipts and the gateway's other signed statements are [`Entry`]s, numbered in the order in which
//! they were stored. An entry is in the outbox until its proof from the log is recorded.
//!
//! A gateway writes through [`Store`]. Auditors' tools read through [`Records`]. [`Database`] is
//! both, and [`Reader`] only reads. The rules are written once, in `tables`, for both databases.

pub mod maintenance;
pub mod remote;

mod connect;
mod contract;
mod database;
mod disk_space;
mod error;
mod guards;
mod housekeeping;
mod in_flight;
mod location;
mod packing;
mod reader;
mod receipts_dir;
mod records;
mod revocation_cache;
mod session;
mod tables;
mod writer;

pub use connect::VERSION;
pub use contract::{Begun, Intent, OrphanedCall, Receipt, Revoked, Statement, Store, Unlogged};
pub use database::{Database, Options};
pub use disk_space::Volume;
pub use error::{Error, Result};
pub use guards::{
    ClaimError, Claims, Guards, Operation, OverLimit, Quota, Request, RequestState, Reservation,
    Spend,
};
pub use in_flight::InFlight;
pub use location::Location;
pub use maintenance::LogUse;
pub(crate) use maintenance::StoreState;
pub use packing::SharedTexts;
pub use reader::Reader;
pub use receipts_dir::{CallFile, Journal, Part, ReceiptsDir};
pub use records::{Counts, Entry, Filter, Kind, Mention, Order, Page, Query, Records, Seq};
pub use tables::history::{HistoryAccess, HistorySummary};
pub use tables::offers::Offer;
pub use tables::sessions::{SessionClaim, SweptSessions};
