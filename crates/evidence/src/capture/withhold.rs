//! Replaces the private values of a predicate with commitments.

use std::collections::BTreeMap;

use super::clear_fields::{self, Layout, Treatment};
use super::commitment::{self, Salt, Salts};
use super::rules::Resolved;
use super::{Key, Mode, Path, REST, Rules, Side, size_limit};
use crate::receipt::build::part;
use crate::receipt::field::*;
use crate::receipt::{ApprovalStatus, Predicate};
use crate::{Json, Object, upstream};

/// What a private receipt calls a tool that no upstream offers, since the agent chose that text.
pub const UNKNOWN_TOOL: &str = "(unknown tool)";

/// What capture must know of a fact's lookup beyond what the predicate shows.
#[derive(Clone, Copy, Debug)]
pub struct Lookup<'a> {
    /// The fact's name.
    pub name: &'a str,
    /// Its configured arguments: constants, or `$args.<key>`.
    pub templates: &'a BTreeMap<String, String>,
    /// The lookup's whole result.
    pub result: &'a Json,
}

/// Applies a capture rule to one call, first with [`Capture::call`] and then with
/// [`Capture::outcome`].
pub struct Capture {
    rule: Resolved,
    /// False if the tool has no rule, and values are withheld only for their size.
    is_private: bool,
    offered: bool,
    /// Whether the approval stays readable. This is decided once, because the receipt and its
    /// authorization must agree.
    shows_approval: Option<bool>,
    commitments: Commitments,
}

/// The commitments of one call, in the order in which they were made.
#[derive(Default)]
struct Commitments {
    key: Option<Key>,
    /// Whether a large value is left out instead of being encrypted.
    is_refused_call: bool,
    receipt_id: Json,
    entries: Vec<Entry>,
    unsaved: Salts,
}

struct Entry {
    path: Path,
    value: Option<Json>,
    salt: Salt,
    commitment: Json,
}

impl Capture {
    /// The capture of a call to `tool`; `None` if nothing of it is private. `offered` says whether
    /// an upstream has a tool of that name. Without a `key`, `encrypted` withholds as `digest` does.
    pub fn new(rules: &Rules, key: Option<&Key>, tool: &str, offered: bool) -> Option<Self> {
        let rule = rules.resolve(tool, offered)?;
        let commitments = Commitments { key: key.cloned(), ..Commitments::default() };
        Some(Self { rule, is_private: true, offered, shows_approval: None, commitments })
    }

    /// The capture of a refused call, whose `predicate` is still in clear. Beside what the tool's
    /// `own` capture withholds, it withholds whatever is large.
    pub fn of_refusal(own: Option<Self>, predicate: &Object) -> Self {
        let clear = || Side { mode: Mode::Clear, clear: Vec::new() };
        let mut capture = own.unwrap_or_else(|| Self {
            rule: Resolved { args: clear(), result: clear(), facts: clear() },
            is_private: false,
            offered: true,
            shows_approval: None,
            commitments: Commitments::default(),
        });
        capture.commitments.is_refused_call = true;
        size_limit::restrict(&mut capture.rule, Predicate(predicate));
        capture
    }

