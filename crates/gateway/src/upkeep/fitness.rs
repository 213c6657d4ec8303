//! Asks while the gateway serves what a start asks: whether the store has lost writes.

use custody_store::Error;

use super::ROUND;
use crate::Gateway;

/// Never ends. The store itself refuses the calls; this says why, and sees when it is recovered.
pub async fn keep_vetting(gateway: &Gateway) {
    let (vetter, mut losses) = (gateway.recorder.vetter(), 0);
    loop {
        tokio::time::sleep(ROUND).await;
        let was_unfit = gateway.store_problem.borrow().is_some();
        // A store that has been recovered must learn how many leaves it has given up on.
        let verdict = if was_unfit { vetter.compare().await } else { vetter.vet().await };
        match verdict {
            // An outage says nothing either way.
            Err(Error::Unavailable(_)) => {}
            verdict => report(gateway, verdict.err().map(|error| error.to_string())),
        }
        if std::mem::replace(&mut losses, gateway.store().losses()) != losses {
            // The announcer then states again what the store may have forgotten.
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
