//! The commands that relay MCP between stdio and HTTP.

pub mod bridge;
pub mod connect;