    /// Withholds from a predicate that has no `execution` yet, and salts `request.argsDigest`.
    /// The salts must be stored with it.
    pub fn call(&mut self, predicate: &mut Object, lookups: &[Lookup<'_>]) -> Salts {
        self.commitments.receipt_id = Predicate(predicate).json(RECEIPT_ID).clone();
        if !self.offered {
            TOOL_NAME.set(predicate, UNKNOWN_TOOL);
        }
        self.request(predicate);
        if self.rule.mode() != Mode::Clear {
            for (name, fact) in predicate.child(FACTS.key()).iter_mut() {
                self.fact(name, fact, lookups.iter().find(|lookup| lookup.name == name));
            }
        }
        self.withhold_other_parts(predicate)
    }

    /// Withholds from the same predicate once it has its `execution`, and gives the further salts.
    /// Its `approval` and `operation` may have been changed, removed or put back in clear meanwhile:
    /// a value that was committed before keeps its commitment.
    pub fn outcome(&mut self, predicate: &mut Object) -> Salts {
        let (tool, result) =
            (Predicate(predicate).json(TOOL_NAME), Predicate(predicate).json(RESULT));
        let attestation = upstream::attestation(&self.commitments.receipt_id, tool, result);
        self.result(predicate);
        if let Some(evidence) = UPSTREAM_EVIDENCE.get_mut(predicate) {
            self.upstream(evidence, &attestation);
        }
        self.withhold_other_parts(predicate)
    }

    fn request(&mut self, predicate: &mut Object) {
        let side = &self.rule.args;
        let Some(args) = ARGS.get_mut(predicate).filter(|_| side.is_private()) else { return };
        let (real, path) = (args.clone(), Path::new(ARGS.path()));
        let salt =
            self.commitments.commit_together(args, &path, side.mode, |field, _| side.shows(field));
        ARGS_DIGEST.set(predicate, Salt::digest(salt.as_slice(), &real));
    }

    fn fact(&mut self, name: &str, fact: &mut Json, lookup: Option<&Lookup<'_>>) {
        let (rule, path) = (&self.rule, Path::new(&[FACTS.key(), name]));
        if let Some(value) = fact.at_mut(FACT_VALUE.path()).filter(|_| rule.facts.is_private()) {
            let shows = |field: &str, _: &Json| rule.facts.shows(field);
            self.commitments.commit_together(
                value,
                &path.join(FACT_VALUE.key()),
                rule.facts.mode,
                shows,
            );
        }
        if let Some(args) = fact.at_mut(FACT_ARGS.path()).filter(|_| rule.args.is_private()) {
            let shows = |key: &str| {
                let template = lookup.and_then(|lookup| lookup.templates.get(key));
                template.is_some_and(|template| {
                    template.strip_prefix("$args.").is_none_or(|source| rule.args.shows(source))
                })
            };
            self.commitments.commit_each(
                args,
                &path.join(FACT_ARGS.key()),
                rule.args.mode,
                |key, _| shows(key),
            );
        }
        if let Some(digest) = fact.at_mut(FACT_RESULT_DIGEST.path()) {
            if let Some(lookup) = lookup {
                *digest = lookup.result.clone();
            }
            self.commitments.commit_whole(
                digest,
                path.join(FACT_RESULT_DIGEST.key()),
                rule.mode_beside(&rule.facts),
            );
        }
        self.commitments.commit_by_treatment(
            fact,
            path,
            Treatment::Fields(clear_fields::FACT),
            rule.mode(),
        );
    }

    fn result(&mut self, predicate: &mut Object) {
        let Some(result) = RESULT.get_mut(predicate) else { return };
        let (side, path) = (&self.rule.result, Path::new(RESULT.path()));
        let real = result.clone();
        let salt = if side.is_private() {
            self.commitments.commit_together(result, &path, side.mode, |field, value| match field {
                "isError" => value.as_bool().is_some(),
                "_meta" => false,
                _ => side.shows(field),
            })
        } else {
            let meta = result.at_mut(["_meta"]);
            meta.map(|meta| {
                self.commitments.commit_whole(meta, path.join("_meta"), self.rule.mode())
            })
        };
        RESULT_DIGEST.set(predicate, Salt::digest(salt.as_slice(), &real));
    }

    fn upstream(&mut self, evidence: &mut Json, attestation: &Object) {
        let (rule, path) = (&self.rule, Path::new(UPSTREAM_EVIDENCE.path()));
        if let Some(id) = evidence.at_mut([UPSTREAM_DELIVERY_ID.key()]) {
            self.commitments.commit_whole(id, path.join(UPSTREAM_DELIVERY_ID.key()), rule.mode());
        }
        self.commitments.commit_each(
            evidence,
            &path,
            rule.mode_beside(&rule.result),
            |key, value| match key {
                _ if key == UPSTREAM_PROVIDER.key() => {
                    value.as_str().and_then(upstream::Provider::named).is_some()
                }
                _ if key == UPSTREAM_ENVELOPE.key() => {
                    !rule.result.is_private() && upstream::is_plain(value, attestation)
                }
                _ => key == UPSTREAM_DELIVERY_ID.key(),
            },
        );
    }

    fn withhold_other_parts(&mut self, predicate: &mut Object) -> Salts {
        let mode = self.rule.mode().max(Mode::Digest);
        if self.is_private {
            self.withhold_private_parts(predicate, mode);
        }
        if self.commitments.is_refused_call {
            self.withhold_large_parts(predicate, mode);
        }
        self.commitments.write_note(predicate, mode);
        std::mem::take(&mut self.commitments.unsaved)
    }

    fn withhold_large_parts(&mut self, predicate: &mut Object, mode: Mode) {
        for path in size_limit::OTHER_PARTS.map(Path::new) {
            if let Some(part) = path.get_mut(predicate).filter(|part| size_limit::is_large(part)) {
                self.commitments.commit_whole(part, path, mode);
            }
        }
    }

    fn withhold_private_parts(&mut self, predicate: &mut Object, mode: Mode) {
        self.approval(predicate);
        if let Some(operation) = OPERATION.get_mut(predicate) {
            let shows = |field: &str, _: &Json| clear_fields::CLEAR_IN_OPERATION.contains(&field);
            self.commitments.commit_together(operation, &Path::new(OPERATION.path()), mode, shows);
        }
        self.commitments.commit_members(predicate, &Path::default(), clear_fields::PREDICATE, mode);
    }

    /// Withholds the approval's envelope if arguments are withheld, because it repeats some of them
    /// and has an unsalted digest of all.
    fn approval(&mut self, predicate: &mut Object) {
        let hides_args =
            self.commitments.entries.iter().any(|entry| entry.path.is_within(REQUEST.path()));
        let is_harmless = Predicate(predicate).get(APPROVAL_STATUS)
            == Some(ApprovalStatus::Approved)
            && !hides_args;
        let path = Path::new(APPROVAL_ENVELOPE.path());
        if let Some(envelope) = path.get_mut(predicate)
            && !*self.shows_approval.get_or_insert(is_harmless && self.offered)
        {
            self.commitments.commit_whole(envelope, path, self.rule.mode());
        }
    }
}

impl Commitments {
    /// Puts a commitment in place of the value in `slot`, unless that was done before.
    fn commit_whole(&mut self, slot: &mut Json, path: Path, mode: Mode) -> Salt {
        if let Some(entry) = self.entries.iter().find(|entry| entry.path == path) {
            if *slot == entry.commitment || entry.value.as_ref() == Some(slot) {
                *slot = entry.commitment.clone();
                return entry.salt;
            }
            self.entries.retain(|entry| entry.path != path);
        }
        let encrypts =
            mode == Mode::Encrypted && !(self.is_refused_call && size_limit::is_large(slot));
        let (salt, key) = (Salt::generate(), self.key.as_ref().filter(|_| encrypts));
        if key.is_none() {
            self.unsaved.insert(&path, salt);
        }
        let commitment = commitment::make(slot, salt, &path, &self.receipt_id, key);
        // Only these parts are ever put back in clear, and the others can be large.
        let may_return = path.is_within(APPROVAL.path()) || path.is_within(OPERATION.path());
        let value = Some(std::mem::replace(slot, commitment.clone())).filter(|_| may_return);
        self.entries.push(Entry { path, value, salt, commitment });
        salt
    }

