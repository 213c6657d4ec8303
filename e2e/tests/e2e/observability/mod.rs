//! Tests of exporters and alert rules.
