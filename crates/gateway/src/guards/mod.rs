//! A guard is a setting that protects a tool by name, such as an approval rule or a pin. One that
//! names the wrong tool would leave the right one unprotected.
//!
//! So settings come into force only once each of their guards matches one of the [`KnownTools`].
//! Until then the gateway keeps its earlier settings, or denies every call.

mod known_tools;
mod pins;
mod selection;

pub use known_tools::{KnownTools, UnknownTools};
pub use pins::pin_of;
pub(crate) use pins::{Pin, Pins};
pub use selection::Fallback;
pub(crate) use selection::{Selected, SelectionInput};