    /// Replaces all the members that `shows` rejects with one commitment. A value that is no object
    /// is withheld whole.
    fn commit_together(
        &mut self,
        slot: &mut Json,
        path: &Path,
        mode: Mode,
        shows: impl Fn(&str, &Json) -> bool,
    ) -> Option<Salt> {
        let Some(object) = slot.as_object_mut() else {
            return Some(self.commit_whole(slot, path.clone(), mode));
        };
        let (shown, hidden): (Vec<_>, Vec<_>) =
            std::mem::take(object).into_iter().partition(|(key, value)| shows(key, value));
        *object = Object::from_distinct(shown);
        let path = path.join(REST);
        let is_ours =
            |value: &Json| self.entries.iter().any(|e| e.path == path && e.commitment == *value);
        let mut rest = match hidden.as_slice() {
            [] => return None,
            [(key, earlier)] if key == REST && is_ours(earlier) => earlier.clone(),
            _ => Object::from_distinct(hidden).into(),
        };
        let salt = self.commit_whole(&mut rest, path, mode);
        object.insert(REST, rest);
        Some(salt)
    }

    /// Replaces each member that `shows` rejects with its own commitment. A value that is no object
    /// is withheld whole.
    fn commit_each(
        &mut self,
        slot: &mut Json,
        path: &Path,
        mode: Mode,
        shows: impl Fn(&str, &Json) -> bool,
    ) {
        let Some(object) = slot.as_object_mut() else {
            self.commit_whole(slot, path.clone(), mode);
            return;
        };
        for (key, value) in object.iter_mut().filter(|(key, value)| !shows(key, value)) {
            self.commit_whole(value, path.join(key), mode);
        }
    }

    fn commit_members(&mut self, object: &mut Object, path: &Path, layout: Layout, mode: Mode) {
        for (key, value) in object.iter_mut() {
            match layout.iter().find(|(name, _)| name == key) {
                Some((_, Treatment::Clear | Treatment::Handled)) => {}
                Some((_, treatment)) => {
                    self.commit_by_treatment(value, path.join(key), *treatment, mode)
                }
                None => _ = self.commit_whole(value, path.join(key), mode),
            }
        }
    }

    fn commit_by_treatment(
        &mut self,
        slot: &mut Json,
        path: Path,
        treatment: Treatment,
        mode: Mode,
    ) {
        match (treatment, &mut *slot) {
            (_, Json::Null) => {}
            (Treatment::UnlessEmpty, Json::Array(items)) if items.is_empty() => {}
            (Treatment::Fields(layout), Json::Object(object)) => {
                self.commit_members(object, &path, layout, mode);
            }
            _ => _ = self.commit_whole(slot, path, mode),
        }
    }

    /// Writes the capture note, which lists each path that holds one of these commitments.
    fn write_note(&mut self, predicate: &mut Object, mode: Mode) {
        self.entries.retain(|entry| entry.path.get(predicate) == Some(&entry.commitment));
        predicate.remove(CAPTURE.key());
        if !self.entries.is_empty() {
            let withheld: Json = self.entries.iter().map(|entry| &entry.path).collect();
            let mode = Json::encode(&mode);
            CAPTURE.set(predicate, part! { CAPTURE_MODE: mode, CAPTURE_WITHHELD: withheld });
        }
    }
}
