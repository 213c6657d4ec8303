//! JSON objects that keep the order of their members.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use smol_str::SmolStr;

use super::{Json, NULL};

/// Up to this many members, comparing each key with each is faster than hashing.
const MAX_LINEAR_SCAN: usize = 16;

/// An object's members in the order they were written. Keys are distinct; a look-up is a scan.
#[derive(Clone, Default)]
pub struct Object(Members);

#[derive(Clone)]
enum Members {
    Owned(Vec<(SmolStr, Json)>),
    /// The members are copied only when one of the clones is changed.
    Shared(Arc<Vec<(SmolStr, Json)>>),
}

impl Default for Members {
    fn default() -> Self {
        Self::Owned(Vec::new())
    }
}

impl Object {
    /// An empty object.
    pub const fn new() -> Self {
        Self(Members::Owned(Vec::new()))
    }

    /// Makes an object from members whose keys the caller knows to be distinct.
    pub fn from_distinct(members: Vec<(SmolStr, Json)>) -> Self {
        debug_assert_eq!(repeated_key(&members), None);
        Self(Members::Owned(members))
    }

    /// The same object, whose clones cost nothing however much it holds.
    pub fn shared(self) -> Self {
        match self.0 {
            Members::Owned(members) => Self(Members::Shared(Arc::new(members))),
            Members::Shared(_) => self,
        }
    }

    #[doc(hidden)]
    pub const fn key(literal: &'static str) -> SmolStr {
        SmolStr::new_static(literal)
    }

    /// The number of members.
    pub fn len(&self) -> usize {
        self.members().len()
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    /// The member `key`.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.members().iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The member `key`, for changing.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Json> {
        self.members_mut().iter_mut().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Sets a member, in its old place if it has one.
    pub fn insert(&mut self, key: impl Into<SmolStr>, value: impl Into<Json>) {
        let key = key.into();
        match self.get_mut(&key) {
            Some(slot) => *slot = value.into(),
            None => self.members_mut().push((key, value.into())),
        }
    }

    /// This object with a member set.
    pub fn with(mut self, key: impl Into<SmolStr>, value: impl Into<Json>) -> Self {
        self.insert(key, value);
        self
    }

    /// This object with a member set if there is a value: the formats leave out what is unset.
    pub fn with_some(self, key: impl Into<SmolStr>, value: Option<impl Into<Json>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// The object at `key`, for changing. An empty one takes the place of anything else there.
    pub fn child(&mut self, key: &str) -> &mut Object {
        if self[key].as_object().is_none() {
            self.insert(key, Object::new());
        }
        self.get_mut(key).and_then(Json::as_object_mut).expect("the member was just made an object")
    }

    /// Takes a member out.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let position = self.members().iter().position(|(name, _)| name == key)?;
        Some(self.members_mut().remove(position).1)
    }

    /// Keeps only the members that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Json) -> bool) {
        self.members_mut().retain(|(key, value)| keep(key, value));
    }

    /// The members in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&SmolStr, &Json)> {
        self.members().iter().map(|(key, value)| (key, value))
    }

    /// The members in order, for changing their values.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&SmolStr, &mut Json)> {
        self.members_mut().iter_mut().map(|(key, value)| (&*key, value))
    }

    /// The keys in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.members().iter().map(|(key, _)| key.as_str())
    }

    pub(super) fn members(&self) -> &[(SmolStr, Json)] {
        match &self.0 {
            Members::Owned(members) => members,
            Members::Shared(members) => members,
        }
    }

    fn members_mut(&mut self) -> &mut Vec<(SmolStr, Json)> {
        match &mut self.0 {
            Members::Owned(members) => members,
            Members::Shared(members) => Arc::make_mut(members),
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

pub(super) fn repeated_key(members: &[(SmolStr, Json)]) -> Option<&SmolStr> {
    let mut keys = members.iter().map(|(key, _)| key);
    if members.len() <= MAX_LINEAR_SCAN {
        // Most keys differ from all before them in length or last letter, and need no comparing.
        let mut shapes = 0_u64;
        let mut may_repeat = |key: &str| {
            let last = key.as_bytes().last().map_or(0, |byte| usize::from(*byte));
            let shape = 1 << ((5 * key.len() + last) % 64);
            let earlier = shapes;
            shapes |= shape;
            earlier == shapes
        };
        let repeats = |(at, key): &(usize, &SmolStr)| {
            may_repeat(key) && members[..*at].iter().any(|(seen, _)| seen == *key)
        };
        return keys.enumerate().find(repeats).map(|(_, key)| key);
    }
    let mut seen = HashSet::with_capacity(members.len());
    keys.find(|key| !seen.insert(*key))
}

/// A missing member reads as `null`.
impl Index<&str> for Object {
    type Output = Json;

    fn index(&self, key: &str) -> &Json {
        self.get(key).unwrap_or(&NULL)
    }
}

/// The order of the members is ignored.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        if self.len() != other.len() {
            return false;
        }
        if self.len() <= MAX_LINEAR_SCAN {
            return self.iter().all(|(key, value)| other.get(key) == Some(value));
        }
        let others: HashMap<_, _> = other.iter().collect();
        self.iter().all(|(key, value)| others.get(key) == Some(&value))
    }
}

/// If several members have the same key, the last one wins.
impl<K: Into<SmolStr>, V: Into<Json>> FromIterator<(K, V)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(members: I) -> Self {
        let mut members: Vec<_> =
            members.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        if repeated_key(&members).is_some() {
            let mut seen = HashSet::new();
            members.reverse();
            members.retain(|(key, _)| seen.insert(key.clone()));
            members.reverse();
        }
        Self(Members::Owned(members))
    }
}

impl IntoIterator for Object {
    type Item = (SmolStr, Json);
    type IntoIter = std::vec::IntoIter<(SmolStr, Json)>;

    fn into_iter(self) -> Self::IntoIter {
        match self.0 {
            Members::Owned(members) => members.into_iter(),
            Members::Shared(members) => Arc::unwrap_or_clone(members).into_iter(),
        }
    }
}
