//! Handles `/verify`, which takes a receipt from the form, from a link or from a program.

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

use crate::limits::Rejection;
use crate::page::Form;
use crate::request_log::LogFields;
use crate::{Service, json, run_blocking};

/// A receipt to verify, and the keys to trust.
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
    let wants_json = header_contains(&head, header::ACCEPT, "application/json");
    let body = service.admit(&head, body).await;
    run_blocking(move || {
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
            Err(rejection) if wants_json => rejection.into_response(),
            Err(rejection) => rejection
                .with_body(Form { problem: Some(rejection.to_string()), ..form }.into_page()),
        }
    })
    .await
}

fn check(
    service: &Service,
    submission: &Submission,
    form: Form,
    wants_json: bool,
) -> Result<Response, Rejection> {
    let trust = pins::read(&submission.trusted_keys)
        .map_err(|error| Rejection::Malformed(error.to_string()))?;
    let appraisal =
        receipt::verify(Input::Text(&submission.receipt), &trust, &service.options.limits);
    let result = service.receipt_result(&appraisal);
    let mut response =
        if wants_json { json(&result) } else { form.answered(appraisal, &result).into_page() };
    response.extensions_mut().insert(LogFields::default().with_result(&result.into()));
    Ok(response)
}

impl Submission {
    fn from_link(encoded: &str) -> Result<Self, Rejection> {
        let damaged = |_| Rejection::Malformed("the link is damaged: `r` is not base64url".into());
        Ok(Self { receipt: from_base64url(encoded).map_err(damaged)?, ..Self::default() })
    }

    /// Reads a form's fields, `{"receipt": ...}`, or the receipt itself. The content takes precedence
    /// over the content type, since `curl --data` labels anything as a form.
    fn from_body(head: &Parts, body: &Bytes, max_depth: usize) -> Self {
        let parsed = Json::parse_like_python(body, max_depth).map(|(json, _)| json);
        let is_form =
            parsed.is_err() && header_contains(head, header::CONTENT_TYPE, "x-www-form-urlencoded");
        if let Some(receipt) = is_form.then(|| field(body, "receipt")).flatten() {
            let trusted_keys = field(body, "trusted_keys").map(|keys| keys.trim().to_owned());
            return Self {
                receipt: receipt.into(),
                trusted_keys: trusted_keys.filter(|keys| !keys.is_empty()).into(),
            };
        }
        match parsed.ok().filter(|json| Kind::of(json).is_none() && json.get("receipt").is_some()) {
            Some(wrapper) => {
                let receipt = wrapper["receipt"].to_plain_text();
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

fn header_contains(head: &Parts, name: HeaderName, word: &str) -> bool {
    let value = head.headers.get(name).and_then(|value| value.to_str().ok());
    value.is_some_and(|value| value.to_ascii_lowercase().contains(word))
}
