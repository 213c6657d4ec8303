//! An upstream as `gateway.json` spells it.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use custody_evidence::Secret;
use custody_settings::{
    A2a, Endpoint, FieldError, OAuth, OAuthFlow, OpenApi, Program, Protocol, Rest, RestTool,
    SessionMode, Sessions, Transport, Upstream,
};
use serde::Deserialize;
use url::Url;

use crate::config::{Config, secret, secrets};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UpstreamFile {
    name: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Secret>,
    /// For each variable of the program, the gateway's variable to copy.
    #[serde(default)]
    env_from: BTreeMap<String, String>,
    url: Option<Url>,
    token_env: Option<String>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    #[serde(default)]
    header_env: BTreeMap<String, String>,
    rest: Option<RestFile>,
    a2a: Option<A2aFile>,
    oauth: Option<OAuthFile>,
    ca_file: Option<PathBuf>,
    prefix: Option<String>,
    #[serde(default)]
    aliases: BTreeMap<String, String>,
    timeout_ms: Option<u64>,
    #[serde(default)]
    sessions: SessionMode,
    max_sessions: Option<NonZeroU32>,
    session_idle_ms: Option<u64>,
    protocol: Option<Protocol>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RestFile {
    base_url: Url,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    #[serde(default)]
    header_env: BTreeMap<String, String>,
    timeout_ms: Option<u64>,
    #[serde(default)]
    tools: Vec<RestTool>,
    openapi: Option<OpenApiFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OpenApiFile {
    file: PathBuf,
    operations: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct A2aFile {
    url: Url,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    #[serde(default)]
    header_env: BTreeMap<String, String>,
    timeout_ms: Option<u64>,
    prefix: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct OAuthFile {
    token_url: Url,
    client_id: String,
    client_secret_env: String,
    #[serde(default)]
    scopes: Vec<String>,
    audience: Option<String>,
    #[serde(default)]
    flow: OAuthFlow,
}

impl UpstreamFile {
    /// Reads the files and variables that this names. `field` is its place in the config.
    pub fn resolve(&self, config: &Config, field: &str) -> Result<Upstream, FieldError> {
        let name = match (&self.name, field) {
            (Some(name), _) => name.clone(),
            (None, "upstream") => field.to_owned(),
            (None, _) => return Err(FieldError::new(field, "give it a name")),
        };
        let inner_timeout = self
            .rest
            .as_ref()
            .map(|rest| rest.timeout_ms)
            .or(self.a2a.as_ref().map(|a2a| a2a.timeout_ms));
        let upstream = Upstream {
            name,
            transport: self.transport(config, field)?,
            prefix: self.prefix.clone(),
            aliases: self.aliases.clone(),
            timeout: inner_timeout.flatten().or(self.timeout_ms).map(Duration::from_millis),
            sessions: Sessions {
                mode: self.sessions,
                max: self.max_sessions,
                idle: self.session_idle_ms.map(Duration::from_millis),
            },
            protocol: self.protocol,
        };
        upstream.check_sessions().map_err(|problem| FieldError::new(field, problem))?;
        Ok(upstream)
    }

    fn transport(&self, config: &Config, field: &str) -> Result<Transport, FieldError> {
        self.check_stray_fields(field)?;
        match (&self.command, &self.url, &self.rest, &self.a2a) {
            (Some(command), None, None, None) => {
                let mut env = self.env.clone();
                env.extend(secrets(&self.env_from, &format!("{field}.envFrom"))?);
                Ok(Transport::Stdio(Program {
                    command: command.clone(),
                    args: self.args.clone(),
                    env,
                }))
            }
            (None, Some(url), None, None) => {
                Ok(Transport::Mcp(self.endpoint(config, field, url, BTreeMap::new())?))
            }
            (None, None, Some(rest), None) => {
                let headers = headers(&rest.headers, &rest.header_env, &format!("{field}.rest"))?;
                let endpoint = self.endpoint(config, field, &rest.base_url, headers)?;
                let openapi = rest
                    .openapi
                    .as_ref()
                    .map(|openapi| openapi.resolve(config, field))
                    .transpose()?;
                Ok(Transport::Rest(Rest { endpoint, tools: rest.tools.clone(), openapi }))
            }
            (None, None, None, Some(a2a)) => {
                let headers = headers(&a2a.headers, &a2a.header_env, &format!("{field}.a2a"))?;
                let endpoint = self.endpoint(config, field, &a2a.url, headers)?;
                Ok(Transport::A2a(A2a {
                    endpoint,
                    prefix: a2a.prefix.clone().unwrap_or_else(|| "a2a".into()),
                }))
            }
            _ => Err(FieldError::new(field, "set exactly one of command, url, rest and a2a")),
        }
    }

    /// A credential that is silently left unused would look like one that was sent.
    fn check_stray_fields(&self, field: &str) -> Result<(), FieldError> {
        let for_program =
            !(self.args.is_empty() && self.env.is_empty() && self.env_from.is_empty());
        let has_headers =
            self.token_env.is_some() || !(self.headers.is_empty() && self.header_env.is_empty());
        match self.command {
            None if for_program => {
                Err(FieldError::new(field, "args, env and envFrom go only with command"))
            }
            Some(_) if has_headers || self.oauth.is_some() || self.ca_file.is_some() => {
                Err(FieldError::new(
                    field,
                    "a command takes its credentials from env or envFrom, not as headers, tokens or a CA",
                ))
            }
            _ => Ok(()),
        }
    }

    fn endpoint(
        &self,
        config: &Config,
        field: &str,
        url: &Url,
        inner: BTreeMap<String, Secret>,
    ) -> Result<Endpoint, FieldError> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(FieldError::new(field, "the URL must start with http:// or https://"));
        }
        let mut headers = headers(&self.headers, &self.header_env, field)?;
        headers.extend(inner);
        if let Some(variable) = &self.token_env {
            let token = secret(variable, &format!("{field}.tokenEnv"))?;
            headers
                .insert("authorization".into(), Secret::new(format!("Bearer {}", token.expose())));
        }
        let ca = self
            .ca_file
            .as_ref()
            .map(|path| config.text(path, &format!("{field}.caFile")))
            .transpose()?;
        let oauth = self.oauth.as_ref().map(|oauth| oauth.resolve(field)).transpose()?;
        Ok(Endpoint { url: url.clone(), headers, oauth, ca })
    }
}

impl OpenApiFile {
    fn resolve(&self, config: &Config, field: &str) -> Result<OpenApi, FieldError> {
        let document = config.text(&self.file, &format!("{field}.rest.openapi.file"))?;
        Ok(OpenApi { document, operations: self.operations.clone() })
    }
}

impl OAuthFile {
    fn resolve(&self, field: &str) -> Result<OAuth, FieldError> {
        Ok(OAuth {
            token_url: self.token_url.clone(),
            client_id: self.client_id.clone(),
            client_secret: secret(
                &self.client_secret_env,
                &format!("{field}.oauth.clientSecretEnv"),
            )?,
            scopes: self.scopes.clone(),
            audience: self.audience.clone(),
            flow: self.flow,
        })
    }
}

/// Header names have no case, so a variable beats a literal however the two are spelled.
fn headers(
    literal: &BTreeMap<String, Secret>,
    variables: &BTreeMap<String, String>,
    field: &str,
) -> Result<BTreeMap<String, Secret>, FieldError> {
    let from_variables = secrets(variables, &format!("{field}.headerEnv"))?;
    Ok(literal
        .clone()
        .into_iter()
        .chain(from_variables)
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect())
}
