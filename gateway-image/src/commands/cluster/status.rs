//! `custody status`

use std::io::{self, Write};

use custody_cluster::{ClusterArgs, Overview};
use custody_evidence::Json;

use crate::outcome::Outcome;
use crate::printing;

#[derive(clap::Args)]
pub struct Args {
    /// Look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: ClusterArgs,
}

impl Args {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        let overview = self.scope.connect().await?.overview(self.all_namespaces).await?;
        if self.json {
            printing::json(Json::encode(&overview))?;
        } else {
            print(&overview, &mut printing::stdout())?;
        }
        Ok(overview.findings.is_empty().into())
    }
}

fn print(overview: &Overview, out: &mut impl Write) -> io::Result<()> {
    let Overview { resources, grants, findings } = overview;
    if resources.is_empty() && grants.is_empty() {
        return writeln!(out, "There are no Custody resources here. Try -n NAMESPACE, or -A.");
    }
    let width = resources.iter().map(|row| row.id.len()).max().unwrap_or_default();
    for row in resources {
        writeln!(out, "{:13}  {:width$}  {}: {}", row.kind, row.id, row.state, row.message)?;
    }
    let counts: Vec<_> = grants.iter().map(|(state, count)| format!("{count} {state}")).collect();
    let counts = if counts.is_empty() { "none".to_owned() } else { counts.join(", ") };
    writeln!(out, "{:13}  {counts}", "AgentGrants")?;
    for finding in findings {
        writeln!(out, "\n{}: {}\n  -> {}", finding.resource, finding.problem, finding.remedy)?;
    }
    if findings.is_empty() { writeln!(out, "\nNothing needs attention.") } else { Ok(()) }
}
