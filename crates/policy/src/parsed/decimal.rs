//! Numbers with four decimal places, as Cedar has them.

use std::fmt;

use custody_evidence::Json;

use super::Problem;

const PLACES: usize = 4;
const NOT_A_NUMBER: Problem =
    Problem::Not("a number such as 12.5, of at most 14 digits before the point");

/// A number in ten-thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal(pub i64);

impl Decimal {
    /// The number 1.
    pub const ONE: Self = Self(10_000);

    /// Reads a number, or a string of plain digits. It rounds away from zero, so that no amount above
    /// a limit comes to equal it.
    pub fn parse(value: &Json) -> Result<Self, Problem> {
        let text = match value {
            // The upstream gets the shortest form of the nearest double, whatever the agent wrote.
            Json::Number(number) => {
                number.as_str().parse::<f64>().map_err(|_| NOT_A_NUMBER)?.to_string()
            }
            _ => value.as_str().ok_or(NOT_A_NUMBER)?.to_owned(),
        };
        let (sign, digits) = text.strip_prefix('-').map_or((1, text.as_str()), |rest| (-1, rest));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, "0"));
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
        // Some read a number that begins with a zero as octal.
        if !is_digits(whole)
            || !is_digits(fraction)
            || whole.len() > 14
            || (whole.len() > 1 && whole.starts_with('0'))
        {
            return Err(NOT_A_NUMBER);
        }
        let (kept, dropped) = fraction.split_at(fraction.len().min(PLACES));
        let units: i64 = format!("{whole}{kept:0<PLACES$}").parse().map_err(|_| NOT_A_NUMBER)?;
        Ok(Self(sign * (units + i64::from(dropped.bytes().any(|it| it != b'0')))))
    }

    /// The least whole number that is not below it.
    pub fn rounded_up(self) -> i64 {
        self.0.saturating_add(Self::ONE.0 - 1).div_euclid(Self::ONE.0)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, size) = (if self.0 < 0 { "-" } else { "" }, self.0.abs());
        write!(f, "{sign}{}.{:0PLACES$}", size / Self::ONE.0, size % Self::ONE.0)
    }
}
