//! Explains one call.
//!
//! A [`Pack`] gathers everything that relates to the call. An [`Explanation`] reads a pack and gives the
//! ten answers. A [`Case`] is a pack with its answers and public keys, to be given to somebody else.

mod answers;
mod case;
mod consistency;
mod explanation;
mod pack;

pub use answers::Answer;
pub use case::{Case, CaseCheck};
pub use explanation::{Explanation, RelevantRule, VerifyState};
pub(crate) use explanation::{display_text, without_commitments};
pub use pack::{AgentMemory, Pack};
