//! Finds the mistakes in a config without starting a gateway or writing anything.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use custody_config::{Checker, Config, Finding, Level, LogTarget, revoked};
use custody_evidence::capture;
use custody_gateway::{KnownTools, Status, ask_upstreams, tool_names_warning};
use custody_plumbing::files;
use custody_policy::Policy;
use custody_settings::{AtField, FieldError, Guard, Program, Settings, Transport, UnknownTool};
use custody_store::{Location, Reader};
use rustix::fs::{Access, access};

const STORE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, level: Level, texts: impl IntoIterator<Item = impl Display>) {
        self.0.extend(texts.into_iter().map(|text| Finding { level, text: text.to_string() }));
    }

    /// Adds the text `passed` if `result` is a success, and otherwise its error.
    fn record<T>(&mut self, passed: impl Display, result: Result<T, FieldError>) -> Option<T> {
        match &result {
            Ok(_) => self.add(Level::Ok, [passed]),
            Err(error) => self.add(Level::Error, [error]),
        }
        result.ok()
    }
}

/// Checks a config with the code that a gateway itself would run.
pub struct ConfigChecker;

#[async_trait]
impl Checker for ConfigChecker {
    async fn check(&self, path: &Path, connect: bool) -> Vec<Finding> {
        check(path, connect).await
    }

    async fn rule_warnings(&self, config: &Config, policy: &Policy) -> Result<Vec<String>, String> {
        let settings = config.settings().map_err(|error| error.to_string())?;
        let (health, tools) =
            ask_upstreams(&settings, |all| (all.status(), all.every_tool())).await;
        for upstream in &health.upstreams {
            if let Some(problem) = &upstream.problem {
                return Err(format!("upstream {} is down: {problem}", upstream.name));
            }
        }
        let schemas: Vec<_> =
            tools.iter().map(|tool| (tool.name.as_str(), tool.schema_for_rules())).collect();
        let warnings = policy.warnings_for(&schemas, &settings);
        Ok(warnings
            .iter()
            .filter(|warning| warning.rule.is_some())
            .map(ToString::to_string)
            .collect())
    }
}

async fn check(path: &Path, connect: bool) -> Vec<Finding> {
    let mut findings = Findings::default();
    let Some(config) = findings.record("the config has the right shape", Config::read(path)) else {
        return findings.0;
    };
    findings.record("the gateway's key is readable", config.key());
    check_grants(&config, &mut findings);
    check_evidence(&config, &mut findings);
    let rules = findings.record("the policy parses and passes its tests", config.rules());
    let settings = findings
        .record("the settings agree, and their variables are set", config.settings())
        .map(Arc::new);
    settings.iter().for_each(|settings| check_settings(settings, &mut findings));
    match (rules, settings) {
        (Some(rules), Some(settings)) if connect => {
            let seen = seen_tools(&config).await;
            let (status, offers, tools) = ask_upstreams(&settings, |all| {
                (
                    Status::of(all, &settings, &rules, &HashMap::new()),
                    seen.with(all),
                    all.every_tool(),
                )
            })
            .await;
            let up = status.upstreams.iter().filter(|upstream| upstream.problem.is_none());
            findings.add(
                Level::Ok,
                up.map(|upstream| {
                    format!("upstream {} offers {} tools", upstream.name, upstream.tools)
                }),
            );
            findings.add(Level::Error, status.faults());
            findings.add(Level::Warn, status.upstream_warnings());
            let unknown = offers.check(&settings, &status.upstreams).err().map(|it| it.to_string());
            let is_new = |warning: &&String| unknown.iter().all(|it| !it.contains(*warning));
            findings.add(Level::Warn, status.warnings.iter().filter(is_new));
            findings.add(Level::Error, unknown);
            if status.faults().is_empty() {
                let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
                findings.add(Level::Warn, unknown_scopes(&config, &names));
            }
        }
        (rules, settings) => {
            findings.add(
                Level::Warn,
                rules.iter().flat_map(|rules| rules.enforced.warnings(config.rule_settings())),
            );
            if let Some(settings) = settings {
                check_tools_offline(&config, &settings, &mut findings).await;
            }
        }
    }
    findings.0
}

