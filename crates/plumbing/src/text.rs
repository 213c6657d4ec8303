//! Escapes untrusted text for a terminal or a spreadsheet.

use std::borrow::Cow;

/// `text` on one line, with an escape such as `\u{1b}` for each character that could control a
/// terminal or reorder what it shows.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return text.into();
    }
    let escaped =
        |c: char| if needs_escape(c) { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escaped).collect::<String>().into()
}

/// `rows` as lines of [`printable`] cells, in columns that line up.
pub fn columns<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| printable(cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[Cow<'_, str>; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

fn needs_escape(character: char) -> bool {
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
