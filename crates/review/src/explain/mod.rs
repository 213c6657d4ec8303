//! One call, explained.
//!
//! A [`Pack`] gathers all that bears on the call. An [`Account`] reads a pack, checks its receipt and
//! gives the ten answers. A [`Case`] is a pack with its answers and public keys, to be handed on.

mod account;
mod answers;
mod case;
mod consistency;
mod pack;

pub use account::{Account, Checked, Ground};
pub(crate) use account::{plain, without_commitments};
pub use answers::Answer;
pub use case::{Case, CaseCheck};
pub use pack::{Memory, Pack};
