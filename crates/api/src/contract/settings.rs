use std::collections::BTreeMap;
use std::time::Duration;

use custody_evidence::Secret;
use custody_settings::{
    A2a, Approvals, Endpoint, Exports, Identity, OAuth, OpenApi, Otel, Program, Rest, Sessions,
    Settings, Splunk, Transport, Upstream,
};
use url::Url;

use super::{Confidential, Inputs};
use crate::{
    Access, ApprovalsSpec, ContainerUpstream, CustodyPolicySpec, FieldError, Interval, OAuthSpec,
    OtelSpec, RestUpstream, SecretValue, SplunkSpec, StoredValue, UpstreamSpec, names, public_keys,
};

/// How `container` upstreams are reached.
#[derive(Clone, Copy)]
pub enum Containers<'a> {
    /// Through their bridges, as in a cluster.
    Bridged {
        /// The policy's namespace.
        namespace: &'a str,
        /// Its name.
        policy: &'a str,
        /// The bridges' tokens, by upstream.
        tokens: &'a BTreeMap<String, Confidential>,
    },
    /// By starting their commands as children, as on a laptop.
    Local,
}

/// The settings that `spec` describes, given the values at its [`crate::sources`].
pub fn settings(
    spec: &CustodyPolicySpec,
    inputs: &Inputs,
    containers: Containers,
) -> Result<Settings, FieldError> {
    let root = Field { path: "spec".into(), inputs };
    let upstream =
        |(index, upstream)| root.at(&format!("upstreams[{index}]")).upstream(upstream, containers);
    let pin = |(tool, digest): (&String, &String)| {
        let digest = digest.parse().map_err(|error| root.at("pins").at(tool).error(error))?;
        Ok((tool.clone(), digest))
    };
    Ok(Settings {
        upstreams: spec.upstreams.iter().enumerate().map(upstream).collect::<Result<_, _>>()?,
        facts: spec.facts.clone(),
        precommit: spec.precommit.clone(),
        mode: spec.mode,
        strict: spec.strict,
        pins: spec.pins.iter().map(pin).collect::<Result<_, _>>()?,
        approvals: spec
            .approvals
            .as_ref()
            .map(|it| root.at("approvals").approvals(it))
            .transpose()?,
        operations: spec.operations.clone(),
        capture: spec.capture.clone().unwrap_or_default(),
        capture_key: root.at("captureKeyFrom").optional_secret(&spec.capture_key_from)?,
        identity: Identity {
            accept_unbound_grants: spec.accept_unbound_grants,
            public_url: spec.public_url.clone(),
            oidc: spec.oidc.clone(),
        },
        limits: spec.limits.unwrap_or_default(),
        exports: Exports {
            otel: spec.otel.as_ref().map(|it| root.at("otel").otel(it)).transpose()?,
            splunk: spec.splunk.as_ref().map(|it| root.at("splunk").splunk(it)).transpose()?,
        },
    })
}

/// A place in the spec, so that each error can name its field.
struct Field<'a> {
    path: String,
    inputs: &'a Inputs,
}

