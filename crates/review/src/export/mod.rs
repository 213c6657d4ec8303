//! A period of evidence in a directory, with the proof that nothing is missing.

pub mod layout;
