//! Another agent, as two tools: `<prefix>.send` and `<prefix>.card`.

mod card;
mod remote;
mod results;
mod send;

use custody_evidence::{Json, Object, object};
use custody_settings::A2a;
use http::{HeaderValue, Method, Uri};
use parking_lot::Mutex;

pub use self::remote::RemoteAgent;
use self::results::Results;
use super::endpoint::{Actor, Endpoint, Outgoing, Purpose, Unexpected};
use super::{CallError, Request};
use crate::secrets::CallerSecrets;
use crate::wire::a2a::{self, SendMethod, Version, translate};
use crate::wire::headers::{EVENTS, JSON};
use crate::wire::rpc;
use crate::{Limits, RpcError, json_result};

pub struct Agent {
    pub endpoint: Endpoint,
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
        let card = card::fetch(&self.endpoint).await?;
        *self.card.lock() = Some(card.clone());
        Ok(card)
    }

    /// Sends a JSON-RPC request of `version`, translated if the agent speaks only the other one.
    pub async fn post(
        &self,
        version: Version,
        method: &str,
        mut params: Object,
        streams: bool,
        actor: Actor<'_>,
    ) -> Result<Results, CallError> {
        let (spoken, uri) = self.interface(version).await?;
        let method = match spoken == version {
            true => method,
            false => translate::request(method, &mut params, spoken)
                .ok_or_else(|| untranslatable(spoken))?,
        };
        let body = rpc::request(1, method, params).to_exact();
        let mut outgoing = Outgoing::new(Method::POST, uri, if streams { EVENTS } else { JSON })
            .with_body(JSON, body)
            .with_purpose(Purpose::Message);
        outgoing.headers.insert(a2a::VERSION, HeaderValue::from_static(spoken.number()));
        let secrets = CallerSecrets::new(None, self.endpoint.subject(actor));
        let response = self.endpoint.send(outgoing, actor).await;
        let response = response.map_err(|error| error.masked(&secrets.matcher()))?;
        if response.status().is_redirection() {
            let redirect = Unexpected::read(&self.endpoint, response).await;
            return Err(redirect.error(redirect.cause()).masked(&secrets.matcher()));
        }
        let results = Results::new(response, self.endpoint.limits, secrets);
        let wrapped = streams || SendMethod::of(method).is_some();
        Ok(if spoken == version { results } else { results.translated(wrapped, version) })
    }

    /// The card's interface for `version`, or else another.
    ///
    /// Only its path is taken from the card. Cards often name a host that is right only for others,
    /// and the agent's credential must not follow one elsewhere.
    async fn interface(&self, version: Version) -> Result<(Version, Uri), CallError> {
        let card = self.card().await?;
        let nearest = a2a::interfaces(&card).min_by_key(|(offered, _)| *offered != version);
        let (spoken, address) = nearest
            .and_then(|(spoken, address)| Some((spoken, self.endpoint.url.join(address).ok()?)))
            .ok_or_else(|| CallError::not_sent("the address in its agent card is not a URL"))?;
        Ok((spoken, self.endpoint.at_path_of(&address)?))
    }
}

fn untranslatable(spoken: Version) -> RpcError {
    let message = format!(
        "push notifications and the extended card need the agent's own version of A2A, {}",
        spoken.number()
    );
    RpcError::new(a2a::UNSUPPORTED_OPERATION, message)
}
