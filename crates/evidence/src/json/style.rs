use std::cmp::Ordering;

/// A way to write a value. None has white space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    pub(super) keys: Keys,
    pub(super) numbers: Numbers,
    /// Whether U+007F and all above it are escaped.
    pub(super) ascii: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Keys {
    AsRead,
    /// JavaScript lists array-index keys before all others, whatever order they were put in.
    IndexesThenAsRead,
    IndexesThenUtf16,
    Utf16,
    CodePoints,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Numbers {
    AsRead,
    /// As ECMAScript prints the nearest double.
    Doubles,
    /// The same, but integers keep their digits.
    Exact,
    /// Integers keep their digits, and `1.0` stays a float.
    Python,
}

impl Style {
    pub(super) const AS_READ: Self = Self::new(Keys::AsRead, Numbers::AsRead);
    /// The form that a gateway hashes.
    pub(super) const CANONICAL: Self = Self::new(Keys::IndexesThenUtf16, Numbers::Doubles);
    /// The form that a gateway signs.
    pub(crate) const EXACT: Self = Self::new(Keys::IndexesThenUtf16, Numbers::Exact);

    /// RFC 8785. Integers beyond 2^53, for which it has no form, keep their digits, so that two of
    /// them never share a digest.
    pub const JCS: Self = Self::new(Keys::Utf16, Numbers::Exact);
    /// What a writer makes that mistakes RFC 8785's key order for that of code points.
    pub const JCS_BY_CODE_POINT: Self = Self::new(Keys::CodePoints, Numbers::Exact);
    /// Python's compact `json.dumps` with `sort_keys`.
    pub const PYTHON: Self = Self { ascii: true, ..Self::PYTHON_UNICODE };
    /// The same with `ensure_ascii=False`.
    pub const PYTHON_UNICODE: Self = Self::new(Keys::CodePoints, Numbers::Python);
    /// JavaScript's `JSON.stringify`.
    pub const JAVASCRIPT: Self = Self::new(Keys::IndexesThenAsRead, Numbers::Doubles);

    const fn new(keys: Keys, numbers: Numbers) -> Self {
        Self { keys, numbers, ascii: false }
    }
}

impl Keys {
    /// Keys that compare equal stay in the order in which they were read.
    pub(super) fn order(self, a: &str, b: &str) -> Ordering {
        // Most keys differ in their first letter, which then settles it.
        let by_utf16 = || match (a.bytes().next(), b.bytes().next()) {
            (Some(a @ ..0x80), Some(b @ ..0x80)) if a != b => a.cmp(&b),
            _ => a.encode_utf16().cmp(b.encode_utf16()),
        };
        match self {
            Self::AsRead => Ordering::Equal,
            Self::IndexesThenAsRead => rank(a).cmp(&rank(b)),
            Self::IndexesThenUtf16 => rank(a).cmp(&rank(b)).then_with(by_utf16),
            Self::Utf16 => by_utf16(),
            Self::CodePoints => a.cmp(b),
        }
    }
}

/// The array index that a key spells, or else `u32::MAX`, which is none.
fn rank(key: &str) -> u32 {
    match key.as_bytes() {
        [b'0'] | [b'1'..=b'9', ..] => key.parse().unwrap_or(u32::MAX),
        _ => u32::MAX,
    }
}
