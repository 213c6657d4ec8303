//! The ways of writing JSON that different formats hash or sign.

use std::cmp::Ordering;

/// A way to write JSON: the order of keys, the form of numbers, and what is escaped. No style has
/// white space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Style {
    pub(super) keys: KeyOrder,
    pub(super) numbers: NumberFormat,
    /// Whether U+007F and all above it are escaped.
    pub(super) ascii: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyOrder {
    AsRead,
    /// JavaScript lists array-index keys before all others, whatever order they were put in.
    IndexesThenAsRead,
    IndexesThenUtf16,
    Utf16,
    CodePoints,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NumberFormat {
    AsRead,
    /// As ECMAScript prints the nearest double.
    Doubles,
    /// The same, but integers keep their digits.
    Exact,
    /// Integers keep their digits, and `1.0` stays a float.
    Python,
}

impl Style {
    pub(super) const AS_READ: Self = Self::new(KeyOrder::AsRead, NumberFormat::AsRead);
    /// The form that a gateway hashes.
    pub(super) const CANONICAL: Self = Self::new(KeyOrder::IndexesThenUtf16, NumberFormat::Doubles);
    /// The form that a gateway signs.
    pub(crate) const EXACT: Self = Self::new(KeyOrder::IndexesThenUtf16, NumberFormat::Exact);

    /// RFC 8785. Integers beyond 2^53, for which it has no form, keep their digits, so that two of
    /// them never share a digest.
    pub const JCS: Self = Self::new(KeyOrder::Utf16, NumberFormat::Exact);
    /// RFC 8785 as some implementations get it wrong, with keys in the order of their code points.
    pub const JCS_BY_CODE_POINT: Self = Self::new(KeyOrder::CodePoints, NumberFormat::Exact);
    /// Python's compact `json.dumps` with `sort_keys`.
    pub const PYTHON: Self = Self { ascii: true, ..Self::PYTHON_UNICODE };
    /// The same with `ensure_ascii=False`.
    pub const PYTHON_UNICODE: Self = Self::new(KeyOrder::CodePoints, NumberFormat::Python);
    /// JavaScript's `JSON.stringify`.
    pub const JAVASCRIPT: Self = Self::new(KeyOrder::IndexesThenAsRead, NumberFormat::Doubles);

    const fn new(keys: KeyOrder, numbers: NumberFormat) -> Self {
        Self { keys, numbers, ascii: false }
    }
}

impl KeyOrder {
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

/// The array index that a key spells, or `u32::MAX` if it spells none.
fn rank(key: &str) -> u32 {
    match key.as_bytes() {
        [b'0'] | [b'1'..=b'9', ..] => key.parse().unwrap_or(u32::MAX),
        _ => u32::MAX,
    }
}
