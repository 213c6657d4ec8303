//! A plain HTTP API, as tools.

pub mod openapi;
pub mod route;

use custody_evidence::{Json, Object, object};
use custody_policy::settings::Rest;
use http::Method;

use self::route::Route;
use super::endpoint::{Acting, Endpoint};
use super::{CallError, Request};
use crate::{Limits, text_result};

pub struct Api {
    endpoint: Box<Endpoint>,
    routes: Vec<Route>,
}

impl Api {
    pub fn new(settings: &Rest, limits: Limits) -> Result<Self, String> {
        let mut routes =
            settings.tools.iter().map(Route::declared).collect::<Result<Vec<_>, _>>()?;
        if let Some(document) = &settings.openapi {
            routes.extend(
                openapi::routes(document).map_err(|problem| format!("openapi: {problem}"))?,
            );
        }
        Ok(Self { endpoint: Box::new(Endpoint::new(&settings.endpoint, limits)?), routes })
    }

    pub fn list(&self) -> Vec<Json> {
        self.routes.iter().map(|route| route.definition.clone().into()).collect()
    }

    fn route(&self, tool: &str) -> Option<&Route> {
        self.routes.iter().find(|route| route.definition["name"] == tool)
    }

    pub fn is_get(&self, tool: &str) -> bool {
        self.route(tool).is_some_and(|route| route.method == Method::GET)
    }

    /// Any answer is a result. A redirect is not followed, so it is a failed one.
    pub async fn call(&self, tool: &str, request: Request<'_>) -> Result<Object, CallError> {
        let route = self
            .route(tool)
            .ok_or_else(|| CallError::NotSent(format!("the upstream has no tool {tool:?}")))?;
        let outgoing = route.request(&self.endpoint, &request)?;
        let response =
            self.endpoint.send(outgoing, Acting::ForCaller(request.subject_token)).await?;
        let status = response.status();
        let body = self.endpoint.read(response.into_body()).await?;
        let result = match body.is_empty() {
            true => text_result(object! {"status": u32::from(status.as_u16())}.to_compact()),
            false => text_result(&*String::from_utf8_lossy(&body)),
        };
        Ok(result.with_some("isError", (!status.is_success()).then_some(true)))
    }
}
