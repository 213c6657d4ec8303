//! What a call adds to its caller's history, and what rules see of that. The gateway keeps the
//! entries in its store, and a test case keeps them in a list.

use std::collections::{BTreeMap, BTreeSet};

use custody_evidence::history::{Entry, Kind, MAX_VALUES, Source};
use custody_evidence::receipt::field::{LABEL_SOURCES, NOT_IN_VALUES};
use custody_evidence::{Json, Object, Refusal, Time};
use custody_settings::{Counter, History, PathStep, ValueSet, matches_any};

use crate::circumstances::Needs;
use crate::parsed::{Decimal, plain_address};

/// The calls in this share of a counter's window share an entry, and stop counting with its last.
const ENTRIES_PER_WINDOW: u32 = 60;
const MAX_AMOUNT: i64 = 100_000_000_000 * Decimal::ONE.0;
/// A longer text is not an address or an id.
const MAX_VALUE_BYTES: usize = 2048;

/// What a call of `tool` adds to the counters.
pub fn counts(
    history: &History,
    tool: &str,
    args: &Json,
    now: Time,
) -> Result<Vec<Entry>, Refusal> {
    let count = |(name, counter): (&String, &Counter)| {
        let amount = counter.sum.as_ref().map_or(Ok(Decimal::ONE.0), |argument| {
            let amount = args.at(argument.split('.')).and_then(|it| Decimal::parse(it).ok());
            let amount = amount.map(|it| it.0).filter(|it| (0..=MAX_AMOUNT).contains(it));
            amount.ok_or_else(|| Refusal::NotCountable {
                counter: name.clone(),
                argument: argument.clone(),
            })
        })?;
        let step = (counter.window / ENTRIES_PER_WINDOW).as_millis() as i64;
        let expires = Time::from_millis((now.millis() / step + 1) * step).plus(counter.window);
        Ok(Entry {
            item: expires.millis().to_string(),
            amount,
            ..Entry::new(Kind::Count, name, expires)
        })
    };
    history.counters.iter().filter(|(_, it)| matches_any(&it.tools, tool)).map(count).collect()
}

/// The labels that a call of `tool` sets. `source` describes the call.
pub fn labels(history: &History, tool: &str, source: impl Fn() -> Source, now: Time) -> Vec<Entry> {
    let labels = history.labels.iter().filter(|(_, it)| matches_any(&it.tools, tool));
    labels
        .map(|(name, it)| Entry {
            source: Some(source()),
            ..Entry::new(Kind::Label, name, now.plus(it.lifetime))
        })
        .collect()
}

/// The entry that says that `tool` has succeeded.
pub fn called(tool: &str, now: Time) -> Entry {
    Entry::new(Kind::Called, tool, now.plus(History::default_lifetime()))
}

/// The values that are remembered from the `result` of a call of `tool` that has succeeded.
pub fn values(history: &History, tool: &str, result: &Json, now: Time) -> Vec<Entry> {
    let sets: Vec<_> =
        history.values.iter().filter(|(_, it)| matches_any(&it.tools, tool)).collect();
    let documents = if sets.is_empty() { Vec::new() } else { documents(result) };
    let entries = |(name, set): (&String, &ValueSet)| {
        let (texts, expires) = (texts_in(&documents, set), now.plus(set.lifetime));
        if texts.len() > MAX_VALUES {
            return vec![Entry::new(Kind::Full, name, expires)];
        }
        texts
            .into_iter()
            .map(|item| Entry { item, ..Entry::new(Kind::Value, name, expires) })
            .collect()
    };
    sets.into_iter().flat_map(entries).collect()
}

/// Where a path starts. Structured content must be an object, so SDKs put anything else under
/// `result`. A result without it has its values as text, which is usually JSON.
fn documents(result: &Json) -> Vec<Json> {
    if let Some(structured) = result.get("structuredContent").filter(|it| !it.is_null()) {
        return [structured].into_iter().chain(structured.get("result")).cloned().collect();
    }
    let items = result["content"].items().iter().chain(result["contents"].items());
    let parse = |text: &str| Json::parse(text).unwrap_or_else(|_| text.into());
    items.filter_map(|item| item["text"].as_str()).map(parse).collect()
}

