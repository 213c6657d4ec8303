//! Tests of the evidence formats.
