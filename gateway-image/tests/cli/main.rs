//! Tests that run the real program in a scratch directory, and need nothing else.
#![cfg(test)]

mod dev;
mod gateway;
mod limits;
mod log;
mod manual;
mod modes;
mod program;
mod relay;
mod released;
mod scratch;
mod verifier;
