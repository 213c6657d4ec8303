//! How `gateway.json` describes the transport of an upstream.

use std::collections::BTreeMap;
use std::time::Duration;

use custody_evidence::Secret;
use custody_settings::schema::{HttpUrl, file_key};
use custody_settings::{
    A2aAgent, Access, AtField, FieldError, Headers, Interval, Program, RestApi, SecretValue,
    Transport, Upstream,
};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpstreamFile {
    name: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, String>")]
    env: BTreeMap<String, Secret>,
    /// The program's variables whose values are copied from variables of the gateway.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, SecretValue>", transform = file_key("envFrom"))]
    env_from: BTreeMap<String, Secret>,
    #[schemars(with = "Option<HttpUrl>")]
    url: Option<Url>,
    rest: Option<Section<RestApi>>,
    a2a: Option<Section<A2aAgent>>,
    #[serde(flatten)]
    access: Access,
    #[serde(flatten)]
    settings: Upstream,
}

/// The `rest` or `a2a` section. Its headers and its timeout override those of the upstream.
#[derive(Deserialize, JsonSchema)]
struct Section<T> {
    #[serde(flatten)]
    server: T,
    #[serde(flatten)]
    headers: Headers,
    #[schemars(with = "Option<Interval>", transform = file_key("timeoutMs"))]
    timeout: Option<Duration>,
}

impl UpstreamFile {
    /// Builds the upstream that is described at `path` in the config.
    pub fn build(self, path: &str, default_name: Option<&str>) -> Result<Upstream, FieldError> {
        let name = self.name.as_deref().or(default_name).ok_or("give it a name").at(path)?;
        let name = name.to_owned();
        self.check_unused_fields().at(path)?;
        let Self { args, mut env, env_from, mut access, mut settings, .. } = self;
        let transport = match (self.command, self.url, self.rest, self.a2a) {
            (Some(command), None, None, None) => {
                env.extend(env_from);
                Transport::Stdio(Program { command, args, env })
            }
            (None, Some(url), None, None) => Transport::Mcp(access.endpoint(url)),
            (None, None, Some(rest), None) => {
                rest.apply(&mut access, &mut settings).transport(access)
            }
            (None, None, None, Some(a2a)) => {
                a2a.apply(&mut access, &mut settings).transport(access)
            }
            _ => return Err("set exactly one of command, url, rest and a2a").at(path),
        };
        let upstream = Upstream { name, transport, ..settings };
        upstream.check_sessions().at(path).map(|()| upstream)
    }

    /// A credential that is silently ignored would look like one that is sent.
    fn check_unused_fields(&self) -> Result<(), &'static str> {
        match self.command {
            None if !(self.args.is_empty() && self.env.is_empty() && self.env_from.is_empty()) => {
                Err("args, env and envFrom go only with command")
            }
            Some(_) if self.access != Access::default() => Err(
                "a command takes its credentials from env or envFrom, not as headers, tokens or a CA",
            ),
            _ => Ok(()),
        }
    }
}

impl<T> Section<T> {
    /// Applies the overrides, and returns the rest of the section.
    fn apply(self, access: &mut Access, upstream: &mut Upstream) -> T {
        access.headers.literal = std::mem::take(&mut access.headers).merge();
        access.headers.secret = self.headers.merge();
        upstream.timeout = self.timeout.or(upstream.timeout);
        self.server
    }
}
