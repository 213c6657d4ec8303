//! A standalone gateway against the reference: its sample configs, and its verifier.

mod python_verifier;
mod sample_configs;
