//! What an agent believed, and what came of it.
//!
//! An agent's memory server keeps a [`Ledger`] of facts, each citing the receipt of the call that wrote
//! it. Receipts cite the facts that the agent had been shown. Following both gives a fact's [`Radius`].
//! Nobody signs a ledger, so none of this is attested.

mod ledger;
mod radius;

pub use ledger::{Ledger, Standing, describe, id_of};
pub use radius::{Radius, Use, Uses};
