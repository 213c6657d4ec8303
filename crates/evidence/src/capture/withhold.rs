use std::collections::BTreeMap;

use super::commitment::{self, Salt, Salts};
use super::layout::{self, Layout, Treatment};
use super::rules::Resolved;
use super::{Key, Mode, Path, REST, Rules, Side, refusal};
use crate::{Json, Object, object, upstream};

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

/// A private rule, being applied to one call: [`Capture::call`], then [`Capture::outcome`].
pub struct Capture {
    rule: Resolved,
    /// False if the tool has no rule, and values are withheld only for their size.
    is_private: bool,
    offered: bool,
    /// Decided once, since the receipt must repeat the authorization's form.
    shows_approval: Option<bool>,
    made: Commitments,
}

/// The commitments of one call, in the order in which they were made.
#[derive(Default)]
struct Commitments {
    key: Option<Key>,
    /// Whether a large value is left out instead of being encrypted.
    is_refusal: bool,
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
        let made = Commitments { key: key.cloned(), ..Commitments::default() };
        Some(Self { rule, is_private: true, offered, shows_approval: None, made })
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
            made: Commitments::default(),
        });
        capture.made.is_refusal = true;
        refusal::restrict(&mut capture.rule, predicate);
        capture
    }

    /// Withholds from a predicate that has no `execution` yet, and salts `request.argsDigest`.
    /// The salts must be stored with it.
    pub fn call(&mut self, predicate: &mut Object, lookups: &[Lookup<'_>]) -> Salts {
        self.made.receipt_id = predicate["receiptId"].clone();
        if !self.offered {
            predicate.child("tool").insert("name", UNKNOWN_TOOL);
        }
        self.request(predicate.child("request"));
        if self.rule.mode() != Mode::Clear {
            for (name, fact) in predicate.child("facts").iter_mut() {
                self.fact(name, fact, lookups.iter().find(|lookup| lookup.name == name));
            }
        }
        self.everything_else(predicate)
    }

    /// Withholds from the same predicate once it has its `execution`, and gives the further salts.
    /// Its `approval` and `operation` may have been changed, removed or put back in clear meanwhile:
    /// a value that was committed before keeps its commitment.
    pub fn outcome(&mut self, predicate: &mut Object) -> Salts {
        let (tool, receipt_id) = (predicate["tool"]["name"].clone(), self.made.receipt_id.clone());
        let execution = predicate.child("execution");
        let attestation = upstream::attestation(&receipt_id, &tool, &execution["result"]);
        self.result(execution);
        if let Some(evidence) = execution.get_mut("upstream") {
            self.upstream(evidence, &attestation);
        }
        self.everything_else(predicate)
    }

    fn request(&mut self, request: &mut Object) {
        let side = &self.rule.args;
        let Some(args) = request.get_mut("args").filter(|_| side.is_private()) else { return };
        let (real, path) = (args.clone(), Path::new(&["request", "args"]));
        let salt = self.made.split(args, &path, side.mode, |field, _| side.shows(field));
        request.insert("argsDigest", Salt::digest(salt.as_slice(), &real));
    }

    fn fact(&mut self, name: &str, fact: &mut Json, lookup: Option<&Lookup<'_>>) {
        let (rule, path) = (&self.rule, Path::new(&["facts", name]));
        if let Some(value) = fact.at_mut(["value"]).filter(|_| rule.facts.is_private()) {
            let shows = |field: &str, _: &Json| rule.facts.shows(field);
            self.made.split(value, &path.join("value"), rule.facts.mode, shows);
        }
        if let Some(args) = fact.at_mut(["args"]).filter(|_| rule.args.is_private()) {
            let shows = |key: &str| {
                let template = lookup.and_then(|lookup| lookup.templates.get(key));
                template.is_some_and(|template| {
                    template.strip_prefix("$args.").is_none_or(|source| rule.args.shows(source))
                })
            };
            self.made.each(args, &path.join("args"), rule.args.mode, |key, _| shows(key));
        }
        if let Some(digest) = fact.at_mut(["resultDigest"]) {
            if let Some(lookup) = lookup {
                *digest = lookup.result.clone();
            }
            self.made.whole(digest, path.join("resultDigest"), rule.mode_beside(&rule.facts));
        }
        self.made.by_layout(fact, path, Treatment::Fields(layout::FACT), rule.mode());
    }

    fn result(&mut self, execution: &mut Object) {
        let Some(result) = execution.get_mut("result") else { return };
        let (side, path) = (&self.rule.result, Path::new(&["execution", "result"]));
        let real = result.clone();
        let salt = if side.is_private() {
            self.made.split(result, &path, side.mode, |field, value| match field {
                "isError" => value.as_bool().is_some(),
                "_meta" => false,
                _ => side.shows(field),
            })
        } else {
            let meta = result.at_mut(["_meta"]);
            meta.map(|meta| self.made.whole(meta, path.join("_meta"), self.rule.mode()))
        };
        execution.insert("resultDigest", Salt::digest(salt.as_slice(), &real));
    }

    fn upstream(&mut self, evidence: &mut Json, attestation: &Object) {
        let (rule, path) = (&self.rule, Path::new(&["execution", "upstream"]));
        if let Some(id) = evidence.at_mut(["deliveryId"]) {
            self.made.whole(id, path.join("deliveryId"), rule.mode());
        }
        self.made.each(evidence, &path, rule.mode_beside(&rule.result), |key, value| match key {
            "provider" => value.as_str().and_then(upstream::Provider::named).is_some(),
            "envelope" => !rule.result.is_private() && upstream::is_plain(value, attestation),
            _ => key == "deliveryId",
        });
    }

    fn everything_else(&mut self, predicate: &mut Object) -> Salts {
        let mode = self.rule.mode().max(Mode::Digest);
        if self.is_private {
            self.private_parts(predicate, mode);
        }
        if self.made.is_refusal {
            self.large_parts(predicate, mode);
        }
        self.made.note(predicate, mode);
        std::mem::take(&mut self.made.unsaved)
    }

    fn large_parts(&mut self, predicate: &mut Object, mode: Mode) {
        for path in refusal::OTHER_PARTS.map(Path::new) {
            if let Some(part) = path.get_mut(predicate).filter(|part| refusal::is_large(part)) {
                self.made.whole(part, path, mode);
            }
        }
    }

    fn private_parts(&mut self, predicate: &mut Object, mode: Mode) {
        self.approval(predicate);
        if let Some(operation) = predicate.get_mut("operation") {
            let shows = |field: &str, _: &Json| layout::OPERATION.contains(&field);
            self.made.split(operation, &Path::new(&["operation"]), mode, shows);
        }
        self.made.members(predicate, &Path::default(), layout::PREDICATE, mode);
    }

    /// An approval holds the action's fields and an unsalted digest of all arguments.
    fn approval(&mut self, predicate: &mut Object) {
        let hides_args = self.made.entries.iter().any(|made| made.path.is_within(&["request"]));
        let is_harmless = predicate["approval"]["status"] == "approved" && !hides_args;
        let path = Path::new(&["approval", "envelope"]);
        if let Some(envelope) = path.get_mut(predicate)
            && !*self.shows_approval.get_or_insert(is_harmless && self.offered)
        {
            self.made.whole(envelope, path, self.rule.mode());
        }
    }
}

