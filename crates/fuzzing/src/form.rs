//! Fuzzes the verifier's form with each kind of body that it accepts.

use std::sync::LazyLock;

use axum::Router;
use axum::http::{Request, StatusCode};
use custody_evidence::{Json, object};
use custody_specimens::json;
use custody_verifier::Limits;
use custody_verifier::receipt::Kind;
use custody_verifier_server::Options;
use url::form_urlencoded::Serializer;

use crate::verifier::{KEY, RUN, attested_content};

/// No element's name begins so, and so no page holds it unless the input was not escaped.
const MARKUP: &str = "<z";

fn submit(body: &[u8], accept: &str) -> (StatusCode, String) {
    static ROUTER: LazyLock<Router> = LazyLock::new(|| {
        custody_verifier_server::form_router(Options {
            base_url: "https://verifier.example".into(),
            key: None,
            limits: Limits::HOSTED,
            max_body_bytes: 1 << 20,
            requests_per_minute: 0,
            trust_proxy: false,
        })
    });
    let request = Request::builder().uri("/verify").header("accept", accept);
    crate::post(&ROUTER, request.header("content-type", "application/x-www-form-urlencoded"), body)
}

fn fields(receipt: &str, trusted_keys: &str) -> String {
    let pairs = [("receipt", receipt), ("trusted_keys", trusted_keys)];
    Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let marked = RUN.as_object().cloned().unwrap_or_default().with(MARKUP, MARKUP).to_compact();
    let key = KEY.public().to_pem();
    let wrapped = object! { "receipt": &marked, "trusted_keys": vec![&key] };
    crate::bytes_of([fields(&marked, &key), wrapped.to_compact(), marked])
}

pub fn check(input: &[u8]) -> bool {
    let (status, answer) = submit(input, "application/json");
    let (page_status, page) = submit(input, "text/html");
    assert!([StatusCode::OK, StatusCode::BAD_REQUEST].contains(&status) && page_status == status);
    assert!(!page.contains(MARKUP), "the page holds the sender's markup");
    let is_valid = json(&answer)["verdict"] == "valid";
    if let (Ok(receipt), Ok(text)) = (Json::parse(input), str::from_utf8(input))
        && Kind::of(&receipt).is_some()
    {
        assert_eq!(submit(fields(text, "").as_bytes(), "application/json").1, answer);
        assert!(!is_valid || attested_content(&receipt) == attested_content(&RUN));
    }
    is_valid
}
