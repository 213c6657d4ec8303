//! Reads an argument as a path, a URL, an address, SQL, a text or a decimal, for rules such as
//! `context.path.file.within.contains("/project")`.
//!
//! The upstream reads the same value with a parser of its own. So a value does not parse here if real
//! parsers would disagree about it.

mod decimal;
mod email;
mod guess;
mod path;
mod sql;
#[cfg(test)]
mod tests;
mod text;
mod url;

use std::collections::BTreeSet;

use custody_evidence::{Json, Object};

pub use self::decimal::Decimal;

/// The limits on one argument. A text has only that of a request.
const MAX_VALUES: usize = 1000;
const MAX_BYTES: usize = 64 << 10;

/// A way to read an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each has the name under which rules read it")]
pub enum Kind {
    Path,
    Url,
    Email,
    Sql,
    Text,
    Decimal,
}

/// Why an argument does not parse. It ends the sentence "the argument ...", and never quotes the value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum Problem {
    #[error("is neither a string nor a list of strings")]
    Type,
    #[error("has more than {MAX_VALUES} values or {} KiB; send less at a time", MAX_BYTES >> 10)]
    TooLarge,
    #[error("has {0}, which programs read in different ways; leave that out")]
    Ambiguous(&'static str),
    #[error("is not {0}")]
    Not(&'static str),
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 6] =
        [Self::Path, Self::Url, Self::Email, Self::Sql, Self::Text, Self::Decimal];

    /// Its key in a rule's `context`.
    pub fn name(self) -> &'static str {
        ["path", "url", "email", "sql", "text", "decimal"][self as usize]
    }

    /// The kind that has this key in a rule's `context`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The members that an argument of this kind has.
    pub fn members(self) -> &'static [&'static str] {
        match self {
            Self::Path => &["within", "touches", "names"],
            Self::Url => &["hosts", "schemes", "within", "private"],
            Self::Email => &["addresses", "domains"],
            Self::Sql => &["readOnly", "statements", "tables", "functions"],
            Self::Text => &["hosts", "secrets"],
            Self::Decimal => &[],
        }
    }

    /// The [`members`](Self::members) of `argument`, or the text of a decimal.
    pub fn parse(self, argument: &Json) -> Result<Json, Problem> {
        let members: Object = match self {
            Self::Path => path::parse(&strings(argument)?)?,
            Self::Url => url::parse(&strings(argument)?)?,
            Self::Email => email::parse(&strings(argument)?)?,
            Self::Sql => sql::parse(&strings(argument)?)?,
            Self::Text => text::parse(argument),
            Self::Decimal => return Ok(Decimal::parse(argument)?.to_string().into()),
        };
        Ok(members.into())
    }
}

/// `address` in lower case, if it is one plain mail address.
pub(crate) fn plain_address(address: &str) -> Option<String> {
    email::address(address).ok()
}

fn strings(argument: &Json) -> Result<Vec<&str>, Problem> {
    let values = match argument {
        Json::Null => &[],
        Json::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    };
    if values.len() > MAX_VALUES {
        return Err(Problem::TooLarge);
    }
    let texts: Vec<_> =
        values.iter().map(Json::as_str).collect::<Option<_>>().ok_or(Problem::Type)?;
    let bytes: usize = texts.iter().map(|text| text.len()).sum();
    if bytes > MAX_BYTES { Err(Problem::TooLarge) } else { Ok(texts) }
}

/// Refuses a value if it `has` this `part`.
fn refuse_if(has: bool, part: &'static str) -> Result<(), Problem> {
    if has { Err(Problem::Ambiguous(part)) } else { Ok(()) }
}

/// Whether `character` is a control character, or one that has no width. Some programs drop those.
fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
}

/// The members that all of `sets` have. There are none if there is no set.
fn common<'a>(sets: impl Iterator<Item = BTreeSet<&'a str>>) -> Json {
    sets.reduce(|all, next| &all & &next).unwrap_or_default().into_iter().collect()
}

/// A list in which each of `texts` stands once.
fn set<T: Ord + Into<Json>>(texts: impl IntoIterator<Item = T>) -> Json {
    BTreeSet::from_iter(texts).into_iter().collect()
}
