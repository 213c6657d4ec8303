//! Traces the facts in an agent's memory through the calls that used them.
//!
//! An agent's memory server keeps a [`Ledger`] of facts, each of which cites the receipt of the call
//! that wrote it. Receipts cite the facts that the agent had been shown. Following both links gives a
//! fact's [`BlastRadius`]. A ledger is not signed, so none of this is attested.

mod blast_radius;
mod facts;

pub use blast_radius::{BlastRadius, ConsumerIndex, FactConsumer};
pub use facts::{FactStatus, Ledger, describe, id_of};
