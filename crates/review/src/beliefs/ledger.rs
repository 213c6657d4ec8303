use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use custody_evidence::{Json, Time};
use custody_plumbing::files;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Whether a fact is still believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// It is.
    Believed,
    /// Somebody took it back.
    Retracted,
    /// It was erased.
    Forgotten,
    /// A later fact stands in its place.
    Superseded,
    /// The present is outside its validity.
    Expired,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Json::encode(self).as_str().unwrap_or_default())
    }
}

/// The facts of a JSONL ledger, as its events leave them.
#[derive(Debug, Default)]
pub struct Ledger {
    beliefs: HashMap<String, Belief>,
    /// The ids of the facts that each receipt wrote.
    written: HashMap<String, Vec<String>>,
    /// The lines that hold no event, each with its problem.
    pub unreadable: Vec<String>,
}

#[derive(Debug, Default)]
struct Belief {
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
            return Err(Error::Unfit(
                "--ledger takes the JSONL form of a ledger, not a database".into(),
            ));
        }
        Ok(Self::parse(&files::read_text(path)?))
    }

    /// Reads one event a line.
    pub fn parse(text: &str) -> Self {
        let mut ledger = Self::default();
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let applied = Json::parse(line)
                .map_err(|error| error.kind.to_string())
                .and_then(|event| ledger.apply(event));
            ledger
                .unreadable
                .extend(applied.err().map(|problem| format!("line {number}: {problem}")));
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
                self.beliefs.entry(id(&event)?).or_default().retraction = Some(event.clone())
            }
            "forget" => self.beliefs.entry(id(&event)?).or_default().forgotten = true,
            _ => {}
        }
        Ok(())
    }

    fn assert(&mut self, id: String, event: &Json) {
        let (fact, supersedes) = (&event["fact"], &event["supersedes"]);
        for earlier in supersedes.items().iter().chain([supersedes]).filter_map(Json::as_str) {
            self.beliefs.entry(earlier.to_owned()).or_default().successors.push(id.clone());
        }
        if let Some(receipt) = fact["source"]["receiptId"].as_str() {
            self.written.entry(receipt.to_owned()).or_default().push(id.clone());
        }
        let belief = self.beliefs.entry(id).or_default();
        belief.forgotten |= !matches!(fact["forgotten"], Json::Null | Json::Bool(false));
        (belief.fact, belief.asserted) = (fact.clone(), event["txTime"].parse_str());
    }

    /// The fact with this id. A forgotten one has lost its value.
    pub fn fact(&self, id: &str) -> Option<Json> {
        let belief = self.beliefs.get(id)?;
        let fact = belief.fact.as_object()?.clone();
        Some(if belief.forgotten { fact.with("value", Json::Null) } else { fact }.into())
    }

    /// The ids of the facts that cite `receipt` as their source.
    pub fn written_by(&self, receipt: &str) -> &[String] {
        self.written.get(receipt).map_or(&[], Vec::as_slice)
    }

    /// The event that retracted a fact.
    pub fn retraction(&self, id: &str) -> Option<&Json> {
        self.beliefs.get(id)?.retraction.as_ref()
    }

    pub(super) fn asserted(&self, id: &str) -> Option<Time> {
        self.beliefs.get(id)?.asserted
    }

    /// How a fact stands at `now`.
    pub fn standing(&self, id: &str, now: Time) -> Option<Standing> {
        let has_begun = |belief: &Belief| {
            belief.fact["validFrom"].parse_str().is_none_or(|from: Time| from <= now)
        };
        let stands = |id: &String| {
            self.beliefs.get(id).is_some_and(|later| {
                later.retraction.is_none() && !later.forgotten && has_begun(later)
            })
        };
        let belief = self.beliefs.get(id).filter(|belief| !belief.fact.is_null())?;
        Some(if belief.forgotten {
            Standing::Forgotten
        } else if belief.retraction.is_some() {
            Standing::Retracted
        } else if belief.successors.iter().any(stands) {
            Standing::Superseded
        } else if has_begun(belief)
            && belief.fact["validTo"].parse_str().is_none_or(|to: Time| now < to)
        {
            Standing::Believed
        } else {
            Standing::Expired
        })
    }
}
