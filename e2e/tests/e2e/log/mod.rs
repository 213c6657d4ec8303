//! Tests of the log, the signer and the witness.

mod c2sp;
pub mod cable;
mod faults;
mod history;
mod moving;
mod rig;
