//! `custody reconcile`

use std::io::Write;

use anyhow::Result;
use custody_evidence::Json;
use custody_gateway::operations::{self, Command, Report};
use uuid::Uuid;

use super::target::{Connection, Target};
use crate::commands::gateway::start;
use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Args {
    /// The id of the operation or of its first receipt
    #[arg(long, value_name = "ID", required_unless_present = "list")]
    operation: Option<Uuid>,
    /// List the open operations instead, as one JSON object on each line
    #[arg(long, conflicts_with = "operation")]
    list: bool,
    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self) -> Result<Outcome> {
        let command = self.operation.map_or(Command::Open, Command::Reconcile);
        let (reports, receipts): (Vec<Report>, _) = match &self.target.connect().await? {
            Connection::Remote(client, _) => (client.post(operations::PATH, &command).await?, None),
            Connection::Local(config) => {
                let gateway = start(config, None).await?;
                let reports = gateway.operations(command).await;
                gateway.close().await;
                (reports?, config.receipts_dir())
            }
        };
        for report in &reports {
            let file = receipts.as_ref().map(|dir| dir.join(format!("{}.json", report.receipt_id)));
            let file = file.filter(|file| file.exists()).map(|file| file.display().to_string());
            let line = Json::encode(report).into_object().unwrap_or_default();
            let line = line.with_some("operation", self.operation).with_some("receipt", file);
            writeln!(printing::stdout(), "{}", line.to_compact())?;
        }
        Ok((self.list || reports.iter().all(|report| !report.status.is_open())).into())
    }
}
