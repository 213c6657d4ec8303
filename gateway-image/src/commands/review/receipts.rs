//! `custody receipts`

use std::cmp::Reverse;
use std::io::{self, BufWriter, Stdout};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use custody_plumbing::files;
use custody_review::Source;
use custody_review::listing::{Format, Listing};
use custody_review::search::{Found, Row, Search};
use custody_store::{Order, Seq};
use uuid::Uuid;

use super::filters::FilterArgs;
use super::source::{self, SourceArgs};
use crate::outcome::Outcome;
use crate::printing;

const TABLE_ROWS: usize = 50;
const PAGE_SIZE: usize = 1000;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);

type Out = Listing<BufWriter<Stdout>>;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List calls, newest first, with those that are still running or wait for the log
    #[command(alias = "ls")]
    List(Box<List>),
    /// Print a receipt's file, or save several
    Get(Box<Get>),
}

#[derive(clap::Args)]
pub struct List {
    /// The output format. With --follow, JSON is one object on each line
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
    /// The same as --output json
    #[arg(long, conflicts_with = "output")]
    json: bool,
    /// The maximum number of calls; 0 lists all [default: 50 in a table or with --follow, otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// List the oldest first, and then print each new receipt as it is stored
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    Csv,
}

#[derive(clap::Args)]
pub struct Get {
    /// The receipts' ids
    #[arg(required = true, value_name = "ID")]
    ids: Vec<Uuid>,
    /// Save each as DIR/ID.json
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
}

impl Command {
    pub async fn run(self) -> Result<Outcome> {
        match self {
            // With --follow the list never ends, so a closed pipe ends the command.
            Self::List(args) => args.run().await.or_else(|error| {
                Ok(printing::unless_closed(Err(error.downcast()?), Outcome::Success)?)
            }),
            Self::Get(args) => args.run().await,
        }
    }
}

impl List {
    async fn run(self) -> Result<Outcome> {
        let (search, opened) = (self.filters.search()?, self.source.open_all().await?);
        let sources: Vec<_> = opened.iter().map(|opened| &opened.source).collect();
        let format = match if self.json { Output::Json } else { self.output } {
            Output::Table => Format::Table,
            Output::Json if self.follow => Format::JsonLines,
            Output::Json => Format::Json,
            Output::Csv => Format::Csv,
        };
        let default_limit = (format == Format::Table || self.follow).then_some(TABLE_ROWS);
        let limit = self.limit.or(default_limit).filter(|limit| *limit > 0);
        let mut out = Listing::new(BufWriter::new(io::stdout()), format, sources.len() > 1)?;
        match limit {
            _ if self.follow => follow(&search, &sources, limit, &mut out).await?,
            Some(limit) => list_newest(&search, &sources, limit, &mut out).await?,
            None => list_all(&search, &sources, &mut out).await?,
        }
        if out.finish()? == 0 && format == Format::Table {
            printing::note("no call matches")?;
        }
        Ok(Outcome::Success)
    }
}

fn labelled(source: &Source, rows: impl IntoIterator<Item = Row>) -> Vec<(&str, Row)> {
    rows.into_iter().map(|row| (source.name(), row)).collect()
}

fn rows(found: Found) -> impl Iterator<Item = Row> {
    found.receipts.into_iter().map(|(row, _)| row)
}

async fn list_newest(
    search: &Search,
    sources: &[&Source],
    limit: usize,
    out: &mut Out,
) -> Result<()> {
    let mut newest = Vec::new();
    for source in sources {
        // Open calls are asked for first, so that one that ends meanwhile is not missed.
        let mut open = search.open_calls(source).await?;
        let found = search.next(source, Order::NewestFirst, None, limit.saturating_add(1)).await?;
        open.retain(|open| found.receipts.iter().all(|(row, _)| row.receipt_id != open.receipt_id));
        newest.extend(labelled(source, open.into_iter().chain(rows(found))));
    }
    newest.sort_by_key(|(_, row)| Reverse(row.timestamp));
    out.write(&newest[..limit.min(newest.len())])?;
    if newest.len() > limit {
        printing::note(format_args!("these are the newest {limit}; --limit 0 lists all"))?;
    }
    Ok(())
}

/// Lists one source after another, so that no list has to fit in memory.
async fn list_all(search: &Search, sources: &[&Source], out: &mut Out) -> Result<()> {
    for source in sources {
        let (mut open, mut cursor, mut more) = (search.open_calls(source).await?, None, true);
        while more {
            let found = search.next(source, Order::NewestFirst, cursor, PAGE_SIZE).await?;
            (cursor, more) = (Some(found.cursor), found.more);
            open.retain(|open| {
                found.receipts.iter().all(|(row, _)| row.receipt_id != open.receipt_id)
            });
            out.write(&labelled(source, open.drain(..).chain(rows(found))))?;
        }
    }
    Ok(())
}

async fn follow(
    search: &Search,
    sources: &[&Source],
    limit: Option<usize>,
    out: &mut Out,
) -> Result<()> {
    let mut cursors: Vec<Seq> = Vec::new();
    for source in sources {
        cursors.push(match limit {
            Some(limit) => {
                search.next(source, Order::NewestFirst, None, limit).await?.cursor.saturating_sub(1)
            }
            None => 0,
        });
    }
    loop {
        let mut is_behind = false;
        for (source, cursor) in sources.iter().zip(&mut cursors) {
            let found = search.next(source, Order::OldestFirst, Some(*cursor), PAGE_SIZE).await?;
            (*cursor, is_behind) = (found.cursor, is_behind || found.more);
            out.write(&labelled(source, rows(found)))?;
        }
        if !is_behind {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }
}

impl Get {
    async fn run(self) -> Result<Outcome> {
        ensure!(
            self.ids.len() == 1 || self.out.is_some(),
            "give --out DIR to save several receipts"
        );
        let sources = self.source.open_all().await?;
        for id in self.ids {
            let (_, entry) = source::find(&sources, id).await?;
            let signed = Row::of(&entry).receipt_id;
            ensure!(signed == id, "the store's index was altered: it has receipt {signed} as {id}");
            let waiting = || {
                format!("receipt {id} is signed and waits for the log; it has no file until then")
            };
            let text = entry.into_bundle().with_context(waiting)?.to_json().to_pretty();
            match &self.out {
                Some(dir) => {
                    let path = dir.join(format!("{id}.json"));
                    files::create_dir(dir)?;
                    files::replace(&path, text)?;
                    outln!("wrote {}", path.display())?;
                }
                None => printing::text(text)?,
            }
        }
        Ok(Outcome::Success)
    }
}
