//! Keeps a guard that names the wrong tool from leaving the right one unprotected.
//!
//! Settings come into force only once each of their guards matches a tool among the [`Offers`].
//! Until then the [`Selection`] keeps earlier settings, or has every call denied.

mod offers;
mod pins;
mod selection;

pub use offers::{Offers, UnknownTools};
pub use pins::pin_of;
pub(crate) use pins::{Mismatch, Pins};
pub use selection::Fallback;
pub(crate) use selection::{Choice, Selection};
