//! `/verify`: a receipt from the paste form, from a link, or from a program.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, Method, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use custody_evidence::encoding::from_base64url;
use custody_evidence::{Digest, Json};
use custody_verifier::receipt::{self, Kind};
use custody_verifier::{Input, pins};
use url::form_urlencoded;

use crate::gate::TurnedAway;
use crate::page::Form;
use crate::request_log::Seen;
use crate::{Service, json, off_the_runtime};

/// What somebody wants checked.
#[derive(Default)]
struct Submission {
    /// The receipt's text.
    receipt: Vec<u8>,
    trusted_keys: Json,
}

pub fn routes(service: Arc<Service>) -> Router {
    let any_receipt = async |State(service), request| respond(service, None, request).await;
    let one_receipt =
        async |State(service), Path(digest), request| respond(service, Some(digest), request).await;
    Router::new()
        .route("/verify", get(any_receipt).post(any_receipt))
        .route("/verify/{digest}", get(one_receipt).post(one_receipt))
        .with_state(service)
}

/// `expected` is the digest in the page's address.
async fn respond(service: Arc<Service>, expected: Option<Digest>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let linked = field(head.uri.query().unwrap_or_default().as_bytes(), "r");
    let form = Form { expected, ..Form::default() };
    if head.method != Method::POST && linked.is_none() {
        return form.into_page();
    }
    let wants_json = mentions(&head, header::ACCEPT, "application/json");
    let body = service.admit(&head, body).await;
    off_the_runtime(move || {
        let submission =
            body.and_then(|body| match linked.filter(|_| head.method != Method::POST) {
                Some(encoded) => Submission::from_link(&encoded),
                None => Ok(Submission::from_body(&head, &body, service.options.limits.max_depth)),
            });
        let form = submission
            .as_ref()
            .map_or(form.clone(), |it| form.filled(&it.receipt, &it.trusted_keys));
        match submission
            .and_then(|submission| check(&service, &submission, form.clone(), wants_json))
        {
            Ok(response) => response,
            Err(refusal) if wants_json => refusal.into_response(),
            Err(refusal) => {
                refusal.answer(Form { problem: Some(refusal.to_string()), ..form }.into_page())
            }
        }
    })
    .await
}

fn check(
    service: &Service,
    submission: &Submission,
    form: Form,
    wants_json: bool,
) -> Result<Response, TurnedAway> {
    let trust = pins::read(&submission.trusted_keys)
        .map_err(|error| TurnedAway::Malformed(error.to_string()))?;
    let appraisal =
        receipt::verify(Input::Text(&submission.receipt), &trust, &service.options.limits);
    let result = service.receipt_result(&appraisal);
    let mut response =
        if wants_json { json(&result) } else { form.answered(appraisal, &result).into_page() };
    response.extensions_mut().insert(Seen::default().with_result(&result.into()));
    Ok(response)
}

impl Submission {
    fn from_link(encoded: &str) -> Result<Self, TurnedAway> {
        let damaged = |_| TurnedAway::Malformed("the link is damaged: `r` is not base64url".into());
        Ok(Self { receipt: from_base64url(encoded).map_err(damaged)?, ..Self::default() })
    }

    /// A form's fields, `{"receipt": ...}`, or the receipt itself. The content decides before the
    /// type does, since `curl --data` calls anything a form.
    fn from_body(head: &Parts, body: &Bytes, max_depth: usize) -> Self {
        let parsed = Json::parse_like_python(body, max_depth).map(|(json, _)| json);
        let is_form =
            parsed.is_err() && mentions(head, header::CONTENT_TYPE, "x-www-form-urlencoded");
        if let Some(receipt) = is_form.then(|| field(body, "receipt")).flatten() {
            let trusted_keys = field(body, "trusted_keys").map(|keys| keys.trim().to_owned());
            return Self {
                receipt: receipt.into(),
                trusted_keys: trusted_keys.filter(|keys| !keys.is_empty()).into(),
            };
        }
        match parsed.ok().filter(|json| Kind::of(json).is_none() && json.get("receipt").is_some()) {
            Some(wrapper) => {
                let receipt = wrapper["receipt"]
                    .as_str()
                    .map_or_else(|| wrapper["receipt"].to_compact(), str::to_owned);
                Self { receipt: receipt.into(), trusted_keys: wrapper["trusted_keys"].clone() }
            }
            None => Self { receipt: body.to_vec(), ..Self::default() },
        }
    }
}

fn field(encoded: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(encoded)
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

fn mentions(head: &Parts, name: HeaderName, word: &str) -> bool {
    head.headers
        .get(name)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|value| value.to_ascii_lowercase().contains(word))
}
