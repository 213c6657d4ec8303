//! Timestamps in the form that receipts and grants use.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::fmt::temporal::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// In seconds since 1970. A zone can put a time before it, which has no form with a four-digit year.
const YEAR_ZERO: i64 = -62_167_219_200;

/// An instant, written `2026-10-14T17:18:42.214Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Time(Timestamp);

/// Text that is not a time.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time with seconds and a zone, such as 2026-10-14T17:18:42Z")]
pub struct TimeError(String);

impl Time {
    /// The present, to the millisecond, so that it survives being written and read.
    pub fn now() -> Self {
        Self::from_millis(Timestamp::now().as_millisecond())
    }

    /// From milliseconds since 1970, clamped to the years that can be written.
    pub fn from_millis(millis: i64) -> Self {
        let bound = if millis < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Self(Timestamp::from_millisecond(millis).unwrap_or(bound))
    }

    /// Milliseconds since 1970.
    pub fn millis(self) -> i64 {
        self.0.as_millisecond()
    }

    /// This time, `duration` later.
    pub fn plus(self, duration: Duration) -> Self {
        Self::from_millis(self.millis().saturating_add(whole_millis(duration)))
    }

    /// This time, `duration` earlier.
    pub fn minus(self, duration: Duration) -> Self {
        Self::from_millis(self.millis().saturating_sub(whole_millis(duration)))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).max(SignedDuration::ZERO).unsigned_abs()
    }

    /// The instant in the calendar library's terms.
    pub fn timestamp(self) -> Timestamp {
        self.0
    }
}

fn whole_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp)
    }
}

impl FromStr for Time {
    type Err = TimeError;

    fn from_str(text: &str) -> Result<Self, TimeError> {
        // The library also reads ISO 8601 forms without seconds or separators, which the format lacks.
        let has_seconds =
            matches!(text.as_bytes().get(10..17), Some([b'T', _, _, b':', _, _, b':']));
        text.parse()
            .ok()
            .filter(|time: &Timestamp| has_seconds && time.as_second() >= YEAR_ZERO)
            .map(Self)
            .ok_or_else(|| TimeError(text.to_owned()))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        f.pad(&PRINTER.timestamp_to_string(&self.0))
    }
}

impl From<Time> for crate::Json {
    fn from(time: Time) -> Self {
        time.to_string().into()
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::encoding::from_text(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_fraction_and_zone_is_read_and_one_form_is_written() {
        for text in ["2026-10-14T17:18:42Z", "2026-10-14T19:18:42.000000+02:00"] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), "2026-10-14T17:18:42.000Z");
        }
    }

    #[test]
    fn seconds_and_zone_are_required() {
        for text in ["2026-10-14T17:18Z", "2026-10-14T17:18:42", "2026-10-14", "20261014T171842Z"] {
            assert!(text.parse::<Time>().is_err(), "{text}");
        }
    }
}