/// Checks the guards and the tools' names without connecting. The config lists a REST upstream's
/// tools, and the store remembers the tools that it has seen.
async fn check_tools_offline(config: &Config, settings: &Settings, findings: &mut Findings) {
    let has_guards = !settings.guards().is_empty();
    let seen = if has_guards { seen_tools(config).await } else { KnownTools::default() };
    let mut rest_only = settings.clone();
    rest_only.upstreams.retain(|upstream| settings.is_rest(&upstream.name));
    let (tools, checked) = ask_upstreams(&rest_only, |rest| {
        (rest.tools(), seen.with(rest).check(settings, &rest.status().upstreams))
    })
    .await;
    findings.add(Level::Warn, tool_names_warning(settings, &tools));
    match checked {
        Ok(()) => {}
        Err(unknown) if unknown.is_certain() => findings.add(Level::Error, [unknown]),
        Err(_) => findings.add(
            Level::Warn,
            ["the tools that the settings guard were not all found without asking the upstreams; use --connect"],
        ),
    }
}

/// The scopes of the config's grant that name none of `tools`.
fn unknown_scopes(config: &Config, tools: &[&str]) -> Vec<UnknownTool> {
    let Ok(Some(grant)) = config.grant() else { return Vec::new() };
    let guard = |scope: &String| Guard { field: "grantFile", tool: scope.clone() };
    grant.claims().scopes.iter().filter_map(|scope| guard(scope).missing_from(tools)).collect()
}

/// The tools that the store has seen. There are none if it does not exist yet or does not answer.
async fn seen_tools(config: &Config) -> KnownTools {
    let read = async { Reader::open(&config.store().ok()?).await.ok()?.offers().await.ok() };
    let offers = tokio::time::timeout(STORE_TIMEOUT, read).await.ok().flatten();
    KnownTools(offers.into_iter().flatten().collect())
}

fn check_grants(config: &Config, findings: &mut Findings) {
    let list = config
        .revocation_file()
        .and_then(|path| findings.record("the revocation list is readable", revoked(&path)));
    if findings.record("the principals' keys are readable", config.principal_keys()).is_none() {
        return;
    }
    let Some(grant) = config.grant().transpose() else {
        return findings
            .add(Level::Warn, ["there is no grantFile, so the gateway cannot serve stdio"]);
    };
    let is_revoked = grant
        .iter()
        .flat_map(|grant| grant.links())
        .any(|link| list.iter().flatten().any(|digest| *digest == link.digest));
    let grant = if is_revoked {
        Err(FieldError::new("grantFile", "the grant has been revoked"))
    } else {
        grant
    };
    findings.record("the grant is signed by a trusted key and in force", grant);
}

fn check_evidence(config: &Config, findings: &mut Findings) {
    let mut dirs: Vec<_> =
        config.receipts_dir().map(|dir| ("receiptsDir", dir)).into_iter().collect();
    if let Some(Location::Dir(dir)) = findings.record("a store is named", config.store()) {
        dirs.push(("store", dir));
    }
    if let Some(LogTarget::File(path)) = findings.record("a log is named", config.log()) {
        dirs.push(("logFile", files::parent_of(&path).to_owned()));
    }
    for (field, dir) in dirs {
        findings.record(format!("{field} is writable"), writable(&dir).at(field));
    }
    findings.add(Level::Warn, config.warning());
}

fn check_settings(settings: &Settings, findings: &mut Findings) {
    if let Some(key) = &settings.capture_key {
        findings
            .record("the capture key has 32 bytes", capture::Key::parse(key).at("captureKeyEnv"));
    }
    for upstream in &settings.upstreams {
        if let Transport::Stdio(program) = &upstream.transport {
            let found = runnable(program).at(format!("upstream {}", upstream.name));
            findings.record(format!("the command {} exists", program.command), found);
        }
    }
}

/// Checks that files can be created in `dir`, or that `dir` itself can be created.
fn writable(dir: &Path) -> Result<(), String> {
    let existing = dir.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
    let is_writable = existing.is_dir() && access(existing, Access::WRITE_OK).is_ok();
    is_writable.then_some(()).ok_or_else(|| {
        format!("{} is not a directory that this user may write to", existing.display())
    })
}

fn runnable(Program { command, env, .. }: &Program) -> Result<(), String> {
    let path = env
        .get("PATH")
        .map(|path| path.expose().into())
        .or(std::env::var_os("PATH"))
        .unwrap_or_default();
    let dirs = if command.contains('/') {
        vec![PathBuf::new()]
    } else {
        std::env::split_paths(&path).collect()
    };
    let is_program = |file: PathBuf| file.is_file() && access(file, Access::EXEC_OK).is_ok();
    dirs.iter()
        .any(|dir| is_program(dir.join(command)))
        .then_some(())
        .ok_or_else(|| format!("{command} is not a program here, or not on PATH"))
}
