//! Tests of the run verifier.
