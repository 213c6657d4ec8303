//! Finding known secrets in text and JSON, however they are spelled.

use std::collections::{BTreeSet, HashSet};
use std::iter;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use custody_evidence::encoding::{base64, base64url, from_base64};
use custody_evidence::{Json, Object, Secret};
use percent_encoding::percent_encode;
use smol_str::{SmolStr, format_smolstr};

use super::escapes::{Escapes, is_base64};
use super::searcher::{Searcher, alphabet, long_runs};
use crate::wire::NOT_UNRESERVED;

/// What stands in the place of a secret.
pub const MASK: &str = "[REDACTED]";

/// A shorter secret would be found in text that has nothing to do with it.
pub(super) const SHORTEST_SECRET: usize = 6;
/// How many levels of escapes are undone, as for a URL in JSON that is quoted in JSON.
const ESCAPE_LEVELS: usize = 4;
/// The members in which MCP and A2A carry binary content, as base64.
const BINARY_MEMBERS: [&str; 4] = ["data", "blob", "bytes", "raw"];

/// Masks a set of secrets, also where they are JSON-escaped, percent-encoded, HTML-escaped or part
/// of something in base64. It takes linear time, and a clone is cheap.
///
/// Secrets shorter than six bytes are ignored.
#[derive(Clone, Default)]
pub struct Matcher(Vec<Arc<Group>>);

/// Secrets that are searched for together.
struct Group {
    /// Each secret, and what undoing escapes makes of it.
    secrets: Vec<Vec<u8>>,
    shortest: usize,
    /// Which bytes occur in the secrets.
    alphabet: [bool; 256],
    build: fn(Vec<Vec<u8>>) -> Searcher,
    /// Built for the first text that could hold a secret. Most requests have no such text.
    searcher: OnceLock<Searcher>,
}

impl Matcher {
    /// For the few secrets of one request. It is quick to make, and reads a text once for each.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        Self::of(secrets, Searcher::separate)
    }

    /// For any number of secrets that many requests share. It is slower to make, and reads a text once.
    pub fn compiled<'a>(secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        Self::of(secrets, Searcher::fastest)
    }

    fn of<'a>(
        secrets: impl IntoIterator<Item = &'a Secret>,
        build: fn(Vec<Vec<u8>>) -> Searcher,
    ) -> Self {
        // Undoing a text's escapes also undoes what merely looks like one inside a secret.
        let levels = |secret: &Secret| {
            let secret = Some(secret.expose().trim().as_bytes().to_vec());
            iter::successors(secret, |it| Escapes::Characters.undo(it)).take(ESCAPE_LEVELS + 1)
        };
        let secrets: Vec<_> =
            secrets.into_iter().flat_map(levels).filter(|it| it.len() >= SHORTEST_SECRET).collect();
        let Some(shortest) = secrets.iter().map(Vec::len).min() else { return Self::default() };
        let alphabet = alphabet(&secrets);
        Self(vec![Arc::new(Group {
            secrets,
            shortest,
            alphabet,
            build,
            searcher: OnceLock::new(),
        })])
    }

    /// A matcher of both these secrets and those of `other`.
    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    /// Masks the secrets in `text`, and says whether there were any.
    pub fn mask_text(&self, text: &mut String) -> bool {
        self.masked(text).map(|masked| *text = masked).is_some()
    }

    /// Masks the secrets in `bytes`, and says whether there were any.
    pub fn mask_bytes(&self, bytes: &mut Vec<u8>) -> bool {
        self.masked_bytes(bytes).map(|masked| *bytes = masked).is_some()
    }

    /// Masks the secrets in every string, number and key of `json`, and says whether there were any.
    pub fn mask_json(&self, json: &mut Json) -> bool {
        let masked = match json {
            _ if self.0.is_empty() => None,
            Json::Null | Json::Bool(_) => None,
            Json::Number(number) => self.masked(number.as_str()),
            Json::String(text) => self.masked(text),
            Json::IllFormedString(units) => self.masked(&String::from_utf16_lossy(units)),
            Json::Array(items) => {
                return items.iter_mut().fold(false, |found, item| found | self.mask_json(item));
            }
            Json::Object(object) => return self.mask_object(object),
        };
        masked.map(|masked| *json = masked.into()).is_some()
    }

    /// As [`mask_json`](Self::mask_json), but `json` keeps sharing its memory if it holds no secret.
    pub fn mask_shared_json(&self, json: &mut Json) {
        let mut copy = json.clone();
        if self.mask_json(&mut copy) {
            *json = copy;
        }
    }

    /// As [`mask_json`](Self::mask_json), for an object.
    pub fn mask_object(&self, object: &mut Object) -> bool {
        let (mut in_keys, mut in_values) = (false, false);
        for (key, value) in object.iter_mut() {
            in_keys |= self.masked(key).is_some();
            in_values |= BINARY_MEMBERS.contains(&key.as_str()) && self.mask_binary(value);
            in_values |= self.mask_json(value);
        }
        if in_keys {
            self.mask_keys(object);
        }
        in_keys || in_values
    }

    /// Overwrites secrets in place, so that the value stays base64 and a file keeps its offsets.
    fn mask_binary(&self, value: &mut Json) -> bool {
        let text = value.as_str().filter(|text| self.may_fit(text.len()));
        let Some(mut bytes) = text.and_then(|text| from_base64(text).ok()) else { return false };
        let found = self.find(&bytes, ESCAPE_LEVELS);
        if found.is_empty() {
            return false;
        }
        found.into_iter().for_each(|range| bytes[range].fill(b'*'));
        *value = base64(bytes).into();
        true
    }

    /// A masked key that another member has too gets its position as a suffix, so that none is lost.
    fn mask_keys(&self, object: &mut Object) {
        let mut taken: HashSet<SmolStr> = object.keys().map(SmolStr::new).collect();
        let rename = |(position, (key, value)): (usize, (SmolStr, Json))| {
            let Some(mut masked) = self.masked(&key).map(SmolStr::from) else {
                return (key, value);
            };
            while !taken.insert(masked.clone()) {
                masked = format_smolstr!("{masked}#{position}");
            }
            (masked, value)
        };
        *object = std::mem::take(object).into_iter().enumerate().map(rename).collect();
    }

    fn masked(&self, text: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.masked_bytes(text.as_bytes())?).into_owned())
    }

    fn masked_bytes(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut masked, mut copied) = (Vec::new(), 0);
        for range in self.find(text, ESCAPE_LEVELS) {
            masked.extend_from_slice(&text[copied..range.start]);
            masked.extend_from_slice(MASK.as_bytes());
            copied = range.end;
        }
        (copied > 0).then(|| [&masked, &text[copied..]].concat())
    }

    fn may_fit(&self, length: usize) -> bool {
        self.0.iter().any(|group| group.shortest <= length)
    }

    /// Where `text` holds secrets under up to `levels` of escapes, in order and without overlaps.
    fn find(&self, text: &[u8], levels: usize) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if !self.may_fit(text.len()) {
            return found;
        }
        for group in self.0.iter().filter(|group| group.is_worth_searching(text)) {
            group.searcher().find(text, &mut found);
        }
        if let Some(remaining) = levels.checked_sub(1) {
            for (escapes, levels) in [(Escapes::Characters, remaining), (Escapes::LineBreaks, 0)] {
                if let Some(plain) = escapes.undo(text) {
                    let mut inner = self.find(&plain, levels);
                    escapes.locate(text, &mut inner);
                    found.append(&mut inner);
                }
            }
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }
}

