//! Recognizes the numbers of payment cards, by their length, their issuer and their check digit.

use std::ops::Range;

use super::secrets::begins_word;

/// A number that is written in groups begins with this many digits.
const FIRST_GROUP: usize = 4;
const MAX_DIGITS: usize = 19;

/// The place of each number in `text`.
pub fn find(text: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut from) = (Vec::new(), 0);
    // A look at every fourth byte meets each first group.
    while let Some(at) = (from + FIRST_GROUP - 1..text.len())
        .step_by(FIRST_GROUP)
        .find(|at| text[*at].is_ascii_digit())
    {
        let start = at - text[from..at].iter().rev().take_while(|it| it.is_ascii_digit()).count();
        let end = at + digits_at(&text[at..]);
        let number = (end - start >= FIRST_GROUP).then(|| number_at(text, start..end)).flatten();
        from = number.as_ref().map_or(end, |it| it.end);
        found.extend(number);
    }
    found
}

fn digits_at(text: &[u8]) -> usize {
    text.iter().take_while(|it| it.is_ascii_digit()).count()
}

/// The longest number whose first group of digits is `first`.
fn number_at(text: &[u8], first: Range<usize>) -> Option<Range<usize>> {
    let is_fraction = matches!(text[..first.start], [.., b'0'..=b'9', b'.']);
    if is_fraction || !begins_word(text, first.start) {
        return None;
    }
    let (mut end, mut digits, mut longest) = (first.end, first.len(), None);
    while digits <= MAX_DIGITS {
        let number = &text[first.start..end];
        if is_issued(number, digits)
            && has_check_digit(number)
            && !text.get(end).is_some_and(u8::is_ascii_alphabetic)
        {
            longest = Some(first.start..end);
        }
        let (FIRST_GROUP, [b' ' | b'-', rest @ ..]) = (first.len(), &text[end..]) else { break };
        let group @ 1..=6 = digits_at(rest) else { break };
        (end, digits) = (end + 1 + group, digits + group);
    }
    longest
}

/// Whether a card network gives out numbers that begin like this and have so many `digits`.
fn is_issued(number: &[u8], digits: usize) -> bool {
    matches!(
        (number, digits),
        ([b'4', ..], 13 | 16 | 19)
            | ([b'5', b'0'..=b'8', ..] | [b'2', b'2'..=b'7', ..], 16)
            | ([b'3', b'4' | b'7', ..], 15)
            | ([b'3', b'0' | b'6' | b'8', ..], 14 | 16)
            | ([b'3', b'5', ..] | [b'6', ..], 16..=19)
    )
}

/// The Luhn algorithm.
fn has_check_digit(number: &[u8]) -> bool {
    let digits =
        number.iter().rev().filter(|it| it.is_ascii_digit()).map(|it| u32::from(it - b'0'));
    let weighted =
        digits.enumerate().map(|(at, it)| if at % 2 == 0 { it } else { it * 2 % 10 + it / 5 });
    weighted.sum::<u32>() % 10 == 0
}
