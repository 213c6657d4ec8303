//! The status indicators of the log and its witnesses on the first page.

use custody_evidence::Envelope;
use custody_evidence::head::TreeHead;
use custody_evidence::trust::Role;
use custody_evidence::verify::Report;
use custody_log_client::{FetchError, WitnessReader};
use custody_store::Counts;

use super::Console;
use super::view::{Indicator, format_time};
use crate::Result;
use crate::logs::{PAGE_TIMEOUT, tree_size};

async fn ask(
    who: &str,
    question: impl Future<Output = Result<Indicator, FetchError>>,
) -> Indicator {
    match tokio::time::timeout(PAGE_TIMEOUT, question).await {
        Ok(Ok(indicator)) => indicator,
        Ok(Err(error)) => Indicator::new("warn", format!("{who} cannot be reached"), error),
        Err(_) => Indicator::new("warn", format!("{who} does not answer"), ""),
    }
}

impl Console {
    pub(super) async fn indicators(&self) -> Result<Vec<Indicator>> {
        let records = self.source.records();
        let (newest, counts) = (records.newest_head().await?, records.counts().await?);
        let size = newest.as_ref().map_or(0, tree_size);
        let Counts { unlogged, in_flight, .. } = counts;
        let outbox = match unlogged {
            0 => {
                Indicator::new("ok", "Nothing waits for the log", format!("{in_flight} in flight"))
            }
            _ => {
                let text = format!("{unlogged} entries wait for the log");
                Indicator::new("warn", text, "they are signed and stored")
            }
        };
        let head = newest.as_ref().and_then(|envelope| self.head_indicator(envelope));
        let mut indicators =
            vec![head.unwrap_or(Indicator::new("muted", "Nothing is logged yet", "")), outbox];
        if let Some(log) = &self.logs.reader {
            let answers = async {
                let own = log.head().await?;
                let detail = format!("it has {} leaves", own.head.tree_size);
                Ok::<_, FetchError>(match own.head.tree_size >= size {
                    true => {
                        let indicator = Indicator::new("ok", "The log answers", detail);
                        self.if_consistent(indicator, newest.as_ref(), &own.envelope).await
                    }
                    false => Indicator::new("bad", "The log has lost leaves", detail),
                })
            };
            indicators.push(ask("The log", answers).await);
        }
        for (number, witness) in (1..).zip(&self.logs.witnesses) {
            let name = format!("Witness {number}");
            indicators
                .push(ask(&name, self.witness_indicator(&name, witness, newest.as_ref())).await);
        }
        if self.logs.witnesses.is_empty() {
            indicators.push(Indicator::new(
                "muted",
                "No witness is named",
                "--witness-url names one",
            ));
        }
        Ok(indicators)
    }

    /// The size of the newest tree head in the source, and who signed it.
    fn head_indicator(&self, envelope: &Envelope) -> Option<Indicator> {
        let head = TreeHead::read(envelope).ok()?;
        let (color, by) = match self.verifier.check_head("", envelope, &mut Report::default()) {
            Some(_) if self.verifier.trust().has(Role::Log) => ("ok", "by the log"),
            Some(_) => ("ok", "by the gateway itself"),
            None if self.has_keys() => ("bad", "by no trusted key"),
            None => ("muted", "not checked"),
        };
        let text = format!("{} leaves in the log", head.tree_size);
        Some(Indicator::new(color, text, format!("{}, {by}", format_time(head.timestamp))))
    }

    async fn witness_indicator(
        &self,
        name: &str,
        witness: &WitnessReader,
        newest: Option<&Envelope>,
    ) -> Result<Indicator, FetchError> {
        if let Some(alarm) = witness.alarm(&self.logs.tenant).await? {
            return Ok(Indicator::new("bad", format!("{name} has raised an alarm"), alarm.reason));
        }
        let latest = witness.latest(&self.logs.tenant).await?.map(|checkpoint| checkpoint.envelope);
        let Some((head, envelope)) =
            latest.and_then(|envelope| Some((TreeHead::read(&envelope).ok()?, envelope)))
        else {
            return Ok(Indicator::new("warn", format!("{name} has countersigned nothing yet"), ""));
        };
        let keys = self.verifier.trust().keys_at(Role::Witness, Some(head.timestamp));
        if envelope.signer(&keys).is_none() {
            let detail = format!("it claims {} leaves", head.tree_size);
            return Ok(Indicator::new("warn", format!("{name}'s key is not trusted"), detail));
        }
        let newer = newest.map_or(0, tree_size).saturating_sub(head.tree_size);
        let detail = format!("{}; {newer} are newer", format_time(head.timestamp));
        let indicator =
            Indicator::new("ok", format!("{name} countersigned {} leaves", head.tree_size), detail);
        Ok(self.if_consistent(indicator, newest, &envelope).await)
    }

    /// Keeps `indicator` green only if the head of the other party is consistent with that of the source.
    async fn if_consistent(
        &self,
        indicator: Indicator,
        own: Option<&Envelope>,
        other: &Envelope,
    ) -> Indicator {
        let Some(own) = own else { return Indicator { color: "muted", ..indicator } };
        let mut heads = [own, other];
        heads.sort_by_key(|head| tree_size(head));
        let (color, remark) = match self.logs.history(&self.verifier, heads[0], heads[1]).await {
            Ok(report) if report.ok() => return indicator,
            Ok(report) if self.has_keys() => (
                "bad",
                format!("it does not agree with this evidence: {}", report.failing().join(", ")),
            ),
            Ok(_) => ("muted", "not checked".to_owned()),
            Err(error) => ("muted", format!("not compared with this evidence: {error}")),
        };
        Indicator::new(color, indicator.text, format!("{}; {remark}", indicator.detail))
    }
}
