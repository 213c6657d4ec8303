//! Finding exact byte strings.

use std::iter;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input};
use memchr::memmem::Finder;

/// Up to this many patterns, a vectorised pass for each is faster than one pass of an automaton.
const FEW_PATTERNS: usize = 16;
/// The automaton knows only this much of each pattern, since it takes up to a kilobyte for each byte.
const PREFIX_BYTES: usize = 8;
/// The automaton skips words that are shorter than its shortest pattern, and most are shorter than this.
const LONG_WORD: usize = 20;

pub struct Searcher {
    finders: Vec<Finder<'static>>,
    automaton: Option<Box<Automaton>>,
}

struct Automaton {
    prefixes: AhoCorasick,
    patterns: Vec<Vec<u8>>,
    shortest: usize,
    /// Which bytes occur in any pattern.
    alphabet: [bool; 256],
}

impl Searcher {
    /// The one that is quickest to make.
    pub fn separate(patterns: Vec<Vec<u8>>) -> Self {
        let finders = patterns.iter().map(|pattern| Finder::new(pattern).into_owned());
        Self { finders: finders.collect(), automaton: None }
    }

    /// The one that is quickest to search with.
    pub fn fastest(mut patterns: Vec<Vec<u8>>) -> Self {
        if patterns.len() <= FEW_PATTERNS {
            return Self::separate(patterns);
        }
        patterns.sort_by_key(Vec::len);
        let short = patterns[..FEW_PATTERNS].partition_point(|pattern| pattern.len() < LONG_WORD);
        let automaton = Automaton::new(&patterns[short..]).map(Box::new);
        if automaton.is_some() {
            patterns.truncate(short);
        }
        Self { automaton, ..Self::separate(patterns) }
    }

    /// Adds the places of the patterns in `text` to `found`, in any order.
    pub fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        for finder in &self.finders {
            let length = finder.needle().len();
            found.extend(finder.find_iter(text).map(|start| start..start + length));
        }
        if let Some(automaton) = &self.automaton {
            automaton.find(text, found);
        }
    }
}

impl Automaton {
    /// `None` if there are no patterns, or too many states to number.
    fn new(patterns: &[Vec<u8>]) -> Option<Self> {
        let prefixes = patterns.iter().map(|pattern| &pattern[..pattern.len().min(PREFIX_BYTES)]);
        let mut builder = AhoCorasick::builder();
        // A prefilter would raise a false alarm at every other byte of base64.
        let prefixes =
            builder.kind(Some(AhoCorasickKind::DFA)).prefilter(false).build(prefixes).ok()?;
        let (shortest, alphabet) = (patterns.iter().map(Vec::len).min()?, alphabet(patterns));
        Some(Self { prefixes, patterns: patterns.to_vec(), shortest, alphabet })
    }

    fn find(&self, text: &[u8], found: &mut Vec<Range<usize>>) {
        for run in long_runs(text, self.shortest, |byte| self.alphabet[usize::from(byte)]) {
            for hit in self.prefixes.find_overlapping_iter(Input::new(text).span(run)) {
                let pattern = &self.patterns[hit.pattern()];
                if text[hit.start()..].starts_with(pattern) {
                    found.push(hit.start()..hit.start() + pattern.len());
                }
            }
        }
    }
}

/// Which bytes occur in any of `words`.
pub fn alphabet(words: &[Vec<u8>]) -> [bool; 256] {
    let mut alphabet = [false; 256];
    words.iter().flatten().for_each(|byte| alphabet[usize::from(*byte)] = true);
    alphabet
}

/// The runs of at least `shortest` bytes that all `belong`. Ordinary text is mostly skipped, since
/// each stretch of that length is read from its end.
pub fn long_runs(
    text: &[u8],
    shortest: usize,
    belongs: impl Fn(u8) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    iter::from_fn(move || {
        while let Some(gap) =
            text.get(start..start + shortest)?.iter().rposition(|it| !belongs(*it))
        {
            start += gap + 1;
        }
        let run = start..start + text[start..].iter().take_while(|it| belongs(**it)).count();
        start = run.end;
        Some(run)
    })
}
