//! Properties of random trees, chains and calls. `PROPTEST_RNG_SEED` chooses which.

mod capture;
mod delegation;
mod merkle;