/// A mail address is also kept in lower case, as `context.email` has it.
fn texts_in(documents: &[Json], set: &ValueSet) -> BTreeSet<String> {
    let mut found: Vec<_> = documents.iter().collect();
    for step in set.steps().unwrap_or_default() {
        let each = found.into_iter();
        found = match step {
            PathStep::Member(key) => each.filter_map(|it| it.get(key)).collect(),
            PathStep::EachMember => each.flat_map(Json::members).map(|(_, it)| it).collect(),
            PathStep::EachItem => each.flat_map(Json::items).collect(),
        };
    }
    let texts = found.into_iter().flat_map(scalars).map(Json::to_plain_text);
    let texts = texts.filter(|text| (1..=MAX_VALUE_BYTES).contains(&text.len()));
    texts.flat_map(|text| [plain_address(&text), Some(text)]).flatten().collect()
}

/// `value` if it is a string or a number, or those among its items.
pub(crate) fn scalars(value: &Json) -> impl Iterator<Item = &Json> {
    let values = value.as_array().unwrap_or(std::slice::from_ref(value));
    values.iter().filter(|it| matches!(it, Json::String(_) | Json::Number(_)))
}

/// A history, as one call finds it.
pub struct View<'a> {
    /// The settings.
    pub history: &'a History,
    /// The entries from earlier calls that have not expired.
    pub earlier: &'a [Entry],
    /// The call's own [`counts`].
    pub own: &'a [Entry],
}

impl View<'_> {
    /// `context.history`. `holds` says whether the set of some name has a value with some text.
    pub fn context(&self, needs: &Needs, holds: impl Fn(&str, &str) -> bool) -> Object {
        let called = || BTreeSet::from_iter(self.of_kind(Kind::Called).map(|it| &it.name));
        let mut context = Object::new()
            .with_some("called", needs.called.then(|| Json::from_iter(called())))
            .with_some("counters", (!needs.counters.is_empty()).then(|| self.counters(needs)));
        if needs.labels {
            let labels =
                self.of_kind(Kind::Label).filter(|it| self.history.labels.contains_key(&it.name));
            let labels: BTreeMap<_, _> =
                labels.map(|it| (&it.name, Json::encode(&it.source))).collect();
            context.insert("labels", Json::from_iter(labels.keys().copied()));
            context.insert(LABEL_SOURCES.key(), Object::from_iter(labels));
        }
        for (name, wanted) in
            needs.values.iter().filter(|(name, _)| self.history.values.contains_key(name.as_str()))
        {
            // A null makes the rules that use the set fail.
            let is_full = self.of_kind(Kind::Full).any(|it| it.name == **name);
            let (held, others): (Vec<_>, Vec<_>) =
                wanted.iter().flatten().partition(|it| holds(name, &it.to_plain_text()));
            let held = (wanted.is_some() && !is_full).then(|| Json::from_iter(held));
            context.child("values").insert(name.clone(), held);
            context.child(NOT_IN_VALUES.key()).insert(name.clone(), Json::from_iter(others));
        }
        context
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Entry> {
        self.earlier.iter().filter(move |entry| entry.kind == kind)
    }

    fn counters(&self, needs: &Needs) -> Object {
        let total = |name: &str, counter: &Counter| {
            let own = self.own.iter().filter(|_| counter.sum.is_some());
            let entries = self.of_kind(Kind::Count).chain(own).filter(|it| it.name == name);
            Decimal(entries.fold(0, |sum, it| it.amount.saturating_add(sum))).rounded_up()
        };
        let is_needed = |name: &str| needs.counters.contains(name) || needs.counters.contains("");
        self.history
            .counters
            .iter()
            .filter(|(name, _)| is_needed(name))
            .map(|(name, it)| (name, total(name, it)))
            .collect()
    }
}
