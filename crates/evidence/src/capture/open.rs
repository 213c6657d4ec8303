use std::borrow::Cow;
use std::collections::HashSet;

use super::commitment::{self, MARK, Salt, Salts};
use super::{Key, Path, REST};
use crate::{Digest, Json, Object, object};

/// What a reader has with which to open a receipt's commitments.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sources<'a> {
    /// Capture keys, current and retired. Each commitment names its own.
    pub keys: &'a [Key],
    /// A disclosure for this receipt. Its entries come before the keys.
    pub disclosure: Option<&'a Json>,
}

/// What became of one path of the note.
#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// It holds a commitment, and nothing was given that opens it.
    Committed,
    /// The value is known, and it is the one that was committed to.
    Restored {
        /// The commitment's salt.
        salt: Salt,
        /// The value.
        value: Json,
    },
    /// Something is wrong.
    Faulty(Fault),
}

/// Why a path of the note fails its check.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The note names a path that holds something else.
    #[error("it holds no well-formed commitment")]
    NoCommitment,
    /// The disclosure's entry is unfinished.
    #[error("its disclosure needs both `salt` and `value`")]
    Incomplete,
    /// The value is not the one that was committed to.
    #[error("the value given for it contradicts its commitment")]
    Contradicted,
    /// The key that sealed it was not given.
    #[error("it is encrypted under the capture key {0}, which was not given")]
    OtherKey(String),
    /// The ciphertext was changed or moved.
    #[error("its ciphertext does not decrypt for this receipt and path")]
    Undecryptable,
}

/// A predicate with as much put back as its reader can open.
#[derive(Clone, Debug)]
pub struct Opened<'a> {
    /// The predicate with restored values in place of their commitments.
    pub predicate: Cow<'a, Object>,
    /// Each path of the note, in its order.
    pub paths: Vec<(Path, State)>,
}

impl<'a> Opened<'a> {
    /// Opens `predicate`. `None` if its note lacks a known mode or a list of distinct paths.
    pub fn new(predicate: &'a Object, sources: Sources<'_>) -> Option<Self> {
        let open = |path: Path| {
            let state = open_at(predicate, &path, sources).unwrap_or_else(State::Faulty);
            (path, state)
        };
        let paths: Vec<_> = noted_paths(predicate)?.into_iter().map(open).collect();
        let mut predicate = Cow::Borrowed(predicate);
        for (path, state) in &paths {
            if let State::Restored { value, .. } = state {
                put_back(predicate.to_mut(), path, value);
            }
        }
        Some(Self { predicate, paths })
    }

    /// The noted paths at or under `part`.
    pub fn within(&self, part: &[&str]) -> impl Iterator<Item = &(Path, State)> {
        self.paths.iter().filter(move |(path, _)| path.is_within(part))
    }

    /// Whether the note names anything at or under `part`, restored or not.
    pub fn notes(&self, part: &[&str]) -> bool {
        self.within(part).next().is_some()
    }

    /// The paths at or under `part` whose values are still unknown.
    pub fn hidden(&self, part: &[&str]) -> impl Iterator<Item = &Path> {
        let is_hidden = |entry: &&(Path, State)| !matches!(entry.1, State::Restored { .. });
        self.within(part).filter(is_hidden).map(|(path, _)| path)
    }

    /// Whether anything at or under `part` is still unknown.
    pub fn hides(&self, part: &[&str]) -> bool {
        self.hidden(part).next().is_some()
    }

    /// The digest of the real value at `part`, salted as its issuer did. `None` while any of it is unknown.
    pub fn digest(&self, part: &[&str]) -> Option<Digest> {
        let salt = |(_, state): &(Path, State)| match state {
            State::Restored { salt, .. } => Some(*salt),
            _ => None,
        };
        let salts: Vec<_> = self.within(part).map(salt).collect::<Option<_>>()?;
        let (first, others) = part.split_first()?;
        Some(Salt::digest(&salts, self.predicate.get(first)?.at(others)?))
    }

    /// The disclosure of every restored value. Where only `salts` knows a path, its entry has a salt
    /// and no value, and does not verify until somebody adds that.
    pub fn disclosure(&self, salts: &Salts) -> Object {
        let mut disclosure = object! { "receiptId": &self.predicate["receiptId"] };
        for (path, state) in &self.paths {
            let (salt, value) = match state {
                State::Restored { salt, value } => (Some(*salt), Some(value)),
                _ => (salts.get(path), None),
            };
            if let Some(salt) = salt {
                let entry = path.keys().iter().fold(&mut disclosure, |part, key| part.child(key));
                *entry =
                    object! {}.with(MARK, "disclosed").with("salt", salt).with_some("value", value);
            }
        }
        disclosure
    }
}

fn noted_paths(predicate: &Object) -> Option<Vec<Path>> {
    let Some(note) = predicate.get("capture") else { return Some(Vec::new()) };
    let paths: Vec<_> =
        note["withheld"].as_array()?.iter().map(Path::from_json).collect::<Option<_>>()?;
    let distinct = paths.iter().collect::<HashSet<_>>().len() == paths.len();
    (distinct && (note["mode"] == "digest" || note["mode"] == "encrypted")).then_some(paths)
}

fn open_at(predicate: &Object, path: &Path, sources: Sources<'_>) -> Result<State, Fault> {
    let held = path.get(predicate).ok_or(Fault::NoCommitment)?;
    let hash = commitment::hash_in(held).ok_or(Fault::NoCommitment)?;
    let opening = match sources.disclosure.and_then(|disclosure| disclosure.at(path.keys())) {
        Some(entry) => entry.clone(),
        None if held[MARK] == "encrypted" && !sources.keys.is_empty() => {
            decrypt(held, &commitment::context(path, &predicate["receiptId"]), sources.keys)?
        }
        None => return Ok(State::Committed),
    };
    let salt = Salt::from_json(&opening["salt"]).ok_or(Fault::Incomplete)?;
    let value = opening.get("value").ok_or(Fault::Incomplete)?;
    if salt.commit(value) != hash {
        return Err(Fault::Contradicted);
    }
    Ok(State::Restored { salt, value: value.clone() })
}

fn decrypt(held: &Json, context: &str, keys: &[Key]) -> Result<Json, Fault> {
    let keyid = held["keyid"].as_str().unwrap_or_default();
    let key = keys.iter().find(|key| keyid.parse().is_ok_and(|id: Digest| id == key.id()));
    let key = key.ok_or_else(|| Fault::OtherKey(keyid.chars().take(12).collect()))?;
    let plaintext = key.decrypt(held, context).ok_or(Fault::Undecryptable)?;
    Json::parse(plaintext).map_err(|_| Fault::Undecryptable)
}

fn put_back(predicate: &mut Object, path: &Path, value: &Json) {
    let keys: Vec<_> = path.keys().iter().map(|key| key.as_str()).collect();
    let (slot, restored) = match (keys.as_slice(), value) {
        (
            ["request", "args", REST] | ["execution", "result", REST] | ["facts", _, "value", REST],
            Json::Object(rest),
        ) => {
            let parent = Path::new(&keys[..keys.len() - 1]);
            let shown = parent.get(predicate).and_then(Json::as_object).cloned();
            let shown = shown.into_iter().flatten().filter(|(key, _)| key != REST);
            (parent.get_mut(predicate), Json::Object(shown.chain(rest.clone()).collect()))
        }
        _ => (path.get_mut(predicate), value.clone()),
    };
    if let Some(slot) = slot {
        *slot = restored;
    }
}
