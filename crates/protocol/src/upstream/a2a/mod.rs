//! Another agent, as two tools: `<prefix>.send` and `<prefix>.card`.

mod remote;
mod send;

use custody_evidence::{Json, Object, object};
use custody_policy::settings::A2a;
use http::{HeaderValue, Method, StatusCode, Uri};
use parking_lot::Mutex;
use url::{Position, Url};

pub use self::remote::RemoteAgent;
use self::send::Results;
use super::endpoint::{Acting, Endpoint, Outgoing};
use super::request::{CallError, Request, parse_json};
use crate::wire::a2a::{self, CARD_PATHS, Version};
use crate::wire::headers::{EVENTS, JSON};
use crate::wire::rpc;
use crate::{Limits, json_result};

pub struct Agent {
    endpoint: Endpoint,
    prefix: String,
    /// As it was fetched last.
    card: Mutex<Option<Json>>,
}

impl Agent {
    pub fn new(settings: &A2a, limits: Limits) -> Result<Self, String> {
        let endpoint = Endpoint::new(&settings.endpoint, limits)?;
        Ok(Self { endpoint, prefix: settings.prefix.clone(), card: Mutex::default() })
    }

    fn send_tool(&self) -> String {
        format!("{}.send", self.prefix)
    }

    pub async fn list(&self) -> Result<Vec<Json>, CallError> {
        let card = self.fetch_card().await?;
        let name = card["name"].as_str().unwrap_or("the remote agent");
        let about = card["description"].as_str().unwrap_or_default();
        let send = object! {
            "name": self.send_tool(),
            "description": format!("Delegate a task to {name}. {about}").trim_end(),
            "inputSchema": send::schema(),
        };
        let read = object! {
            "name": format!("{}.card", self.prefix),
            "description": format!("Read the agent card of {name}."),
            "inputSchema": object! {"type": "object"},
        };
        Ok(vec![send.into(), read.into()])
    }

    pub async fn call(&self, tool: &str, request: Request<'_>) -> Result<Object, CallError> {
        if tool.ends_with(".card") {
            return Ok(json_result(&self.fetch_card().await.map_err(CallError::before_call)?));
        }
        self.send(request).await
    }

    pub async fn card(&self) -> Result<Json, CallError> {
        let known = self.card.lock().clone();
        match known {
            Some(card) => Ok(card),
            None => self.fetch_card().await.map_err(CallError::before_call),
        }
    }

    async fn fetch_card(&self) -> Result<Json, CallError> {
        let mut status = StatusCode::NOT_FOUND;
        for uri in self.card_addresses()? {
            let response = self
                .endpoint
                .send(Outgoing::new(Method::GET, uri, JSON), Acting::AsGateway)
                .await?;
            status = response.status();
            if status.is_success() {
                let card = parse_json(
                    &self.endpoint.read(response.into_body()).await?,
                    self.endpoint.limits,
                )?;
                if a2a::interfaces(&card).next().is_none() {
                    return Err(CallError::NotSent(
                        "its agent card names no JSON-RPC interface of A2A 1.0 or 0.3".into(),
                    ));
                }
                *self.card.lock() = Some(card.clone());
                return Ok(card);
            }
            if status != StatusCode::NOT_FOUND {
                break;
            }
        }
        Err(CallError::NotSent(format!(
            "the request for its agent card was answered with {status}"
        )))
    }

    fn card_addresses(&self) -> Result<Vec<Uri>, CallError> {
        let base = self.endpoint.url.path().trim_end_matches('/');
        if base.ends_with(".json") {
            return Ok(vec![self.endpoint.uri.clone()]);
        }
        CARD_PATHS.iter().map(|path| self.endpoint.at(&format!("{base}{path}"))).collect()
    }

    /// Sends a JSON-RPC request to the card's interface for `version`.
    ///
    /// Only its path is taken from the card. Cards often name a host that is right only for others,
    /// and the agent's credential must not follow one elsewhere.
    pub async fn post(
        &self,
        version: Version,
        method: &str,
        params: Object,
        streams: bool,
        acting: Acting<'_>,
    ) -> Result<Results, CallError> {
        let card = self.card().await?;
        let address = a2a::interfaces(&card)
            .find(|(offered, _)| *offered == version)
            .map(|(_, address)| address);
        let address = address.and_then(|address| {
            Url::options().base_url(Some(&self.endpoint.url)).parse(address).ok()
        });
        let address = address.ok_or_else(|| {
            CallError::NotSent(format!("the agent does not speak A2A {}", version.number()))
        })?;
        let uri = self.endpoint.at(&address[Position::BeforePath..Position::AfterQuery])?;
        let body = rpc::request(1, method, params).to_exact();
        let mut outgoing = Outgoing::new(Method::POST, uri, if streams { EVENTS } else { JSON })
            .with_body(JSON, body);
        outgoing.headers.insert(a2a::VERSION, HeaderValue::from_static(version.number()));
        Ok(Results::new(self.endpoint.send(outgoing, acting).await?, self.endpoint.limits))
    }
}
