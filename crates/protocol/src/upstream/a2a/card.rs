//! Finds an agent's card.

use custody_evidence::Json;
use http::{Method, Response, Uri};
use url::Url;

use crate::upstream::endpoint::{Actor, Endpoint, Outgoing, Purpose, Unexpected};
use crate::upstream::{CallError, answer};
use crate::wire::a2a::{self, CARD_PATHS};
use crate::wire::headers::JSON;

const WRONG_ADDRESS: &str = "set `url` to the agent's address, or to the address of its card";

/// Tries each place where agents put their card. A web server may answer anything at the others, so
/// the search goes on after a page or a refusal.
pub async fn fetch(endpoint: &Endpoint) -> Result<Json, CallError> {
    let mut misses = Vec::new();
    let (own, above) = addresses(endpoint)?;
    for uri in own.iter().chain(&above) {
        let request = Outgoing::new(Method::GET, uri.clone(), JSON).with_purpose(Purpose::Harmless);
        let (head, body) = endpoint.send(request, Actor::Gateway).await?.into_parts();
        let body = endpoint.read(body).await?;
        let json = answer::parse_json(&body, endpoint.limits).await.unwrap_or_default();
        if head.status.is_success() && is_card(&json) {
            if above.contains(uri) && !describes(&json, &endpoint.url) {
                continue;
            }
            return usable(json);
        }
        let miss = Unexpected::new(endpoint, Response::from_parts(head, body));
        if matches!(miss.status().as_u16(), 429 | 502..) {
            return Err(not_found(endpoint, &miss));
        }
        misses.push(miss);
    }
    let telling = misses.iter().min_by_key(|miss| match miss.status().as_u16() {
        300..=399 | 401 | 403 => 0,
        200..300 => 1,
        _ => 2,
    });
    Err(not_found(endpoint, telling.expect("there is an address")))
}

/// The places at and below the URL, and the places below each of its parents, the nearest first.
fn addresses(endpoint: &Endpoint) -> Result<(Vec<Uri>, Vec<Uri>), CallError> {
    let path = endpoint.url.path().trim_end_matches('/');
    if path.ends_with(".json") {
        return Ok((vec![endpoint.uri.clone()], Vec::new()));
    }
    let query = endpoint.url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let below = |base: &str| CARD_PATHS.map(|name| endpoint.at(&format!("{base}{name}{query}")));
    let own = below(path).into_iter().chain([Ok(endpoint.uri.clone())]);
    let above = path.rmatch_indices('/').flat_map(|(end, _)| below(&path[..end]));
    Ok((own.collect::<Result<_, _>>()?, above.collect::<Result<_, _>>()?))
}

/// Whether the card has an interface at or below `url`. A host may serve several agents, and the
/// calls for one must not go to another whose card lies further up.
fn describes(card: &Json, url: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    a2a::interfaces(card)
        .filter_map(|(_, address)| url.join(address).ok())
        .any(|address| folder(&address).starts_with(&folder(url)))
}

fn is_card(json: &Json) -> bool {
    ["url", "supportedInterfaces", "skills"].iter().any(|key| json.get(key).is_some())
}

fn usable(card: Json) -> Result<Json, CallError> {
    if a2a::interfaces(&card).next().is_none() {
        return Err(CallError::not_sent(
            "its agent card names no JSON-RPC interface of A2A 1.0 or 0.3; have the agent offer one",
        ));
    }
    Ok(card)
}

fn not_found(endpoint: &Endpoint, miss: &Unexpected) -> CallError {
    CallError::NotSent(format!("found no agent card: {}", miss.explain(endpoint, WRONG_ADDRESS)))
}
