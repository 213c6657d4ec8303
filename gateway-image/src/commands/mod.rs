//! One module for each command: its flags, and the calls into the libraries that do its work.

pub mod completions;
