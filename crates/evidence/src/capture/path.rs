//! The path of a withheld value inside a predicate.

use std::fmt;

use smol_str::SmolStr;

use crate::{Json, Object};

/// The object keys that lead from a predicate's root to a value. It displays with dots between them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Path(Vec<SmolStr>);

impl Path {
    /// The path along `keys`.
    pub fn new(keys: &[&str]) -> Self {
        Self(keys.iter().map(SmolStr::new).collect())
    }

    /// Reads an entry of a note: a list of at least one string, none of them empty.
    pub fn from_json(json: &Json) -> Option<Self> {
        let key = |key: &Json| key.as_str().filter(|key| !key.is_empty()).map(SmolStr::new);
        let keys: Vec<_> = json.as_array()?.iter().map(key).collect::<Option<_>>()?;
        (!keys.is_empty()).then_some(Self(keys))
    }

    /// The keys, outermost first.
    pub fn keys(&self) -> &[SmolStr] {
        &self.0
    }

    /// The path of the member `key`.
    pub fn join(&self, key: &str) -> Self {
        Self(self.0.iter().cloned().chain([key.into()]).collect())
    }

    /// Whether this path is `part` or leads into it.
    pub fn is_within(&self, part: &[&str]) -> bool {
        self.0.len() >= part.len() && self.overlaps(part)
    }

    /// Whether this path is at, above or below `part`.
    pub fn overlaps(&self, part: &[&str]) -> bool {
        self.0.iter().zip(part).all(|(ours, theirs)| ours == theirs)
    }

    /// The value that this path leads to.
    pub fn get<'a>(&self, root: &'a Object) -> Option<&'a Json> {
        let (first, others) = self.0.split_first()?;
        root.get(first)?.at(others)
    }

    /// The value that this path leads to, for changing.
    pub fn get_mut<'a>(&self, root: &'a mut Object) -> Option<&'a mut Json> {
        let (first, others) = self.0.split_first()?;
        root.get_mut(first)?.at_mut(others)
    }
}

impl From<&Path> for Json {
    fn from(path: &Path) -> Self {
        path.0.iter().collect()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}
