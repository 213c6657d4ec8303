//! Ending the sessions that nobody uses any more.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::Sessions;
use super::directory::Swept;
use super::table::Owner;
use crate::upstream::endpoint::Acting;
use crate::upstream::mcp::connection::Connection;

const SHORTEST_ROUND: Duration = Duration::from_millis(50);
const LONGEST_ROUND: Duration = Duration::from_secs(30);

/// How long a replica's word keeps a ticket. It notices that it is idle a round late at most, and
/// reports a call a round late at most. One more round is the margin.
pub fn ticket_lifetime(idle: Duration) -> Duration {
    idle.saturating_add(3 * round(idle))
}

fn round(idle: Duration) -> Duration {
    (idle / 8).clamp(SHORTEST_ROUND, LONGEST_ROUND)
}

impl Sessions {
    pub async fn expire(&self) -> Infallible {
        loop {
            sleep(round(self.idle)).await;
            match self.sweep(&self.table.survey(self.idle)).await {
                Ok(swept) => self.end_idle(swept).await,
                // Other replicas may be using any of the sessions, so all are left alone.
                Err(problem) => {
                    tracing::warn!(upstream = self.name, "cannot end idle sessions: {problem}")
                }
            }
        }
    }

    async fn sweep(&self, used: &[Owner]) -> Result<Swept, String> {
        match self.tickets.as_ref().filter(|_| self.has_kept_state.load(SeqCst)) {
            Some(tickets) => tickets.sweep(used).await,
            None => Ok(Swept::default()),
        }
    }

    /// A session that another replica still uses is kept here too: this replica may be the one
    /// that answers the server's pings.
    async fn end_idle(&self, Swept { live, mut expired }: Swept) {
        let live: HashSet<_> = live.into_iter().collect();
        let ticket = |connection: &Connection| connection.remote()?.ticket();
        let idle = self.table.take_idle(|it| ticket(it).is_some_and(|it| live.contains(&it)));
        for remote in idle.iter().filter_map(|connection| connection.remote()) {
            let own = remote.ticket();
            expired.retain(|ticket| Some(ticket) != own.as_ref());
            remote.set_shared(false);
        }
        // These were left by replicas that have stopped. Dropping a session ends it.
        let join = |ticket: &String| self.server.dialer()?.join(ticket, Acting::AsGateway).ok();
        expired.iter().filter_map(join).for_each(|orphan| orphan.set_shared(false));
        join_all(idle.iter().map(|connection| connection.close())).await;
    }
}
