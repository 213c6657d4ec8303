//! Who is calling, under which grant, and whether that grant still stands.

mod admission;
mod caller;
mod held;
mod leaks;
mod party;
mod standing;
mod table;

pub(crate) use admission::{Admission, Unadmitted};
pub use caller::{Authenticator, Caller, Identity};
pub(crate) use held::Held;
pub(crate) use leaks::Leaks;
pub(crate) use standing::{Lapse, Revocations};
pub use table::Grants;
