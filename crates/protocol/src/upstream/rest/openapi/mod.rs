//! The operations of an OpenAPI document, as tools.
//!
//! A [`Document`] has [`Operation`]s. [`Tools`] makes a route of each chosen one, and names those that
//! cannot be served. A route keeps two schemas. The one that checks arguments is complete, and has the
//! API's own names. The one that agents see is made from it, to suit a model.

mod body;
mod document;
mod download;
mod error;
mod input;
mod listing;
mod loader;
mod operation;
mod pattern;
mod route;
mod schema;
mod style;
mod swagger;
mod tools;
mod trim;

pub use self::document::Document;
pub use self::error::{DocumentError, SkipReason};
pub(super) use self::loader::Loader;
pub use self::operation::Operation;
pub use self::tools::Tools;
