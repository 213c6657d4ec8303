//! Tests of the verifier, of capture and of building receipts.

mod building;
mod capture;
mod checks;
mod consistency;

use custody_evidence::Json;
use custody_evidence::verify::{Options, Report, Verifier};

use crate::World;

fn verify(world: &World, bundle: &Json, options: Options) -> Report {
    Verifier::with_options(world.trust(), options).bundle(bundle)
}
