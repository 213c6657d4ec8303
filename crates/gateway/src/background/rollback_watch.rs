//! Repeats the rollback check for as long as the gateway serves.

use custody_store::Error;

use super::POLL_INTERVAL;
use crate::Gateway;

/// Never ends. The store itself refuses the calls; this says why, and sees when it is recovered.
pub async fn run(gateway: &Gateway) {
    let (rollback_check, mut losses) = (gateway.recorder.rollback_check(), 0);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let had_problem = gateway.store_problem.borrow().is_some();
        // A store that has been recovered must learn how many leaves it has given up on.
        let verdict =
            if had_problem { rollback_check.compare().await } else { rollback_check.check().await };
        match verdict {
            // An outage says nothing either way.
            Err(Error::Unavailable(_)) => {}
            verdict => report(gateway, verdict.err().map(|error| error.to_string())),
        }
        if std::mem::replace(&mut losses, gateway.store().losses()) != losses {
            // The statement writer then records again what the store may have forgotten.
            gateway.changed.send_replace(());
        }
    }
}

fn report(gateway: &Gateway, problem: Option<String>) {
    if *gateway.store_problem.borrow() == problem {
        return;
    }
    match &problem {
        Some(problem) => tracing::error!("every call is refused: {problem}"),
        None => tracing::info!("the evidence store serves again"),
    }
    gateway.store_problem.send_replace(problem);
}
