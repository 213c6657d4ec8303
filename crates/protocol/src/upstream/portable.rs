//! Names for tools that every host and model API accepts.

use std::collections::{HashMap, HashSet};

use custody_evidence::Digest;
use smol_str::{SmolStr, format_smolstr};

const MAX_LENGTH: usize = 64;
/// How many hex digits of a name's hash tell it from the names that look the same.
const SUFFIX_LENGTH: usize = 8;

/// Whether `name` matches `^[a-zA-Z0-9_-]{1,64}$`.
pub fn is_portable(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_allowed)
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// A portable name for each name of a set that is not portable itself.
#[derive(Default)]
pub struct PortableNames {
    by_original: HashMap<SmolStr, SmolStr>,
    originals: HashMap<SmolStr, SmolStr>,
}

impl PortableNames {
    /// The result depends on the set and not on its order, so all replicas agree.
    pub fn of<'a>(names: impl Iterator<Item = &'a SmolStr>) -> Self {
        let (kept, mut renamed): (Vec<_>, Vec<_>) = names.partition(|name| is_portable(name));
        renamed.sort_unstable();
        renamed.dedup();
        let mut claims = HashMap::<SmolStr, usize>::new();
        for name in kept.iter().chain(&renamed) {
            *claims.entry(with_underscores(name)).or_default() += 1;
        }
        let mut taken: HashSet<_> = claims.keys().cloned().collect();
        let mut names = Self::default();
        for original in renamed {
            let plain = with_underscores(original);
            let is_usable = is_portable(&plain) && claims[&plain] == 1;
            let portable = if is_usable { plain } else { with_suffix(&plain, original, &taken) };
            taken.insert(portable.clone());
            names.originals.insert(portable.clone(), original.clone());
            names.by_original.insert(original.clone(), portable);
        }
        names
    }

    pub fn portable(&self, original: &str) -> Option<&SmolStr> {
        self.by_original.get(original)
    }

    pub fn original(&self, portable: &str) -> Option<&SmolStr> {
        self.originals.get(portable)
    }
}

fn with_underscores(name: &str) -> SmolStr {
    name.chars().map(|character| if is_allowed(character) { character } else { '_' }).collect()
}

/// An upstream may offer a tool under the very name that the first hash gives, so that is hashed again.
fn with_suffix(plain: &str, original: &str, taken: &HashSet<SmolStr>) -> SmolStr {
    let stem = &plain[..plain.len().min(MAX_LENGTH - 1 - SUFFIX_LENGTH)];
    let mut hash = Digest::of(original).to_string();
    loop {
        let name = format_smolstr!("{stem}_{}", &hash[..SUFFIX_LENGTH]);
        if !taken.contains(&name) {
            return name;
        }
        hash = Digest::of(&hash).to_string();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(originals: &[&str]) -> Vec<String> {
        let originals: Vec<_> = originals.iter().map(SmolStr::new).collect();
        let names = PortableNames::of(originals.iter());
        let list = |original: &SmolStr| {
            let name = names.portable(original).unwrap_or(original);
            assert!(is_portable(name), "{name}");
            assert_eq!(names.original(name).unwrap_or(name), original);
            name.to_string()
        };
        originals.iter().map(list).collect()
    }

    #[test]
    fn each_other_character_becomes_an_underscore() {
        assert_eq!(
            listed(&["stripe.refund", "read-file_2", "a/b c", "größe"]),
            ["stripe_refund", "read-file_2", "a_b_c", "gr__e"]
        );
    }

    #[test]
    fn names_that_would_be_the_same_get_a_suffix_unless_they_are_portable_already() {
        assert_eq!(listed(&["a.b", "a_b"]), ["a_b_2e7336dc", "a_b"]);
        assert_eq!(listed(&["a/b", "a.b"]), ["a_b_c14cddc0", "a_b_2e7336dc"]);
        let names = listed(&["a.b", "a_b", "a_b_2e7336dc", "a.b.2e7336dc"]);
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), 4);
    }

    #[test]
    fn a_name_that_is_too_long_or_empty_gets_a_suffix() {
        let longest = "x".repeat(MAX_LENGTH);
        let names = listed(&[&longest, &format!("{longest}1"), &format!("{longest}2"), ""]);
        assert_eq!(names[0], longest);
        assert!(names[1].starts_with(&longest[..55]) && names[1] != names[2]);
        assert_eq!(names[3], "_e3b0c442");
    }
}
