//! Finds all matches of a pattern in linear time.
//!
//! One search is linear, but a pattern such as `.*!|a` reads to the end of the text for each match
//! before it settles for a short one. So each search stops at the earliest match, which is then
//! extended only as far as it keeps matching within sight.

use std::iter;

use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input, Match};

/// How far beyond the end of a match a longer one is looked for.
const SIGHT: usize = 256;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// Why a pattern cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("is not a regular expression: {0}")]
    Syntax(String),
    #[error(
        "is too large once its repetitions are written out; use smaller counts, or [0-9] and [a-z] for \\d and \\w"
    )]
    TooLarge,
    #[error("can match an empty text; make it require at least one character")]
    MatchesNothing,
}

pub fn compile(pattern: &str) -> Result<Regex, PatternError> {
    let last_line = |error: String| {
        error.lines().last().unwrap_or_default().trim_start_matches("error: ").into()
    };
    let syntax = regex_automata::util::syntax::parse(pattern);
    let syntax = syntax.map_err(|error| PatternError::Syntax(last_line(error.to_string())))?;
    if syntax.properties().minimum_len() == Some(0) {
        return Err(PatternError::MatchesNothing);
    }
    let config = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
    Regex::builder().configure(config).build_from_hir(&syntax).map_err(|_| PatternError::TooLarge)
}

/// The matches of `regex`, which cannot be empty, that are `wanted` by their shortest form.
pub fn matches(
    regex: &Regex,
    text: &str,
    wanted: impl Fn(&Match) -> bool,
) -> impl Iterator<Item = Match> {
    let mut from = 0;
    iter::from_fn(move || {
        loop {
            let shortest = regex.search(&Input::new(text).range(from..).earliest(true))?;
            from = shortest.end();
            if wanted(&shortest) {
                return Some(extended(regex, text, shortest)).inspect(|it| from = it.end());
            }
        }
    })
}

fn extended(regex: &Regex, text: &str, mut found: Match) -> Match {
    loop {
        // The sight grows with the match, so that a long one is read only a few times.
        let limit = text.ceil_char_boundary(found.end() + SIGHT.max(found.len()));
        let input = Input::new(text).range(found.start()..limit).anchored(Anchored::Yes);
        match regex.search(&input) {
            Some(longer) if longer.end() > found.end() => found = longer,
            _ => return found,
        }
    }
}
