//! A plain HTTP API, as tools.

mod charset;
mod error;
mod fields;
mod format;
mod lookalikes;
mod media;
pub mod openapi;
mod response;
pub mod route;
pub mod template;
mod types;

use custody_evidence::{Json, Object};
use custody_settings::Rest;

pub use self::error::ArgumentError;
pub use self::lookalikes::Lookalikes;
use self::route::Route;
use super::endpoint::{Actor, Endpoint};
use super::{CallError, Request};
use crate::Limits;

pub struct Api {
    endpoint: Box<Endpoint>,
    routes: Vec<Route>,
}

impl Api {
    pub fn new(settings: &Rest, limits: Limits) -> Result<Self, String> {
        let mut routes =
            settings.tools.iter().map(Route::declared).collect::<Result<Vec<_>, _>>()?;
        if let Some(document) = &settings.openapi {
            routes.extend(openapi::routes(document).map_err(|why| format!("openapi: {why}"))?);
        }
        Ok(Self { endpoint: Box::new(Endpoint::new(&settings.endpoint, limits)?), routes })
    }

    pub fn list(&self) -> Vec<Json> {
        self.routes.iter().map(|route| route.definition.clone().into()).collect()
    }

    pub fn route(&self, tool: &str) -> Option<&Route> {
        self.routes.iter().find(|route| route.definition["name"] == tool)
    }

    /// Any answer is a result. A redirect is not followed, so it is a failed one.
    pub async fn call(&self, tool: &str, request: Request<'_>) -> Result<Object, CallError> {
        let unknown = || CallError::NotSent(format!("the upstream has no tool {tool:?}"));
        let route = self.route(tool).ok_or_else(unknown)?;
        let outgoing = route.request(&self.endpoint, &request)?;
        let response = self.endpoint.send(outgoing, Actor::Caller(request.subject_token)).await?;
        let (head, body) = response.into_parts();
        Ok(response::result(&head, &self.endpoint.read(body).await?))
    }
}
