//! The error of a request, as JSON or as a page.

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::json;

use crate::render;

/// The status of a failed request, and a message that is safe to show to the client.
///
/// Its response is `{"error": message}`. [`error_pages`] turns that into a page.
#[derive(Clone, Debug)]
pub struct HttpError(pub StatusCode, pub String);

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    root: &'a str,
    heading: &'a str,
    message: &'a str,
}

impl HttpError {
    /// The error as a page of the site whose start page is at the path `root`.
    pub fn into_page(self, root: &str) -> Response {
        let heading = self.0.canonical_reason().unwrap_or("Error");
        (self.0, Html(render(&ErrorPage { root, heading, message: &self.1 }))).into_response()
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, Extension(self.clone()), Json(json!({ "error": self.1 }))).into_response()
    }
}

/// Replaces a response that has an [`HttpError`] among its extensions with that error's page. It
/// is for `map_response_with_state`, with the path of the site's start page as the state.
pub async fn error_pages(State(root): State<&'static str>, mut response: Response) -> Response {
    response.extensions_mut().remove::<HttpError>().map_or(response, |error| error.into_page(root))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_error_becomes_a_page_with_its_status_and_its_message_as_text() {
        let error = HttpError(StatusCode::NOT_FOUND, "no <b>such</b> thing".into());
        let page = error_pages(State("/admin/"), error.into_response()).await;
        assert_eq!(page.status(), 404);
        let html = axum::body::to_bytes(page.into_body(), usize::MAX).await.unwrap();
        let html = String::from_utf8_lossy(&html);
        assert!(html.contains("such") && !html.contains("<b>"), "{html}");
        assert!(html.contains(r#"href="/admin/style.css""#), "{html}");
    }
}
