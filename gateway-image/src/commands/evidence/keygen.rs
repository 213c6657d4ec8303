//! `custody keygen`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use custody_evidence::PrivateKey;
use custody_plumbing::files;

use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Args {
    /// The directory for the two files, which is created if necessary
    #[arg(long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// The name of the files: NAME.key is the private key, and NAME.pub is the public key
    #[arg(long, value_name = "NAME")]
    name: String,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        ensure!(
            !self.name.is_empty() && !self.name.contains(std::path::is_separator),
            "--name must be a file name without a directory; give that with --dir"
        );
        let [private, public] =
            ["key", "pub"].map(|kind| self.dir.join(format!("{}.{kind}", self.name)));
        for path in [&private, &public] {
            let path_name = path.display();
            ensure!(
                !path.exists(),
                "{path_name} exists, and a key is never replaced; choose another --name"
            );
        }
        let key = PrivateKey::generate();
        files::create_dir(&self.dir)?;
        files::create(&private, key.to_pem().expose())?;
        files::public::create(&public, key.public().to_pem())?;
        let (private, public) = (private.display(), public.display());
        printing::text(format!("keyid {}\nprivate {private}\npublic  {public}\n", key.id()))?;
        Ok(Outcome::Success)
    }
}