impl Commitments {
    /// Puts a commitment in place of the value in `slot`, unless that was done before.
    fn whole(&mut self, slot: &mut Json, path: Path, mode: Mode) -> Salt {
        if let Some(made) = self.entries.iter().find(|made| made.path == path) {
            if *slot == made.commitment || made.value.as_ref() == Some(slot) {
                *slot = made.commitment.clone();
                return made.salt;
            }
            self.entries.retain(|made| made.path != path);
        }
        let encrypts = mode == Mode::Encrypted && !(self.is_refusal && refusal::is_large(slot));
        let (salt, key) = (Salt::generate(), self.key.as_ref().filter(|_| encrypts));
        if key.is_none() {
            self.unsaved.insert(&path, salt);
        }
        let commitment = commitment::make(slot, salt, &path, &self.receipt_id, key);
        // Only these parts are ever put back in clear, and the others can be large.
        let may_return = path.is_within(&["approval"]) || path.is_within(&["operation"]);
        let value = Some(std::mem::replace(slot, commitment.clone())).filter(|_| may_return);
        self.entries.push(Entry { path, value, salt, commitment });
        salt
    }

    /// Withholds together the members that `shows` refuses; anything but an object, whole.
    fn split(
        &mut self,
        slot: &mut Json,
        path: &Path,
        mode: Mode,
        shows: impl Fn(&str, &Json) -> bool,
    ) -> Option<Salt> {
        let Some(object) = slot.as_object_mut() else {
            return Some(self.whole(slot, path.clone(), mode));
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
        let salt = self.whole(&mut rest, path, mode);
        object.insert(REST, rest);
        Some(salt)
    }

    /// Withholds one by one the members that `shows` refuses; anything but an object, whole.
    fn each(
        &mut self,
        slot: &mut Json,
        path: &Path,
        mode: Mode,
        shows: impl Fn(&str, &Json) -> bool,
    ) {
        let Some(object) = slot.as_object_mut() else {
            self.whole(slot, path.clone(), mode);
            return;
        };
        for (key, value) in object.iter_mut().filter(|(key, value)| !shows(key, value)) {
            self.whole(value, path.join(key), mode);
        }
    }

    fn members(&mut self, object: &mut Object, path: &Path, layout: Layout, mode: Mode) {
        for (key, value) in object.iter_mut() {
            match layout.iter().find(|(name, _)| name == key) {
                Some((_, Treatment::Clear | Treatment::Handled)) => {}
                Some((_, treatment)) => self.by_layout(value, path.join(key), *treatment, mode),
                None => _ = self.whole(value, path.join(key), mode),
            }
        }
    }

    fn by_layout(&mut self, slot: &mut Json, path: Path, treatment: Treatment, mode: Mode) {
        match (treatment, &mut *slot) {
            (_, Json::Null) => {}
            (Treatment::UnlessEmpty, Json::Array(items)) if items.is_empty() => {}
            (Treatment::Fields(layout), Json::Object(object)) => {
                self.members(object, &path, layout, mode);
            }
            _ => _ = self.whole(slot, path, mode),
        }
    }

    /// Names each path that holds one of these commitments.
    fn note(&mut self, predicate: &mut Object, mode: Mode) {
        self.entries.retain(|made| made.path.get(predicate) == Some(&made.commitment));
        predicate.remove("capture");
        if !self.entries.is_empty() {
            let withheld: Json = self.entries.iter().map(|made| &made.path).collect();
            let mode = Json::encode(&mode);
            predicate.insert("capture", object! { "mode": mode, "withheld": withheld });
        }
    }
}
