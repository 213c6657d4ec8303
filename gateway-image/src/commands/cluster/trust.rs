//! `custody trust`

use std::collections::BTreeSet;
use std::path::PathBuf;

use custody_cluster::ClusterArgs;
use custody_evidence::Json;
use custody_evidence::trust::Role;
use custody_plumbing::files;

use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a trust file with the public keys of policies, their logs and their witnesses
    Export(Export),
}

#[derive(clap::Args)]
pub struct Export {
    /// The CustodyPolicy whose keys to export; may be repeated [default: all in the namespace]
    #[arg(long, value_name = "NAME", visible_alias = "gateway")]
    policy: Vec<String>,
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Also write each key to this directory as ROLE-ID.pub, for other verifiers
    #[arg(long, value_name = "DIR")]
    pem_dir: Option<PathBuf>,
    #[command(flatten)]
    scope: ClusterArgs,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let Self::Export(args) = self;
        let trust = args.scope.connect().await?.trust(&args.policy).await?;
        if let Some(dir) = &args.pem_dir {
            files::public::create_dir(dir)?;
            for entry in &trust.keys {
                let role = Json::encode(&entry.role);
                let name =
                    format!("{}-{}.pub", role.as_str().unwrap_or("key"), entry.key.id().short());
                files::public::replace(dir.join(name), entry.key.to_pem())?;
            }
        }
        match &args.out {
            Some(file) => files::public::replace(file, trust.to_file())?,
            None => printing::text(trust.to_file())?,
        }
        printing::note(format_args!(
            "{} keys, with the fingerprint {}",
            trust.keys.len(),
            trust.fingerprint()
        ))?;
        let witnesses = trust.in_role(Role::Witness).filter_map(|entry| entry.name.as_deref());
        let witnesses = Vec::from_iter(BTreeSet::from_iter(witnesses));
        match witnesses.is_empty() {
            true => printing::warning("it has no witness, so what it verifies is UNWITNESSED")?,
            false => printing::note(format_args!("witnesses: {}", witnesses.join(", ")))?,
        }
        Ok(Outcome::Success)
    }
}
