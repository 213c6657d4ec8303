//! Reads the JSONL ledger of an agent's memory server.

use std::collections::HashMap;
use std::path::Path;

use custody_evidence::{Json, Time, keywords};
use custody_plumbing::files;

use crate::{Error, Result};

keywords! {
    /// Whether a fact is still believed.
    FactStatus {
        /// It is valid now.
        Believed = "believed",
        /// It was retracted.
        Retracted = "retracted",
        /// It was erased.
        Forgotten = "forgotten",
        /// A later fact has replaced it.
        Superseded = "superseded",
        /// Its validity has ended, or has not begun.
        Expired = "expired",
    }
}

/// The facts of a JSONL ledger, after all its events were applied.
#[derive(Debug, Default)]
pub struct Ledger {
    facts: HashMap<String, FactEntry>,
    /// The ids of the facts that each receipt wrote.
    written: HashMap<String, Vec<String>>,
    /// The lines that hold no event, each with its problem.
    pub unreadable: Vec<String>,
}

#[derive(Debug, Default)]
struct FactEntry {
    fact: Json,
    asserted: Option<Time>,
    retraction: Option<Json>,
    forgotten: bool,
    successors: Vec<String>,
}

/// A fact's id.
pub fn id_of(fact: &Json) -> &str {
    fact["factId"].as_str().unwrap_or_default()
}

/// A fact in a few words.
pub fn describe(fact: &Json) -> String {
    let text = |name| fact[name].as_str().unwrap_or_default();
    format!("{} ({} {} = {})", id_of(fact), text("subject"), text("predicate"), fact["value"])
}

impl Ledger {
    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy();
        if name.starts_with("postgres") && name.contains("://")
            || name.ends_with(".sqlite")
            || name.ends_with(".db")
        {
            return Err(Error::invalid(
                "--ledger takes the JSONL form of a ledger, not a database",
            ));
        }
        Ok(Self::parse(&files::read_text(path)?))
    }

    /// Reads one event a line.
    pub fn parse(text: &str) -> Self {
        let mut ledger = Self::default();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let event = Json::parse(line).map_err(|error| error.kind.to_string());
            if let Err(problem) = event.and_then(|event| ledger.apply(event)) {
                ledger.unreadable.push(format!("line {number}: {problem}"));
            }
        }
        ledger
    }

    fn apply(&mut self, event: Json) -> Result<(), String> {
        let id = |json: &Json| {
            json["factId"].as_str().map(str::to_owned).ok_or("the event names no factId")
        };
        match event["kind"].as_str().ok_or("the event has no kind")? {
            "assert" => self.assert(id(&event["fact"])?, &event),
            "retract" => {
                self.facts.entry(id(&event)?).or_default().retraction = Some(event.clone())
            }
            "forget" => self.facts.entry(id(&event)?).or_default().forgotten = true,
            _ => {}
        }
        Ok(())
    }

    fn assert(&mut self, id: String, event: &Json) {
        let (fact, supersedes) = (&event["fact"], &event["supersedes"]);
        for earlier in supersedes.items().iter().chain([supersedes]).filter_map(Json::as_str) {
            self.facts.entry(earlier.to_owned()).or_default().successors.push(id.clone());
        }
        if let Some(receipt) = fact["source"]["receiptId"].as_str() {
            self.written.entry(receipt.to_owned()).or_default().push(id.clone());
        }
        let entry = self.facts.entry(id).or_default();
        entry.forgotten |= !matches!(fact["forgotten"], Json::Null | Json::Bool(false));
        (entry.fact, entry.asserted) = (fact.clone(), event["txTime"].parse_str());
    }

    /// The fact with this id. A forgotten one has lost its value.
    pub fn fact(&self, id: &str) -> Option<Json> {
        let entry = self.facts.get(id)?;
        let fact = entry.fact.as_object()?.clone();
        Some(if entry.forgotten { fact.with("value", Json::Null) } else { fact }.into())
    }

    /// The ids of the facts that cite `receipt` as their source.
    pub fn written_by(&self, receipt: &str) -> &[String] {
        self.written.get(receipt).map_or(&[], Vec::as_slice)
    }

    /// The event that retracted a fact.
    pub fn retraction(&self, id: &str) -> Option<&Json> {
        self.facts.get(id)?.retraction.as_ref()
    }

    pub(super) fn asserted(&self, id: &str) -> Option<Time> {
        self.facts.get(id)?.asserted
    }

    /// The status of a fact at `now`.
    pub fn status(&self, id: &str, now: Time) -> Option<FactStatus> {
        let has_begun = |entry: &FactEntry| {
            entry.fact["validFrom"].parse_str().is_none_or(|from: Time| from <= now)
        };
        let is_in_force = |id: &String| {
            self.facts.get(id).is_some_and(|later| {
                later.retraction.is_none() && !later.forgotten && has_begun(later)
            })
        };
        let entry = self.facts.get(id).filter(|entry| !entry.fact.is_null())?;
        Some(if entry.forgotten {
            FactStatus::Forgotten
        } else if entry.retraction.is_some() {
            FactStatus::Retracted
        } else if entry.successors.iter().any(is_in_force) {
            FactStatus::Superseded
        } else if has_begun(entry)
            && entry.fact["validTo"].parse_str().is_none_or(|to: Time| now < to)
        {
            FactStatus::Believed
        } else {
            FactStatus::Expired
        })
    }
}
