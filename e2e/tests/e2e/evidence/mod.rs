//! The evidence formats, against the reference's samples and its Python verifier.

mod canonical;
mod verdicts;
mod vectors;

use custody_e2e::{Run, python};
use custody_evidence::{Json, Object};

/// The answer of `evidence_formats.py` to the job `name`.
fn ask_python(name: &str, job: Object) -> Json {
    let job = job.with("job", name).to_compact();
    Json::parse(python("python/evidence_formats.py").input(job).ok()).unwrap()
}
