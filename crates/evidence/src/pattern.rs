//! Patterns of tool names. `*` stands for any text, also none, and every other character for itself.

/// The pattern that matches every name.
pub const ALL: &str = "*";

/// Whether `pattern` has a wildcard, and so may match more than one name.
pub fn has_wildcard(pattern: &str) -> bool {
    pattern.contains('*')
}

/// Whether `pattern` matches all of `name`.
pub fn matches(pattern: &str, name: &str) -> bool {
    let Some((prefix, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, suffix) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(prefix).and_then(|name| name.strip_suffix(suffix));
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1)).is_some()
    })
}

/// Whether some name matches both patterns.
pub fn overlap(one: &str, other: &str) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
    }
    match (ends(one), ends(other)) {
        (None, _) => matches(other, one),
        (_, None) => matches(one, other),
        // The wildcards of each can take in whatever the other has between its ends.
        (Some((start, end)), Some((other_start, other_end))) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
    }
}

/// The `rules` that apply to `name`: all whose pattern matches it. [`ALL`] is the default, and
/// applies only if no other does.
pub fn select<'a, T>(rules: impl IntoIterator<Item = (&'a str, T)>, name: &str) -> Vec<T> {
    let matching = rules.into_iter().filter(|(pattern, _)| matches(pattern, name));
    let (default, specific): (Vec<_>, Vec<_>) = matching.partition(|(pattern, _)| *pattern == ALL);
    let chosen = if specific.is_empty() { default } else { specific };
    chosen.into_iter().map(|(_, rule)| rule).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_any_text_and_nothing_else_is_special() {
        for (pattern, name, expected) in [
            ("write_*", "write_file", true),
            ("write_*", "write_", true),
            ("write_*", "rewrite_file", false),
            ("*.refund", "stripe.refund", true),
            ("*.refund", "stripe_refund", false),
            ("a*b*c*d", "a-c-b-c-d", true),
            ("a*b*c*d", "a-c-b-d", false),
            ("ab*ba", "aba", false),
            ("**", "", true),
            ("pay", "pay_out", false),
            ("pa?", "pay", false),
        ] {
            assert_eq!(matches(pattern, name), expected, "{pattern} on {name}");
        }
    }

    #[test]
    fn patterns_overlap_if_a_name_can_match_both() {
        for (one, other, expected) in [
            ("pay_*", "*_refund", true),
            ("pay_*", "pay_out", true),
            ("pay_*", "read_*", false),
            ("*.get", "*.put", false),
            ("pay", "pay_*", false),
        ] {
            assert_eq!([overlap(one, other), overlap(other, one)], [expected; 2], "{one}, {other}");
        }
    }

    #[test]
    fn the_default_applies_only_where_no_other_rule_does() {
        let rules = [("*", 0), ("write_*", 1), ("write_file", 2)];
        assert_eq!(select(rules, "write_file"), [1, 2]);
        assert_eq!(select(rules, "read_file"), [0]);
    }
}
