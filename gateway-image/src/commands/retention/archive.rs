//! `custody archive` and `custody unarchive`

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use custody_plumbing::files;
use custody_plumbing::http::describe;
use custody_plumbing::objects::Bucket;
use custody_retention::{Archiver, extract_segment};
use custody_store::ReceiptsDir;
use custody_store::maintenance::Archive;

use super::storage::StorageArgs;
use crate::commands::review::filters::PeriodArgs;
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
#[group(skip)]
pub struct ArchiveArgs {
    /// The archive: s3://BUCKET/PREFIX, reached with the AWS_* variables, or a directory
    #[arg(long = "bucket", value_name = "URL", visible_alias = "archive")]
    archive: Option<String>,
    /// Keep calls in the store for only this many days, such as 90d
    #[arg(long, value_name = "DAYS", requires = "archive", value_parser = days)]
    retain: Option<u32>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archive_args: ArchiveArgs,
    #[command(flatten)]
    storage: StorageArgs,
}

fn days(text: &str) -> Result<u32, &'static str> {
    let days = text.strip_suffix('d').and_then(|number| number.parse().ok());
    days.ok_or("give a whole number of days, such as 90d")
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let storage = self.storage.find().await?;
        let archiver = self.archive_args.archiver().context("name the archive with --bucket")?;
        Ok(printing::line(archiver.run_once(&storage).await?)?)
    }
}

impl ArchiveArgs {
    pub fn archiver(self) -> Option<Archiver> {
        Some(Archiver { url: self.archive?, retain_days: self.retain })
    }
}

#[derive(clap::Args)]
pub struct Extract {
    /// The archive: s3://BUCKET/PREFIX, reached with the AWS_* variables, or a directory
    #[arg(long, value_name = "URL", visible_alias = "archive")]
    bucket: String,
    /// The directory to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    period: PeriodArgs,
    /// Also write the salts of private receipts, which are as sensitive as their values
    #[arg(long)]
    include_salts: bool,
}

impl Extract {
    pub async fn run(self) -> Result<Outcome> {
        let (period, archive) = (self.period.period()?, Archive(Bucket::open(&self.bucket)?));
        let (segments, mut written, mut failures) = (archive.segments().await?, 0, 0);
        ensure!(
            !segments.is_empty(),
            "there is no archive at {}; give the --bucket that `custody archive` had",
            self.bucket
        );
        files::create_dir(&self.out)?;
        let dir = ReceiptsDir(self.out.clone());
        for segment in &segments {
            match extract_segment(&archive, segment, period, &dir, self.include_salts).await {
                Ok(count) => written += count,
                Err(error) => {
                    failures += 1;
                    printing::warning(describe(&error))?;
                }
            }
        }
        let out = self.out.display();
        outln!("wrote {written} bundles to {out}; {failures} object(s) could not be read")?;
        Ok((failures == 0).into())
    }
}
