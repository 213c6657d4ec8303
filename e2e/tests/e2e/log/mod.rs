//! Tests of the log, the signer and the witness.

mod c2sp;
pub mod fault_proxy;
mod faults;
mod history;
mod test_log;
mod transfers;
