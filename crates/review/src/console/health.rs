//! The state of the log and its witnesses, as the list shows it.

use std::time::Duration;

use custody_evidence::head::TreeHead;
use custody_evidence::trust::Role;
use custody_evidence::verify::Report;
use custody_log_client::{FetchError, WitnessReader};

use super::Console;
use super::view::{Sign, clock};
use crate::Result;

/// A log or a witness that is down must not hold up the page.
const PATIENCE: Duration = Duration::from_secs(3);

async fn ask(who: &str, question: impl Future<Output = Result<Sign, FetchError>>) -> Sign {
    match tokio::time::timeout(PATIENCE, question).await {
        Ok(Ok(sign)) => sign,
        Ok(Err(error)) => Sign::new("warn", format!("{who} cannot be reached"), error),
        Err(_) => Sign::new("warn", format!("{who} does not answer"), ""),
    }
}

impl Console {
    pub(super) async fn signs(&self) -> Result<Vec<Sign>> {
        let records = self.source.records();
        let (newest, counts) = (records.newest_head().await?, records.counts().await?);
        let head = newest.as_ref().and_then(|envelope| TreeHead::read(envelope).ok());
        let size = head.as_ref().map_or(0, |head| head.tree_size);
        let mut signs = vec![match newest.zip(head) {
            None => Sign::new("muted", "Nothing is logged yet", ""),
            Some((envelope, head)) => {
                let is_trusted =
                    self.verifier.check_head("", &envelope, &mut Report::default()).is_some();
                let (tone, by) =
                    match (is_trusted, self.has_keys(), self.verifier.trust().has(Role::Log)) {
                        (true, _, true) => ("ok", "by the log"),
                        (true, _, false) => ("ok", "by the gateway itself"),
                        (false, true, _) => ("bad", "by no trusted key"),
                        (false, false, _) => ("muted", "not checked"),
                    };
                Sign::new(
                    tone,
                    format!("{size} leaves in the log"),
                    format!("{}, {by}", clock(head.timestamp)),
                )
            }
        }];
        signs.push(match counts.unlogged {
            0 => Sign::new(
                "ok",
                "Nothing waits for the log",
                format!("{} in flight", counts.in_flight),
            ),
            waiting => Sign::new(
                "warn",
                format!("{waiting} entries wait for the log"),
                "they are signed and stored",
            ),
        });
        if let Some(log) = &self.logs.reader {
            let answers = async {
                let own = log.head().await?.head.tree_size;
                Ok::<_, FetchError>(match own >= size {
                    true => Sign::new("ok", "The log answers", format!("it has {own} leaves")),
                    false => Sign::new("bad", "The log has lost leaves", format!("it has {own}")),
                })
            };
            signs.push(ask("The log", answers).await);
        }
        for (number, witness) in (1..).zip(&self.logs.witnesses) {
            let name = format!("Witness {number}");
            signs.push(ask(&name, self.witness_sign(&name, witness, size)).await);
        }
        if self.logs.witnesses.is_empty() {
            signs.push(Sign::new("muted", "No witness is named", "--witness-url names one"));
        }
        Ok(signs)
    }

    async fn witness_sign(
        &self,
        name: &str,
        witness: &WitnessReader,
        size: u64,
    ) -> Result<Sign, FetchError> {
        if let Some(alarm) = witness.alarm(&self.logs.tenant).await? {
            return Ok(Sign::new("bad", format!("{name} has raised an alarm"), alarm.reason));
        }
        let latest = witness.latest(&self.logs.tenant).await?.map(|checkpoint| checkpoint.envelope);
        let Some((head, envelope)) =
            latest.and_then(|envelope| Some((TreeHead::read(&envelope).ok()?, envelope)))
        else {
            return Ok(Sign::new("warn", format!("{name} has countersigned nothing yet"), ""));
        };
        if envelope
            .signer(&self.verifier.trust().keys_at(Role::Witness, Some(head.timestamp)))
            .is_none()
        {
            return Ok(Sign::new(
                "warn",
                format!("{name}'s key is not trusted"),
                format!("it claims {} leaves", head.tree_size),
            ));
        }
        let detail =
            format!("{}; {} are newer", clock(head.timestamp), size.saturating_sub(head.tree_size));
        Ok(Sign::new("ok", format!("{name} countersigned {} leaves", head.tree_size), detail))
    }
}
