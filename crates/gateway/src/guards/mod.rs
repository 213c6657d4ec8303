//! A guard is a setting that protects a tool by name, such as an approval rule or a pin. One that
//! names the wrong tool would leave the right one unprotected.
//!
//! So settings come into force only once each of their guards matches one of the [`KnownTools`].
//! Until then the gateway keeps its earlier settings, or denies every call.

mod fallback;
mod known_tools;
mod pins;

pub use fallback::Fallback;
pub(crate) use fallback::{Selected, SelectionInput};
pub use known_tools::{KnownTools, UnknownTools};
pub use pins::pin_of;
pub(crate) use pins::{Pin, Pins};
