//! The commands, in groups. Each defines its flags, and calls the libraries that do its work.

pub mod approvals;
pub mod cluster;
pub mod completions;
pub mod evidence;
pub mod gateway;
pub mod log;
pub mod portal;
pub mod relay;
pub mod retention;
pub mod review;
pub mod verifier;