impl Field<'_> {
    fn at(&self, name: &str) -> Self {
        Self { path: format!("{}.{name}", self.path), inputs: self.inputs }
    }

    fn error(&self, problem: impl std::fmt::Display) -> FieldError {
        FieldError::new(&self.path, problem)
    }

    fn secret(&self, value: &SecretValue) -> Result<Secret, FieldError> {
        self.inputs.get(&self.path, &value.source()).cloned()
    }

    fn optional_secret(&self, value: &Option<SecretValue>) -> Result<Option<Secret>, FieldError> {
        value.as_ref().map(|value| self.secret(value)).transpose()
    }

    fn text(&self, value: &StoredValue) -> Result<String, FieldError> {
        let source =
            value.source().ok_or_else(|| self.error("set secretKeyRef or configMapKeyRef"))?;
        Ok(self.inputs.get(&self.path, &source)?.expose().to_owned())
    }

    fn url(&self, text: &str) -> Result<Url, FieldError> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| self.error("must be an http:// or https:// address"))
    }

    fn upstream(
        &self,
        spec: &UpstreamSpec,
        containers: Containers,
    ) -> Result<Upstream, FieldError> {
        let transport = match (&spec.mcp, &spec.rest, &spec.a2a, &spec.container) {
            (Some(mcp), None, None, None) => {
                Transport::Mcp(self.at("mcp").endpoint("url", &mcp.url, &mcp.access)?)
            }
            (None, Some(rest), None, None) => Transport::Rest(self.at("rest").rest(rest)?),
            (None, None, Some(a2a), None) => Transport::A2a(A2a {
                endpoint: self.at("a2a").endpoint("url", &a2a.url, &a2a.access)?,
                prefix: a2a.prefix.clone().unwrap_or_else(|| "a2a".into()),
            }),
            (None, None, None, Some(container)) => {
                self.at("container").container(&spec.name, container, containers)?
            }
            _ => return Err(self.error("set exactly one of: mcp, rest, a2a, container")),
        };
        let is_bridged = spec.container.is_some() && matches!(transport, Transport::Mcp(_));
        let upstream = Upstream {
            name: spec.name.clone(),
            transport,
            prefix: spec.prefix.clone(),
            aliases: spec.aliases.clone(),
            timeout: spec.timeout.as_ref().map(Interval::duration),
            sessions: Sessions {
                mode: spec.sessions.unwrap_or_default(),
                max: spec.max_sessions,
                idle: spec.session_idle.as_ref().map(Interval::duration),
            },
            // It is the bridge that speaks to a container's server.
            protocol: spec.protocol.filter(|_| !is_bridged),
        };
        upstream.check_sessions().map_err(|problem| self.error(problem))?;
        Ok(upstream)
    }

    fn endpoint(
        &self,
        url_field: &str,
        url: &str,
        access: &Access,
    ) -> Result<Endpoint, FieldError> {
        let mut headers = BTreeMap::new();
        for (name, value) in &access.headers {
            headers.insert(name.to_ascii_lowercase(), Secret::new(value));
        }
        for (name, value) in &access.headers_from {
            headers
                .insert(name.to_ascii_lowercase(), self.at("headersFrom").at(name).secret(value)?);
        }
        if let Some(token) = self.at("tokenFrom").optional_secret(&access.token_from)? {
            headers.extend([bearer(&token)]);
        }
        Ok(Endpoint {
            url: self.at(url_field).url(url)?,
            headers,
            oauth: access.oauth.as_ref().map(|oauth| self.at("oauth").oauth(oauth)).transpose()?,
            ca: access.ca_from.as_ref().map(|ca| self.at("caFrom").text(ca)).transpose()?,
        })
    }

    fn oauth(&self, spec: &OAuthSpec) -> Result<OAuth, FieldError> {
        Ok(OAuth {
            token_url: self.at("tokenUrl").url(&spec.token_url)?,
            client_id: spec.client_id.clone(),
            client_secret: self.at("clientSecretFrom").secret(&spec.client_secret_from)?,
            scopes: spec.scopes.clone(),
            audience: spec.audience.clone(),
            flow: spec.flow,
        })
    }

    fn rest(&self, spec: &RestUpstream) -> Result<Rest, FieldError> {
        let openapi = spec.openapi.as_ref().map(|openapi| {
            let document = self.at("openapi.documentFrom").text(&openapi.document_from)?;
            Ok(OpenApi { document, operations: openapi.operations.clone() })
        });
        Ok(Rest {
            endpoint: self.endpoint("baseUrl", &spec.base_url, &spec.access)?,
            tools: spec.tools.clone(),
            openapi: openapi.transpose()?,
        })
    }

    fn container(
        &self,
        name: &str,
        spec: &ContainerUpstream,
        containers: Containers,
    ) -> Result<Transport, FieldError> {
        let Containers::Bridged { namespace, policy, tokens } = containers else {
            return self.program(spec).map(Transport::Stdio);
        };
        let token = tokens.get(name).ok_or_else(|| self.error("its bridge has no token"))?;
        let service = names::upstream(policy, name);
        let url = names::service_url(false, &service, namespace, names::port::BRIDGE) + "/mcp";
        let headers = [bearer(&token.0)].into();
        Ok(Transport::Mcp(Endpoint { url: self.url(&url)?, headers, oauth: None, ca: None }))
    }

    fn program(&self, spec: &ContainerUpstream) -> Result<Program, FieldError> {
        let mut words = spec.command.iter().chain(&spec.args).cloned();
        let command = words.next().ok_or_else(|| self.at("command").error("name the program"))?;
        let mut env = BTreeMap::new();
        for (index, variable) in spec.env.iter().enumerate() {
            let value = match &variable.value_from {
                Some(stored) => self.at(&format!("env[{index}].valueFrom")).text(stored)?,
                None => variable.value.clone().unwrap_or_default(),
            };
            env.insert(variable.name.clone(), Secret::new(value));
        }
        Ok(Program { command, args: words.collect(), env })
    }

    fn otel(&self, spec: &OtelSpec) -> Result<Otel, FieldError> {
        let header = |(name, value): (&String, _)| {
            Ok((name.clone(), self.at("headersFrom").at(name).secret(value)?))
        };
        Ok(Otel {
            url: spec.url.clone(),
            protocol: spec.protocol,
            headers: spec.headers_from.iter().map(header).collect::<Result<_, _>>()?,
            service_name: spec.service_name.clone(),
        })
    }

    fn splunk(&self, spec: &SplunkSpec) -> Result<Splunk, FieldError> {
        let SplunkSpec { url, token_from, index, source, sourcetype, host } = spec.clone();
        let token = self.at("tokenFrom").secret(&token_from)?;
        Ok(Splunk { url, token, index, source, sourcetype, host })
    }

    fn approvals(&self, spec: &ApprovalsSpec) -> Result<Approvals, FieldError> {
        let seconds_or = |interval: &Option<Interval>, default| {
            interval.as_ref().map_or(Duration::from_secs(default), Interval::duration)
        };
        Ok(Approvals {
            trusted_keys: public_keys(&self.at("trustedKeys").path, &spec.trusted_keys)?,
            max_lifetime: seconds_or(&spec.max_lifetime, 3600),
            wait: seconds_or(&spec.wait, 20),
            webhook: self.at("webhookFrom").optional_secret(&spec.webhook_from)?,
            used_dir: None,
            tools: spec.tools.clone(),
        })
    }
}

fn bearer(token: &Secret) -> (String, Secret) {
    ("authorization".into(), Secret::new(format!("Bearer {}", token.expose())))
}
