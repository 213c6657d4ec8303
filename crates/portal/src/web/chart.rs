//! Computes the layout of the bar chart of monthly appends.

use super::tenant::MonthlyAppends;

/// The template draws its axis at this height, which leaves space for a label above each bar.
const AXIS_Y: u64 = 150;
const MAX_BAR_HEIGHT: u64 = 125;
const WIDTH: u64 = 600;

pub struct Chart<'a> {
    pub bars: Vec<Bar<'a>>,
    /// The quota, and the height at which its line is drawn.
    pub limit: Option<(u64, u64)>,
}

pub struct Bar<'a> {
    pub usage: &'a MonthlyAppends,
    pub middle: u64,
    pub top: u64,
    pub height: u64,
}

impl<'a> Chart<'a> {
    pub fn new(months: &'a [MonthlyAppends], quota: Option<u64>) -> Self {
        let most = months.iter().map(|month| month.appends).chain(quota).fold(1, u64::max);
        // Rounded up, so that a month with one append differs from a month with none.
        let height =
            |count: u64| (count as f64 / most as f64 * MAX_BAR_HEIGHT as f64).ceil() as u64;
        let slot = WIDTH / months.len().max(1) as u64;
        let bar = |(index, usage): (u64, &'a MonthlyAppends)| {
            let height = height(usage.appends);
            Bar { usage, middle: index * slot + slot / 2, top: AXIS_Y - height, height }
        };
        Self {
            bars: (0..).zip(months).map(bar).collect(),
            limit: quota.map(|quota| (quota, AXIS_Y - height(quota))),
        }
    }
}

#[cfg(test)]
mod tests {
    use custody_log::Month;

    use super::*;

    #[test]
    fn bars_are_to_the_scale_of_the_allowance_or_of_a_month_above_it() {
        let months =
            [0, 1, 5000].map(|appends| MonthlyAppends { month: Month::current(), appends });
        let heights =
            |quota| Chart::new(&months, quota).bars.iter().map(|bar| bar.height).collect();
        let heights: [Vec<_>; 3] = [Some(10_000), Some(1000), None].map(heights);
        assert_eq!(heights, [[0, 1, 63], [0, 1, 125], [0, 1, 125]]);
        assert_eq!(Chart::new(&months, Some(1000)).limit, Some((1000, 125)));
    }
}
