//! `custody openapi`

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use custody_evidence::pattern;
use custody_plumbing::{files, text};
use custody_protocol::upstream::openapi::{Document, Operation, Tools};
use custody_settings::Selection;

use crate::outcome::Outcome;
use crate::{inputs, printing};

const CONFIG_MAP_BYTES: usize = 1 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the operations of a document, and say which a gateway would skip
    List(Choice),
    /// Write a document with only the chosen operations, which gives the same tools
    Trim {
        #[command(flatten)]
        choice: Choice,
        /// Write the document to this file instead of standard output
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
pub struct Choice {
    /// The OpenAPI 3 or Swagger 2 document, as JSON or YAML
    #[arg(value_name = "FILE")]
    document: PathBuf,
    /// Choose the operations with this id or route, such as 'issues/*' or 'GET /pets*'; may be repeated
    #[arg(long = "operation", value_name = "ID")]
    operations: Vec<String>,
    /// Choose the operations with this tag; may be repeated. With neither flag, all are chosen
    #[arg(long = "tag", value_name = "NAME")]
    tags: Vec<String>,
}

impl Command {
    pub fn run(self) -> anyhow::Result<Outcome> {
        let (Self::List(choice) | Self::Trim { choice, .. }) = &self;
        ensure!(
            !choice.document.to_string_lossy().contains("://"),
            "this command reads a file; download the document first, as with curl -LO"
        );
        if let Self::Trim { out: Some(out), .. } = &self {
            let is_same = out
                .canonicalize()
                .is_ok_and(|out| choice.document.canonicalize().is_ok_and(|it| it == out));
            ensure!(!is_same, "--out would replace the whole document; name another file");
        }
        let text = files::read_text(&choice.document)?;
        let document = Document::parse(&text).with_context(|| inputs::name(&choice.document))?;
        let selection = choice.selection();
        let tools = Tools::new(&document, &selection);
        ensure!(tools.unmatched.is_empty(), "{}", tools.unmatched.join(". "));
        for (name, reason) in &tools.skipped {
            printing::warning(format_args!("skipped {name:?}: {reason}"))?;
        }
        let mut operations = document.operations();
        let total = operations.len();
        operations.retain(|it| it.is_in(&selection) && !tools.skipped.contains_key(&it.name));
        match &self {
            Self::List(_) => list(&operations)?,
            Self::Trim { out, .. } => trim(&document, &operations, total, out.as_deref())?,
        }
        Ok(Outcome::Success)
    }
}

impl Choice {
    fn selection(&self) -> Selection {
        let mut operations = self.operations.clone();
        if operations.is_empty() && self.tags.is_empty() {
            operations.push(pattern::ALL.into());
        }
        Selection { operations, tags: self.tags.clone() }
    }
}

fn list(operations: &[Operation]) -> anyhow::Result<()> {
    let row = |it: &Operation| [it.name.clone(), it.route(), Vec::from_iter(it.tags()).join(", ")];
    let heading = ["OPERATION", "ROUTE", "TAGS"].map(String::from);
    let rows: Vec<_> = [heading].into_iter().chain(operations.iter().map(row)).collect();
    Ok(printing::text(text::columns(&rows))?)
}

fn trim(
    document: &Document,
    kept: &[Operation],
    total: usize,
    out: Option<&Path>,
) -> anyhow::Result<()> {
    ensure!(!kept.is_empty(), "none of the chosen operations can be served; choose others");
    let text = document.trim(kept).to_compact() + "\n";
    match out {
        Some(path) => files::replace(path, &text)?,
        None => printing::text(&text)?,
    }
    let (count, size) = (kept.len(), text.len().div_ceil(1024));
    printing::note(format_args!("kept {count} of {total} operations, in {size} KiB"))?;
    if text.len() > CONFIG_MAP_BYTES {
        printing::warning(
            "a ConfigMap holds only 1 MiB; choose fewer operations, or give the gateway the document's url and sha256",
        )?;
    }
    Ok(())
}
