//! The state of the log and its witnesses, as the list shows it.

use custody_evidence::Envelope;
use custody_evidence::head::TreeHead;
use custody_evidence::trust::Role;
use custody_evidence::verify::Report;
use custody_log_client::{FetchError, WitnessReader};

use super::Console;
use super::view::{Sign, clock};
use crate::Result;
use crate::logs::PAGE_TIMEOUT;

async fn ask(who: &str, question: impl Future<Output = Result<Sign, FetchError>>) -> Sign {
    match tokio::time::timeout(PAGE_TIMEOUT, question).await {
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
        let mut signs = vec![match newest.as_ref().zip(head) {
            None => Sign::new("muted", "Nothing is logged yet", ""),
            Some((envelope, head)) => {
                let is_trusted =
                    self.verifier.check_head("", envelope, &mut Report::default()).is_some();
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
                let own = log.head().await?;
                let detail = format!("it has {} leaves", own.head.tree_size);
                Ok::<_, FetchError>(match own.head.tree_size >= size {
                    true => {
                        let sign = Sign::new("ok", "The log answers", detail);
                        self.if_consistent(sign, newest.as_ref(), &own.envelope).await
                    }
                    false => Sign::new("bad", "The log has lost leaves", detail),
                })
            };
            signs.push(ask("The log", answers).await);
        }
        for (number, witness) in (1..).zip(&self.logs.witnesses) {
            let name = format!("Witness {number}");
            signs.push(ask(&name, self.witness_sign(&name, witness, newest.as_ref())).await);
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
        newest: Option<&Envelope>,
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
        let newer = newest.map_or(0, size_of_tree).saturating_sub(head.tree_size);
        let detail = format!("{}; {newer} are newer", clock(head.timestamp));
        let sign =
            Sign::new("ok", format!("{name} countersigned {} leaves", head.tree_size), detail);
        Ok(self.if_consistent(sign, newest, &envelope).await)
    }

    /// Keeps `sign` green only if the head of another party is of the same history as the source's.
    async fn if_consistent(&self, sign: Sign, own: Option<&Envelope>, other: &Envelope) -> Sign {
        let Some(own) = own else { return Sign { tone: "muted", ..sign } };
        let mut heads = [own, other];
        heads.sort_by_key(|head| size_of_tree(head));
        let (tone, remark) = match self.logs.history(&self.verifier, heads[0], heads[1]).await {
            Ok(report) if report.ok() => return sign,
            Ok(report) if self.has_keys() => (
                "bad",
                format!("it does not agree with this evidence: {}", report.failing().join(", ")),
            ),
            Ok(_) => ("muted", "not checked".to_owned()),
            Err(error) => ("muted", format!("not compared with this evidence: {error}")),
        };
        Sign::new(tone, sign.text, format!("{}; {remark}", sign.detail))
    }
}

fn size_of_tree(head: &Envelope) -> u64 {
    TreeHead::read(head).map_or(0, |head| head.tree_size)
}
