//! Turns a [`PortalError`] into `{"error": text}`, with `"field"` if one field caused it.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::PortalError;

impl PortalError {
    fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) | Self::NoTenant => StatusCode::FORBIDDEN,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Throttled(_) => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Self::Remote(..) => StatusCode::BAD_GATEWAY,
            Self::NoBilling | Self::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
            Self::Field(_, cause) => cause.status(),
        }
    }

    /// The message for the caller. A failure's cause may name hosts and keys, so it is only logged.
    pub(super) fn public_message(&self) -> String {
        let failed = match self {
            Self::Remote(who, _) => who,
            Self::Storage(_) => "the database",
            Self::Internal(_) => "the portal",
            _ => return self.to_string(),
        };
        format!("{failed} failed; try again, or ask the log's operator, who can see the cause")
    }
}

impl IntoResponse for PortalError {
    fn into_response(self) -> Response {
        if let Self::Remote(..) | Self::Storage(_) | Self::Internal(_) = self {
            tracing::error!("{self}");
        }
        let mut body = json!({ "error": self.public_message() });
        let mut cause = self;
        if let Self::Field(field, inner) = cause {
            (body["field"], cause) = (field.into(), *inner);
        }
        let mut response = (cause.status(), Json(body)).into_response();
        if let Self::Throttled(wait) = cause {
            response.headers_mut().insert(RETRY_AFTER, (wait.as_secs() + 1).into());
        }
        // Page routes use this to render an error page.
        response.extensions_mut().insert(cause);
        response
    }
}
