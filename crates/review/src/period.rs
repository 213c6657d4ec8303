//! Parses the start and the end of a period from a time, a day or an age.

use std::time::Duration;

use custody_evidence::Time;

const UNITS: [(char, u64); 4] = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)];

/// Text that is no time, day or age.
#[derive(Debug, thiserror::Error)]
#[error(
    "give a time such as 2026-10-01T09:00:00Z, a UTC day such as 2026-10-01, or an age such as 24h"
)]
pub struct PeriodError;

/// Reads the start of a period. A day begins at its first instant.
pub fn start(text: &str) -> Result<Time, PeriodError> {
    read(text, "00:00:00Z")
}

/// Reads the end of a period, which belongs to it. A day ends at its last instant.
pub fn end(text: &str) -> Result<Time, PeriodError> {
    read(text, "23:59:59.999Z")
}

fn read(text: &str, time_of_day: &str) -> Result<Time, PeriodError> {
    let text = text.trim();
    let age = |(unit, seconds): (char, u64)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(seconds)
    };
    let ago =
        || UNITS.into_iter().find_map(age).map(|age| Time::now().minus(Duration::from_secs(age)));
    text.parse()
        .or_else(|_| format!("{text}T{time_of_day}").parse())
        .ok()
        .or_else(ago)
        .ok_or(PeriodError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_whole_and_a_time_needs_its_zone() {
        assert_eq!(start("2026-10-31").unwrap().to_string(), "2026-10-31T00:00:00.000Z");
        assert_eq!(end("2026-10-31").unwrap().to_string(), "2026-10-31T23:59:59.999Z");
        assert!(start("2026-10-31T09:00:00").is_err());
        assert!(Time::now().since(start("2h").unwrap()) >= Duration::from_secs(7199));
    }
}
