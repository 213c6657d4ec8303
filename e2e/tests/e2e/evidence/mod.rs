//! The evidence formats, and the commands on them, against the reference's samples and its Python verifier.

mod canonical;
mod grants;
mod leaks;
mod privacy;
mod python_verifier;
mod vectors;
mod verify_command;

use custody_e2e::{Finished, Run, Site, python};
use custody_evidence::{Json, Object};

/// The answer of `evidence_formats.py` to the job `name`.
fn ask_python(name: &str, job: Object) -> Json {
    let job = job.with("job", name).to_compact();
    Json::parse(python("python/evidence_formats.py").input(job).ok()).unwrap()
}

/// Runs `custody` in a site's directory, with the words of a line as its arguments.
pub trait Shell {
    fn run(&self, line: &str) -> Finished;

    /// The output of a command that must succeed.
    #[track_caller]
    fn ok(&self, line: &str) -> String;
}

impl Shell for Site {
    fn run(&self, line: &str) -> Finished {
        self.command(line).finish()
    }

    fn ok(&self, line: &str) -> String {
        self.command(line).ok()
    }
}
