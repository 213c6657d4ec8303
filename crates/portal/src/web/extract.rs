//! Request extractors. They fail with a [`PortalError`], so all errors have the same form.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{ConnectInfo, FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use custody_evidence::Secret;
use custody_plumbing::http::{client_address, network};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Portal;
use crate::error::AtField;
use crate::{PortalError, Result};

/// The JSON fields of a write, all of which are strings. An error names its field.
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| !value.is_null())
    }

    /// A field's text. One that is missing is empty, as a form would send it.
    pub fn text(&self, name: &'static str) -> Result<&str> {
        match self.0.get(name) {
            None | Some(Value::Null) => Ok(""),
            Some(Value::String(text)) => Ok(text),
            Some(_) => Err(PortalError::Invalid(format!("`{name}` must be text")).at(name)),
        }
    }

    pub fn secret(&self, name: &'static str) -> Result<Secret> {
        self.text(name).map(Secret::new)
    }

    pub fn checked<'a, T>(
        &'a self,
        name: &'static str,
        check: impl FnOnce(&'a str) -> Result<T>,
    ) -> Result<T> {
        check(self.text(name)?).at(name)
    }

    pub fn parsed<T: FromStr<Err = PortalError>>(&self, name: &'static str) -> Result<T> {
        self.checked(name, str::parse)
    }
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = PortalError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Json(fields) =
            Json::from_request(request, state).await.map_err(PortalError::invalid)?;
        Ok(Self(fields))
    }
}

/// The query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = PortalError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Query(params) = Query::try_from_uri(&parts.uri).map_err(PortalError::invalid)?;
        Ok(Self(params))
    }
}

/// The address under which a client's attempts are counted.
pub struct ClientAddress(pub IpAddr);

impl FromRequestParts<Arc<Portal>> for ClientAddress {
    type Rejection = PortalError;

    async fn from_request_parts(parts: &mut Parts, portal: &Arc<Portal>) -> Result<Self> {
        let peer = ConnectInfo::<SocketAddr>::from_request_parts(parts, portal).await;
        let ConnectInfo(peer) = peer.map_err(PortalError::internal)?;
        Ok(Self(network(client_address(peer, &parts.headers, portal.options.trust_proxy))))
    }
}
