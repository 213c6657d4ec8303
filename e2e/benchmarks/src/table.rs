//! The output: a Markdown table whose rows appear as they are measured.

use std::fmt::Display;

pub struct Table(());

/// What a figure should be.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    /// The figure has no target.
    None,
}

impl Table {
    /// The table that the parent process has started.
    pub const CONTINUED: Self = Self(());

    pub fn start() -> Self {
        println!("| Row | Measured | Figure | Target | Met |\n|---|---|---|---|---|");
        Self(())
    }

    /// Prints a row. `figure`, in `unit`, is compared with the target, and `measured` shows its
    /// inputs.
    pub fn row(&self, name: &str, measured: impl Display, figure: f64, unit: &str, target: Target) {
        let (wanted, is_met) = match target {
            Target::AtMost(bound) => (format!("at most {}", round(bound)), Some(figure <= bound)),
            Target::AtLeast(bound) => (format!("at least {}", round(bound)), Some(figure >= bound)),
            Target::None => (String::new(), None),
        };
        let verdict = is_met.map_or("", |is_met| if is_met { "yes" } else { "NO" });
        println!("| {name} | {measured} | {} {unit} | {wanted} | {verdict} |", round(figure));
    }
}

/// A number to about three significant digits.
pub fn round(number: f64) -> String {
    let decimals = [100.0, 10.0, 0.1].iter().filter(|bound| number.abs() < **bound).count();
    let text = format!("{number:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}
