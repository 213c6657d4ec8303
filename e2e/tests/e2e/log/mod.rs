//! Tests of the log, the signer and the witness.
