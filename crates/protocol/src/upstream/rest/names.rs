//! The names under which a tool's arguments are listed.
//!
//! Anthropic's API refuses all tools over one argument whose name is outside `[a-zA-Z0-9_.-]{1,64}`,
//! and real APIs have names such as `ids[]` and `StartTime<`. Such an argument is listed under another
//! name, and gets its own back before anything reads the call.

use std::collections::HashSet;

use custody_evidence::Object;
use smol_str::{SmolStr, format_smolstr};

use super::error::{ArgumentError, Problem};

const MAX_LENGTH: usize = 64;
/// What is left of a name when a number has to fit behind it.
const MAX_STEM: usize = 56;

/// The arguments that are listed under another name: each own name, with the listed one.
#[derive(Default)]
pub struct ListedNames(Vec<(SmolStr, SmolStr)>);

impl ListedNames {
    /// Finds a name for each of `arguments` that needs one. It is never the name of another.
    pub fn new(arguments: &Object) -> Self {
        let mut taken: HashSet<SmolStr> = arguments.keys().map(SmolStr::new).collect();
        let rename = |name: &str| {
            let (stem, mut number) = (stem(name), 1);
            let mut listed = stem.clone();
            while !taken.insert(listed.clone()) {
                number += 1;
                listed = format_smolstr!("{stem}_{number}");
            }
            (name.into(), listed)
        };
        Self(arguments.keys().filter(|name| !is_acceptable(name)).map(rename).collect())
    }

    /// The name under which the argument `own` is listed.
    pub fn listed<'a>(&'a self, own: &'a SmolStr) -> &'a SmolStr {
        self.0.iter().find(|(name, _)| name == own).map_or(own, |(_, listed)| listed)
    }

    /// Gives each argument its own name, unless that is given too.
    pub fn restore(&self, arguments: &mut Object) {
        for (own, listed) in &self.0 {
            if arguments.get(own).is_none()
                && let Some(value) = arguments.remove(listed)
            {
                arguments.insert(own.clone(), value);
            }
        }
    }

    /// Refuses an argument that still has its listed name, because no rule has seen it as what it is.
    pub fn expect_restored(&self, arguments: &Object) -> Result<(), ArgumentError> {
        match self.0.iter().find(|(_, listed)| arguments.get(listed).is_some()) {
            Some((own, listed)) => Err(Problem::OtherName(own.to_string()).of(listed)),
            None => Ok(()),
        }
    }
}

pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '-')
}

fn is_acceptable(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_name_character)
}

/// The words of `name`, between underscores. A comparison is a word, so `Due<` and `Due>` stay apart.
fn stem(name: &str) -> SmolStr {
    let signs = [("<=", " lte "), (">=", " gte "), ("<", " lt "), (">", " gt "), ("!", " not ")];
    let spelled = signs.iter().fold(name.to_owned(), |name, (sign, word)| name.replace(sign, word));
    let words = spelled.split(|it| !is_name_character(it)).filter(|word| !word.is_empty());
    let mut stem = Vec::from_iter(words).join("_");
    stem.truncate(MAX_STEM);
    if stem.is_empty() { "argument".into() } else { stem.into() }
}
