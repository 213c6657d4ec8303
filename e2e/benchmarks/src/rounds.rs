//! Runs loads in alternating rounds, and takes the medians of their results.

use std::time::Duration;

use crate::load::{Load, Sample};

/// The connections of a throughput or CPU figure.
pub const CONNECTIONS: usize = 64;

pub struct Rounds {
    pub count: usize,
    pub length: Duration,
}

/// The rounds of one load.
#[derive(Default)]
pub struct Series(Vec<Sample>);

impl Rounds {
    /// Warms each load up, and then runs them in turn, round after round.
    pub async fn compare<const N: usize>(
        &self,
        loads: [&Load; N],
        connections: usize,
    ) -> anyhow::Result<[Series; N]> {
        let loads = loads.map(|load| (load, connections));
        self.warm_up(loads).await?;
        self.alternate(loads).await
    }

    /// Runs each load, with its number of connections, until it has sent each of its requests.
    pub async fn warm_up<const N: usize>(&self, loads: [(&Load, usize); N]) -> anyhow::Result<()> {
        for (load, connections) in loads {
            // A grant's first call also verifies and logs the grant.
            let warm = load.answered.get() + load.requests.len() as u64;
            while load.answered.get() < warm {
                load.run(connections, self.length / 2).await?;
            }
        }
        Ok(())
    }

    /// Runs the loads in turn, round after round, each with its number of connections.
    pub async fn alternate<const N: usize>(
        &self,
        loads: [(&Load, usize); N],
    ) -> anyhow::Result<[Series; N]> {
        let mut all = loads.map(|_| Series::default());
        for _ in 0..self.count {
            for ((load, connections), series) in loads.into_iter().zip(&mut all) {
                series.0.push(load.run(connections, self.length).await?);
            }
        }
        Ok(all)
    }
}

impl Series {
    pub fn median(&self, figure: impl Fn(&Sample) -> f64) -> f64 {
        median(self.0.iter().map(figure))
    }

    /// CPU for each request, in microseconds.
    pub fn cpu(&self) -> f64 {
        self.median(|sample| sample.cpu)
    }

    pub fn per_second(&self) -> f64 {
        self.median(|sample| sample.per_second)
    }

    /// The median of the ratios of each round to the same round of `baseline`.
    pub fn ratio(&self, baseline: &Self, figure: impl Fn(&Sample) -> f64) -> f64 {
        median(self.0.iter().zip(&baseline.0).map(|(ours, theirs)| figure(ours) / figure(theirs)))
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The medians of our times, of the baseline's times, and of how many times faster we were.
pub fn speedup(pairs: &[(f64, f64)]) -> [f64; 3] {
    let of = |figure: fn(&(f64, f64)) -> f64| median(pairs.iter().map(figure));
    [of(|it| it.0), of(|it| it.1), of(|it| it.1 / it.0)]
}
