//! Limits a policy's size before Cedar parses it. Cedar's parser uses over two kilobytes for each
//! value and each open bracket, and checks the depth only afterwards.

/// Deeper expressions could overflow the stack of whoever compiles or evaluates them.
pub const MAX_DEPTH: usize = 128;
/// This allows about five thousand rules.
const MAX_TERMS: usize = 100_000;

/// The offset at which `text` exceeds a limit, and a message that names the limit.
pub fn exceeded_limit(text: &str) -> Option<(usize, String)> {
    // `open` has the depth just inside each open bracket. An `if` ends only with its list item.
    let (mut open, mut depth, mut terms) = (Vec::new(), 0, 0);
    tokens(text).find_map(|(offset, token)| {
        match token {
            "(" | "[" | "{" => {
                depth += 1;
                open.push(depth);
            }
            ")" | "]" | "}" => depth = open.pop().map_or(0, |inside| inside - 1),
            "," => depth = open.last().copied().unwrap_or(0),
            "if" => depth += 1,
            _ => {}
        }
        terms += usize::from(token.starts_with(|c| is_word(c) || "\"([{".contains(c)));
        let problem = if depth > MAX_DEPTH {
            format!("the policy is nested deeper than the limit of {MAX_DEPTH} levels")
        } else if terms > MAX_TERMS {
            format!(
                "the policy has more than the limit of {MAX_TERMS} words, values and brackets; \
                 look long lists up as facts"
            )
        } else {
            return None;
        };
        Some((offset, problem))
    })
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// Splits `text` into words, strings, comments and single characters, each with its offset.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (offset, &text[offset..]);
        let length = match rest.chars().next()? {
            '"' => string_length(rest),
            '/' if rest.starts_with("//") => rest.find(['\n', '\r']),
            first if is_word(first) => rest.find(|c| !is_word(c)),
            other => Some(other.len_utf8()),
        };
        offset += length.unwrap_or(rest.len());
        Some((start, &text[start..offset]))
    })
}

fn string_length(text: &str) -> Option<usize> {
    let mut is_escaped = true;
    let is_end = |byte| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    };
    text.bytes().position(is_end).map(|end| end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_nests_counts_towards_the_depth() {
        let brackets = "(".repeat(200);
        let flat = format!("// {brackets}\n\"\\\"{brackets}\\\\\" [{}]", "if a, (b),".repeat(200));
        assert_eq!(exceeded_limit(&flat), None);
        assert_eq!(exceeded_limit(&brackets).unwrap().0, MAX_DEPTH);
        assert!(
            exceeded_limit(&"if a then (b) else ".repeat(200)).unwrap().1.contains("128 levels")
        );
    }
}
