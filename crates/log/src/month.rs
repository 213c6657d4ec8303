//! Calendar months, by which usage and quotas are counted.

use std::fmt;
use std::str::FromStr;

use custody_evidence::Time;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{LogError, Result};

/// A calendar month in UTC, written `2026-10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(Date);

impl Month {
    /// The present month.
    pub fn current() -> Self {
        Self(Offset::UTC.to_datetime(Time::now().timestamp()).date().first_of_month())
    }

    /// The month before.
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1.month()))
    }

    /// When the next month begins.
    pub fn end(self) -> Time {
        let next = self.0.saturating_add(1.month()).at(0, 0, 0, 0);
        Offset::UTC.to_timestamp(next).unwrap_or(jiff::Timestamp::MAX).into()
    }
}

impl FromStr for Month {
    type Err = LogError;

    fn from_str(text: &str) -> Result<Self> {
        let first = format!("{text}-01").parse().ok().filter(|_| text.len() == "2026-10".len());
        first
            .map(Self)
            .ok_or_else(|| LogError::invalid("a month is written YYYY-MM, such as 2026-10"))
    }
}

impl fmt::Display for Month {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:02}", self.0.year(), self.0.month())
    }
}

impl Serialize for Month {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Month {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        custody_evidence::encoding::from_text(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn december_ends_with_the_year_and_other_spellings_are_refused() {
        let december: Month = "2026-12".parse().unwrap();
        assert_eq!(december.end().to_string(), "2027-01-01T00:00:00.000Z");
        for text in ["2026-13", "2026-1", "2026-12-01", "12/2026", ""] {
            assert!(text.parse::<Month>().is_err(), "{text}");
        }
    }
}
