//! The chart of calls over time, laid out in the units of its SVG.

use custody_evidence::Time;
use custody_evidence::receipt::Status;

use super::view::format_time;
use crate::search::Row;

const LEFT: usize = 36;
const WIDTH: usize = 864;
const BASELINE: usize = 166;
const HEIGHT: usize = 150;
const SLOTS: usize = 48;
const SLOTS_PER_TICK: usize = 8;

/// The lengths of time that a bar may stand for, in seconds.
const STEPS: [i64; 15] =
    [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 604_800, 2_592_000];
const CLASSES: [&str; 3] = ["allowed", "denied", "other"];

#[derive(Default)]
pub struct Timeline {
    /// The calls of each class.
    pub counts: [usize; CLASSES.len()],
    pub tallest: usize,
    pub bar_width: usize,
    pub bars: Vec<Bar>,
    pub ticks: Vec<(usize, String)>,
}

pub struct Bar {
    pub x: usize,
    pub from: Time,
    pub to: Time,
    pub label: String,
    pub segments: Vec<Segment>,
}

pub struct Segment {
    pub class: &'static str,
    pub y: usize,
    pub height: usize,
}

fn class_of(row: &Row) -> usize {
    match row.status {
        Some(Status::Executed | Status::Failed) => 0,
        Some(Status::Denied) => 1,
        _ => 2,
    }
}

impl Timeline {
    pub fn of<'a>(rows: impl Iterator<Item = &'a Row>) -> Self {
        let rows: Vec<_> = rows.collect();
        let times = || rows.iter().map(|row| row.timestamp.millis());
        let (Some(first), Some(last)) = (times().min(), times().max()) else {
            return Self::default();
        };
        let least = (last - first) / (SLOTS as i64 - 1) + 1;
        let steps = STEPS.map(|seconds| seconds * 1000);
        let step = steps.into_iter().find(|step| *step >= least).unwrap_or(least);
        let start = first - first.rem_euclid(step);
        let (mut slots, mut counts) = ([[0; CLASSES.len()]; SLOTS], [0; CLASSES.len()]);
        for row in &rows {
            slots[((row.timestamp.millis() - start) / step) as usize][class_of(row)] += 1;
            counts[class_of(row)] += 1;
        }
        let used = (((last - start) / step) as usize + 1).max(SLOTS_PER_TICK);
        let (pitch, tallest) =
            (WIDTH / used, slots.iter().map(|slot| slot.iter().sum::<usize>()).max().unwrap_or(1));
        let time_of = |slot: usize| Time::from_millis(start + step * slot as i64);
        let bar = |(slot, [allowed, denied, other]): (usize, [usize; 3])| Bar {
            x: LEFT + slot * pitch,
            from: time_of(slot),
            to: Time::from_millis(time_of(slot + 1).millis() - 1),
            label: format!(
                "{}: {allowed} allowed, {denied} denied, {other} other",
                format_time(time_of(slot))
            ),
            segments: stack([allowed, denied, other], tallest),
        };
        let format = match step {
            ..60_000 => "%T",
            60_000..86_400_000 => "%b %-d %R",
            _ => "%F",
        };
        let tick =
            |slot| (LEFT + slot * pitch, time_of(slot).timestamp().strftime(format).to_string());
        let bars = slots.into_iter().enumerate().map(bar).filter(|bar| !bar.segments.is_empty());
        let ticks = (0..used - used / 10).step_by(used.div_ceil(SLOTS / SLOTS_PER_TICK)).map(tick);
        let bar_width = pitch * 4 / 5;
        Self { counts, tallest, bar_width, bars: bars.collect(), ticks: ticks.collect() }
    }

    pub fn total(&self) -> usize {
        self.counts.iter().sum()
    }
}

/// One denial among thousands of calls still shows.
fn stack(counts: [usize; CLASSES.len()], tallest: usize) -> Vec<Segment> {
    let mut y = BASELINE;
    let segment = |(class, count): (&'static str, usize)| {
        let height = (count * HEIGHT / tallest).max(2);
        y -= height;
        Segment { class, y, height }
    };
    CLASSES.into_iter().zip(counts).filter(|(_, count)| *count > 0).map(segment).collect()
}
