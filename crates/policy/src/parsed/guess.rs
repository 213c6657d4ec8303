//! Guesses what an argument holds, for warnings and starter policies. No decision rests on this.

use custody_evidence::Json;

use super::Kind;

/// The last word of a name that suggests each kind.
const WORDS: [(Kind, &[&str]); 5] = [
    (
        Kind::Path,
        &["path", "paths", "filepath", "dir", "directory", "cwd", "source", "destination"],
    ),
    (Kind::Url, &["url", "urls", "href", "endpoint", "webhook"]),
    (Kind::Email, &["email", "emails", "recipients", "cc", "bcc"]),
    (Kind::Sql, &["sql"]),
    (Kind::Text, &["body", "content", "message", "text", "comment"]),
];

impl Kind {
    /// The kind that an argument's name and JSON Schema suggest.
    pub(crate) fn suggested_by(name: &str, schema: &Json) -> Option<Self> {
        let start = name.rfind(|it: char| it.is_ascii_uppercase()).filter(|at| at + 1 < name.len());
        let word = name[start.unwrap_or(0)..].rsplit(['_', '-']).next()?.to_lowercase();
        let described = schema["description"].as_str().unwrap_or_default();
        match schema["format"].as_str().or(schema["items"]["format"].as_str()) {
            Some("uri" | "url") => Some(Self::Url),
            Some("email") => Some(Self::Email),
            _ if schema["type"] == "number" => Some(Self::Decimal),
            _ if matches!(schema["type"].as_str(), Some("integer" | "boolean" | "object")) => None,
            _ if matches!(&*word, "query" | "statement") && described.contains("SQL") => {
                Some(Self::Sql)
            }
            _ => WORDS.iter().find(|(_, words)| words.contains(&&*word)).map(|(kind, _)| *kind),
        }
    }

    /// The kind of the values that the pattern of a `like` is for.
    pub(crate) fn of_pattern(pattern: &str) -> Option<Self> {
        let pattern = pattern.trim_matches(['*', ' ']).to_lowercase();
        let first_word = pattern.split([' ', '*']).next()?;
        if pattern.starts_with("http://") || pattern.starts_with("https://") {
            Some(Self::Url)
        } else if pattern.starts_with('/') {
            Some(Self::Path)
        } else if pattern.starts_with('@') && pattern.contains('.') {
            Some(Self::Email)
        } else {
            ["select", "insert", "drop", "truncate"].contains(&first_word).then_some(Self::Sql)
        }
    }
}
