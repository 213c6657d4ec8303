//! A length of time as a resource writes it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::schema::{Kind, kind, rule};

/// A length of time, written like `90s`, `1h30m` or `30d`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interval {
    text: String,
    duration: Duration,
}

/// Text that is not an [`Interval`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a length of time such as 90s, 1h30m or 30d")]
pub struct IntervalError(String);

impl Interval {
    /// The length of time. A day has 24 hours.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The length in whole seconds, and at least one.
    pub fn whole_seconds(&self) -> u64 {
        self.duration.as_secs().max(1)
    }
}

impl FromStr for Interval {
    type Err = IntervalError;

    fn from_str(text: &str) -> Result<Self, IntervalError> {
        text.parse::<Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .map(|duration| Self { text: text.to_owned(), duration })
            .map_err(|_| IntervalError(text.to_owned()))
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl Serialize for Interval {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Interval {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        custody_evidence::encoding::from_text(deserializer)
    }
}

impl JsonSchema for Interval {
    fn schema_name() -> Cow<'static, str> {
        "Interval".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut schema = json_schema!({"type": "string", "maxLength": 32});
        rule(
            "self != '' && self.matches('^([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,7}m)?([0-9]{1,9}s)?([0-9]{1,9}ms)?$')",
            "must be a length of time such as 90s, 1h30m or 30d",
        )(&mut schema);
        kind(Kind::Duration)(&mut schema);
        schema
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_is_read() {
        let millis = |text: &str| text.parse::<Interval>().unwrap().duration().as_millis();
        assert_eq!(
            ["500ms", "90s", "1h30m", "2d"].map(millis),
            [500, 90_000, 5_400_000, 172_800_000]
        );
    }

    #[test]
    fn what_is_no_length_of_time_is_refused() {
        for text in ["", "8", "-1h", "1y", "soon"] {
            assert!(text.parse::<Interval>().is_err(), "{text}");
        }
    }
}
