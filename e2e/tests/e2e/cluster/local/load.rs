//! Agents that keep calling while something is done to the cluster.

use std::time::Duration;

use custody_e2e::Agent;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::cluster::refunds_example::try_refund;

const CALLERS: usize = 3;
const PAUSE: Duration = Duration::from_millis(150);

/// It needs a runtime with a worker thread, since tests block while they wait.
pub struct Load {
    stop: watch::Sender<bool>,
    callers: JoinSet<Vec<Result<String, String>>>,
}

impl Load {
    pub fn start(agent: &Agent) -> Self {
        let stop = watch::Sender::new(false);
        let callers = (0..CALLERS).map(|_| call_until(agent.clone(), stop.subscribe())).collect();
        Self { stop, callers }
    }

    /// Returns the receipt ids of the calls that succeeded, and the errors of the others.
    pub async fn stop(self) -> (Vec<String>, Vec<String>) {
        self.stop.send_replace(true);
        let calls = self.callers.join_all().await.concat();
        let errors = calls.iter().filter_map(|call| call.clone().err()).collect();
        (calls.into_iter().flatten().collect(), errors)
    }

    /// Fails if any call did. Returns the id of each caller's first and last receipt.
    pub async fn finish(self) -> Vec<String> {
        self.stop.send_replace(true);
        let callers = self.callers.join_all().await;
        let failures: Vec<_> =
            callers.iter().flatten().filter_map(|call| call.as_ref().err()).collect();
        assert!(
            failures.is_empty(),
            "{} calls failed, such as {:#?}",
            failures.len(),
            &failures[..failures.len().min(3)]
        );
        callers
            .iter()
            .flat_map(|calls| [calls.first(), calls.last()])
            .flatten()
            .flatten()
            .cloned()
            .collect()
    }
}

/// Each makes one more call after it is told to stop.
async fn call_until(agent: Agent, stop: watch::Receiver<bool>) -> Vec<Result<String, String>> {
    let mut calls = Vec::new();
    loop {
        let is_last = *stop.borrow();
        calls.push(try_refund(&agent, 1).await.and_then(|answer| {
            if answer.is_error() {
                Err(answer.text().to_owned())
            } else {
                Ok(answer.receipt().to_owned())
            }
        }));
        if is_last {
            return calls;
        }
        tokio::time::sleep(PAUSE).await;
    }
}
