//! Removes credentials, the numbers of cards and the users' own patterns from what upstreams say.

mod cards;
mod private_keys;
mod search;
pub(crate) mod secrets;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use custody_evidence::encoding::{base64, from_base64};
use custody_evidence::{Json, Object};
use custody_settings::{AtField, FieldError, Redact};
use regex_automata::meta::Regex;
use smol_str::{SmolStr, format_smolstr};

const MASK: &str = "[REDACTED]";
const MIN_BINARY_FILE_BYTES: usize = 256;

/// How much has been removed, by `secrets`, `cards` or the name of a pattern.
pub type Counts = BTreeMap<SmolStr, u64>;

/// The compiled setting `redact`.
pub struct Redactor(Vec<(SmolStr, Finder)>);

enum Finder {
    Secrets,
    Cards,
    Pattern(Regex),
}

impl Finder {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        match self {
            Self::Secrets => secrets::find(text).map(|(_, range)| range).collect(),
            Self::Cards => cards::find(text.as_bytes()),
            Self::Pattern(regex) => {
                search::matches(regex, text, |_| true).map(|it| it.range()).collect()
            }
        }
    }
}

impl Redactor {
    /// Compiles the patterns of `settings`.
    pub fn new(settings: &Redact) -> Result<Self, FieldError> {
        let mut finders = Vec::new();
        finders.extend(settings.secrets.then(|| (Redact::SECRETS.into(), Finder::Secrets)));
        finders.extend(settings.cards.then(|| (Redact::CARDS.into(), Finder::Cards)));
        for (name, pattern) in &settings.patterns {
            let regex = search::compile(pattern).at(format!("redact.patterns.{name}"))?;
            finders.push((name.into(), Finder::Pattern(regex)));
        }
        Ok(Self(finders))
    }

    /// Redacts the keys and values of `object`, and returns whether any has changed.
    pub fn redact(&self, object: &mut Object, counts: &mut Counts) -> bool {
        let has_media_type = object.keys().any(|key| matches!(key, "mimeType" | "mediaType"));
        let (mut in_keys, mut in_values) = (false, false);
        for (key, value) in object.iter_mut() {
            in_keys |= self.0.iter().any(|(_, finder)| !finder.find(key).is_empty());
            let is_file = key == "blob"
                || (has_media_type && matches!(key.as_str(), "data" | "bytes" | "raw"));
            in_values |= if is_file {
                self.redact_file(value, counts)
            } else {
                self.redact_json(value, counts)
            };
        }
        if in_keys {
            self.redact_keys(object, counts);
        }
        in_keys || in_values
    }

    fn redact_json(&self, json: &mut Json, counts: &mut Counts) -> bool {
        let redacted = match json {
            Json::Null | Json::Bool(_) => None,
            Json::Number(number) => self.redacted(number.as_str(), counts),
            Json::String(text) => self.redacted(text, counts),
            Json::IllFormedString(units) => self.redacted(&String::from_utf16_lossy(units), counts),
            Json::Array(items) => {
                return items.iter_mut().fold(false, |any, it| any | self.redact_json(it, counts));
            }
            Json::Object(object) => return self.redact(object, counts),
        };
        redacted.map(|text| *json = text.into()).is_some()
    }

    /// Only a file that is text can be changed without breaking it. A short value may be no file at
    /// all, since many a key or number is valid base64.
    fn redact_file(&self, value: &mut Json, counts: &mut Counts) -> bool {
        match value.as_str().and_then(|it| from_base64(it).ok()).map(String::from_utf8) {
            Some(Ok(text)) => {
                self.redacted(&text, counts).map(|it| *value = base64(it).into()).is_some()
            }
            Some(Err(binary)) if binary.as_bytes().len() >= MIN_BINARY_FILE_BYTES => false,
            _ => self.redact_json(value, counts),
        }
    }

    /// Keys that would become the same get a number, so that no member is lost.
    fn redact_keys(&self, object: &mut Object, counts: &mut Counts) {
        let mut taken: HashSet<_> = object.keys().map(SmolStr::new).collect();
        let rename = |(position, (key, value)): (usize, (SmolStr, Json))| {
            let Some(mut key) = self.redacted(&key, counts).map(SmolStr::from) else {
                return (key, value);
            };
            while !taken.insert(key.clone()) {
                key = format_smolstr!("{key}#{position}");
            }
            (key, value)
        };
        *object = std::mem::take(object).into_iter().enumerate().map(rename).collect();
    }

    /// `text` with a mask in place of each match, or `None` if there is none. Matches that overlap
    /// share one mask.
    pub fn redacted(&self, text: &str, counts: &mut Counts) -> Option<String> {
        let mut found = Vec::new();
        for (name, finder) in &self.0 {
            let ranges = finder.find(text);
            if !ranges.is_empty() {
                *counts.entry(name.clone()).or_default() += ranges.len() as u64;
                found.extend(ranges);
            }
        }
        found.first()?;
        found.sort_by_key(|range| range.start);
        let (mut redacted, mut copied) = (String::with_capacity(text.len()), 0);
        for Range { start, end } in found {
            if start > copied || copied == 0 {
                redacted.extend([&text[copied..start], MASK]);
            }
            copied = copied.max(end);
        }
        Some(redacted + &text[copied..])
    }
}
