//! Restores withheld values from a capture key or a disclosure, and checks them against their commitments.

use std::borrow::Cow;
use std::collections::HashSet;

use super::commitment::{self, MARKER_KEY, Salt, Salts};
use super::{Key, Path, REST};
use crate::receipt::Predicate;
use crate::receipt::build::part;
use crate::receipt::field::*;
use crate::{Digest, Json, Object, object};

/// The secrets with which a reader can open a receipt's commitments.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenWith<'a> {
    /// Capture keys, current and retired. Each commitment names its own.
    pub keys: &'a [Key],
    /// A disclosure for this receipt. Its entries take precedence over the keys.
    pub disclosure: Option<&'a Json>,
}

/// The result of opening one withheld path.
#[derive(Clone, Debug, PartialEq)]
pub enum PathState {
    /// It holds a commitment, and nothing was given that opens it.
    Committed,
    /// The value is known, and it is the one that was committed to.
    Restored {
        /// The commitment's salt.
        salt: Salt,
        /// The value.
        value: Json,
    },
    /// The commitment, or what was given to open it, is invalid.
    Invalid(OpenError),
}

/// Why a withheld path cannot be opened.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    /// The note names a path that holds something else.
    #[error("it holds no well-formed commitment")]
    NoCommitment,
    /// The disclosure's entry lacks its salt or its value.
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

/// A predicate in which every value that its reader can open is restored.
#[derive(Clone, Debug)]
pub struct Opened<'a> {
    /// The predicate with restored values in place of their commitments.
    pub predicate: Cow<'a, Object>,
    /// Each path of the note, in its order.
    pub paths: Vec<(Path, PathState)>,
}

impl<'a> Opened<'a> {
    /// Opens `predicate`. `None` if its note lacks a known mode or a list of distinct paths.
    pub fn new(Predicate(predicate): Predicate<'a>, open_with: OpenWith<'_>) -> Option<Self> {
        let open = |path: Path| {
            let state = open_at(predicate, &path, open_with).unwrap_or_else(PathState::Invalid);
            (path, state)
        };
        let paths: Vec<_> = noted_paths(Predicate(predicate))?.into_iter().map(open).collect();
        let mut predicate = Cow::Borrowed(predicate);
        for (path, state) in &paths {
            if let PathState::Restored { value, .. } = state {
                restore(predicate.to_mut(), path, value);
            }
        }
        Some(Self { predicate, paths })
    }

    /// The predicate with the restored values in place.
    pub fn view(&self) -> Predicate<'_> {
        Predicate(&self.predicate)
    }

    /// The withheld paths at or under `part`.
    pub fn within(&self, part: &[&str]) -> impl Iterator<Item = &(Path, PathState)> {
        self.paths.iter().filter(move |(path, _)| path.is_within(part))
    }

    /// Whether the note names anything at or under `part`, restored or not.
    pub fn notes(&self, part: &[&str]) -> bool {
        self.within(part).next().is_some()
    }

    /// The paths at or under `part` whose values are still unknown.
    pub fn hidden(&self, part: &[&str]) -> impl Iterator<Item = &Path> {
        let is_hidden = |entry: &&(Path, PathState)| !matches!(entry.1, PathState::Restored { .. });
        self.within(part).filter(is_hidden).map(|(path, _)| path)
    }

    /// Whether anything at or under `part` is still unknown.
    pub fn hides(&self, part: &[&str]) -> bool {
        self.hidden(part).next().is_some()
    }

    /// The digest of the real value at `part`, salted as its issuer did. `None` while any of it is unknown.
    pub fn digest(&self, part: &[&str]) -> Option<Digest> {
        let salt = |(_, state): &(Path, PathState)| match state {
            PathState::Restored { salt, .. } => Some(*salt),
            _ => None,
        };
        let salts: Vec<_> = self.within(part).map(salt).collect::<Option<_>>()?;
        let (first, others) = part.split_first()?;
        Some(Salt::digest(&salts, self.predicate.get(first)?.at(others)?))
    }

    /// The disclosure of every restored value. Where only `salts` knows a path, its entry has a salt
    /// and no value, and does not verify until somebody adds that.
    pub fn disclosure(&self, salts: &Salts) -> Object {
        let mut disclosure = part! { RECEIPT_ID: self.view().json(RECEIPT_ID) };
        for (path, state) in &self.paths {
            let (salt, value) = match state {
                PathState::Restored { salt, value } => (Some(*salt), Some(value)),
                _ => (salts.get(path), None),
            };
            if let Some(salt) = salt {
                let entry = path.keys().iter().fold(&mut disclosure, |part, key| part.child(key));
                *entry = object! {}
                    .with(MARKER_KEY, "disclosed")
                    .with("salt", salt)
                    .with_some("value", value);
            }
        }
        disclosure
    }
}

fn noted_paths(predicate: Predicate<'_>) -> Option<Vec<Path>> {
    if !predicate.has(CAPTURE) {
        return Some(Vec::new());
    }
    let paths: Vec<_> =
        predicate.get(CAPTURE_WITHHELD)?.iter().map(Path::from_json).collect::<Option<_>>()?;
    let distinct = paths.iter().collect::<HashSet<_>>().len() == paths.len();
    (distinct && matches!(predicate.get(CAPTURE_MODE)?, "digest" | "encrypted")).then_some(paths)
}

fn open_at(
    predicate: &Object,
    path: &Path,
    open_with: OpenWith<'_>,
) -> Result<PathState, OpenError> {
    let committed = path.get(predicate).ok_or(OpenError::NoCommitment)?;
    let hash = commitment::hash_in(committed).ok_or(OpenError::NoCommitment)?;
    let opening = match open_with.disclosure.and_then(|disclosure| disclosure.at(path.keys())) {
        Some(entry) => entry.clone(),
        None if committed[MARKER_KEY] == "encrypted" && !open_with.keys.is_empty() => decrypt(
            committed,
            &commitment::context(path, Predicate(predicate).json(RECEIPT_ID)),
            open_with.keys,
        )?,
        None => return Ok(PathState::Committed),
    };
    let salt = Salt::from_json(&opening["salt"]).ok_or(OpenError::Incomplete)?;
    let value = opening.get("value").ok_or(OpenError::Incomplete)?;
    if salt.commit(value) != hash {
        return Err(OpenError::Contradicted);
    }
    Ok(PathState::Restored { salt, value: value.clone() })
}

fn decrypt(committed: &Json, context: &str, keys: &[Key]) -> Result<Json, OpenError> {
    let keyid = committed["keyid"].as_str().unwrap_or_default();
    let key = keys.iter().find(|key| keyid.parse().is_ok_and(|id: Digest| id == key.id()));
    let key = key.ok_or_else(|| OpenError::OtherKey(keyid.chars().take(12).collect()))?;
    let plaintext = key.decrypt(committed, context).ok_or(OpenError::Undecryptable)?;
    Json::parse(plaintext).map_err(|_| OpenError::Undecryptable)
}

fn restore(predicate: &mut Object, path: &Path, value: &Json) {
    let keys: Vec<_> = path.keys().iter().map(|key| key.as_str()).collect();
    let is_side = |keys: &[&str]| match keys {
        [facts, _, value] => [*facts, *value] == [FACTS.key(), FACT_VALUE.key()],
        _ => keys == ARGS.path() || keys == RESULT.path(),
    };
    let (slot, restored) = match (keys.as_slice(), value) {
        ([side @ .., REST], Json::Object(rest)) if is_side(side) => {
            let parent = Path::new(side);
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
