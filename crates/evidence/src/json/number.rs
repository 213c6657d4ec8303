//! JSON numbers that keep their original digits.

use std::fmt;

use smol_str::{SmolStr, ToSmolStr};

/// The largest integer that a double tells apart from its neighbours.
const MAX_SAFE: f64 = 9_007_199_254_740_991.0;

/// A finite JSON number, kept as written.
#[derive(Clone)]
pub struct Number(SmolStr);

impl Number {
    /// Takes text that follows JSON's grammar. It is `None` if the number overflows a double.
    pub(super) fn from_literal(text: &str) -> Option<Self> {
        let number = Self(SmolStr::new(text));
        (number.is_short_integer() || number.as_f64().is_finite()).then_some(number)
    }

    /// Like [`Number::from_literal`], but takes an integer of any length, as Python does.
    pub(super) fn from_python_literal(text: &str) -> Option<Self> {
        Some(Self(SmolStr::new(text)))
            .filter(Self::is_integer_literal)
            .or_else(|| Self::from_literal(text))
    }

    pub(super) fn from_integer(value: i128) -> Self {
        Self(value.to_smolstr())
    }

    /// The number as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The nearest double.
    pub fn as_f64(&self) -> f64 {
        self.0.parse().unwrap_or(f64::NAN)
    }

    /// The value, if it is whole and known exactly. `2.0` and `2e0` are 2.
    pub fn as_i64(&self) -> Option<i64> {
        self.0.parse().ok().or_else(|| {
            let value = self.as_f64();
            (value.fract() == 0.0 && value.abs() <= MAX_SAFE).then_some(value as i64)
        })
    }

    /// Whether this lies beyond ±(2^53 − 1) and its canonical form is another number, or stands for several.
    pub fn is_unsafe_integer(&self) -> bool {
        if self.is_short_integer() || self.as_f64().abs() <= MAX_SAFE {
            return false;
        }
        // From 1e21 the canonical form has an exponent: `1.5e300` is a float that nobody takes for an id.
        self.is_integer_literal() || self.as_f64().abs() < 1e21
    }

    pub(super) fn is_integer_literal(&self) -> bool {
        self.0.bytes().all(|byte| byte == b'-' || byte.is_ascii_digit())
    }

    /// Whether this is an integer that is already in canonical form, as most numbers are.
    pub(super) fn is_short_integer(&self) -> bool {
        self.0.len() <= 15 && self.is_integer_literal() && self.0 != "-0"
    }
}

/// Numbers are compared as doubles, as canonical JSON treats them.
impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.as_f64() == other.as_f64()
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
