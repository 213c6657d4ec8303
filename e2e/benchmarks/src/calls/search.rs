//! Searches by customer, in the store that the million calls fill.

use anyhow::ensure;
use custody_e2e::Run;
use serde_json::Value;

use super::audit::median_time;
use super::setup::{CallSpec, Setup};
use crate::table::Target;
use crate::{Bench, varied};

const CALLS_OF_A_CUSTOMER: u64 = 20;
/// More than any customer has, so that each search has to cover the whole store.
const LIMIT: usize = 1000;

pub struct Customers {
    /// Only the oldest call is theirs.
    rare: String,
    /// Their calls are spread evenly over the store.
    usual: String,
}

impl Customers {
    /// Makes the rare customer's call, and spreads the load's next `calls` over other customers.
    pub async fn add(setup: &mut Setup, calls: u64) -> anyhow::Result<Self> {
        let request = |customer: &str| {
            CallSpec { args: varied::args(customer), ..CallSpec::default() }
                .request(&setup.site.bearer)
        };
        let (rare, usual) = (varied::customer(), varied::customer());
        setup.load.requests = vec![request(&rare)];
        setup.load.send(1, 1).await?;
        let others = (1..calls / CALLS_OF_A_CUSTOMER).map(|_| request(&varied::customer()));
        setup.load.requests = others.chain([request(&usual)]).collect();
        Ok(Self { rare, usual })
    }

    pub fn search(&self, bench: &Bench, setup: &Setup) -> anyhow::Result<()> {
        let calls = setup.load.answered.get();
        // The load sends its requests in turn, and the usual customer's is the last of them.
        let turns = calls / setup.load.requests.len() as u64;
        for (name, customer, expected) in [
            ("a rare customer", &self.rare, 1),
            ("a usual customer", &self.usual, turns),
            ("a customer who does not exist", &varied::customer(), 0),
        ] {
            let line = format!(
                "receipts list --config gateway.json --customer {customer} --limit {LIMIT} -o json"
            );
            let found: Vec<Value> = serde_json::from_str(&setup.site.command(&line).ok())?;
            let found = found.len() as u64;
            ensure!(
                found == expected,
                "the search found {found} of the {expected} calls of {name}"
            );
            let measured = format!("start to exit; {found} of {calls} calls");
            let time = median_time(bench.rounds.count, setup, &line);
            bench.table.row(
                &format!("Search: {name}"),
                measured,
                time,
                "ms",
                Target::AtMost(100.0),
            );
        }
        Ok(())
    }
}
