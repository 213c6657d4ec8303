//! Tests of Custody on a real cluster.
