//! Finds private keys in PEM or PGP armor, also where a text has only the start or the end of one.

use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::meta::Regex;

/// A first and a last line that are farther apart are not those of one key.
const MAX_KEY_BYTES: usize = 32 << 10;

static BOUNDARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("-----(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
        .expect("the pattern is sound")
});

pub fn find(text: &str) -> Vec<Range<usize>> {
    let is_last_line = |line: &Range<usize>| text[line.clone()].starts_with("-----END");
    let (mut lines, mut keys) =
        (BOUNDARY.find_iter(text).map(|it| it.range()).peekable(), Vec::<Range<usize>>::new());
    while let Some(line) = lines.next() {
        let key = if is_last_line(&line) {
            let before = &text[keys.last().map_or(0, |key| key.end)..line.start];
            line.start - length_of_body(before.bytes().rev(), b"+/=\\\r\n")..line.end
        } else if let Some(last) =
            lines.next_if(|it| is_last_line(it) && it.end - line.start <= MAX_KEY_BYTES)
        {
            line.start..last.end
        } else {
            let after = &text[line.end..lines.peek().map_or(text.len(), |next| next.start)];
            line.start..line.end + length_of_body(after.bytes(), b"+/=\\\r\n-:,.# \t")
        };
        keys.push(key);
    }
    keys
}

fn length_of_body(bytes: impl Iterator<Item = u8>, signs: &[u8]) -> usize {
    bytes.take_while(|byte| byte.is_ascii_alphanumeric() || signs.contains(byte)).count()
}
