//! Tests against real clusters, servers, clients and verifiers. `e2e/run` runs them.
//!
//! Each module is an area, and the script of the same name in `setup/` installs what it needs.
#![cfg(test)]

mod agentdojo;
mod cluster;
mod evidence;
mod gateway;
mod log;
mod manual;
mod observability;
mod portal;
mod protocol;
mod review;
mod store;
mod upgrade;
mod verifier;
