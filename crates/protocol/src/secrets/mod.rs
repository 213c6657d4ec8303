//! Keeping secrets out of what agents, receipts and logs show.
//!
//! [`Credentials`] picks the secrets out of settings. Whoever uses one [registers](register) it with
//! the process, and everything that an upstream says passes the [`Matcher`] of all that are [`known`].

mod credentials;
mod escapes;
mod filter;
mod log;
mod matcher;
mod registry;
mod searcher;

pub use self::credentials::Credentials;
pub use self::filter::Filter;
pub(crate) use self::log::relay_log;
pub use self::matcher::{MASK, Matcher};
pub(crate) use self::registry::{CallerSecrets, register_token};
pub use self::registry::{Registration, known, register, register_permanently};
pub use self::searcher::long_runs;
