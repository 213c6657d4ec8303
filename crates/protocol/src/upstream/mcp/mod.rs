//! An MCP client for either era, over [`http`] or to a [`child`].

mod child;
mod connection;
mod http;
mod inbox;
mod incoming;
mod listing;
mod message;
mod multiplexer;
mod requests;
mod sessions;
mod subscription;

pub use self::child::Launcher;
pub use self::connection::Server;
pub use self::http::HttpConnector;
pub use self::sessions::{Claim, SessionDirectory, Sessions, SweepResult};
pub use self::subscription::Watch;
