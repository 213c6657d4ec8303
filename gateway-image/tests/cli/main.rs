//! Tests that run the real program in a scratch directory, and need nothing else.
#![cfg(test)]

mod dev;
mod file_modes;
mod gateway;
mod limits;
mod log;
mod manual;
mod program;
mod relay;
mod released;
mod scratch;
mod verifier;
