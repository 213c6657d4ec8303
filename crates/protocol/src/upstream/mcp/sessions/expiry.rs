//! Ending the sessions that nobody uses any more.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Sessions;
use super::directory::SweepResult;
use super::table::SlotKey;
use crate::Profile;
use crate::upstream::endpoint::Actor;
use crate::upstream::mcp::connection::Connection;

const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(50);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(30);

/// How long a ticket stays valid after a replica reports using it. Noticing idleness and reporting a
/// call can each be one sweep late, and a third sweep is the margin.
pub fn ticket_lifetime(idle: Duration) -> Duration {
    idle.saturating_add(3 * sweep_interval(idle))
}

fn sweep_interval(idle: Duration) -> Duration {
    (idle / 8).clamp(MIN_SWEEP_INTERVAL, MAX_SWEEP_INTERVAL)
}

impl Sessions {
    /// Ends idle sessions, for ever.
    pub async fn expire(&self) -> Infallible {
        loop {
            sleep(sweep_interval(self.idle)).await;
            match self.sweep(&self.table.mark_idle(self.idle)).await {
                Ok(swept) => self.end_idle(swept).await,
                // Other replicas may be using any of the sessions, so all are left alone.
                Err(problem) => {
                    tracing::warn!(upstream = self.name, "cannot end idle sessions: {problem}")
                }
            }
        }
    }

    async fn sweep(&self, used: &[SlotKey]) -> Result<SweepResult, String> {
        match self.tickets.as_ref().filter(|_| self.has_kept_state.load(SeqCst)) {
            Some(tickets) => tickets.sweep(used).await,
            None => Ok(SweepResult::default()),
        }
    }

    /// A session that another replica still uses is kept here too: this replica may be the one
    /// that answers the server's pings.
    async fn end_idle(&self, SweepResult { live, mut expired }: SweepResult) {
        let live: HashSet<_> = live.into_iter().collect();
        let ticket = |connection: &Connection| connection.http()?.ticket();
        let idle = self.table.take_idle(|it| ticket(it).is_some_and(|it| live.contains(&it)));
        for http in idle.iter().filter_map(|connection| connection.http()) {
            let own = http.ticket();
            expired.retain(|ticket| Some(ticket) != own.as_ref());
            http.set_shared(false);
        }
        // These were left by replicas that have stopped. Dropping a session ends it.
        let join = |ticket: &String| {
            let inbox = self.inbox(Profile::default());
            self.server.http_connector()?.join(ticket, inbox, Actor::Gateway).ok()
        };
        expired.iter().filter_map(join).for_each(|orphan| orphan.set_shared(false));
        join_all(idle.iter().map(|connection| connection.close())).await;
    }
}
