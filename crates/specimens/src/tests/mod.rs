//! The verifier and capture, tried on the specimens.

mod building;
mod capture;
mod checks;
mod history;

use custody_evidence::Json;
use custody_evidence::verify::{Options, Report, Verifier};

use crate::World;

fn verify(world: &World, bundle: &Json, options: Options) -> Report {
    Verifier::with_options(world.trust(), options).bundle(bundle)
}
