//! `custody demo`

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs};

use anyhow::ensure;

use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Args {
    /// An empty directory for the keys and the evidence [default: a new temporary one]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let dir = match self.dir {
            Some(dir) => std::path::absolute(dir)?,
            None => tempfile::Builder::new()
                .prefix("custody-demo-")
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir()?
                .keep(),
        };
        let is_used = fs::read_dir(&dir).is_ok_and(|mut entries| entries.next().is_some());
        ensure!(!is_used, "{} is not empty; name another --dir", dir.display());
        custody_demo::tour(&env::current_exe()?, &dir, &mut printing::stdout()).await?;
        Ok(Outcome::Success)
    }
}
