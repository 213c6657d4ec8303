//! `custody archive`, `custody unarchive`, and the same work in a gateway's pod.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use custody_evidence::Time;
use custody_evidence::receipt::{Predicate, field};
use custody_plumbing::objects::Bucket;
use custody_plumbing::{files, metrics};
use custody_review::export::Period;
use custody_store::upkeep::{Archive, Pruner, Segment};
use custody_store::{Kind, ReceiptsDir, Store};

use super::place::{Place, PlaceArgs};

use crate::commands::review::filters::PeriodArgs;
use crate::outcome::Outcome;
use crate::printing;

const DAY: Duration = Duration::from_secs(86_400);
/// How often a pod archives, and how soon it tries again.
const INTERVAL: Duration = Duration::from_secs(900);
const RETRY: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
#[group(skip)]
pub struct Archiving {
    /// The archive: s3://BUCKET/PREFIX, reached with the AWS_* variables, or a directory
    #[arg(long = "bucket", value_name = "URL", visible_alias = "archive")]
    archive: Option<String>,
    /// Keep calls in the store for only this many days, such as 90d
    #[arg(long, value_name = "DAYS", requires = "archive", value_parser = days)]
    retain: Option<Duration>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    archiving: Archiving,
    #[command(flatten)]
    place: PlaceArgs,
}

fn days(text: &str) -> Result<Duration, &'static str> {
    let days = text.strip_suffix('d').and_then(|number| number.parse::<u32>().ok());
    days.map(|days| DAY * days).ok_or("give a whole number of days, such as 90d")
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let done = self.archiving.run(&self.place.find().await?).await?;
        Ok(printing::line(done)?)
    }
}

impl Archiving {
    /// Archives a pod's store every so often, if it has an archive. Never ends.
    pub async fn keep_up(&self, namespace: &str, policy: &str, store_dir: &Path) {
        let help = "When the gateway last brought its archive up to date.";
        let archived_at = metrics::gauge("custody_gateway_archive_timestamp_seconds", help, &[]);
        while self.archive.is_some() {
            let gauge = archived_at.with_label_values::<&str>(&[]);
            let round =
                async { self.run(&Place::of_pod(namespace, policy, store_dir).await?).await };
            let pause = match round.await {
                Ok(done) => {
                    tracing::info!("{done}");
                    gauge.set(Time::now().millis() as f64 / 1000.0);
                    INTERVAL
                }
                Err(error) => {
                    tracing::error!("cannot archive: {error:#}");
                    RETRY
                }
            };
            tokio::time::sleep(pause).await;
        }
        std::future::pending().await
    }

    async fn run(&self, place: &Place) -> Result<String> {
        let url = self.archive.as_ref().context("name the archive with --bucket")?;
        let (archive, store) = (Archive(Bucket::open(url)?), place.open().await?);
        let mut done = format!("archived {} entries to {url}", archive.update(&store).await?);
        if let Some(age) = self.retain {
            let reason = format!("archived, and kept for {} days", age.as_secs() / DAY.as_secs());
            let pruner = Pruner { store: &store, key: place.key()?, reason: &reason };
            let dir = place.receipts_dir.clone().map(ReceiptsDir);
            let gone = |id| Ok(dir.iter().try_for_each(|dir| dir.remove(id).map(drop))?);
            let pruned = archive.retain(&pruner, Time::now().minus(age), gone).await?;
            done += &format!(", and pruned {}", pruned.leaves);
        }
        store.close().await;
        Ok(done)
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
        for segment in &segments {
            match self.extract(&archive, segment, period).await {
                Ok(count) => written += count,
                Err(error) => {
                    failures += 1;
                    printing::warning(format_args!("{error:#}"))?;
                }
            }
        }
        let out = self.out.display();
        printing::line(format_args!(
            "wrote {written} bundles to {out}; {failures} object(s) could not be read"
        ))?;
        Ok((failures == 0).into())
    }

    async fn extract(&self, archive: &Archive, segment: &Segment, period: Period) -> Result<usize> {
        let (dir, mut written) = (ReceiptsDir(self.out.clone()), 0);
        for bundle in archive.bundles(segment).await? {
            let statement = bundle.envelope.payload_json()?;
            let is_in_period = |time: Time| {
                period.from.is_none_or(|from| from <= time) && period.to.is_none_or(|to| time <= to)
            };
            if Predicate::of(&statement).get(field::TIMESTAMP).is_none_or(is_in_period) {
                dir.extract(bundle, &statement)?;
                written += 1;
            }
        }
        let salts = if self.include_salts { archive.salts(segment).await? } else { Vec::new() };
        for file in salts {
            let id = file[field::RECEIPT_ID.key()].parse_str().unwrap_or_default();
            if dir.path(Kind::Receipt, id).is_some_and(|receipt| receipt.exists()) {
                dir.write_salts(id, &file["salts"].to_compact())?;
            }
        }
        Ok(written)
    }
}
