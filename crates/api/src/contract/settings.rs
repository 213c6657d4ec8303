//! Turns a CustodyPolicy's spec into a gateway's settings.

use std::collections::BTreeMap;

use custody_evidence::Secret;
use custody_settings::schema::Kind;
use custody_settings::{Access, AtField, Lookup, Program, Settings, Transport, Upstream};
use serde::Deserialize;
use serde_json::Value;

use super::{Inputs, PublishedSecret};
use crate::{ContainerUpstream, CustodyPolicySpec, FieldError, StoredValue, UpstreamSpec, names};

/// How `container` upstreams are reached.
#[derive(Clone, Copy)]
pub enum Containers<'a> {
    /// Through their bridges, as in a cluster.
    Bridged {
        /// The policy's namespace.
        namespace: &'a str,
        /// The policy's name.
        policy: &'a str,
        /// The bridges' tokens, by upstream.
        tokens: &'a BTreeMap<String, PublishedSecret>,
    },
    /// By starting their commands as child processes, as `custody dev` does.
    Local,
}

/// The settings that `spec` describes, given the values at its [`crate::sources`].
pub fn settings(
    spec: &CustodyPolicySpec,
    inputs: &Inputs,
    containers: Containers,
) -> Result<Settings, FieldError> {
    let lookup: Lookup = &|kind, value| match kind {
        Kind::PublicKey => Ok(value.clone()),
        _ => {
            let reference = StoredValue::deserialize(value).map_err(|error| error.to_string())?;
            stored_text(&reference, inputs).map(Value::from)
        }
    };
    let upstream = |(index, spec): (usize, &UpstreamSpec)| {
        let path = format!("spec.upstreams[{index}]");
        let transport = match (&spec.mcp, &spec.rest, &spec.a2a, &spec.container) {
            (Some(mcp), None, None, None) => {
                let mcp = mcp.resolve(&format!("{path}.mcp"), lookup)?;
                Transport::Mcp(mcp.access.endpoint(mcp.url))
            }
            (None, Some(rest), None, None) => {
                let rest = rest.resolve(&format!("{path}.rest"), lookup)?;
                rest.api.transport(rest.access)
            }
            (None, None, Some(a2a), None) => {
                let a2a = a2a.resolve(&format!("{path}.a2a"), lookup)?;
                a2a.agent.transport(a2a.access)
            }
            (None, None, None, Some(container)) => {
                containers.transport(&spec.name, container, inputs, &format!("{path}.container"))?
            }
            _ => {
                return Err(FieldError::new(path, "set exactly one of: mcp, rest, a2a, container"));
            }
        };
        let is_bridged = spec.container.is_some() && matches!(transport, Transport::Mcp(_));
        let mut upstream = Upstream {
            name: spec.name.clone(),
            transport,
            ..spec.settings.resolve(&path, lookup)?
        };
        // `protocol` is for the container's server, which the bridge talks to, not the gateway.
        upstream.protocol.take_if(|_| is_bridged);
        upstream.check_sessions().at(path).map(|()| upstream)
    };
    let upstreams = spec.upstreams.iter().enumerate().map(upstream).collect::<Result<_, _>>()?;
    Ok(Settings { upstreams, ..spec.settings.resolve("spec", lookup)? })
}

impl Containers<'_> {
    fn transport(
        self,
        name: &str,
        spec: &ContainerUpstream,
        inputs: &Inputs,
        path: &str,
    ) -> Result<Transport, FieldError> {
        let Self::Bridged { namespace, policy, tokens } = self else {
            return program(spec, inputs, path).map(Transport::Stdio);
        };
        let token = tokens.get(name).ok_or("its bridge has no token").at(path)?;
        let service = names::upstream(policy, name);
        let url = names::service_url(false, &service, namespace, names::port::BRIDGE) + "/mcp";
        let access = Access { token: Some(token.0.clone()), ..Access::default() };
        Ok(Transport::Mcp(access.endpoint(url.parse().at(path)?)))
    }
}

fn program(spec: &ContainerUpstream, inputs: &Inputs, path: &str) -> Result<Program, FieldError> {
    let mut words = spec.command.iter().chain(&spec.args).cloned();
    let command = words.next().ok_or("name the program").at(format!("{path}.command"))?;
    let mut env = BTreeMap::new();
    for (index, variable) in spec.env.iter().enumerate() {
        let value = match &variable.value_from {
            Some(stored) => {
                stored_text(stored, inputs).at(format!("{path}.env[{index}].valueFrom"))?
            }
            None => variable.value.as_deref().unwrap_or_default(),
        };
        env.insert(variable.name.clone(), Secret::new(value));
    }
    Ok(Program { command, args: words.collect(), env })
}

fn stored_text<'a>(reference: &StoredValue, inputs: &'a Inputs) -> Result<&'a str, String> {
    let source = reference.source().ok_or("set secretKeyRef or configMapKeyRef")?;
    inputs.get("", &source).map(Secret::expose).map_err(|error| error.problem)
}
