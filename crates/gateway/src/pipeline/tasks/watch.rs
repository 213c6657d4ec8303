//! Asks after running tasks, so that each outcome gets a receipt even if no client fetches it.

use std::time::Duration;

use custody_evidence::receipt::Execution;
use custody_protocol::RpcError;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};

use super::registry::Watched;
use super::task::Task;
use crate::Gateway;

/// Tasks are asked after every second at first, and less often as the youngest of them ages.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const POLL_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_POLLS: usize = 16;
const LONGEST_WATCH: Duration = Duration::from_secs(24 * 3600);

pub async fn keep_watching_tasks(gateway: &Gateway) {
    let registry = &gateway.tasks.registry;
    loop {
        let Some(youngest) = registry.watched().iter().map(|it| it.since).max() else {
            registry.added.notified().await;
            continue;
        };
        sleep(SHORTEST_PAUSE).await;
        timeout((youngest.elapsed() / 8).min(LONGEST_PAUSE), registry.added.notified()).await.ok();
        let watched = stream::iter(registry.watched());
        watched.for_each_concurrent(CONCURRENT_POLLS, |it| look_after(gateway, it)).await;
    }
}

async fn look_after(gateway: &Gateway, Watched { task, since }: Watched) {
    let error = match timeout(POLL_TIMEOUT, poll(gateway, &task)).await {
        Ok(Err(error)) if error.is_not_found() => "the upstream no longer knows the task",
        _ if Instant::now() - since > LONGEST_WATCH => "the task has not ended within a day",
        _ => return,
    };
    let execution = Execution::Unanswered { error: error.into(), may_have_run: true };
    if let Err(error) = task.record_outcome(gateway, &execution).await {
        tracing::warn!("{}", error.message);
    }
}

/// Records the outcome, if there is one.
async fn poll(gateway: &Gateway, task: &Task) -> Result<(), RpcError> {
    let state = task.state(gateway).await?;
    if task.is_legacy && matches!(state["status"].as_str(), Some("completed" | "failed")) {
        task.result(gateway).await?;
    }
    Ok(())
}
