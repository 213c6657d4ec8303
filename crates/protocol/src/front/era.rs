//! Detects whether a request uses modern or legacy MCP, and applies that revision's rules.

use custody_evidence::{Json, Object, object};
use http::HeaderMap;

use crate::wire::headers;
use crate::wire::mcp::{self, meta};
use crate::wire::rpc::{INVALID_PARAMS, Request};
use crate::{Method, RpcError, is_unfinished};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    Modern,
    Legacy,
}

impl Era {
    pub fn of(request: &Request, headers: Option<&HeaderMap>) -> Self {
        let header = headers.and_then(|all| headers::text(all, &headers::VERSION));
        let modern = request.params["_meta"].get(meta::VERSION).is_some()
            || request.method == mcp::DISCOVER
            || (request.method != mcp::INITIALIZE
                && header.is_some_and(|version| !mcp::LEGACY.contains(&version)));
        if modern { Self::Modern } else { Self::Legacy }
    }

    /// Checks what a request says of itself, and that its headers say the same.
    pub fn check(self, request: &Request, headers: Option<&HeaderMap>) -> Result<(), RpcError> {
        let Request { method, params, .. } = request;
        let version = params["_meta"][meta::VERSION].as_str();
        let missing = |key| RpcError::invalid_params(format!("params._meta must hold {key:?}"));
        if self == Self::Modern {
            version.ok_or_else(|| missing(meta::VERSION))?;
            params["_meta"][meta::CAPABILITIES]
                .as_object()
                .ok_or_else(|| missing(meta::CAPABILITIES))?;
        }
        let known = Method::named(method).filter(|method| method.exists_in(self == Self::Modern));
        let name = known.and_then(|method| params[method.subject()?].as_str());
        for (header, body) in
            [(headers::VERSION, version), (headers::METHOD, Some(method)), (headers::NAME, name)]
        {
            // A legacy client need not send these, but a proxy may have routed on those that it did.
            if let Some(all) = headers
                && body.is_some()
                && (self == Self::Modern || all.contains_key(&header))
            {
                headers::expect(all, &header, body)?;
            }
        }
        match version {
            Some(version) if version != mcp::MODERN => Err(unsupported(version)),
            _ => Ok(()),
        }
    }

    /// Writes the outcome of `method` as this era expects it, whichever the upstream speaks.
    pub fn adapt(
        self,
        method: Method,
        outcome: Result<Object, RpcError>,
        server: &'static str,
    ) -> Result<Object, RpcError> {
        match outcome {
            Ok(result) if method.is_cacheable() && !is_unfinished(&result) => {
                Ok(self.finish(self.uncached(result), server))
            }
            Ok(result) => Ok(self.finish(result, server)),
            Err(error) if self == Self::Modern && error.code == mcp::RESOURCE_NOT_FOUND => {
                Err(RpcError { code: INVALID_PARAMS, ..error })
            }
            Err(error) => Err(error),
        }
    }

    /// Adds what this era expects of every result.
    pub fn finish(self, mut result: Object, server: &'static str) -> Object {
        if self == Self::Modern {
            if result.get("resultType").is_none() {
                result.insert("resultType", "complete");
            }
            result.child("_meta").insert(Object::key(meta::SERVER), mcp::implementation(server));
        }
        result
    }

    /// Marks a result as fit only for this caller, and only now: a grant can end at any moment.
    pub fn uncached(self, result: Object) -> Object {
        match self {
            Self::Modern => result.with("ttlMs", 0).with("cacheScope", "private"),
            Self::Legacy => result,
        }
    }
}

fn unsupported(version: &str) -> RpcError {
    let message = format!(
        "protocol version {version:?} is not supported; use {}, or `initialize` for earlier ones",
        mcp::MODERN
    );
    RpcError::new(mcp::UNSUPPORTED_VERSION, message)
        .with_data(object! {"supported": Json::from(vec![mcp::MODERN]), "requested": version})
}
