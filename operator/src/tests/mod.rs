//! Fixtures for the reconcilers' unit tests, and the tests of the generated files.

pub mod fixtures;
mod generated_files;
mod resource_reference;
