//! The notice on the first page that says whether any evidence is missing.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use custody_evidence::Time;
use parking_lot::Mutex;
use rayon::ThreadPoolBuilder;
use tokio::runtime::{Builder, Runtime};

use super::Console;
use super::view::{Indicator, format_time};
use crate::Result;
use crate::audit::{self, Inventory};
use crate::export::Period;

/// A source of up to this many entries is read again for each page.
const SMALL_SOURCE_ENTRIES: u64 = 2000;
/// After reading a larger source, the console waits this many times as long as that took before it
/// reads it again.
const PAUSE_FACTOR: u32 = 10;
const MAX_LINES: usize = 20;

/// A background read may still run while the program ends, so it needs a runtime that is never shut
/// down.
static BACKGROUND: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("a thread can be started")
});

/// Whether all the evidence is there, and if not, what is wrong.
#[derive(Clone)]
pub(super) struct Completeness {
    pub indicator: Indicator,
    pub lines: Vec<String>,
}

/// Keeps a page from waiting for a large source, which is read in the background.
#[derive(Clone, Default)]
pub(super) struct Cache(Arc<Mutex<Cached>>);

#[derive(Default)]
struct Cached {
    latest: Option<Completeness>,
    is_reading: bool,
    paused_until: Option<Instant>,
}

impl Cache {
    pub async fn get(&self, console: &Arc<Console>) -> Result<Completeness> {
        if console.source.calls().counts().await?.newest <= SMALL_SOURCE_ENTRIES {
            return Ok(console.completeness().await);
        }
        let mut cached = self.0.lock();
        if !cached.is_reading && cached.paused_until.is_none_or(|end| end <= Instant::now()) {
            self.read_in_background(console.clone())?;
            cached.is_reading = true;
        }
        let detail = "Until that is done, this page cannot say whether every call is here. \
                      Load it again in a while.";
        let unknown =
            || Indicator::new("muted", "The log's leaves are still being counted", detail);
        Ok(cached.latest.clone().unwrap_or_else(|| Completeness::without_lines(unknown())))
    }

    /// A pool of one thread keeps the parallel checks from taking the cores that pages need.
    fn read_in_background(&self, console: Arc<Console>) -> Result<()> {
        let cached = self.0.clone();
        let pool =
            ThreadPoolBuilder::new().num_threads(1).build().map_err(std::io::Error::other)?;
        pool.spawn(move || {
            let began = Instant::now();
            let latest = Some(BACKGROUND.block_on(console.completeness()));
            let pause = began.elapsed() * PAUSE_FACTOR;
            *cached.lock() =
                Cached { latest, is_reading: false, paused_until: Some(Instant::now() + pause) };
        });
        Ok(())
    }
}

impl Console {
    /// Reads the whole source.
    pub(super) async fn completeness(&self) -> Completeness {
        self.check_completeness().await.unwrap_or_else(|error| {
            Completeness::without_lines(Indicator::new(
                "bad",
                "The evidence cannot all be read",
                error,
            ))
        })
    }

    async fn check_completeness(&self) -> Result<Completeness> {
        let (began, log_size) = (Time::now(), self.logs.size().await);
        let inventory = Inventory::take(&self.source, &self.verifier, None, log_size).await?;
        let mut indicator = indicator(&inventory);
        let mut lines: Vec<_> = inventory.findings.iter().map(ToString::to_string).collect();
        if let Some(failures) = self.export_failures()? {
            lines = failures;
            if inventory.is_intact() {
                indicator = Indicator::new("bad", "This export does not verify", "");
            }
        }
        indicator.detail += &format!(" Checked at {} UTC.", format_time(began));
        Ok(Completeness { indicator, lines })
    }

    /// What `custody verify` finds wrong with the source, if that is an export.
    fn export_failures(&self) -> Result<Option<Vec<String>>> {
        let Some(dir) = self.source.export().filter(|_| self.has_keys()) else { return Ok(None) };
        let audit = audit::export(dir, &self.verifier, Period::default(), &|_, _| {})?;
        let failing = audit.report.checks.iter().filter(|check| !check.ok);
        let findings = audit.findings.iter().take(MAX_LINES).map(ToString::to_string);
        Ok((!audit.ok()).then(|| findings.chain(failing.map(ToString::to_string)).collect()))
    }
}

impl Completeness {
    fn without_lines(indicator: Indicator) -> Self {
        Self { indicator, lines: Vec::new() }
    }
}

fn indicator(inventory: &Inventory) -> Indicator {
    let Inventory { leaves, pruned, missing, failed, waiting, .. } = *inventory;
    let gaps = format!("{missing} of the log's {leaves} leaves are missing");
    let (color, text, detail) = match (missing, failed) {
        (0, 0) if leaves == 0 => ("muted", "The log has no leaves yet".into(), ""),
        (0, 0) if inventory.verified => {
            ("ok", format!("All {leaves} leaves of the log are accounted for"), "")
        }
        (0, 0) => (
            "muted",
            format!("No gap shows among {leaves} leaves"),
            "Their signatures were not checked; give --trust.",
        ),
        (0, _) => ("bad", format!("{failed} entries were altered, or do not verify"), ""),
        (_, 1..) => ("bad", format!("{gaps}, and {failed} entries do not verify"), ""),
        _ if inventory.lacks_statements => (
            "warn",
            gaps,
            "Each is a receipt that was removed, or a statement of a policy or a grant, which only \
             the store keeps. Open the store or an export to tell which.",
        ),
        _ if missing <= waiting => {
            ("warn", gaps, "They were removed, or are among the entries that wait for the log.")
        }
        _ => (
            "bad",
            gaps,
            "They were removed and left no tombstone, unless another store writes to the same log.",
        ),
    };
    let pruned = match pruned {
        0 => String::new(),
        _ => format!(" {pruned} were pruned on purpose, under a tombstone."),
    };
    Indicator::new(color, text, format!("{detail}{pruned}"))
}
