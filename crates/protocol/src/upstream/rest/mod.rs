//! A plain HTTP API, as tools.

mod charset;
mod error;
mod fields;
mod fixed;
mod format;
mod lookalikes;
mod media;
mod multipart;
mod names;
pub mod openapi;
mod response;
pub mod route;
pub mod template;
mod types;

use std::sync::Arc;

use custody_evidence::{Json, Object};
use custody_settings::Rest;

pub use self::error::ArgumentError;
pub use self::lookalikes::Lookalikes;
use self::openapi::Loader;
use self::route::Route;
use super::endpoint::{Actor, Endpoint};
use super::{CallError, Request, Tool};
use crate::Limits;

pub struct Api {
    endpoint: Box<Endpoint>,
    declared: Vec<Arc<Route>>,
    openapi: Option<Box<Loader>>,
}

impl Api {
    pub fn new(settings: &Rest, limits: Limits, replaces: Option<&Self>) -> Result<Self, String> {
        let declared = settings.tools.iter().map(|tool| Route::declared(tool).map(Arc::new));
        let replaces = replaces.and_then(|old| old.openapi.as_deref());
        let loader = |openapi| Box::new(Loader::new(openapi, &settings.endpoint, replaces));
        Ok(Self {
            declared: declared.collect::<Result<_, _>>()?,
            endpoint: Box::new(Endpoint::new(&settings.endpoint, limits)?),
            openapi: settings.openapi.as_ref().map(loader),
        })
    }

    pub async fn list(&self) -> Result<Vec<Json>, CallError> {
        let mut tools = Vec::from_iter(self.declared.iter().map(|it| Json::from(&it.definition)));
        if let Some(loader) = &self.openapi {
            let unusable = |why| CallError::NotSent(format!("openapi: {why}"));
            let loaded = loader.load(&self.endpoint).await.map_err(unusable)?;
            tools.extend(loaded.definitions().map(Json::from));
            if tools.is_empty() {
                return Err(unusable(loader.warnings().join(". ")));
            }
        }
        Ok(tools)
    }

    /// The chosen operations that are skipped or will not work, each with the remedy.
    pub fn warnings(&self) -> Vec<String> {
        self.openapi
            .iter()
            .flat_map(|loader| loader.warnings())
            .map(|it| format!("openapi: {it}"))
            .collect()
    }

    pub fn route(&self, tool: &str) -> Option<&Arc<Route>> {
        let declared = self.declared.iter().find(|route| route.definition["name"] == tool);
        declared.or_else(|| self.openapi.as_ref()?.tools()?.route(tool))
    }

    /// Any answer is a result. A redirect is not followed, so it is a failed one.
    pub async fn call(&self, tool: &Tool, request: Request<'_>) -> Result<Object, CallError> {
        let unknown =
            || CallError::NotSent(format!("the upstream does not offer {:?} now", tool.own_name));
        let route = tool.route.as_ref().ok_or_else(unknown)?;
        let outgoing = route.request(&self.endpoint, &request)?;
        let response = self.endpoint.send(outgoing, Actor::Caller(request.subject_token)).await?;
        let (head, body) = response.into_parts();
        Ok(response::result(&head, &self.endpoint.read(body).await?))
    }
}
