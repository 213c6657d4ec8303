//! Renders the about page and the form. Templates escape every value, and no inline script runs.

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use custody_evidence::encoding::{base64, base64url};
use custody_evidence::{Digest, Json, Object};
use custody_verifier::receipt::Appraisal;
use custody_verifier::{Outcome, Verdict};
use custody_web::{render, script, stylesheet};

use crate::tool_definitions::TOOLS;
use crate::{Options, Service};

/// A longer receipt makes an address that some proxies refuse.
const MAX_LINKED_BYTES: usize = 6 << 10;

#[derive(Template)]
#[template(path = "about.html")]
struct About<'a> {
    options: &'a Options,
    keys_url: String,
    tools: Vec<&'static str>,
}

/// The paste form, and below it the answer to what was pasted.
#[derive(Clone, Default, Template)]
#[template(path = "verify.html")]
pub struct Form {
    /// The digest in the page's address.
    pub expected: Option<Digest>,
    /// Why nothing was checked.
    pub problem: Option<String>,
    pub receipt: String,
    pub trusted_keys: String,
    pub answer: Option<Answer>,
}

#[derive(Clone)]
pub struct Answer {
    appraisal: Appraisal,
    /// Whether the address names another receipt.
    is_other_receipt: bool,
    summary: Vec<(String, String)>,
    /// The address that shows this verdict to anybody.
    link: Option<String>,
    /// The signed verdict's file, in base64.
    signed: Option<String>,
}

pub fn routes(service: Arc<Service>) -> Router {
    let about = async |State(service): State<Arc<Service>>| {
        let tools = TOOLS.iter().map(|tool| tool.name).collect();
        Html(render(&About { options: &service.options, keys_url: service.keys_url(), tools }))
    };
    Router::new()
        .route("/", get(about))
        .route("/style.css", get(stylesheet))
        .route("/assets/verify.js", get(async || script(include_str!("../assets/verify.js"))))
        .with_state(service)
}

impl Form {
    /// Fills the form with what was sent, so that it can be corrected and sent again.
    pub fn filled(self, receipt: &[u8], trusted_keys: &Json) -> Self {
        let trusted_keys =
            if trusted_keys.is_null() { String::new() } else { trusted_keys.to_plain_text() };
        Self { receipt: String::from_utf8_lossy(receipt).into_owned(), trusted_keys, ..self }
    }

    /// Adds the verdict to the form. `result` is the same verdict as JSON.
    pub fn answered(self, appraisal: Appraisal, result: &Object) -> Self {
        let stated = appraisal.summary.members();
        let stated = stated.filter(|(_, value)| !value.is_null());
        // A link carries no keys, so it would show another verdict than one that was given some.
        let fits = self.receipt.len() <= MAX_LINKED_BYTES && self.trusted_keys.is_empty();
        let link = |page| format!("{page}?r={}", base64url(&self.receipt));
        let answer = Answer {
            is_other_receipt: self
                .expected
                .is_some_and(|digest| digest.to_string() != appraisal.receipt_sha256),
            summary: stated
                .map(|(key, value)| (key.replace('_', " "), value.to_plain_text()))
                .collect(),
            link: result["verify_url"].as_str().filter(|_| fits).map(link),
            signed: result["signed_verdict"].as_object().map(|signed| base64(signed.to_compact())),
            appraisal,
        };
        Self { answer: Some(answer), ..self }
    }

    pub fn into_page(self) -> Response {
        Html(render(&self)).into_response()
    }
}

impl Answer {
    fn verdict_class(&self) -> &'static str {
        match self.appraisal.verdict {
            Verdict::Valid => "ok",
            Verdict::Invalid => "bad",
            Verdict::Unverifiable => "warn",
        }
    }

    fn outcome_class(&self, outcome: &Outcome) -> &'static str {
        match outcome {
            Outcome::Ok => "ok",
            Outcome::Fail => "bad",
            Outcome::Unverifiable => "warn",
            Outcome::Skipped => "muted",
        }
    }
}
