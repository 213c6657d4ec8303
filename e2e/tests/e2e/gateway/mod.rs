//! A standalone gateway against the reference: its sample configs, and its verifier.

mod guide_vectors;
mod isolation;
mod python_verifier;
mod stripe;