impl Group {
    fn is_worth_searching(&self, text: &[u8]) -> bool {
        if self.searcher.get().is_some() {
            return self.shortest <= text.len();
        }
        // No pattern is shorter than its secret, and each has only the secret's bytes or base64.
        let in_pattern = |byte| self.alphabet[usize::from(byte)] || is_base64(&byte);
        long_runs(text, self.shortest, in_pattern).next().is_some()
    }

    fn searcher(&self) -> &Searcher {
        self.searcher.get_or_init(|| {
            let distinct: BTreeSet<_> = self.secrets.iter().flat_map(|it| patterns(it)).collect();
            (self.build)(distinct.into_iter().collect())
        })
    }
}

/// The spellings of `secret` that undoing escapes does not lead back from.
fn patterns(secret: &[u8]) -> Vec<Vec<u8>> {
    let in_form = secret.iter().map(|byte| if *byte == b' ' { b'+' } else { *byte }).collect();
    let mut patterns = vec![secret.to_vec(), in_form];
    patterns.extend(in_base64(secret));
    if !secret.iter().all(u8::is_ascii_alphanumeric) {
        let quoted = Json::from(&*String::from_utf8_lossy(secret)).to_compact();
        patterns.extend(in_base64(&quoted.as_bytes()[1..quoted.len() - 1]));
        patterns.extend(in_base64(percent_encode(secret, NOT_UNRESERVED).to_string().as_bytes()));
    }
    patterns
}

