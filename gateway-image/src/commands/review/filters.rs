//! The flags that select calls.

use custody_evidence::Time;
use custody_evidence::receipt::Status;
use custody_review::export::Period;
use custody_review::period;
use custody_review::search::Search;
use custody_store::Filter;

use crate::help::one_of;

#[derive(clap::Args)]
#[command(next_help_heading = "Which calls (all filters must match, exactly)")]
pub struct FilterArgs {
    /// The agent's name
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The principal's name
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// The tool's name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// How the call ended
    #[arg(long, value_parser = one_of(Status::ALL, Status::as_str))]
    status: Option<Status>,
    /// The id of a payment, charge or refund in the clear arguments, result or facts
    #[arg(long, value_name = "ID")]
    transaction: Option<String>,
    /// The id of a customer in the clear arguments, result or facts
    #[arg(long, value_name = "ID")]
    customer: Option<String>,
    /// The id of whoever presented the grant, such as a token's subject
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    /// The id of the session in which the call was made
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    period: PeriodArgs,
}

#[derive(clap::Args, Clone, Copy)]
pub struct PeriodArgs {
    /// The earliest time: 2026-10-01T09:00:00Z, a UTC day such as 2026-10-01, or an age such as 24h
    #[arg(long, value_name = "TIME", value_parser = period::start)]
    from: Option<Time>,
    /// The latest time, in the same forms as --from; a day is included up to its end
    #[arg(long, value_name = "TIME", value_parser = period::end)]
    to: Option<Time>,
}

impl PeriodArgs {
    pub fn period(self) -> anyhow::Result<Period> {
        let Self { from, to } = self;
        anyhow::ensure!(
            from.zip(to).is_none_or(|(from, to)| from <= to),
            "--from is after --to; swap them"
        );
        Ok(Period { from, to })
    }
}

impl FilterArgs {
    pub fn search(self) -> anyhow::Result<Search> {
        let Self { agent, principal, tool, status, transaction, customer, caller, session, period } =
            self;
        let Period { from, to } = period.period()?;
        let filter = Filter { agent, principal, tool, status, from, to, ..Filter::receipts() };
        Ok(Search { filter, transaction, customer, caller, session, text: None })
    }
}
