//! The parts that several resources share.

mod interval;
mod keys;
mod network;
mod observed;
mod pod;
mod references;
pub(crate) mod schema;
mod storage;

pub use custody_settings::FieldError;
pub use interval::*;
pub use keys::*;
pub use network::*;
pub use observed::*;
pub use pod::*;
pub use references::*;
pub use storage::*;