/// The characters of base64 that `secret` alone determines, for each alphabet and alignment.
fn in_base64(secret: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..3_usize).flat_map(move |offset| {
        let shifted = [&[0; 2][..offset], secret].concat();
        let determined = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        [base64(&shifted), base64url(&shifted)].map(|text| text[determined.clone()].into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "k3y/+\"\\ é>>>???~~~😀&%41z";

    /// Checks that both kinds of matcher make `expected` of `text`.
    fn check(secret: &str, text: &str, expected: &str) {
        let secrets = [Secret::new(secret)];
        let others: Vec<_> =
            (0..9).map(|n| Secret::new(format!("secrets-{n}-with-a-longer-end"))).collect();
        for matcher in [Matcher::new(&secrets), Matcher::compiled(others.iter().chain(&secrets))] {
            let mut masked = text.to_owned();
            assert_eq!(matcher.mask_text(&mut masked), text != expected, "{text}");
            assert_eq!(masked, expected);
        }
    }

    fn masked_json(secrets: &[&str], json: &str) -> String {
        let secrets: Vec<_> = secrets.iter().copied().map(Secret::new).collect();
        let mut json = Json::parse(json).unwrap();
        assert!(Matcher::new(&secrets).mask_json(&mut json));
        json.to_compact()
    }

    #[test]
    fn a_secret_is_found_under_any_mix_of_escapes() {
        let json = |text: &str| {
            let quoted = Json::from(text).to_compact();
            quoted[1..quoted.len() - 1].to_owned()
        };
        let percent = |text: &str| percent_encode(text.as_bytes(), NOT_UNRESERVED).to_string();
        for spelling in [
            SECRET.to_owned(),
            json(SECRET),
            json(&json(&json(SECRET).replace('/', "\\/"))),
            SECRET.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
            percent(SECRET),
            percent(SECRET).to_lowercase(),
            percent(SECRET).replace("%20", "+").replace("%2F", "/"),
            percent(&percent(&json(SECRET))),
            SECRET.bytes().map(|byte| format!("%{byte:02x}")).collect(),
            SECRET.replace('&', "&amp;").replace('>', "&gt;").replace('+', "&#43;"),
        ] {
            check(SECRET, &format!("%20é\\n{spelling}\\t%"), "%20é\\n[REDACTED]\\t%");
        }
    }

    #[test]
    fn a_secret_is_found_in_base64_at_every_alignment() {
        let matcher = Matcher::compiled([&Secret::new(SECRET)]);
        for before in ["", "a", "ab", "abc"] {
            let plain = format!("{before}{SECRET}!");
            let escaped = base64(&plain).replace('+', "%2B").replace('/', "\\/");
            let quoted = base64(format!("{before}{}", Json::from(SECRET)));
            for mut text in [base64(&plain), base64url(&plain), escaped, quoted] {
                assert!(matcher.mask_text(&mut text), "{text}");
                assert!(text.len() <= MASK.len() + 12, "{text}");
            }
        }
    }

    #[test]
    fn a_secret_is_found_in_base64_that_is_wrapped() {
        let secret = "0123456789".repeat(9);
        let encoded = base64(&secret);
        for line_break in ["\n", "\r\n", "\\n"] {
            let text = format!("a\n{}{line_break}{}\nb", &encoded[..76], &encoded[76..]);
            check(&secret, &text, "a\n[REDACTED]\nb");
        }
    }

    #[test]
    fn each_of_many_secrets_with_one_beginning_is_found() {
        let secret = |n: usize| format!("sk_live_{}{n}.", "x".repeat(n));
        let secrets: Vec<_> = (0..40).map(secret).map(Secret::new).collect();
        let mut text: String = (0..41).map(|n| format!("{} é", secret(n))).collect();
        assert!(Matcher::compiled(&secrets).mask_text(&mut text));
        assert_eq!(text, format!("{}{} é", "[REDACTED] é".repeat(40), secret(40)));
    }

    #[test]
    fn a_new_matcher_finds_each_pattern_but_builds_no_searcher_for_ordinary_text() {
        for secret in [SECRET, "a b~c?", "0123456789abcdef"] {
            for mut pattern in patterns(secret.as_bytes()) {
                assert!(Matcher::new([&Secret::new(secret)]).mask_bytes(&mut pattern), "{secret}");
            }
        }
        let matcher = Matcher::new([&Secret::generate()]);
        assert!(!matcher.mask_text(&mut "some ordinary words, ".repeat(100)));
        assert!(matcher.0[0].searcher.get().is_none());
    }

    #[test]
    fn other_text_stays_as_it_is() {
        let text = "100% \\u12 &#; &#99999999; %zz \\ud83d secre secret\\";
        check("secrets", text, text);
        check("short", "a short word", "a short word");
        check("secrets", "secretssecrets, secrets", "[REDACTED][REDACTED], [REDACTED]");
    }

    #[test]
    fn keys_numbers_and_broken_strings_are_masked_and_no_member_is_lost() {
        assert_eq!(
            masked_json(
                &["first-key", "other-key", "20261231"],
                r#"{"first-key":[20261231,7],"other-key":"\ud83d first-key","a":"\ud83d"}"#
            ),
            r#"{"[REDACTED]":["[REDACTED]",7],"[REDACTED]#1":"� [REDACTED]","a":"\ud83d"}"#
        );
    }

    #[test]
    fn binary_content_stays_base64_of_the_same_length() {
        let item = |bytes: &[u8]| format!(r#"{{"data":"{}"}}"#, base64(bytes));
        assert_eq!(
            masked_json(&["s3cr3t/key"], &item(b"\x89PNG s3cr3t%2fkey\xff")),
            item(b"\x89PNG ************\xff")
        );
    }
}
