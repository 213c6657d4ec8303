//! `custody policy`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use custody_config::Config;
use custody_plumbing::files;
use custody_policy::{OfferedTool, Writes, cases, injection_settings, starter};
use custody_protocol::upstream::Kind;
use custody_settings::presets::{PRESETS, Preset, with_rules};

use super::tools::GatewayArgs;
use crate::commands::review::simulate;
use crate::help::exits_1_if;
use crate::outcome::Outcome;
use crate::{inputs, printing};

/// The preset that is made from what the tools say of themselves.
const INJECTION: &str = "injection";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a starter policy for the tools that the upstreams offer
    Init(Init),
    /// Run a policy's test cases
    #[command(after_help = exits_1_if("a case fails"))]
    Test(Test),
    /// Replay the recorded calls under another policy
    #[command(after_help = exits_1_if("a call could not be replayed"))]
    Simulate(Box<simulate::Args>),
}

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    gateway: GatewayArgs,
    /// Write a CustodyPolicy fragment with this preset, which includes the starter if --config or -f is given
    #[arg(long, value_parser = PossibleValuesParser::new(PRESETS.map(|it| it.name).into_iter().chain([INJECTION])))]
    preset: Option<String>,
    /// The file to create [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Test {
    /// The gateway.json that names the policy and its tests
    #[arg(long, value_name = "FILE", required_unless_present_all = ["policy", "tests"])]
    config: Option<PathBuf>,
    /// The Cedar file, instead of the config's
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The YAML file of cases, instead of the config's
    #[arg(long, value_name = "FILE")]
    tests: Option<PathBuf>,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<Outcome> {
        match self {
            Self::Init(args) => args.run().await,
            Self::Test(args) => args.run(),
            Self::Simulate(args) => args.run().await,
        }
    }
}

impl Init {
    async fn run(self) -> anyhow::Result<Outcome> {
        let text = match self.preset.as_deref() {
            Some(name) if name != INJECTION && !self.gateway.is_given() => {
                Preset::named(name)?.yaml.to_owned()
            }
            _ => self.for_tools().await?,
        };
        match self.out {
            Some(path) => {
                files::public::create(&path, text)?;
                outln!("wrote {}", path.display())?;
            }
            None => printing::text(text)?,
        }
        Ok(Outcome::Success)
    }

    async fn for_tools(&self) -> anyhow::Result<String> {
        let tools = self.gateway.tools().await?;
        let tools: Vec<_> = (tools.iter().filter(|tool| tool.kind != Kind::Instructions))
            .map(|tool| OfferedTool {
                definition: &tool.definition,
                arguments: tool.schema_for_rules(),
                hints: custody_gateway::hints(tool),
            })
            .collect();
        Ok(match self.preset.as_deref() {
            Some(INJECTION) => {
                ensure!(!tools.is_empty(), "the upstreams offer no tools to mark");
                with_rules(&injection_settings(&tools), &starter(&tools, Writes::Permitted))
            }
            Some(name) => {
                with_rules(Preset::named(name)?.yaml, &starter(&tools, Writes::Suggested))
            }
            None => starter(&tools, Writes::Suggested),
        })
    }
}

impl Test {
    fn run(self) -> anyhow::Result<Outcome> {
        let config = self.config.as_deref().map(Config::read).transpose()?;
        let policy = self
            .policy
            .or(config.as_ref().map(Config::policy_file))
            .context("name the policy with --policy")?;
        let tests = self.tests.or(config.as_ref().and_then(Config::tests_file));
        let tests =
            tests.context("name the cases with --tests, or with cedar.tests in the config")?;
        let policy = inputs::policy(&policy)?;
        let cases =
            cases::parse(&files::read_text(&tests)?).with_context(|| inputs::name(&tests))?;
        ensure!(!cases.is_empty(), "{} has no cases; list one or more", tests.display());
        let settings = config.as_ref().map(Config::rule_settings).cloned().unwrap_or_default();
        let runner = cases::Runner::new(&policy, &settings)?;
        let (mut out, mut failed) = (printing::stdout(), 0);
        for case in &cases {
            match runner.run(case) {
                Ok(()) => writeln!(out, "PASS  {}", case.name)?,
                Err(failure) => {
                    failed += 1;
                    writeln!(out, "FAIL  {}  ({})", case.name, failure.difference)?;
                }
            }
        }
        writeln!(out, "RESULT: {} OF {} CASES PASS", cases.len() - failed, cases.len())?;
        Ok((failed == 0).into())
    }
}
