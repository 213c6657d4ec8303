//! Other people's text, made fit for a terminal or a spreadsheet.

use std::borrow::Cow;

/// `text` on one line, with an escape such as `\u{1b}` for each character that could steer a terminal
/// or reorder what it shows.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_steering) {
        return text.into();
    }
    let escaped =
        |c: char| if is_steering(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escaped).collect::<String>().into()
}

fn is_steering(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` as a CSV cell that a spreadsheet shows and does not evaluate. Quoting is the CSV writer's job.
pub fn cell(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_shown_and_not_obeyed() {
        assert_eq!(printable("é\u{1b}[2J\nPASS\u{202e}"), "é\\u{1b}[2J\\nPASS\\u{202e}");
    }

    #[test]
    fn a_formula_stays_text() {
        assert_eq!(cell(" =1+1"), "' =1+1");
        assert_eq!(cell("a=1"), "a=1");
    }
}
